"""From a log to a model."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from restive._kernels.arrays import Bools, Floats, frozen
from restive._model.arms import Arms
from restive._model.errors import InputError
from restive._model.wording import counted, listed, quoted
from restive._tasks.estimation.rewards import estimate_rewards
from restive._tasks.estimation.transitions import estimate_transitions
from restive._tasks.fit_hidden import checked_hiding, fit_hidden
from restive._tasks.logs.log import Layout, Log, read_log
from restive._tasks.logs.notes import group_notes, never_seen
from restive._tasks.logs.periods import Step, parse_step
from restive._tasks.logs.rewards import Amounts, cost_array, read_costs, read_rewards, reward_array
from restive._tasks.logs.sources import as_text
from restive._tasks.logs.standing import last_of_each, read_units
from restive._tasks.model import Model

_MOST_PROBABILITIES = 100_000_000
_ENOUGH_STEPS = 30


def fit(
    log: Any,
    *,
    rewards: Any = None,
    action_cost: Any = None,
    reward_column: str | None = None,
    group: str | None = None,
    unit: str = "unit",
    period: str = "period",
    state: str = "state",
    action: str = "action",
    eligible: str | None = None,
    step: int | str | None = None,
    day_first: bool | None = None,
    idle: object = None,
    state_order: Iterable[object] | None = None,
    hidden_states: int | None = None,
    restarts: int | None = None,
    seed: int = 0,
) -> Model:
    """Estimate how units move between states, from a log with a row for each unit and period.

    A row's state is known before its action, and the outcome is the next period's state. Thin
    and unseen rows of the transition matrices borrow from the rest of the log, as far as the
    data supports. What was inferred or left out is listed in the model's `notes`.

    Args:
        log: The path of a CSV file, or a Polars or pandas data frame.
        rewards: A mapping from each state to its reward, or a table (a path or a frame) with the
            columns state and reward, and optionally action and group.
        action_cost: Subtracted from the reward: one number for every action but idle, or a
            mapping from each action to its cost.
        reward_column: The log's column of earned rewards, in place of `rewards`.
        group: The column whose values each get their own dynamics. By default all units share one.
        unit: The column of ids.
        period: The column of whole numbers or dates.
        state: The column of states. A blank is a missing state.
        action: The column of actions. A blank is an unknown or pending action.
        eligible: The column that says whether a unit may be acted on. By default, one named
            eligible if there is one. "" ignores that.
        step: The length of a period, inferred by default: a whole number for numbered periods,
            or for dates "day", "week", "month", "quarter", "year" or a multiple ("2 weeks").
        day_first: Whether 03/04/2024 is in April (True) or March (False), where no date shows it.
        idle: The action that means doing nothing, if it is not 0, "no", "none" or the like.
        state_order: Every state, from one end of the scale to the other, as a list or as text
            with commas. It lets named states borrow by displacement, as numbered ones do.
        hidden_states: Take the state column as noisy symbols of this many hidden states, from 2
            to 16, and fit those by EM. Rewards are then given for the symbols.
        restarts: How many random starts EM tries, by default 16.
        seed: For those starts.
    """
    hiding = checked_hiding(hidden_states, restarts, seed)
    if rewards is not None and reward_column is not None:
        raise InputError("Both rewards and a reward column are given. Keep one of the two.")
    if day_first not in (None, True, False):
        raise InputError(f"day_first is {quoted(day_first)}. Give True or False.")
    columns = {"unit": unit, "period": period, "state": state, "action": action}
    optional = {"group": group, "reward": reward_column, "eligible": eligible or None}
    columns |= {role: name for role, name in optional.items() if name is not None}
    stated = None if rewards is None else read_rewards(rewards, columns)
    costs = read_costs(action_cost)
    amounts = [given for given in (stated, costs) if isinstance(given, Amounts)]
    layout = Layout(
        columns,
        step=None if step is None else parse_step(step),
        day_first=day_first,
        idle=None if idle is None else as_text(idle),
        state_order=_state_names(state_order),
        rewarded_states=stated.names("state") if stated else (),
        priced_actions=[name for given in amounts for name in given.names("action")],
        has_symbols=hiding is not None,
        finds_eligible=eligible is None,
    )
    rows = read_log(log, layout)
    if stated is None and rows.reward is None:
        raise InputError(
            f"{rows.name}: no rewards are given. Give a reward for each "
            f"{'symbol' if hiding else 'state'} ({listed(rows.states.names)}), a table of rewards, "
            "or the name of a reward column."
        )
    if hiding is None:
        return _fit_log(rows, stated, costs)
    return fit_hidden(rows, hiding, stated, costs)


def _fit_log(log: Log, stated: Amounts | None, costs: Amounts | float) -> Model:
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


def _state_names(order: Iterable[object] | None) -> list[str] | None:
    if order is None:
        return None
    if not isinstance(order, Iterable) or isinstance(order, set | frozenset):
        raise InputError(f"The state order is {quoted(order)}. Give a list of every state.")
    return [
        as_text(name).strip() for name in (order.split(",") if isinstance(order, str) else order)
    ]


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
