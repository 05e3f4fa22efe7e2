"""The fluid problem: arms may be split into fractions, but the budget holds in every period.

It is a linear program. With a price for each period it splits by type, so that many types need
no LP solver, and any prices at all give a valid upper bound.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from restive._core.problem import Problem
from restive._kernels.backward_induction import FiniteHorizon, solve_backward, space_shape
from restive._kernels.simd.lanes import WIDTH, lanes
from restive._runtime.arrays import Floats, frozen
from restive._runtime.threads import map_ranges
from restive._solvers.bounds.fluid_program import FluidProgram, program_seconds
from restive._solvers.bounds.highs import load_program, run_program
from restive._solvers.bounds.relaxation import Scaled
from restive._solvers.bounds.subgradient import Objective, by_secants, minimise
from restive._solvers.per_type import MOST_LANE_STATES

# Sums run over fixed batches, so that their rounding does not depend on the number of threads.
_BATCH_CELLS = 2560
_MOST_SECANTS = 50
# Shor's algorithm may take this many passes a period just to find its scale.
_SCALING_PASSES = 4
# The share of a small budget that prices may miss it by. The bound's slack goes with its square.
_MOST_MISSED = 0.01
# Once the budget is met to within one type's arms, the last digits take this many passes a period.
_POLISHING_PASSES, _POLISHING_SECONDS = 6, 0.2


class Solution(NamedTuple):
    """In scaled units."""

    value: float
    prices: Floats
    """[T], each in the money of its own period."""
    next_values: Floats
    """[K,S], as of the second period."""
    shares: Floats | None = None
    """[K,A,S], the arms that take each action now."""


class Fluid:
    """The problem over `len(first_prices)` periods, after which states have `final_values [K,S]`.

    Prices descend for at most `passes` trials, from where the last solve left them. With
    `shares`, the first period's actions are found too, by the whole LP where that is quick.
    """

    def __init__(
        self,
        scaled: Scaled,
        final_values: Floats,
        first_prices: Floats,
        *,
        shares: bool,
        passes: int,
    ) -> None:
        problem = scaled.problem
        self._scaled, self._final_values, self._passes = scaled, frozen(final_values.copy()), passes
        self._weights = problem.discount ** np.arange(len(first_prices), dtype=np.float64)
        whole = shares and program_seconds(problem, len(first_prices)) < np.inf
        self.program = FluidProgram(scaled, final_values, self._weights) if whole else None
        self._wants_shares = shares
        # Where the budget goes to escape penalties, prices move by steps of their size.
        self._unit = max(float(abs(first_prices).max()), 1) if scaled.penalty else 1
        self._precision = 1e-12 * self._unit * problem.arms.n_arms * self._weights.sum()
        self._prices = self._first_prices = first_prices
        self._batches = [
            (size, members[first : first + length])
            for size, members in problem.arms.types_by_size
            for length in [
                max(_BATCH_CELLS // size // WIDTH, 1) * WIDTH if size <= MOST_LANE_STATES else 1
            ]
            for first in range(0, len(members), length)
        ]

    def solve(self, start: Floats) -> Solution:
        """Solve from `start [K,S]`, the number of arms in each state."""
        problem = self._scaled.problem
        model = self._model(start)
        next_values = np.zeros(start.shape)

        trials: list[tuple[float, Floats, Floats]] = []

        def dual(prices: Floats) -> tuple[float, Floats]:
            totals = self._respond(model, prices, next_values)
            value = totals[-1] + problem.budget * float(self._weights @ prices)
            unspent = problem.budget - totals[:-1]
            # If the budget forces every arm to act, rounding is a slope that never levels out.
            unspent[abs(unspent) <= 1e-12 * problem.budget] = 0
            trials.append((value, self._weights * unspent, prices))
            return trials[-1][:2]

        if self.program and (solved := self.program.solve(start)):
            return Solution(dual(solved[0])[0], solved[0], next_values, solved[1])
        first, self._prices = self._prices, self._descend(dual, lambda: self._passes - len(trials))
        if 0 < self._passes < _SCALING_PASSES * len(first) and not has_smooth_dual(problem):
            self._by_secants(dual, first)  # either search may be far the better
            self._prices = min(trials, key=lambda trial: trial[0])[2]
        shares = self._mixed_shares(model, trials) if self._wants_shares else None
        return Solution(dual(self._prices)[0], self._prices, next_values, shares)

    def harm(self, start: Floats) -> float:
        """How much the budget of each period takes from the value at the first prices."""
        prices = self._prices = self._first_prices
        worth = self._respond(self._model(start), prices, np.zeros(start.shape))[-1]
        worth += self._scaled.problem.budget * (self._weights @ prices)
        return float(worth - self.solve(start).value)

    def _descend(self, dual: Objective, passes_left: Callable[[], int]) -> Floats:
        problem, prices, weights = self._scaled.problem, self._prices, self._weights
        arms, non_negative = problem.arms, problem.spend == "at-most"
        if has_smooth_dual(problem) and self._passes:
            prices, slope = self._by_secants(dual, prices)
            missed = abs(slope[(prices > 0) | (slope < 0) | (not non_negative)]).sum()
            one_type = max(problem.costs) * arms.n_arms / arms.n_types
            is_close = missed <= weights.sum() * min(one_type, _MOST_MISSED * problem.budget)
            quick = min(passes_left(), _POLISHING_SECONDS / pass_seconds(problem, len(weights)))
            if is_close and quick < _POLISHING_PASSES * len(weights):
                return prices
        return minimise(
            dual,
            prices,
            reach=0.3 * self._unit / max(problem.budget, 1) / np.maximum(weights, 1e-12),
            non_negative=non_negative,
            evaluations=passes_left(),
            precision=self._precision,
        )

    def _by_secants(self, dual: Objective, prices: Floats) -> tuple[Floats, Floats]:
        return by_secants(
            dual,
            prices,
            non_negative=self._scaled.problem.spend == "at-most",
            evaluations=min(self._passes, _MOST_SECANTS),
            precision=300 * self._precision,
        )

    def _model(self, start: Floats) -> FiniteHorizon:
        scaled, problem = self._scaled, self._scaled.problem
        arrays = problem.arms.transitions, scaled.rewards, scaled.costs
        return FiniteHorizon(*arrays, frozen(start.view()), self._final_values, problem.discount)

    def _mixed_shares(
        self, model: FiniteHorizon, trials: list[tuple[float, Floats, Floats]]
    ) -> Floats | None:
        """The first actions of the best mix of the plans tried that keeps to the budget.

        Prices alone leave it open how to split the arms of a state that is indifferent. The mix
        is the dual solution of Dantzig and Wolfe's master program.
        """
        problem, best = self._scaled.problem, self._prices
        values, slopes, prices = map(np.array, zip(*trials, strict=True))
        heights = values + ((best - prices) * slopes).sum(axis=1)
        radius = abs(prices - best).max() + 1e-6
        fall = (
            np.minimum(best, radius) if problem.spend == "at-most" else np.full(len(best), radius)
        )
        matrix = np.column_stack([-slopes, np.ones(len(trials))])
        rows, columns = np.nonzero(matrix)
        master = load_program(
            np.r_[0 * best, 1],
            (np.r_[-fall, -np.inf], np.r_[0 * best + radius, np.inf]),
            (heights - heights.max(), np.full(len(trials), np.inf)),
            (rows, columns, matrix[rows, columns]),
        )
        if (solution := run_program(master)) is None:
            return None
        shares, next_values = np.zeros(model.rewards.shape), np.zeros(model.start.shape)
        actions = np.arange(len(model.costs))[:, np.newaxis]
        for weight, tried in zip(solution.row_dual, prices, strict=True):
            if weight > 1e-9:
                self._respond(model, tried, next_values)
                gains = self._scaled.advantages(next_values, problem.discount) / self._scaled.scale
                chosen = (gains - tried[0] * model.costs[:, np.newaxis]).argmax(axis=1)
                shares += weight * (chosen[:, np.newaxis] == actions) * model.start[:, np.newaxis]
        return shares

    def _respond(self, model: FiniteHorizon, prices: Floats, next_values: Floats) -> Floats:
        actions, horizon = len(model.costs), len(prices)
        totals = np.empty((len(self._batches), horizon + 1))

        def solve_batch(batch: int) -> None:
            size, members = self._batches[batch]
            shape = space_shape(actions, size, horizon)
            empty = lanes.empty if size <= MOST_LANE_STATES else lambda *shape: np.empty(shape)
            sums = empty(horizon + 1)
            solve_backward(model, prices, next_values, sums, members, size, empty(*shape))
            totals[batch] = np.asarray(sums).view(np.float64).reshape(horizon + 1, -1).sum(axis=1)

        def task(first: int, last: int) -> None:
            for batch in range(first, last):
                solve_batch(batch)

        work = pass_seconds(self._scaled.problem, horizon) * 1e9 / len(totals)
        map_ranges(task, len(totals), work_each=work)
        return np.asarray(totals.sum(axis=0))


def has_smooth_dual(problem: Problem) -> bool:
    """Whether there are so many types that a few trials of prices are enough."""
    return problem.arms.n_types > 500


def pass_seconds(problem: Problem, horizon: int) -> float:
    """Roughly what one trial of prices takes on one core."""
    cells = sum(len(members) * size * (size + 4) for size, members in problem.arms.types_by_size)
    return 5e-5 + 2e-10 * cells * problem.arms.n_actions * (horizon + 4)
