"""The fluid problem as one linear program in HiGHS, kept between solves for warm starts."""

import numpy as np
from numpy.typing import ArrayLike

from restive._kernels.arrays import Floats
from restive._model.problem import Problem
from restive._solvers.programs import load_program, run_program
from restive._solvers.relaxation import Scaled, own_states

_LEAST_CHANCE = 1e-9  # HiGHS drops smaller entries anyway
_MOST_ROWS, _MOST_ENTRIES = 1200, 25_000


class FluidProgram:
    """Variables are the arms of each cell (a type's state) that take each action in each period.

    There is a row for each period and cell, which conserves arms, then one for each budget.
    """

    def __init__(self, scaled: Scaled, final_values: Floats, weights: Floats) -> None:
        problem, horizon = scaled.problem, len(weights)
        arms = problem.arms
        self._problem, self._weights = problem, weights
        self._cells = types, states = np.nonzero(own_states(arms))
        cells, actions = len(types), arms.n_actions
        moves = arms.transitions[types, :, states]
        gains = weights[:, np.newaxis, np.newaxis] * scaled.rewards[types, :, states]
        gains[-1] += (
            weights[-1] * problem.discount * np.einsum("caj,cj->ca", moves, final_values[types])
        )

        cell, action, target = np.nonzero(moves > _LEAST_CHANCE)
        period = np.arange(horizon)[:, np.newaxis]
        variable = np.arange(cells * actions)
        first_row, first_column = period * cells, period * cells * actions
        paid = variable[variable % actions > 0]
        entries: list[tuple[ArrayLike, ...]] = [
            (first_row + variable // actions, first_column + variable, 1.0),
            (horizon * cells + period, first_column + paid, scaled.costs[paid % actions]),
            (
                first_row[1:] + cell - states[cell] + target,
                first_column[:-1] + cell * actions + action,
                -moves[cell, action, target],
            ),
        ]
        rows, columns, values = (
            np.concatenate([part.ravel() for part in parts])
            for parts in zip(*(np.broadcast_arrays(*entry) for entry in entries), strict=True)
        )
        upper = np.r_[np.zeros(horizon * cells), np.full(horizon, float(problem.budget))]
        lower = upper.copy()
        if problem.spend == "at-most":
            lower[-horizon:] = -np.inf

        unbounded = np.zeros(gains.size), np.full(gains.size, np.inf)
        self._highs = load_program(
            -gains.ravel(), unbounded, (lower, upper), (rows, columns, values)
        )

    def solve(self, start: Floats) -> tuple[Floats, Floats] | None:
        """The prices [T] and the first period's arms [K,A,S], or None if HiGHS gives up."""
        counts, highs = start[self._cells], self._highs
        rows = np.arange(len(counts), dtype=np.int32)
        highs.changeRowsBounds(len(rows), rows, counts, counts)  # type: ignore[attr-defined]
        solution, arms = run_program(highs), self._problem.arms
        if solution is None:
            return None
        duals = np.array(solution.row_dual[-len(self._weights) :])
        prices = -duals / np.maximum(self._weights, 1e-12)
        if self._problem.spend == "at-most":
            prices = np.maximum(prices, 0)
        shares = np.zeros(arms.rewards.shape)
        first = solution.col_value[: len(counts) * arms.n_actions]
        shares[self._cells[0], :, self._cells[1]] = np.reshape(first, (len(counts), -1))
        return prices, shares


def program_seconds(problem: Problem, horizon: int) -> float:
    """Roughly what a warm solve takes, or infinity where the first one would take seconds."""
    arms = problem.arms
    rows = horizon * int(arms.sizes.sum())
    if rows > _MOST_ROWS:
        return np.inf
    entries = horizon * np.count_nonzero(arms.transitions > _LEAST_CHANCE)
    return 5e-4 + 3e-6 * rows + 5e-8 * entries if entries <= _MOST_ENTRIES else np.inf
