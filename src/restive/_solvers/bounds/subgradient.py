"""Minimising a convex function with kinks, given its value and a subgradient at any point."""

from collections.abc import Callable

import numpy as np

from restive._runtime.arrays import Floats

Objective = Callable[[Floats], tuple[float, Floats]]

_DILATION = 3


def by_secants(
    objective: Objective, start: Floats, *, non_negative: bool, evaluations: int, precision: float
) -> tuple[Floats, Floats]:
    """The best point found and its slope, by a guarded secant search along every axis at once.

    It is quick where the kinks are fine and the axes hardly interact, and may stall elsewhere.
    """
    point, lengths = start, np.full(len(start), 0.03 * abs(start).max() or 0.01)
    least, slope = objective(point)
    best = point, slope
    for _ in range(evaluations - 1):
        moved = np.maximum(point - lengths * np.sign(slope), 0 if non_negative else -np.inf)
        if (point - moved) @ slope <= precision:
            break
        value, new_slope = objective(moved)
        to_zero = abs(new_slope) / np.maximum(abs(new_slope - slope), 1e-200)
        has_crossed = slope * new_slope < 0
        factors = np.where(has_crossed, to_zero.clip(0.1, 0.6), to_zero.clip(0.25, 1.5))
        lengths = np.where(moved == point, lengths, lengths * factors)
        point, slope = moved, new_slope
        if value < least:
            least, best = value, (point, slope)
    return best


def minimise(
    objective: Objective,
    start: Floats,
    *,
    reach: Floats,
    non_negative: bool,
    evaluations: int,
    precision: float,
) -> Floats:
    """The best point found by Shor's r-algorithm.

    Each turn of the gradient shrinks the space across the kink that caused it, so later steps run
    along the kinks. Quasi-Newton methods stall there, because they insist on descent at every step.

    `reach` is a guess at the inverse curvature along each axis. The search ends early once a
    step could change the value by less than `precision`.
    """

    if evaluations <= 0:
        return start

    def evaluate(point: Floats) -> tuple[float, Floats, Floats]:
        if not non_negative:
            return *objective(point), point
        value, slope = objective(abs(point))  # a mirror at zero keeps the search unconstrained
        return value, np.where(point < 0, -slope, slope), abs(point)

    point, basis = start, np.diag(np.sqrt(reach))
    least, slope, best = evaluate(point)
    length = float(
        np.linalg.norm((slope * ((point > 0) | (slope < 0) | (not non_negative))) @ basis)
    )
    while evaluations > 0:
        seen = slope @ basis
        steepness = float(np.linalg.norm(seen))
        if steepness * length <= precision:
            break
        direction, before, steps = basis @ seen / steepness, slope, 0
        while evaluations > 0 and (steps == 0 or direction @ slope > 0):
            point = point - length * direction
            value, slope, tried = evaluate(point)
            if value < least:
                least, best = value, tried
            evaluations, steps = evaluations - 1, steps + 1
            length *= 1.5 if steps >= 3 else 1
        length *= 0.95 if steps == 1 else 1
        turn = (slope - before) @ basis
        if turn.any():
            basis += np.outer(basis @ turn, (1 / _DILATION - 1) / (turn @ turn) * turn)
    return best
