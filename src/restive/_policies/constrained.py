"""Choosing actions when a problem has rules beside its budget."""

import numpy as np

from restive._core import deadlines
from restive._core.problem import Problem
from restive._core.rules import LONGEST_CLOCK, Waits
from restive._kernels.constrained_top_k import Priorities, Quotas, RuleArrays, act_within
from restive._kernels.simd.masks import Shorts
from restive._kernels.top_k import new_ranks
from restive._policies.selection import (
    MOST_ARMS_AT_ONCE,
    Budget,
    Keys,
    best_actions,
    choose,
    has_one_cost,
    tie_ranks_of,
)
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.threads import map_ranges

_NOTHING: Shorts = np.empty(0, np.int32)


def choose_within(problem: Problem, advantages: Floats, tie_keys: Keys) -> tuple[Ints, Bools]:
    """Like `choose`, under the first period's rules; and [B,N], the arms that a wait forced."""
    shape = advantages.shape[:2]
    if problem.constraints is None:
        return choose(problem, advantages, tie_keys), np.zeros(shape, bool)
    forced, waits = np.zeros(shape, np.int32), problem.constraints.first_waits.for_runs(shape[0])
    actions = ConstrainedTopK(problem, tie_keys).choose(advantages, waits, 0, forced)
    return actions.astype(np.int64), forced > 0


def preferring(actions: Ints | Shorts, width: int) -> Floats:
    """Advantages [B,N,A] under which just these actions are worth taking."""
    advantages = np.where(actions[..., np.newaxis] == np.arange(width), 1.0, -1.0)
    advantages[..., 0] = 0
    return advantages


def priorities_from(table: Floats, first_cells: Shorts) -> Priorities:
    """Rank the rows of `table [cells,A]`. The result's `cells` are left to be filled in."""
    if np.isnan(table).any():
        raise InputError("An advantage is NaN, so the arms cannot be ranked. Give numbers.")
    scores, best = best_actions(table)
    distinct, ranks = np.unique(scores, return_inverse=True)
    actions = _NOTHING if isinstance(best, int) else best.astype(np.int32)
    worthless = int(distinct.searchsorted(0, "right"))
    ranked = ranks.astype(np.int32) + 1
    return Priorities(ranked, actions, first_cells.copy(), _NOTHING, len(distinct), worthless)


def priorities_as_ranked(ranks: Shorts, top_rank: int, worthless: int = 0) -> Priorities:
    """For `ranks [B,N]` of the first action."""
    return Priorities(_NOTHING, _NOTHING, _NOTHING, ranks, top_rank, worthless)


class ConstrainedTopK:
    """Arms that are due come first, then the best of the rest that the rules allow."""

    def __init__(self, problem: Problem, tie_keys: Keys) -> None:
        assert problem.constraints is not None
        self._problem, self._tie_keys = problem, tie_keys
        self._constraints = constraints = problem.constraints
        self._places, self._group_places = deadlines.places_of(
            constraints, problem.budget, problem.costs
        )
        members = np.argsort(constraints.group_of, kind="stable")
        starts = constraints.group_of[members].searchsorted(
            np.arange(len(constraints.group_budgets) + 1)
        )
        self._groups = np.split(members, starts[1:-1])
        longest = (
            2 * LONGEST_CLOCK if constraints.longest_wait is None else constraints.longest_wait
        )
        self._rules = RuleArrays(
            longest_waits=np.where(constraints.eligible, longest, -1).astype(np.int32),
            longest_wait=longest,
            members=members.astype(np.int32),
            group_starts=starts,
            member_ties=np.concatenate([tie_ranks_of(tie_keys[each]) for each in self._groups]),
            tie_ranks=tie_ranks_of(tie_keys),
            exactly=problem.spend == "exactly",
        )

    def choose(
        self, wanted: Floats | Priorities, waits: Waits, period: int, forced: Shorts | None = None
    ) -> Shorts:
        """The actions [B,N], from advantages [B,N,A] or, where actions cost the same, from ranks.

        `forced [B,N]`, if it is given, gets ones for the arms that the longest wait settled.
        """
        runs, arms = waits.waited.shape
        actions, together = np.empty((runs, arms), np.int32), max(MOST_ARMS_AT_ONCE // arms, 1)
        marks = np.empty((0, arms), np.int32) if forced is None else forced

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, together):
                part = slice(first, min(first + together, stop))
                own = Waits(waits.waited[part], waits.resting[part])
                quotas = self._quotas(own, period)
                if isinstance(wanted, Priorities):
                    priorities = wanted._replace(cells=wanted.cells[part])
                elif has_one_cost(self._problem):
                    priorities = _ranked(wanted[part])
                else:
                    actions[part] = self._packed(wanted[part], quotas, own, period, marks[part])
                    continue
                fewest = self._act(priorities, quotas, own, actions[part], marks[part])
                if self._rules.exactly and fewest < self._places:
                    raise self._unspendable()

        map_ranges(fill, runs, work_each=(3 if isinstance(wanted, Priorities) else 40) * arms)
        return actions

    def _act(
        self, priorities: Priorities, quotas: Quotas, waits: Waits, actions: Shorts, forced: Shorts
    ) -> int:
        space = new_ranks(1, actions.shape[1]).repeat(2, axis=0)
        return act_within(self._rules, priorities, quotas, *waits, space, actions, forced)

    def _quotas(self, waits: Waits, period: int) -> Quotas:
        constraints, timetable = self._constraints, self._constraints.timetable
        most = np.tile(self._group_places, (len(waits.waited), 1))
        early = np.zeros_like(most)
        if timetable and timetable.spends and constraints.cooldown:
            free = deadlines.free_within(constraints, waits, constraints.cooldown + 1)
            most = np.minimum(most, (free - timetable.after(period, free.shape[-1])).min(axis=-1))
        if constraints.longest_wait is None:
            return Quotas(early, most, self._places)
        # Once the first period's arms have all been served, each can wait for its own deadline.
        span = constraints.longest_wait + 1 - (0 if timetable and timetable.spends else period)
        # Counting is enough, and leaves more freedom, once the first period's cooldowns are over.
        if timetable and span > 1 and (timetable.spends or period < constraints.cooldown):
            due = deadlines.due_within(constraints, waits, span)
            early = (due - timetable.after(period, span)).max(axis=-1) - due[..., 0]
        elif span > 0:
            span = min(span, deadlines.pressing_span(constraints, self._places, self._group_places))
            due = deadlines.due_within(constraints, waits, span)
            if (due[..., 0] > most).any() or due[..., 0].sum(axis=1).max() > self._places:
                raise InputError(
                    f"The longest wait of {constraints.longest_wait:,} conflicts with the "
                    "cooldown and the budgets: a unit that is due cannot be served. "
                    "Lengthen the wait."
                )
            early = deadlines.least_to_serve(due, self._places, self._group_places) - due[..., 0]
        return Quotas(early, most, self._places)

    def _packed(
        self, advantages: Floats, quotas: Quotas, waits: Waits, period: int, marks: Shorts
    ) -> Ints:
        """Where actions differ in cost."""
        problem, constraints, shape = self._problem, self._constraints, waits.waited.shape
        forced = marks if len(marks) else np.zeros(shape, np.int32)
        if constraints.longest_wait is not None:
            self._act(_ranked(advantages), quotas, waits, np.empty(shape, np.int32), forced)
        # More than other arms could gain from one unit of the budget, however they were rearranged.
        most, worth = 8.0 * max(problem.costs), within_one(advantages)
        allowed = constraints.allowed(waits)
        worth[..., 1:] += np.where(allowed, forced * most**2, -np.inf)[..., np.newaxis]
        self._keep_to_group_budgets(worth, most)
        actions = choose(problem, worth, self._tie_keys)
        if not self._rules.exactly:
            return actions
        # Groups are made to spend all they can, which would upset priorities that keep the rules.
        wanted = advantages.argmax(axis=-1)
        is_feasible = self._spends_within_rules(wanted, quotas, allowed, forced)
        actions[is_feasible] = wanted[is_feasible]
        for run in np.flatnonzero(~self._spends_within_rules(actions, quotas, allowed, forced)):
            actions[run] = self._by_timetable(advantages[run], allowed[run], forced[run], period)
        return actions

    def _spends_within_rules(
        self, actions: Ints, quotas: Quotas, allowed: Bools, forced: Shorts
    ) -> Bools:
        """[B], whether each run's actions use the exact budget, and break no rule."""
        spent = np.take(self._problem.costs, actions)
        served = np.stack([np.count_nonzero(actions[:, each], axis=1) for each in self._groups], 1)
        used = np.stack([spent[:, each].sum(axis=1) for each in self._groups], 1)
        return np.asarray(
            (used.sum(axis=1) == self._problem.budget)
            & ((used <= self._constraints.group_budgets) & (served <= quotas.most)).all(axis=1)
            & np.where(actions > 0, allowed, forced == 0).all(axis=1)
        )

    def _keep_to_group_budgets(self, worth: Floats, most: float) -> None:
        """Let each group choose within its own budget, and rule out whatever would cost more."""
        problem, costs = self._problem, np.array(self._problem.costs)
        for members, budget in zip(
            self._groups, self._constraints.group_budgets.tolist(), strict=True
        ):
            if budget >= problem.budget or not len(members):
                continue
            own, limit = worth.take(members, axis=1), Budget(budget, "at-most", problem.costs)
            nudge = costs * most * self._rules.exactly  # to spend as much of it as can be
            chosen = choose(limit, own + nudge, self._tie_keys[members])
            for action in range(1, len(costs)):
                worth[:, members, action] = np.where(
                    costs[chosen] < costs[action], -np.inf, own[..., action]
                )

    def _by_timetable(self, advantages: Floats, free: Bools, forced: Shorts, period: int) -> Ints:
        """One run's actions [N] in the numbers that the timetable gives, which always work."""
        if (timetable := self._constraints.timetable) is None or not timetable.spends:
            raise self._unspendable()
        costs, actions = np.array(self._problem.costs), np.zeros(len(free), np.int64)
        for members, turns in zip(self._groups, timetable.at(period), strict=True):
            waiting, left = members[free[members]], int(turns.sum())
            for price, count in zip(timetable.prices[::-1], turns[::-1].tolist(), strict=True):
                offered = np.flatnonzero(costs == price)
                gains, is_due = advantages[waiting][:, offered], forced[waiting] > 0
                order = np.lexsort((self._tie_keys[waiting], -gains.max(axis=1)))
                # Enough turns must be left for the arms that are due.
                fits = is_due[order] | ((~is_due[order]).cumsum() <= left - is_due.sum())
                served = order[fits][:count]
                actions[waiting[served]] = offered[gains[served].argmax(axis=1)]
                waiting, left = np.delete(waiting, served), left - count
        return actions

    def _unspendable(self) -> InputError:
        return InputError(
            f"Spending exactly {self._problem.budget:,} conflicts with the rules: too few units "
            "are free of their cooldown within the groups' budgets. Lower the budget, or spend "
            '"at-most".'
        )


def _ranked(advantages: Floats) -> Priorities:
    runs, arms, width = advantages.shape
    priorities = priorities_from(advantages.reshape(-1, width), np.zeros(arms, np.int32))
    return priorities._replace(cells=np.arange(runs * arms, dtype=np.int32).reshape(runs, arms))


def within_one(advantages: Floats) -> Floats:
    """A copy in the same order, within ±1. Scaling each run by a power of two keeps every tie."""
    sizes = np.where(np.isfinite(advantages), abs(advantages), 0)
    largest = sizes.reshape(len(sizes), -1).max(axis=1).reshape(-1, 1, 1)
    scaled: Floats = np.ldexp(advantages, -1 - np.frexp(largest)[1])
    return scaled.clip(-1, 1, out=scaled)
