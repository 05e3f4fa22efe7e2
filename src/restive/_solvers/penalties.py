"""Telling ordinary rewards from penalties so large that rounding at their scale would hide them."""

import numpy as np

from restive._kernels.parametric import WIDE_RANGE
from restive._runtime.arrays import Floats

_JUMP = 1e3


def nearest_zero(rewards: Floats) -> Floats:
    """[..., 1], the entry of each row that has lost the fewest digits to its own size."""
    return np.take_along_axis(rewards, abs(rewards).argmin(axis=-1, keepdims=True), axis=-1)


def gaps_from(origin: Floats, rewards: Floats) -> Floats:
    """How far `rewards` lie from `origin`, or 0 where that is only its rounding."""
    gaps = abs(rewards - origin)
    return np.where(gaps > 2.0**-48 * abs(origin), gaps, 0)


def ordinary_gap(gaps: Floats) -> Floats:
    """[..., n] -> [...], the size of the gaps between rewards once penalties are set aside.

    Where some gaps dwarf the others, that is the lower quartile of those above 0, or the one below
    the first great jump if that is less. Elsewhere it is just the widest.
    """
    gaps = np.sort(gaps, axis=-1)
    count, widest = gaps.shape[-1], gaps[..., -1]
    zeros = (gaps == 0).sum(axis=-1, keepdims=True)
    quartile = np.minimum(zeros + (count - zeros) // 4, count - 1)
    is_foot = (gaps[..., 1:] > _JUMP * gaps[..., :-1]) & (gaps[..., :-1] > 0)
    ordinary = np.minimum(
        np.take_along_axis(gaps, quartile, axis=-1)[..., 0],
        np.min(gaps[..., :-1], axis=-1, where=is_foot, initial=np.inf),
    )
    return np.where(widest > WIDE_RANGE * ordinary, ordinary, widest)
