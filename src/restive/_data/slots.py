"""One number for each unit and period, from before a unit's first event to after its last."""

import numpy as np

from restive._data.columns.periods import Step
from restive._data.formats.table import Codes
from restive._runtime import limits
from restive._runtime.arrays import Ints


class Slots:
    """For rows sorted by unit and period. A unit's next period is its next slot."""

    def __init__(self, name: str, unit: Codes, period: Ints, step: Step) -> None:
        self._name, self._step = name, step
        edges = np.flatnonzero(np.diff(unit, prepend=-1, append=-1))
        self._first, self._last = period[edges[:-1]], period[edges[1:] - 1]
        self._room = self._lengths(self._first, self._last) + 2
        self._shift = self._room.cumsum() - self._room - (self._first - 1)

    def of(self, unit: Codes, period: Ints) -> Ints:
        return np.asarray(self._shift[unit] + period)

    def every_period(self, used: list[Ints], *, to_the_end: bool) -> tuple[Codes, Ints, list[Ints]]:
        """Rows from each unit's first period to its last or the log's, and where `used` goes."""
        is_used = np.zeros(self._room.sum(), dtype=bool)
        for slots in used:
            is_used[slots] = True
        first = self._first - is_used[self._shift + self._first - 1]
        last = self._last + is_used[self._shift + self._last + 1]
        lengths = self._lengths(first, last.max(keepdims=True) if to_the_end else last)
        shift = lengths.cumsum() - lengths - first
        unit = np.arange(len(first), dtype=np.int32).repeat(lengths)
        moves = (shift - self._shift).repeat(self._room)
        return unit, np.arange(len(unit)) - shift[unit], [slots + moves[slots] for slots in used]

    def _lengths(self, first: Ints, last: Ints) -> Ints:
        lengths = last - first + 1
        limits.check_size(
            f"{self._name}: periods of {self._step} make",
            int(lengths.sum(dtype=np.float64)),  # as integers, the sum could overflow
            "rows",
            limits.MOST_EVENT_ROWS,
            "Use a longer step, or look for a mistyped date.",
        )
        return lengths
