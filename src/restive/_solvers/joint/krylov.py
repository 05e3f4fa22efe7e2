"""Linear systems known only through their product with a vector."""

import math
from collections.abc import Callable

import numpy as np

from restive._runtime.arrays import Floats

_BASIS_ENTRIES = 2**25
_FEWEST_DIRECTIONS = 20
_MOST_DIRECTIONS = 1000


def solve_near_identity(apply: Callable[[Floats], Floats], target: Floats, slack: float) -> Floats:
    """Find x with `apply(x)` within `slack` of `target` in length, or get closer to it.

    Repeating x += target − apply(x) must converge, however slowly.
    """
    directions = min(max(_BASIS_ENTRIES // len(target), _FEWEST_DIRECTIONS), _MOST_DIRECTIONS)
    solution = _least_residual(apply, target, slack, directions)
    residual = target - apply(solution)
    if np.linalg.norm(residual) > max(np.linalg.norm(target) / 2, slack):
        # GMRES stalls on a path longer than its basis, which plain steps walk to its end.
        for _ in range(directions):
            solution += residual
            residual = target - apply(solution)
    return solution


def _least_residual(
    apply: Callable[[Floats], Floats], target: Floats, slack: float, directions: int
) -> Floats:
    """One cycle of GMRES. SciPy's orthogonalises in a Python loop, too slow for a long basis."""
    directions = min(directions, len(target))
    basis = np.empty((directions, len(target)))
    triangle = np.zeros((directions, directions))
    rotations: list[tuple[float, float]] = []
    fresh, length = target, float(np.linalg.norm(target))
    reached, missing = list[float](), length
    while abs(missing) > slack and (step := len(reached)) < directions:
        basis[step] = fresh / length
        fresh, known = apply(basis[step]), basis[: step + 1]
        overlap = np.zeros(step + 1)
        for _ in range(2):  # the second pass removes what rounding left
            part = known @ fresh
            fresh -= part @ known
            overlap += part
        length, column = float(np.linalg.norm(fresh)), overlap.tolist()
        for row, (cos, sin) in enumerate(rotations):
            upper, lower = column[row : row + 2]
            column[row : row + 2] = cos * upper + sin * lower, cos * lower - sin * upper
        pivot = math.hypot(column[step], length)
        if pivot == 0:
            break
        cos, sin = column[step] / pivot, length / pivot
        rotations.append((cos, sin))
        triangle[: step + 1, step] = *column[:step], pivot
        reached.append(cos * missing)
        missing *= -sin
    used = len(reached)
    return np.linalg.solve(triangle[:used, :used], np.array(reached)) @ basis[:used]
