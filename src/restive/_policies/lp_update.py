"""Re-planning the fluid problem from the current states, and rounding its first step."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from restive._core.arms import Arms
from restive._core.checks import checked_count, checked_seconds
from restive._core.merging import affordable_part, merge_types
from restive._core.problem import Problem
from restive._core.rules import Rules, Waits
from restive._policies.base import Policy
from restive._policies.belief_states import with_belief_states
from restive._policies.lagrangian import MOST_RELAXED_DISCOUNT, eligible_counts, start_counts
from restive._policies.selection import Keys, choose, has_one_cost
from restive._policies.situation import Appraisal, Situation, Start
from restive._runtime.arrays import Floats, Ints
from restive._runtime.limits import MOST_LOOKAHEAD
from restive._runtime.threads import map_ranges, stop_if_abandoned
from restive._runtime.workers import even_ranges
from restive._solvers.bounds.augmentation import StateDistribution
from restive._solvers.bounds.fluid import Fluid, Solution, has_smooth_dual, pass_seconds
from restive._solvers.bounds.fluid_program import program_seconds
from restive._solvers.bounds.relaxation import Relaxation, Scaled

SHORTEST_LOOKAHEAD, _LONGEST_LOOKAHEAD = 12, 96
# A look-ahead is long enough once doubling it finds only this share more of the budget's harm.
_SETTLED = 0.15
_ARM_SECONDS = 2e-7
# Rows of a batch go to warm solvers, whose number does not depend on the threads or the workers.
_FEWEST_CHAINS, _MOST_CHAINS, _ROWS_IN_A_CHAIN = 4, 32, 16


class LpUpdate(Policy):
    """The LP-update policy of Gast, Gaujal and Yan, with the relaxed values at the horizon.

    It plans for the eligible arms, and leaves any other rules out of its plan.

    Args:
        lookahead: The periods to plan. By default it doubles until the plan's value settles.
        start: Where the arms begin, for the relaxed values and the choice of look-ahead.
        seconds: The look-ahead does not grow past this estimated time for one decision.
    """

    has_memory = True

    def __init__(
        self,
        problem: Problem,
        seed: int,
        *,
        lookahead: int | None = None,
        start: Start = None,
        seconds: float = 1.0,
    ) -> None:
        super().__init__(problem, "lp-update", seed)
        merged, self._merged_as = merge_types(problem)
        part, self._places = affordable_part(merged)
        self._scaled = Scaled.of(part)
        everyone = np.ones(problem.arms.n_arms, bool)
        self._eligible = problem.constraints.eligible if problem.constraints else everyone
        counts = self._merged_counts(eligible_counts(problem, start_counts(problem.arms, start)))
        relaxed = Relaxation(self._scaled, counts, min(problem.discount, MOST_RELAXED_DISCOUNT))
        self._price, self._final_values = relaxed.price, relaxed.values()
        if lookahead is None:
            self.lookahead = self._settled_lookahead(counts, checked_seconds(seconds))
        else:
            self.lookahead = checked_count("lookahead", lookahead, least=1, most=MOST_LOOKAHEAD)
        self._chains: dict[int, Fluid] = {}
        self._is_one_chain = False

    def reset(self) -> None:
        self._chains = {}

    def blocks(self, runs: int, wanted: int) -> list[range]:
        return _chained(runs) if wanted > 1 else [range(runs)]

    def for_block(self, block: range, runs: int) -> Self:
        twin = self.fresh()
        twin._is_one_chain = len(block) < runs
        return twin

    def appraise(self, situation: Situation) -> Appraisal:
        """An arm whose state is uncertain is planned for as it stands: with its belief."""
        if situation.states is not None:
            return self._appraise_known(situation.states, situation.tie_keys)
        if self._divides_cells(self.lookahead):
            merged = merge_types(self.problem)[0]
            if extended := with_belief_states(merged.arms, situation.distribution()):
                return self._appraise_beliefs(*extended, situation)
        # The arms are too unlike to tie, so the periods' prices settle each one's action.
        counts = self._merged_counts(eligible_counts(self.problem, situation.counts))
        table, _ = self._solve(self._fluid(self.lookahead), counts, None)
        gains = situation.expected(table[self._merged_as][:, self._places])
        return Appraisal(gains, gains)

    def _appraise_known(self, states: Ints, tie_keys: Keys) -> Appraisal:
        table, solution = self._solve(self._fluid(self.lookahead), self._counts(states), states)
        scores = self._scores(table, solution, states, tie_keys)
        gains = table[self._scaled.problem.arms.type_of, :, states]
        return Appraisal(scores[:, self._places], gains[:, self._places])

    def _appraise_beliefs(self, arms: Arms, states: Ints, situation: Situation) -> Appraisal:
        """`arms` have a state for each belief. Those with nothing to go by get no score."""
        is_blank = np.isnan(situation.mean(np.zeros(situation.counts.shape)))
        wanted = self._eligible & (~is_blank | (self.problem.spend == "exactly"))
        problem = replace(self.problem, arms=arms, rules=Rules(eligible=wanted))
        planner = LpUpdate(problem, self.seed, lookahead=self.lookahead, start=states)
        found = planner._appraise_known(states, situation.tie_keys)
        assert found.scores is not None
        found.preferences[is_blank, 1:] = found.scores[is_blank, 1:] = np.nan
        return found

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        arms, states = self._scaled.problem.arms, known
        scores = np.empty((*states.shape, arms.n_actions))
        rows = [range(len(states))] if self._is_one_chain else _chained(len(states))

        def decide_chain(chain: int) -> None:
            # Taken out while in use, so that no two threads share a solver.
            fluid = self._chains.pop(chain, None) or self._fluid(self.lookahead)
            solved = None
            for row in rows[chain]:
                stop_if_abandoned()
                counts = self._counts(states[row])
                if solved is None or not np.array_equal(counts, solved):
                    table, solution = self._solve(fluid, counts, states[row])
                    solved = counts
                scores[row] = self._scores(table, solution, states[row], self.tie_keys)
            self._chains[chain] = fluid

        work = 1e9 * decision_seconds(self._scaled.problem, self.lookahead) * len(rows[0])
        map_ranges(lambda *span: [*map(decide_chain, range(*span))], len(rows), work_each=work)
        return scores[..., self._places]

    def _solve(self, fluid: Fluid, counts: Floats, states: Ints | None) -> tuple[Floats, Solution]:
        """The advantages [K,A,S] and the fluid solution."""
        problem, solution = self._scaled.problem, fluid.solve(counts)
        table = self._scaled.advantages(solution.next_values, problem.discount)
        if states is None or has_one_cost(problem) or not (fluid.program and fluid.program.rounds):
            return table, solution
        # Where costs differ, the best whole choice can be far from the fluid one, as in any
        # knapsack. So the one with the greatest total advantage competes with the nearest.
        types, ways = problem.arms.type_of, np.zeros((2, *table.shape))
        scores = [self._scores(table, solution, states, self.tie_keys), table[types, :, states]]
        among = np.flatnonzero(self._eligible)
        chosen = (
            choose(problem, np.array(scores)[:, among], self.tie_keys[among]) if len(among) else ()
        )
        for way, actions in zip(ways, chosen, strict=False):
            np.add.at(way, (types[among], actions, states[among]), 1)
        best = 0 if np.array_equal(*ways) else fluid.program.best_of(ways)
        return table, solution._replace(shares=ways[best])

    def _scores(self, table: Floats, solution: Solution, states: Ints, tie_keys: Keys) -> Floats:
        """[N,A], high for the actions that the fluid solution gives each arm."""
        arms, shares = self._scaled.problem.arms, solution.shares
        advantages = table[arms.type_of, :, states]
        if shares is None:
            return advantages
        # The arms of a cell queue up by tie key, and the cell's actions are dealt along the queue.
        cells = arms.type_of * arms.n_states + states
        order = np.lexsort((tie_keys, ~self._eligible, cells))
        place = np.empty(len(cells))
        place[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
        dealt = np.clip(shares[arms.type_of, ::-1, states].cumsum(axis=1) - place[:, None], 0, 1)
        fractions = np.round(np.diff(dealt, axis=1, prepend=0)[:, ::-1], 6)
        tie_break = 1e-7 * advantages / (abs(advantages).max() or 1)
        if self._scaled.problem.budget - shares.sum(axis=(0, 2)) @ self._scaled.costs > 0.5:
            # Arms may be waiting for the sake of a later budget. Their advantage is then zero but
            # for error, and must not draw them in.
            binds_only_later = solution.prices[0] == 0 and solution.prices.any()
            tie_break[binds_only_later | (shares[arms.type_of, :, states] > 1e-6)] = 0
        scores: Floats = fractions * self._scaled.costs + tie_break
        return scores

    def _counts(self, states: Ints) -> Floats:
        """[K,S], the eligible arms of each merged type in `states [N]`."""
        everyone = StateDistribution(np.arange(len(states)), states, self._eligible.astype(float))
        return everyone.counts(self._scaled.problem.arms)

    def _merged_counts(self, counts: Floats) -> Floats:
        merged = np.zeros(self._scaled.rewards[:, 0].shape)
        np.add.at(merged, self._merged_as, counts)
        return merged

    def _divides_cells(self, lookahead: int, *, probing: bool = False) -> bool:
        """Whether the plan says how many arms of each cell take each action."""
        problem = self._scaled.problem
        # Where arms seldom share a cell, their advantages alone settle who goes first.
        crowded = problem.arms.n_arms > 2 * problem.arms.n_types and not probing
        return crowded or program_seconds(problem, lookahead) < np.inf

    def _fluid(self, lookahead: int, *, probing: bool = False) -> Fluid:
        problem, shares = self._scaled.problem, self._divides_cells(lookahead, probing=probing)
        prices, passes = np.full(lookahead, self._price), _passes(problem, lookahead)
        return Fluid(self._scaled, self._final_values, prices, shares=shares, passes=passes)

    def _settled_lookahead(self, counts: Floats, seconds: float) -> int:
        """Watch the fluid value fall as the budget is enforced in more and more periods."""
        problem, lookahead = self._scaled.problem, SHORTEST_LOOKAHEAD
        probes = [counts]
        if program_seconds(problem, lookahead) < np.inf:  # so cheap that we try a crowd as well
            probes.append(counts.sum(axis=1, keepdims=True) * np.eye(counts.shape[1])[0])

        def harm(periods: int) -> Floats:
            fluid = self._fluid(periods, probing=True)
            return np.array([fluid.harm(probe) for probe in probes])

        found = None
        while (
            lookahead < _LONGEST_LOOKAHEAD and decision_seconds(problem, 2 * lookahead) <= seconds
        ):
            shorter, found = harm(lookahead) if found is None else found, harm(2 * lookahead)
            if (found - shorter <= _SETTLED * found + 1e-4 * problem.arms.n_arms).all():
                break
            lookahead *= 2
        return lookahead


def _chained(rows: int) -> list[range]:
    """Rows that share a solver, each starting from where the last one left it."""
    return even_ranges(rows, min(max(rows // _ROWS_IN_A_CHAIN, _FEWEST_CHAINS), _MOST_CHAINS))


def decision_seconds(problem: Problem, lookahead: int) -> float:
    """Roughly what one decision takes, for a problem whose types are all different."""
    solving = program_seconds(problem, lookahead)
    if solving == np.inf:
        solving = (_passes(problem, lookahead) + lookahead) * pass_seconds(problem, lookahead)
    return solving + _ARM_SECONDS * problem.arms.n_arms


def decides_within(problem: Problem, seconds: float) -> bool:
    """Whether the shortest look-ahead is that quick."""
    if _ARM_SECONDS * problem.arms.n_arms > seconds:
        return False
    return decision_seconds(merge_types(problem)[0], SHORTEST_LOOKAHEAD) <= seconds


def _passes(problem: Problem, lookahead: int) -> int:
    return (4 if has_smooth_dual(problem) else 15) * lookahead + 10
