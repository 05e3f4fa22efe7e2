"""A model whose states are a log's last few periods."""

from dataclasses import replace

import numpy as np
import polars as pl

from restive._data.features import Features
from restive._data.formats.table import Column, Table
from restive._data.history import with_history
from restive._data.log import Log
from restive._data.rewards import Amounts, reward_array
from restive._estimation.markov.fit import Options, check_fit_size, fit_observed, with_reward_noise
from restive._estimation.markov.known import Known
from restive._estimation.markov.rewards import estimate_rewards
from restive._estimation.units import last_of_each, read_units
from restive._fitted.model import Model
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._runtime.wording import counted


def fit_history(
    log: Log,
    length: int,
    options: Options,
    stated: Amounts | None,
    costs: Amounts | float,
    features: Features,
    known: Known,
) -> Model:
    """A history earns its latest state's reward. A guessed one places a unit, and no more."""
    guessed, is_guess = with_history(log, length)
    check_fit_size(guessed)
    certain = replace(guessed, state=np.where(is_guess, -1, guessed.state), reward=None)
    is_seen = certain.state >= 0
    if not (is_seen[1:] & is_seen[:-1]).any():
        raise InputError(
            f"{log.name}: a history of {length} periods needs some unit's state in {length + 1} "
            "periods in a row, and none has that. Use a shorter history."
        )
    if stated:
        rewards, notes = reward_array(stated, log), list(stated.table.notes)
    else:
        assert log.reward is not None
        rewards, notes = estimate_rewards(log, log.reward)
    assert guessed.possible is not None
    known = known.for_histories(guessed.possible)
    model = fit_observed(certain, options, _for_histories(rewards, guessed), costs, features, known)
    if not stated:
        model = with_reward_noise(model, guessed)

    units, unit_notes = read_units(guessed)
    assert model.units is not None
    units = replace(units, group=model.units.group, group_labels=model.units.group_labels)
    stale = read_units(certain)[1]
    seen = np.flatnonzero(log.state >= 0)
    if short := int(is_guess[seen[last_of_each(log.unit[seen])]].sum()):
        notes.append(
            f"The latest history of {counted(short, 'unit')} is incomplete, so a period with no "
            "state was taken to be like the one before it, or like the unit's first."
        )
    kept = [note for note in model.notes if note not in stale]
    return replace(model, units=units, notes=(*kept, *notes, *unit_notes))


def _for_histories(rewards: Floats, log: Log) -> Amounts:
    """The plain states' `rewards` [K,A,S], stated for every history."""
    group, action, history = np.indices(log.shape, dtype=np.int32).reshape(3, -1)
    axes = {
        "group": (log.groups, group),
        "action": (log.actions, action),
        "state": (log.states, history),
    }
    keys = {
        role: Column(pl.Series(labels.names), at) for role, (labels, at) in axes.items() if labels
    }
    values = rewards[group, action, history % rewards.shape[-1]]
    return Amounts(
        Table("rewards", pl.DataFrame(), {}, "row", range(len(values))), keys, values, "reward"
    )
