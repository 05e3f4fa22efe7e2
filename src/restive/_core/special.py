"""Stirling's series, three places up the recurrence. SciPy's are slower to import than a fit."""

import numpy as np

from restive._runtime.arrays import Floats


def log_gamma(x: Floats) -> Floats:
    z = x + 3
    series = (z - 0.5) * np.log(z) - z + (1 / 12 - 1 / (360 * z * z)) / z + 0.5 * np.log(2 * np.pi)
    return np.asarray(series - np.log(x * (x + 1) * (x + 2)))


def digamma(x: Floats) -> Floats:
    z = x + 3
    series = np.log(z) - 0.5 / z - (1 / 12 - 1 / (120 * z * z)) / (z * z)
    return np.asarray(series - 1 / x - 1 / (x + 1) - 1 / (x + 2))
