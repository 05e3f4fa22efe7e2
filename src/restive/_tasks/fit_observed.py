"""A model from a log whose states are observed."""

from typing import NamedTuple

import numpy as np

from restive._kernels.arrays import Bools, Floats, frozen
from restive._model.arms import Arms
from restive._model.checks import checked_choice
from restive._model.errors import InputError
from restive._model.wording import counted, listed, quoted
from restive._tasks.estimation.filling import fill_gaps
from restive._tasks.estimation.rewards import estimate_rewards
from restive._tasks.estimation.steps import Steps, read_steps
from restive._tasks.estimation.transitions import estimate_transitions
from restive._tasks.logs.log import Log
from restive._tasks.logs.notes import group_notes, never_seen
from restive._tasks.logs.rewards import Amounts, cost_array, reward_array
from restive._tasks.logs.standing import last_of_each, read_units
from restive._tasks.model import Model

_MOST_PROBABILITIES = 100_000_000


class Options(NamedTuple):
    gaps: str = "use"


def checked_options(gaps: str, *, is_hidden: bool) -> Options:
    options = Options(checked_choice("gaps", gaps, ("use", "drop")))
    for name, usual in Options._field_defaults.items():
        if is_hidden and getattr(options, name) != usual:
            raise InputError(
                f"The {name} option is for observed states, but hidden states are asked for. "
                "Leave out one of the two."
            )
    return options


def fit_observed(
    log: Log, options: Options, stated: Amounts | None, costs: Amounts | float
) -> Model:
    _check_size(log)
    rewards, reward_notes = _rewards(log, stated)
    steps = read_steps(log, use_gaps=options.gaps == "use")
    filled, gap_notes = _filled(log, steps)
    counts = steps.counts if filled is None else steps.counts + filled
    step_notes = [*steps.notes, *gap_notes, *_evidence_notes(log, counts)]
    transitions, weights, closed = estimate_transitions(counts, log.scale)
    step_notes += _dead_end_notes(log, closed)
    units, unit_notes = read_units(log)
    arms = Arms(
        transitions,
        rewards - cost_array(costs, log),
        type_of=log.group[last_of_each(log.unit)],
        state_labels=log.states.names,
        action_labels=log.actions.names,
        type_labels=log.groups.names if log.groups else ["all"],
    )
    notes = (*log.notes, *step_notes, *reward_notes, *unit_notes)
    return Model(
        arms, units, frozen(steps.counts), notes, gap_counts=filled, weights=frozen(weights)
    )


def _check_size(log: Log) -> None:
    groups, actions, states = log.shape
    if (size := groups * actions * states**2) > _MOST_PROBABILITIES:
        raise InputError(
            f"{log.name}: {counted(groups, 'group')}, {actions} actions and {states:,} states make "
            f"{size:,} probabilities, and the limit is {_MOST_PROBABILITIES:,}. "
            "Use fewer groups, or cut the states into fewer bins."
        )


def _rewards(log: Log, stated: Amounts | None) -> tuple[Floats, list[str]]:
    if stated:
        return reward_array(stated, log), list(stated.table.notes)
    assert log.reward is not None
    return estimate_rewards(log, log.reward)


def _filled(log: Log, steps: Steps) -> tuple[Floats | None, list[str]]:
    if steps.gaps is None:
        return None, []
    filled, settled = fill_gaps(steps.counts, steps.gaps, log.scale)
    unsettled = "EM across the gaps was still improving when it stopped, so the model is rough."
    return frozen(filled), [unsettled] * (not settled)


def _evidence_notes(log: Log, counts: Floats) -> list[str]:
    """Say what the model holds that the log does not show."""
    notes = []
    steps = counts.sum(axis=(0, 3))
    if not steps[0].any():
        raise InputError(
            f"{log.name}: no step shows what happens under the idle action "
            f"{quoted(log.actions.names[0])}. Include the periods in which nothing was done."
        )
    for name, seen in zip(log.actions.names, np.count_nonzero(steps, axis=1), strict=True):
        if seen == 0:
            notes.append(never_seen(name))
        elif seen < log.shape[2]:
            notes.append(
                f"Action {quoted(name)} was seen in {seen:,} of {log.shape[2]:,} states; "
                "the rest borrow from those."
            )
    return notes + group_notes(log)


def _dead_end_notes(log: Log, closed: Bools) -> list[str]:
    return [
        f"No unit was seen to leave state {listed([log.states.names[at] for at in states])}, "
        f"so action {quoted(action)} is given no effect there."
        for action, states in zip(log.actions.names, map(np.flatnonzero, closed), strict=True)
        if len(states)
    ]
