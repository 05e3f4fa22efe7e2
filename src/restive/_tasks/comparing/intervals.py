"""Means over runs, with their confidence intervals."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from restive._kernels.arrays import Floats

LEVEL = 0.95
_FEWEST_RUNS_FOR_A_SLOPE = 10


class Estimate(NamedTuple):
    """A mean, and half the width of its interval."""

    value: float
    margin: float

    def columns(self, name: str) -> dict[str, float]:
        low, high = self.value - self.margin, self.value + self.margin
        return {name: self.value + 0.0, f"{name}_low": low + 0.0, f"{name}_high": high + 0.0}


UNDEFINED = Estimate(math.nan, math.nan)


def mean(samples: Floats) -> Estimate:
    """Student's interval. For a paired one, pass the run-by-run differences."""
    centre = float(samples.mean())
    return Estimate(centre, _margin(samples - centre, 1, 1 / len(samples)))


def mean_less_luck(samples: Floats, control: Floats, expected: float) -> Estimate:
    """The mean, corrected by regression on a `control` whose true mean is `expected`."""
    luck, swings = float(control.mean()) - expected, control - control.mean()
    spread = math.hypot(*swings)
    if len(samples) < _FEWEST_RUNS_FOR_A_SLOPE or spread <= 1e-12 * math.hypot(*control):
        return mean(samples - (control - expected))
    centred = samples - samples.mean()
    slope = float(centred @ (swings / spread)) / spread
    weight = 1 / len(samples) + (luck / spread) ** 2
    return Estimate(
        float(samples.mean()) - slope * luck, _margin(centred - slope * swings, 2, weight)
    )


def _margin(residuals: Floats, fitted: int, weight: float) -> float:
    freedom = len(residuals) - fitted
    deviation = math.hypot(*residuals) / math.sqrt(freedom)  # squares could overflow
    return float(stdtrit(freedom, (1 + LEVEL) / 2) * deviation * np.sqrt(weight))
