"""A model from a log whose states are observed."""

import numpy as np

from restive._kernels.arrays import Bools, Floats, frozen
from restive._model.arms import Arms
from restive._model.errors import InputError
from restive._model.wording import counted, listed, quoted
from restive._tasks.estimation.rewards import estimate_rewards
from restive._tasks.estimation.transitions import estimate_transitions
from restive._tasks.logs.log import Log
from restive._tasks.logs.notes import group_notes, never_seen
from restive._tasks.logs.periods import Step
from restive._tasks.logs.rewards import Amounts, cost_array, reward_array
from restive._tasks.logs.standing import last_of_each, read_units
from restive._tasks.model import Model

_MOST_PROBABILITIES = 100_000_000
_ENOUGH_STEPS = 30


def fit_observed(log: Log, stated: Amounts | None, costs: Amounts | float) -> Model:
    _check_size(log)
    rewards, reward_notes = _rewards(log, stated)
    counts, step_notes = _count_steps(log)
    step_notes += _evidence_notes(log, counts)
    transitions, closed = estimate_transitions(counts, log.scale)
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
    return Model(arms, units, frozen(counts), notes)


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


def _count_steps(log: Log) -> tuple[Floats, list[str]]:
    """[K,A,S,S] steps from one period to the very next, with both states and the action known."""
    same_unit, gaps = log.unit[1:] == log.unit[:-1], np.diff(log.period)
    adjacent = same_unit & (gaps == 1)
    with_states = adjacent & (log.state[:-1] >= 0) & (log.state[1:] >= 0)
    with_action = with_states & (log.action[:-1] >= 0)
    usable = _comparable(log, with_action)
    pairs, near, known, complete, used = (
        int(mask.sum()) for mask in (same_unit, adjacent, with_states, with_action, usable)
    )
    causes = {
        "across a gap": pairs - near,
        "with a missing state": near - known,
        "with an unknown action": known - complete,
        "while not eligible": complete - used,
    }
    left_out = ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
    advice = ""
    if near < pairs / 4:
        usual = Step(int(np.sort(gaps[same_unit])[pairs // 2]) * log.step.length, log.step.measure)
        advice = (
            f" One period is {log.step}, but a unit's rows are typically {usual} apart: "
            "if that is one period, say so with the step option."
        )
    if not used:
        cause = f"left out {left_out}" if pairs else "each unit has only one row"
        raise InputError(
            f"{log.name}: there is no step from one period to the next to learn from ({cause})."
            + (advice or " Give each unit's state and action in consecutive periods.")
        )
    states = log.shape[2]
    cells = (log.cells()[:-1] * states + log.state[1:])[usable]
    counts = np.bincount(cells, minlength=int(np.prod(log.shape)) * states).astype(np.float64)
    notes = [f"Counted {counted(used, 'step')}, and left out {left_out}.{advice}"] * (used < pairs)
    return counts.reshape(*log.shape, states), notes


def _comparable(log: Log, steps: Bools) -> Bools:
    """Ineligible units may fare differently, and would make idling look unlike acting for that.

    So their idle steps are left out, in each state in which eligible units have enough.
    """
    if log.eligible is None:
        return steps
    idle, barred = steps & (log.action[:-1] == 0), log.eligible[:-1] == 0
    others = np.bincount(log.state[:-1][idle & ~barred], minlength=log.shape[2])
    return np.asarray(steps & ~(idle & barred & (others >= _ENOUGH_STEPS)[log.state[:-1]]))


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
