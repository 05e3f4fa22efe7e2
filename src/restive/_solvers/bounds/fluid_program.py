"""The fluid problem as one linear program in HiGHS, kept between solves for warm starts."""

import math

import numpy as np
from numpy.typing import ArrayLike

from restive._core.problem import Problem
from restive._runtime.arrays import Floats
from restive._solvers.bounds.highs import load_program, run_program
from restive._solvers.bounds.relaxation import Scaled, own_states

_LEAST_CHANCE = 1e-9  # HiGHS drops smaller entries anyway
# With more arms than this, it matters little which way one of them is rounded.
_MOST_ROUNDED_ARMS = 100
_MOST_SPLITS, _MOST_ROUNDINGS = 10, 6
_LEAST_GAIN = -1e7  # a prohibitive penalty must not swamp the solver's tolerances
# Penalties on states may have to be weighed against each other, so they are shrunk in proportion.
_MOST_UNSHRUNK, _SHRUNK_PENALTY = 1e3, 1e6
_THRIFT = 1e-6  # a charge just above those tolerances, so that spare budget is not spent on nothing
_MOST_ROWS, _MOST_ENTRIES = 1200, 25_000


class FluidProgram:
    """Variables are the arms of each cell (a type's state) that take each action in each period.

    There is a row for each period and cell, which conserves arms, then one for each budget.
    """

    def __init__(self, scaled: Scaled, final_values: Floats, weights: Floats) -> None:
        problem, horizon = scaled.problem, len(weights)
        arms = problem.arms
        self._problem, self._weights = problem, weights
        self.rounds = arms.n_arms <= _MOST_ROUNDED_ARMS
        self._cells = types, states = np.nonzero(own_states(arms))
        cells, actions = len(types), arms.n_actions
        moves = arms.transitions[types, :, states]
        charges = scaled.costs * (_THRIFT if problem.spend == "at-most" else 0)
        gains = weights[:, np.newaxis, np.newaxis] * (scaled.rewards[types, :, states] - charges)
        gains[-1] += (
            weights[-1] * problem.discount * np.einsum("caj,cj->ca", moves, final_values[types])
        )

        self._shrinkage, least_gain = 1.0, _LEAST_GAIN
        if scaled.penalty:
            self._shrinkage, least_gain = (
                min(_SHRUNK_PENALTY / scaled.penalty, 1),
                1e3 * _LEAST_GAIN,
            )
            gains = _shrunk(gains, self._shrinkage)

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
            -np.maximum(gains.ravel(), least_gain),
            unbounded,
            (lower, upper),
            (rows, columns, values),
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
        if self._shrinkage < 1:
            duals = _shrunk(duals, 1 / self._shrinkage)
        prices = -duals / np.maximum(self._weights, 1e-12)
        if self._problem.spend == "at-most":
            prices = np.maximum(prices, 0)
        first = np.reshape(solution.col_value[: len(counts) * arms.n_actions], (len(counts), -1))
        shares = np.zeros(arms.rewards.shape)
        if self.rounds and (counts % 1 == 0).all():
            first = self._best_rounding(first, counts)
        shares[self._cells[0], :, self._cells[1]] = first
        return prices, shares

    def best_of(self, ways: Floats) -> int:
        """Which of the first periods `ways [W,K,A,S]` is best, from the start last solved."""
        types, states = self._cells
        return int(self._losses(ways.swapaxes(2, 3)[:, types, states]).argmin())

    def _best_rounding(self, first: Floats, counts: Floats) -> Floats:
        """Of the ways to round `first [cells,A]` to whole arms, the one with the best future."""
        below = np.floor(first + 1e-6)
        split = np.nonzero(first - below > 1e-6)
        if not 0 < len(split[0]) <= _MOST_SPLITS:
            return first
        ways = np.repeat(below[np.newaxis], 2 ** len(split[0]), axis=0)
        ways[:, split[0], split[1]] += (
            np.arange(len(ways))[:, np.newaxis] >> np.arange(len(split[0])) & 1
        )
        unspent = self._problem.budget - ways.sum(axis=1) @ self._problem.costs
        affordable = unspent == 0 if self._problem.spend == "exactly" else unspent >= 0
        ways = ways[affordable & (ways.sum(axis=2) == counts).all(axis=1)]
        ways = ways[np.argsort(abs(ways - first).sum(axis=(1, 2)))[:_MOST_ROUNDINGS]]
        losses = self._losses(ways)
        return ways[losses.argmin()] if np.isfinite(losses).any() else first

    def _losses(self, ways: Floats) -> Floats:
        """The objective with the first period fixed to each of `ways [W,cells,A]`."""
        highs, size = self._highs, math.prod(ways.shape[1:])
        columns, losses = np.arange(size, dtype=np.int32), np.full(len(ways), np.inf)
        for place, way in enumerate(ways):
            highs.changeColsBounds(size, columns, way.ravel(), way.ravel())
            if run_program(highs):
                losses[place] = highs.getObjectiveValue()
        highs.changeColsBounds(size, columns, np.zeros(size), np.full(size, np.inf))
        return losses


def _shrunk(amounts: Floats, factor: float) -> Floats:
    """`amounts`, with what lies beyond every ordinary reward multiplied by `factor`."""
    ordinary = amounts.clip(-_MOST_UNSHRUNK, _MOST_UNSHRUNK)
    return np.asarray(ordinary + factor * (amounts - ordinary))


def program_seconds(problem: Problem, horizon: int) -> float:
    """Roughly what a warm solve takes, or infinity where the first one would take seconds."""
    arms = problem.arms
    rows = horizon * int(arms.sizes.sum())
    if rows > _MOST_ROWS:
        return np.inf
    entries = horizon * np.count_nonzero(arms.transitions > _LEAST_CHANCE)
    return 5e-4 + 3e-6 * rows + 5e-8 * entries if entries <= _MOST_ENTRIES else np.inf
