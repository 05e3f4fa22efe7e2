"""From a log to a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from restive._core.checks import checked_count
from restive._data.feature_names import checked_names, columns_to_keep
from restive._data.features import read_features
from restive._data.formats.paths import opened_with
from restive._data.log import Log
from restive._data.options import ReadOptions, lists_read_options
from restive._data.read import Declared, log_for, settings_for
from restive._data.rewards import Amounts, read_costs, read_rewards
from restive._estimation.absence import find_ends, with_leavers
from restive._estimation.hmm.fit import checked_hidden_options, fit_hidden
from restive._estimation.markov.fit import check_fit_size, checked_options, fit_observed
from restive._estimation.markov.history import fit_history
from restive._estimation.markov.known import (
    checked_absorbing,
    known_rows,
    read_resets,
    with_stated_actions,
)
from restive._fitted.model import Model, with_effect_notes
from restive._runtime.arrays import Bools
from restive._runtime.child_process import fork_safe
from restive._runtime.errors import InputError
from restive._runtime.executors import AnyExecutor, takes_executor
from restive._runtime.progress import doing
from restive._runtime.wording import listed


@fork_safe
@lists_read_options
@takes_executor
@doing("Fitting the model")
def fit(
    log: Any,
    *,
    rewards: Any = None,
    action_cost: Any = None,
    features: str | Sequence[str] | None = None,
    units: Any = None,
    absorbing: Any = None,
    resets: Any = None,
    history: int | None = None,
    gaps: str = "use",
    pooling: str = "auto",
    clusters: int | str | None = None,
    hidden_states: int | None = None,
    restarts: int | None = None,
    seed: int = 0,
    executor: AnyExecutor | None = None,
    **reading: Unpack[ReadOptions],
) -> Model:
    """Estimate how units move between states, from a log with a row for each unit and period.

    A row's state is known before its action, and the outcome is the next period's state. Thin
    and unseen rows of the transition matrices borrow from the rest of the log, as far as the
    data supports. What was inferred or left out is listed in the model's `notes`.

    Args:
        log: A `Log`, or anything that `read_log` takes. The options from `reward_column` on are
            shorthand for that call, so they do not go with a `Log`.
        rewards: A mapping from each state to its reward, or a table (a path or a frame) with the
            columns state and reward, and optionally action and group.
        action_cost: Subtracted from the reward: one number for every action but idle, or a
            mapping from each action to its cost.
        features: The columns that say what is known of a unit before the action: a list, or text
            with commas. They are in the log or in `units`, and hold numbers, dates or categories.
        units: A table (a path or a frame) with a row for each unit: its id, and any features.
        absorbing: A state, or a list of states, that no unit leaves under any action. A state at
            which units' rows stop is found unasked, unless this is an empty list.
        resets: Moves that are known, as in {"repair": "new"}. In place of the state, an action may
            have chances, as in {"new": 0.9, "worn": 0.1}; a mapping from states to either; or a
            matrix. Or give a table with the columns action, state, next_state and probability.
        history: Take this many periods, up to the present one, as the state. Rewards are still
            given for the plain states.
        gaps: "use" fits across missing states and periods by EM. "drop" counts single steps only.
        pooling: "auto" gives each unit its own model, shrunk toward its group's, unless
            held-out steps show the units to be alike. "groups" never does, and "units" always.
        clusters: Sort the units into this many clusters with a model each, or "auto" for as many
            as the data show.
        hidden_states: Take the state column as noisy symbols of this many hidden states, from 2
            to 16, and fit those by EM. Rewards are then given for the symbols.
        restarts: How many random starts EM tries, by default 16.
        seed: For those starts.
        executor: Shares out those starts. A `concurrent.futures` executor or a Dask `Client`.
    """
    hidden = checked_hidden_options(hidden_states, restarts, seed)
    options = checked_options(gaps, pooling, clusters, is_hidden=hidden is not None)
    settings = settings_for(log, reading)
    if rewards is not None and "reward" in settings.columns:
        raise InputError("Both rewards and a reward column are given. Keep one of the two.")
    length = 1 if history is None else checked_count("The history", history, least=1)
    if length > 1 and hidden:
        raise InputError("Hidden states already take in a unit's history. Keep one of the two.")
    names = checked_names(features, settings)
    if hidden and (names or units is not None):
        raise InputError(
            "Features cannot be used with hidden states. Leave out one of the two, or name a "
            "category with the group option."
        )
    ends, moves = checked_absorbing(absorbing), read_resets(opened_with(resets, settings.encoding))
    if hidden and (ends or moves):
        raise InputError(
            "Absorbing states and resets are for observed states, but hidden states are asked for. "
            "Leave out one of the two."
        )
    settings = replace(settings, needs_actions=not moves)
    if settings.keep is not True:
        settings = replace(settings, keep=(*columns_to_keep(names), *settings.keep))
    rewards = opened_with(rewards, settings.encoding)
    stated = None if rewards is None else read_rewards(rewards, settings.columns)
    costs = read_costs(action_cost)
    amounts = [given for given in (stated, costs) if isinstance(given, Amounts)]
    priced = [name for given in amounts for name in given.names("action")]
    declared = Declared(
        states=tuple(stated.names("state") if stated else ()),
        actions=(*priced, *dict.fromkeys(move.action for move in moves)),
        has_symbols=hidden is not None,
    )
    rows = log_for(log, reading, settings, declared)
    if stated is None and rows.reward is None:
        raise InputError(
            f"{rows.name}: no rewards are given. Give a reward for each "
            f"{'symbol' if hidden else 'state'} ({listed(rows.states.names)}), a table of rewards, "
            "or the name of a reward column."
        )
    if hidden:
        model = fit_hidden(rows, hidden, stated, costs)
        last_symbols, _ = find_ends(rows, np.zeros(rows.shape[2], bool))
        return _with_leavers(model, rows, last_symbols, last_symbols)
    rows = with_stated_actions(rows, moves, priced)
    check_fit_size(rows)
    known, columns = known_rows(rows, ends, moves), read_features(rows, names, units)
    if length > 1:
        model = fit_history(rows, length, options, stated, costs, columns, known)
    else:
        model = fit_observed(rows, options, stated, costs, columns, known)
    return with_effect_notes(_with_leavers(model, rows, known.ends, known.final))


def _with_leavers(model: Model, log: Log, ends: Bools, final: Bools) -> Model:
    assert model.units is not None
    units, notes = with_leavers(model.units, log, ends, final)
    return replace(model, units=units, notes=(*model.notes, *notes))
