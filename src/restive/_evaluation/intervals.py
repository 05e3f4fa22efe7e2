"""Means over runs, with their confidence intervals."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from restive._runtime.arrays import Floats, Ints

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


def controlled_mean(samples: Floats, control: Floats, expected: float) -> Estimate:
    """The mean, corrected by regression on a `control` variate whose true mean is `expected`."""
    error, swings = float(control.mean()) - expected, control - control.mean()
    spread = math.hypot(*swings)
    if len(samples) < _FEWEST_RUNS_FOR_A_SLOPE or spread <= 1e-12 * math.hypot(*control):
        return mean(samples - (control - expected))
    centred = samples - samples.mean()
    slope = float(centred @ (swings / spread)) / spread
    weight = 1 / len(samples) + (error / spread) ** 2
    return Estimate(
        float(samples.mean()) - slope * error, _margin(centred - slope * swings, 2, weight)
    )


def over_draws(samples: Floats, sizes: Ints) -> Estimate:
    """The mean over runs that come in blocks of these `sizes`, each under one draw of a model.

    The interval is for the expectation under the true model. So the draws' own variance counts in
    full, and the runs' noise only as far as it disturbs the mean.
    """
    centre, draws = float(samples.mean()), len(sizes)
    means = _block_means(samples, sizes)
    spread = math.hypot(*(means - centre)) / math.sqrt(draws - 1)
    if not spread:
        return Estimate(centre, 0.0)
    within = math.hypot(*(samples - means.repeat(sizes))) / math.sqrt(max(len(samples) - draws, 1))
    by_noise = min((within / spread) ** 2 * float((1 / sizes).mean()), 1)
    return Estimate(centre, _margin(means - centre, 1, 1 - by_noise + 1 / draws))


def controlled(samples: Floats, control: Floats, sizes: Ints) -> Floats:
    """`samples`, less their regression within blocks on `control`, whose true mean is zero."""
    swings = control - _block_means(control, sizes).repeat(sizes)
    spread = math.hypot(*swings)
    if len(samples) - len(sizes) < _FEWEST_RUNS_FOR_A_SLOPE or not spread:
        return samples
    return samples - float(samples @ (swings / spread)) / spread * control


def _block_means(samples: Floats, sizes: Ints) -> Floats:
    return np.asarray(np.add.reduceat(samples, sizes.cumsum() - sizes) / sizes)


def _margin(residuals: Floats, fitted: int, weight: float) -> float:
    freedom = len(residuals) - fitted
    deviation = math.hypot(*residuals) / math.sqrt(freedom)  # squares could overflow
    return float(stdtrit(freedom, (1 + LEVEL) / 2) * deviation * np.sqrt(weight))
