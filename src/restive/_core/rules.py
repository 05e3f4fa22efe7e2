"""A programme's rules on who may be acted on, and when."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from restive._core.arms import Arms
from restive._core.checks import checked_count
from restive._core.stacking import whole_numbers
from restive._kernels.simd.masks import Shorts
from restive._runtime.arrays import Bools, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.wording import listed, quoted, suggestion

NO_LIMIT = 2**40
LONGEST_CLOCK = 2**29
"""Waits are held in 32 bits, with room to count on."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules:
    """Constraints that every policy keeps to, beside the budget.

    Args:
        eligible: [N], whether each arm may be acted on at all.
        cooldown: No action on an arm that had one in this many previous periods.
        longest_wait: No eligible arm goes more than this many periods in a row without an action.
        group_budgets: The most that a group may use of the budget in one period, by its label.
        groups: [N] labels. By default an arm's group is its type, or its fitted group.
        waited: [N], the periods in a row without an action before the first. By default 0.
        acted_before: [N], whether that wait began with an action, and not with enrolment. By
            default true if `waited` is given.
    """

    eligible: ArrayLike | None = None
    cooldown: int = 0
    longest_wait: int | None = None
    group_budgets: Mapping[Any, int] = field(default_factory=dict)
    groups: ArrayLike | None = None
    waited: ArrayLike | None = None
    acted_before: ArrayLike | None = None


class Waits(NamedTuple):
    """What the rules need to know of the past, both [...,N]."""

    waited: Shorts
    """The periods in a row without an action."""
    resting: Shorts
    """The periods of cooldown that are left."""

    def for_runs(self, runs: int) -> "Waits":
        return Waits(*(np.tile(each, (runs, 1)) for each in self))


class Timetable(NamedTuple):
    """`turns [periods,G,prices]`: how many arms of a group get an action at each price.

    The periods from `lead` on repeat. Unless it `spends` an exact budget, it is only there to serve
    the first period's arms in time.
    """

    turns: Ints
    prices: tuple[int, ...]
    lead: int
    spends: bool

    def at(self, periods: Any) -> Ints:
        repeated = self.lead + (periods - self.lead) % (len(self.turns) - self.lead)
        return np.asarray(self.turns[np.minimum(periods, repeated)])

    def after(self, period: int, span: int) -> Ints:
        """[G,span], the turns in the next 0, 1, 2, ... periods."""
        totals = self.at(period + np.arange(span)).sum(axis=-1).cumsum(axis=0)
        return np.asarray((totals - totals[0]).T)


@dataclass(frozen=True, eq=False)
class Constraints:
    """`Rules`, checked against some arms. Groups that have no budget count as one, the last."""

    eligible: Bools
    cooldown: int
    longest_wait: int | None
    group_of: Ints
    group_budgets: Ints
    group_labels: tuple[str, ...]
    first_waits: Waits
    timetable: Timetable | None = None

    def allowed(self, waits: Waits) -> Bools:
        return np.asarray(self.eligible & (waits.resting == 0))

    @cached_property
    def eligible_group(self) -> Shorts:
        """[N], each arm's group, or G if it is not eligible."""
        return np.where(self.eligible, self.group_of, len(self.group_budgets)).astype(np.int32)

    @cached_property
    def group_sizes(self) -> Ints:
        """[G], counting eligible arms."""
        return np.bincount(self.group_of[self.eligible], minlength=len(self.group_budgets))


def checked_constraints(rules: Rules, arms: Arms) -> Constraints | None:
    """None if the rules forbid nothing."""
    count = arms.n_arms
    eligible = checked_eligible(rules, count)
    cooldown, longest = min(checked_count("cooldown", rules.cooldown), LONGEST_CLOCK), None
    if rules.longest_wait is not None:
        longest = min(checked_count("longest_wait", rules.longest_wait), LONGEST_CLOCK)
    waited = _each("waited", 0 if rules.waited is None else rules.waited, count)
    if waited.min() < 0:
        raise InputError(f"waited[{waited.argmin()}] is negative. Count periods, from 0.")
    acted = _flags("acted_before", rules.acted_before, count, default=rules.waited is not None)
    clocks = (np.minimum(waited, LONGEST_CLOCK), np.maximum(cooldown - waited, 0) * acted)
    waits = Waits(*(frozen(each.astype(np.int32)) for each in clocks))
    group_of, budgets, labels = _groups(rules, arms)
    if eligible.all() and not cooldown and longest is None and not labels:
        return None
    longest = longest if eligible.any() else None
    return Constraints(
        frozen(eligible), cooldown, longest, frozen(group_of), budgets, labels, waits
    )


def _groups(rules: Rules, arms: Arms) -> tuple[Ints, Ints, tuple[str, ...]]:
    if not isinstance(rules.group_budgets, Mapping):
        raise InputError('group_budgets must map labels to budgets, as in {"north": 20}.')
    if not rules.group_budgets:
        return np.zeros(arms.n_arms, np.int64), frozen(np.array([NO_LIMIT])), ()
    if rules.groups is None:
        names, places = list(arms.group_labels), arms.group_of
    else:
        if np.shape(rules.groups) != (arms.n_arms,):
            raise InputError(f"groups must have a label for each of the {arms.n_arms:,} arms.")
        distinct, places = np.unique(np.asarray(rules.groups).astype(str), return_inverse=True)
        names = distinct.tolist()
    exact = {name: place for place, name in enumerate(names)}
    folded = {name.casefold(): place for place, name in enumerate(names)}
    budgets: dict[int, int] = {}
    for given, amount in rules.group_budgets.items():
        place = exact.get(str(given), folded.get(str(given).casefold()))
        if place is None:
            raise InputError(
                f"There is no group {quoted(given)} to give a budget."
                f"{suggestion(str(given), names)} The groups are {listed(names)}."
            )
        if place in budgets:
            raise InputError(f"Group {quoted(names[place])} is given two budgets. Keep one.")
        budgets[place] = min(checked_count(f"The budget of {quoted(given)}", amount), NO_LIMIT)
    renumbered, capped = np.full(len(names), len(budgets)), sorted(budgets)
    renumbered[capped] = range(len(capped))
    amounts = frozen(np.array([*map(budgets.get, capped), NO_LIMIT]))
    return renumbered[places], amounts, tuple(names[place] for place in capped)


def checked_eligible(rules: Rules, count: int) -> Bools:
    return _flags("eligible", rules.eligible, count, default=True)


def _flags(name: str, given: ArrayLike | None, count: int, *, default: bool) -> Bools:
    values = _each(name, default if given is None else given, count)
    if not np.isin(values, (0, 1)).all():
        raise InputError(f"{name} must be true or false for each arm, not a list of arms.")
    return values.astype(bool)


def _each(name: str, given: ArrayLike, count: int) -> Ints:
    values = whole_numbers(name, given)
    if values.shape not in ((), (count,)):
        raise InputError(f"{name} has shape {values.shape}. Give one for each of {count:,} arms.")
    return np.broadcast_to(values, count).copy()
