"""The fluid problem: arms may be split into fractions, but the budget holds in every period.

It is a linear program. With a price for each period it splits by type, so that many types need
no LP solver, and any prices at all give a valid upper bound.
"""

from typing import NamedTuple

import numpy as np

from restive._kernels import horizon as staged
from restive._kernels.arrays import Floats, Ints, frozen
from restive._kernels.lanes import WIDTH, lanes
from restive._kernels.threads import map_ranges
from restive._model.problem import Problem
from restive._solvers.descent import Descent
from restive._solvers.fluid_program import FluidProgram
from restive._solvers.per_type import MOST_LANE_STATES
from restive._solvers.relaxation import Scaled

# Sums run over fixed batches, so that their rounding does not depend on the number of threads.
_BATCH_CELLS = 2560


class Solution(NamedTuple):
    """In scaled units."""

    value: float
    prices: Floats
    """[T], each in the money of its own period."""
    next_values: Floats
    """[K,S], as of the second period."""
    shares: Floats | None = None
    """[K,A,S], the arms that take each action now. Known only where the whole LP was solved."""


class Fluid:
    """The problem over `horizon` periods, after which states are worth `final_values [K,S]`.

    Each solve starts from the one before. `whole` solves the LP itself, which is exact but slow
    when large; otherwise prices descend from `first_prices` for at most `passes` trials.
    """

    def __init__(
        self,
        scaled: Scaled,
        final_values: Floats,
        first_prices: Floats,
        *,
        whole: bool,
        passes: int,
    ) -> None:
        problem = scaled.problem
        self._scaled, self._final_values, self._passes = scaled, frozen(final_values.copy()), passes
        self._weights = problem.discount ** np.arange(len(first_prices), dtype=np.float64)
        self._program = FluidProgram(scaled, final_values, self._weights) if whole else None
        self._descent = Descent(
            first_prices,
            reach=0.1 / max(problem.budget, 1) / np.maximum(self._weights, 1e-12),
            non_negative=problem.spend == "at-most",
        )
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
        stages = staged.Stages(
            problem.arms.transitions,
            self._scaled.rewards,
            self._scaled.costs,
            frozen(start),
            self._final_values,
            problem.discount,
        )
        next_values = np.zeros(start.shape)

        def dual(prices: Floats) -> tuple[float, Floats]:
            totals = self._respond(stages, prices, next_values)
            value = totals[-1] + problem.budget * float(self._weights @ prices)
            return value, self._weights * (problem.budget - totals[:-1])

        solved = self._program.solve(start) if self._program else None
        precision = 1e-11 * problem.arms.n_arms * self._weights.sum()
        prices, shares = solved or (self._descent.minimise(dual, self._passes, precision), None)
        return Solution(dual(prices)[0], prices, next_values, shares)

    def _respond(self, stages: staged.Stages, prices: Floats, next_values: Floats) -> Floats:
        actions, horizon = len(stages.costs), len(prices)
        totals = np.empty((len(self._batches), horizon + 1))

        def solve_batch(size: int, members: Ints) -> Floats:
            shape = staged.space_shape(actions, size, horizon)
            empty = lanes.empty if size <= MOST_LANE_STATES else lambda *shape: np.empty(shape)
            sums = empty(horizon + 1)
            staged.respond_in_stages(
                stages, prices, next_values, sums, members, size, empty(*shape)
            )
            return np.asarray(sums).view(np.float64).reshape(horizon + 1, -1).sum(axis=1)

        def task(first: int, last: int) -> None:
            for batch in range(first, last):
                totals[batch] = solve_batch(*self._batches[batch])

        work = pass_seconds(self._scaled.problem, horizon) * 1e9 / len(totals)
        map_ranges(task, len(totals), work_each=work)
        return totals.sum(axis=0)


def pass_seconds(problem: Problem, horizon: int) -> float:
    """Roughly what one trial of prices takes on one core."""
    cells = sum(len(members) * size * (size + 4) for size, members in problem.arms.types_by_size)
    return 5e-5 + 2e-10 * cells * problem.arms.n_actions * (horizon + 4)
