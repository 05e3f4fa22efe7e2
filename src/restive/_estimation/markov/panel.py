"""Rows arranged by unit and period, and the deviations that remove a unit's effect."""

from collections.abc import Iterator
from itertools import pairwise
from math import isqrt
from typing import NamedTuple

import numpy as np

from restive._runtime.arrays import Floats, Ints

_PIECE_ROWS, _PIECE_UNITS = 1 << 16, 1 << 12
# Periods are merged into spans where they are thin, or where units x spans² would be slow.
_SPAN_ROWS, _MOST_SPANS, _MOST_WORK = 10, 500, 2_000_000_000


class Piece(NamedTuple):
    """Some whole units. `starts` and `sizes` are [units], counted within `rows`."""

    rows: slice
    starts: Ints
    sizes: Ints

    def sums(self, values: Floats) -> Floats:
        """[...,units] from [...,rows]."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def spread(self, values: Floats | Ints) -> Floats:
        """[...,rows] from [...,units]."""
        return np.repeat(values, self.sizes, axis=-1).astype(np.float64, copy=False)

    def tally(self, codes: Ints, count: int) -> Floats:
        """[units,count], how often each unit has each code."""
        size = len(self.sizes) * count
        places = np.repeat(np.arange(0, size, count), self.sizes) + codes
        return np.bincount(places, minlength=size).reshape(-1, count).astype(np.float64)

    def instruments(self, values: Floats) -> Floats:
        """[...,rows], h such that h·e = Σ (backward deviation of values)(forward deviation of e).

        Each value, less the unit's mean so far, meets only the noise of that period and later
        ones, on which it cannot have been chosen. And h sums to zero over each unit.
        """
        earlier = np.arange(values.shape[-1]) - self.spread(self.starts)
        backward = values - self._running(values) / (earlier + 1)
        return backward - self._running(backward / (self.spread(self.sizes) - earlier))

    def _running(self, values: Floats) -> Floats:
        totals = values.cumsum(axis=-1)
        totals -= self.spread(totals[..., self.starts] - values[..., self.starts])
        return totals


class Panel:
    """Rows sorted by unit and then period. A span is one period, or a few neighbouring ones."""

    def __init__(self, unit: Ints, period: Ints) -> None:
        self.starts = np.append(0, np.flatnonzero(unit[1:] != unit[:-1]) + 1)
        self.sizes = np.diff(self.starts, append=len(unit))
        self.whole = Piece(slice(None), self.starts, self.sizes)

        most = min(len(unit) // _SPAN_ROWS, isqrt(_MOST_WORK // len(self.sizes)), _MOST_SPANS)
        first, last = int(period.min()), int(period.max())
        span = (period - first) // -((first - last - 1) // max(most, 1))
        in_span = np.bincount(span)
        self.span: Ints = span if in_span.all() else (np.cumsum(in_span > 0) - 1)[span]
        self.in_span = in_span[in_span > 0].astype(np.float64)

    def pieces(self) -> Iterator[Piece]:
        """Pieces small enough to hold a column for each class of row, or for each span."""
        bounds = np.append(self.starts, len(self.span))
        by_rows = np.searchsorted(self.starts, np.arange(0, bounds[-1], _PIECE_ROWS))
        by_units = np.arange(0, len(self.sizes), _PIECE_UNITS)
        for first, last in pairwise(sorted({*by_rows, *by_units, len(self.sizes)})):
            rows = slice(bounds[first], bounds[last])
            yield Piece(rows, self.starts[first:last] - rows.start, self.sizes[first:last])
