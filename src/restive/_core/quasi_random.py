"""Samples that need no seed: multiples of the golden ratio are in step with no pattern."""

import numpy as np

from restive._runtime.arrays import Floats, Ints


def golden_shares(numbers: Ints) -> Floats:
    """A share from 0 to 1 for each number, even over any regular run of them."""
    return np.asarray(numbers * 0.6180339887498949 % 1)


def golden_sample(count: int, most: int) -> Ints:
    """At most `most` places in `range(count)`, one from each of equal stretches."""
    stride = count // most + 1
    firsts = np.arange(0, count - stride + 1, stride)
    return firsts + (golden_shares(np.arange(len(firsts))) * stride).astype(np.int64)
