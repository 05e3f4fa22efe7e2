"""Rules that cannot all hold, found before anything is planned."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from restive._kernels.arrays import Ints
from restive._model.deadlines import deadlines, due_by, shortfall
from restive._model.errors import InputError
from restive._model.rules import Limits
from restive._model.wording import counted, quoted


def places_of(limits: Limits, budget: int, costs: Sequence[int]) -> tuple[int, Ints]:
    """How many arms one period can serve with the cheapest action, in all and in each group."""
    cheapest = min(costs[1:])
    places = min(budget // cheapest, len(limits.eligible))
    return places, np.minimum(limits.group_budgets // cheapest, places)


def check_compatible(limits: Limits, budget: int, costs: Sequence[int], *, exactly: bool) -> None:
    if limits.longest_wait is not None and limits.eligible.any():
        _check_waits(limits, limits.longest_wait, budget, costs)
    if exactly:
        _check_spending(limits, budget, max(costs))


def _check_waits(limits: Limits, longest: int, budget: int, costs: Sequence[int]) -> None:
    rule = f"The longest wait of {counted(longest, 'period')}"
    if limits.cooldown > longest:
        raise InputError(
            f"{rule} conflicts with the cooldown of {limits.cooldown:,}: a unit would be due while "
            "it is still resting. Make the longest wait at least as long as the cooldown."
        )
    waited = limits.first_waits.waited[limits.eligible]
    if (culprit := _overrun(limits, budget, costs)) is None:
        return
    waits = range(longest, int(waited.max()) + len(waited) + 1)
    least = longest + bisect_left(
        waits, True, key=lambda wait: not _overrun(limits.with_longest_wait(wait), budget, costs)
    )
    cure = f", or the longest wait to {least:,} or more" if least in waits else ""
    backlog = int(np.count_nonzero(waited >= longest))
    already = f", of which {backlog:,} have already waited that long" * bool(backlog and longest)
    raise InputError(
        f"{rule} conflicts with {culprit}: it cannot serve the eligible units in time (there are "
        f"{len(waited):,} in all{already}). Raise that budget{cure}."
    )


def _overrun(limits: Limits, budget: int, costs: Sequence[int]) -> str | None:
    """The budget that cannot meet the deadlines, if there is one."""
    places, group_places = places_of(limits, budget, costs)
    own_places = np.minimum(limits.group_budgets // min(costs[1:]), len(limits.eligible))
    left, waits = deadlines(limits, limits.first_waits)[np.newaxis], limits.first_waits
    never = np.bincount(limits.group_of[limits.eligible], minlength=len(own_places)) > 0
    late = (due_by(limits, left, len(waits.waited), own_places)[0, :, 0] > own_places) | (
        never & (own_places == 0)
    )
    for group in np.flatnonzero(late[:-1])[:1]:
        label, amount = limits.group_labels[group], limits.group_budgets[group]
        return f"the budget of {amount:,} for group {quoted(label)}"
    if not places or shortfall(due_by(limits, left, places, group_places), places)[0] > places:
        return f"the budget of {budget:,}"
    return None


def _check_spending(limits: Limits, budget: int, dearest: int) -> None:
    groups, turns = len(limits.group_budgets), limits.cooldown + 1
    eligible = np.bincount(limits.group_of[limits.eligible], minlength=groups)
    free = np.bincount(limits.group_of[limits.allowed(limits.first_waits)], minlength=groups)
    cooling = f"the cooldown of {limits.cooldown:,}"
    causes = {
        f"eligibility: only {counted(int(eligible.sum()), 'unit')} may be acted on": eligible,
        f"{cooling}: only {counted(int(free.sum()), 'unit')} may be acted on now": free,
        f"{cooling}: {counted(int(eligible.sum()), 'unit')} are too few to take turns": (
            eligible / turns
        ),
    }
    for caps, also in ((np.inf, ""), (limits.group_budgets, "the groups' budgets and ")):
        if also and np.minimum(caps, eligible * dearest).sum() < budget:
            causes, also = {"the groups' budgets, which leave less to spend": eligible}, ""
        for cause, units in causes.items():
            if np.minimum(caps, units * dearest).sum() < budget - 1e-6:
                raise InputError(
                    f"Spending exactly {budget:,} conflicts with {also}{cause}. "
                    'Lower the budget, or spend "at-most".'
                )
