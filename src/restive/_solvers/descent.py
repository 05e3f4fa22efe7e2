"""Minimising a convex function with kinks, by BFGS with a weak Wolfe line search.

Lewis and Overton (2013) observed that this converges on such functions where the strong Wolfe
search of the usual libraries stalls at the first kink.
"""

from collections.abc import Callable

import numpy as np

from restive._kernels.arrays import Floats

Objective = Callable[[Floats], tuple[float, Floats]]
_MOST_TRIALS = 30


class Descent:
    """Starts each search where the last one ended.

    `reach` is the first guess at the inverse curvature along each axis.
    """

    def __init__(self, start: Floats, *, reach: Floats, non_negative: bool) -> None:
        self._point, self._reach = start.astype(np.float64), reach
        self._floor = 0.0 if non_negative else -np.inf

    def minimise(self, objective: Objective, evaluations: int, precision: float) -> Floats:
        """The best point found. It stops early once progress falls below `precision`."""
        point, (value, slope) = self._point, objective(self._point)
        inverse = np.diag(self._reach)
        history = [value]
        restarted_at = value
        while evaluations > 0:
            free = (point > self._floor) | (slope < 0)
            direction = -(inverse @ (slope * free)) * free
            found, used = self._search(objective, point, value, slope, direction, evaluations)
            evaluations -= used
            if found is not None:
                move = found[0] - point
                _learn_curvature(inverse, move, (found[2] - slope) * (move != 0))
                point, value, slope = found
            history.append(value)
            stalled = len(history) > len(point) + 5 and history[-len(point) - 5] - value < precision
            if found is None or stalled:
                if restarted_at - value <= precision:
                    break
                inverse, history, restarted_at = np.diag(self._reach), [value], value
        self._point = point
        return point

    def _search(
        self,
        objective: Objective,
        point: Floats,
        value: float,
        slope: Floats,
        direction: Floats,
        evaluations: int,
    ) -> tuple[tuple[Floats, float, Floats] | None, int]:
        """A lower point, if there is one, beyond which the slope has eased; and the trials used."""
        short, long, length, found = 0.0, np.inf, 1.0, None
        trials = 0
        while trials < min(evaluations, _MOST_TRIALS) and slope @ direction < 0:
            trials += 1
            trial = np.maximum(point + length * direction, self._floor)
            new_value, new_slope = objective(trial)
            promised = min(slope @ (trial - point), 0)
            if new_value >= value + 1e-4 * promised:
                long = length
            else:
                found, short = (trial, new_value, new_slope), length
                if new_slope @ (trial - point) >= 0.7 * promised:
                    break
            length = 3 * short if long == np.inf else short + (long - short) / (2 if short else 4)
        return found, max(trials, 1)


def _learn_curvature(inverse: Floats, move: Floats, turn: Floats) -> None:
    """The BFGS update of the inverse Hessian, in place."""
    curvature = move @ turn
    if curvature > 1e-14 * np.linalg.norm(move) * np.linalg.norm(turn):
        bent = inverse @ turn / curvature
        half = np.outer(move, (1 / curvature + turn @ bent / curvature) / 2 * move - bent)
        inverse += half + half.T
