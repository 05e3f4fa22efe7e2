"""How far units truly differ in their response to an action.

The fit shrinks a unit's idle and acting rows apart. A unit that fares badly whatever is done, and
was seldom acted on, then seems to respond well. Over many units that error does not cancel, so
the spread of responses that the fit implies is checked against each unit's own steps.
"""

import numpy as np

from restive._kernels.arrays import Floats
from restive._tasks.estimation.transitions import normalised
from restive._tasks.uncertainty.evidence import moments

_MOST_SCALE = 2.0
_TINY = 1e-12


class Responses:
    """For T units: their groups' rows and states' worth; their own rows, steps and weights."""

    def __init__(
        self, groups: Floats, worth: Floats, rows: Floats, steps: Floats, weights: Floats
    ) -> None:
        means, variances = moments(rows, worth)
        # A unit's response is what it does beyond that of one like it that the action tilts alike.
        alike = normalised(rows[:, :1] * (groups + _TINY) / (groups[:, :1] + _TINY))
        usual = moments(alike, worth)[0]
        surprise = worth[:, None, None] - usual[..., None]
        sums = np.stack([(steps * surprise**power).sum(axis=-1) for power in range(3)])
        doubts = variances / (weights + 1)
        self._scales = []
        for action in range(1, rows.shape[1]):
            response = means[:, action] - usual[:, action]
            doubt = (doubts[:, action] + doubts[:, 0]).mean(axis=0)
            implied = response.T @ response / len(response) + np.diag(doubt)
            self._scales.append(_scale(implied, sums[:, :, 0], sums[:, :, action]))

    def temper(
        self, rng: np.random.Generator, drawn: Floats, centres: Floats, groups: Floats
    ) -> None:
        """Draw a scale for the variance of responses, and apply it to `drawn` [T,A,S,S] in place.

        At 0, the action tilts every unit as it does its group. At 1, the draw is left as it is.
        The part of a response that the steps show goes with the variance, and the rest with its
        root.
        """
        for action, (estimate, error) in enumerate(self._scales, 1):
            scale = float(np.clip(rng.normal(estimate, error), 0, _MOST_SCALE))
            tilt = (groups[:, action] + _TINY) / (groups[:, 0] + _TINY)
            alike, alike_centre = (normalised(each[:, 0] * tilt) for each in (drawn, centres))
            shown = centres[:, action] - alike_centre
            rest = drawn[:, action] - alike - shown
            rows = alike + scale * shown + np.sqrt(scale) * rest
            floor = np.minimum(alike, drawn[:, action]) / 100
            drawn[:, action] = normalised(np.maximum(rows, floor) * (centres[:, action] > 0))


def _scale(implied: Floats, idle: Floats, acting: Floats) -> tuple[float, float]:
    """The true covariance of responses as a multiple of `implied` [S,S], and its standard error.

    `idle` and `acting` [3,T,S] hold each row's steps, and the sums of their surprises and squares.
    Within a unit and state, the two means differ only by noise if the action tilts all alike, and
    swapping the steps' actions at random gives that noise's variance.
    """
    count, total, squares = idle + acting
    weight = idle[0] * acting[0] / np.maximum(count, 1)
    contrast = (idle[0] * acting[1] - acting[0] * idle[1]) / np.maximum(count, 1)
    freedom = np.maximum(count - 1, 1)
    noise = weight * (squares - total**2 / np.maximum(count, 1)) / freedom
    found = ((contrast @ implied) * contrast).sum(axis=1) - noise @ implied.diagonal()
    # The noise, taken over both actions, holds one degree of freedom of the response itself.
    expected = ((weight @ implied**2) * weight).sum(axis=1)
    expected -= (weight**2 / freedom) @ implied.diagonal() ** 2
    if (whole := float(expected.sum())) <= _TINY * float((implied**2).sum()):
        return 1.0, 1.0
    estimate = float(found.sum()) / whole
    error = float(np.linalg.norm(found - estimate * expected)) / whole
    # Clusters tie a unit's states more closely than `implied` knows, which can read as above 1.
    return min(estimate, 1.0), error
