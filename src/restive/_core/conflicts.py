"""Rules that cannot all hold, found before anything is planned."""

import contextlib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from restive._core import deadlines
from restive._core.rules import Constraints
from restive._core.timetable import UnsettledError, find_timetable
from restive._runtime.errors import InputError
from restive._runtime.wording import counted, quoted

_SPEND_LESS = 'Lower the budget, or spend "at-most".'


def compatible(
    constraints: Constraints, budget: int, costs: Sequence[int], *, exactly: bool
) -> Constraints:
    """`constraints`, with a timetable if they need one to last.

    Raises:
        InputError: If they conflict with each other or with the budget.
    """
    if constraints.longest_wait is not None:
        waiting = _with_waits_kept(constraints, budget, costs)
        if isinstance(waiting, str):
            raise InputError(_wait_conflict(constraints, budget, costs, waiting))
        constraints = waiting
    if exactly and budget:
        _check_spending(constraints, budget, max(costs))
        if not _is_always_spendable(constraints, budget, costs):
            with contextlib.suppress(UnsettledError):
                if (timetable := find_timetable(constraints, budget, costs, exactly=True)) is None:
                    raise InputError(_spending_conflict(constraints, budget, costs))
                return replace(constraints, timetable=timetable)
    return constraints


def _with_waits_kept(
    constraints: Constraints, budget: int, costs: Sequence[int]
) -> Constraints | str:
    """The constraints under an at-most budget, or else what the longest wait conflicts with."""
    assert constraints.longest_wait is not None
    if constraints.cooldown > constraints.longest_wait:
        return f"the cooldown of {constraints.cooldown:,}"
    places, group_places = deadlines.places_of(constraints, budget, costs)
    own_places = np.minimum(constraints.group_budgets // min(costs[1:]), len(constraints.eligible))
    span = deadlines.pressing_span(constraints, places, group_places)
    due = deadlines.due_within(constraints, constraints.first_waits, span)
    late = deadlines.moved_up(due, own_places)[0, :, 0] > own_places
    for group in np.flatnonzero((late | ((constraints.group_sizes > 0) & (own_places == 0)))[:-1])[
        :1
    ]:
        label, amount = constraints.group_labels[group], constraints.group_budgets[group]
        return f"the budget of {amount:,} for group {quoted(label)}"
    if not places or deadlines.shortfall(deadlines.moved_up(due, group_places), places)[0] > places:
        return f"the budget of {budget:,}"
    if _cooldowns_leave_time(constraints, places, span):
        return constraints
    with contextlib.suppress(UnsettledError):
        if (timetable := find_timetable(constraints, budget, costs, exactly=False)) is None:
            budgets = "budgets" if constraints.group_labels else f"budget of {budget:,}"
            return f"the cooldown of {constraints.cooldown:,} and the {budgets}"
        return replace(constraints, timetable=timetable)
    return constraints


def _cooldowns_leave_time(constraints: Constraints, places: int, span: int) -> bool:
    """Whether the arms that are resting now cannot be caught between cooldown and deadline."""
    assert constraints.longest_wait is not None
    resting = constraints.first_waits.resting[constraints.eligible]
    ends, counts = np.unique(resting[resting > 0], return_counts=True)
    leeway = constraints.longest_wait - constraints.cooldown
    if not len(ends) or leeway >= span:
        return True
    # Without groups, no run of these batches may outnumber the places from its start to its end.
    surplus = counts.cumsum() - places * ends
    runs = surplus - np.minimum.accumulate(surplus - counts)
    return not constraints.group_labels and runs.max() <= places * (leeway + 1)


def _wait_conflict(
    constraints: Constraints, budget: int, costs: Sequence[int], culprit: str
) -> str:
    longest = constraints.longest_wait
    assert longest is not None
    rule = f"The longest wait of {counted(longest, 'period')} conflicts with {culprit}"
    if constraints.cooldown > longest:
        return (
            f"{rule}: a unit would be due while it is still resting. Make the longest wait at "
            "least as long as the cooldown."
        )

    def holds(wait: int) -> bool:
        longer = replace(constraints, longest_wait=wait)
        return not isinstance(_with_waits_kept(longer, budget, costs), str)

    waited = constraints.first_waits.waited[constraints.eligible]
    waits = range(longest, max(int(waited.max()), constraints.cooldown) + len(waited) + 1)
    least = longest + bisect_left(waits, True, key=holds)
    cure = f", or the longest wait to {least:,} or more" if least in waits else ""
    backlog = int(np.count_nonzero(waited >= longest))
    already = f", of which {backlog:,} have already waited that long" * bool(backlog and longest)
    return (
        f"{rule}: it cannot serve the eligible units in time (there are {len(waited):,} in "
        f"all{already}). Raise that budget{cure}."
    )


def _check_spending(constraints: Constraints, budget: int, dearest: int) -> None:
    """The conflicts that counting shows."""
    eligible, turns = constraints.group_sizes, constraints.cooldown + 1
    free = deadlines.free_within(constraints, constraints.first_waits, 1)[0, :, 0]
    cooling = f"the cooldown of {constraints.cooldown:,}"
    causes = {
        f"eligibility: only {counted(int(eligible.sum()), 'unit')} may be acted on": eligible,
        f"{cooling}: only {counted(int(free.sum()), 'unit')} may be acted on now": free,
        f"{cooling}: {counted(int(eligible.sum()), 'unit')} are too few to take turns": (
            eligible / turns
        ),
    }
    for caps, also in ((np.inf, ""), (constraints.group_budgets, "the groups' budgets and ")):
        if also and np.minimum(caps, eligible * dearest).sum() < budget:
            causes, also = {"the groups' budgets, which leave less to spend": eligible}, ""
        for cause, units in causes.items():
            if np.minimum(caps, units * dearest).sum() < budget - 1e-6:
                raise InputError(
                    f"Spending exactly {budget:,} conflicts with {also}{cause}. {_SPEND_LESS}"
                )


def _is_always_spendable(constraints: Constraints, budget: int, costs: Sequence[int]) -> bool:
    """Whether counting shows that no choice can leave a later period short of free arms."""
    places, group_places = deadlines.places_of(constraints, budget, costs)
    if len(set(costs[1:])) > 1:
        return False
    turns = constraints.cooldown + 1  # no more than there are arms, by `_check_spending`
    free = deadlines.free_within(constraints, constraints.first_waits, turns)[0].T
    left = np.clip(free - group_places * np.arange(turns)[:, np.newaxis], 0, group_places)
    return bool(left.sum(axis=1).min() >= places)


def _spending_conflict(constraints: Constraints, budget: int, costs: Sequence[int]) -> str:
    """Names rules that leave no timetable together, and would leave one without any of them."""
    waits = constraints.first_waits
    loosenings = {
        f"the longest wait of {constraints.longest_wait or 0:,}": {"longest_wait": None},
        "the groups' budgets": {"group_budgets": np.full(len(constraints.group_budgets), budget)},
        f"the cooldown of {constraints.cooldown:,}": {
            "cooldown": 0,
            "first_waits": waits._replace(resting=0 * waits.resting),
        },
    }
    causes = []
    for cause, change in loosenings.items():
        looser = replace(constraints, **change)  # type: ignore[arg-type]
        with contextlib.suppress(UnsettledError):
            if find_timetable(looser, budget, costs, exactly=True) is None:
                constraints = looser
                continue
        causes.append(cause)
    at_costs = f" on actions that cost {tuple(costs[1:])}" * (max(costs) > 1)
    return (
        f"Spending exactly {budget:,}{at_costs} conflicts with "
        f"{' and '.join(causes) or 'eligibility'}: the "
        f"{counted(int(constraints.group_sizes.sum()), 'eligible unit')} cannot take up "
        f"that much in every period. {_SPEND_LESS}"
    )
