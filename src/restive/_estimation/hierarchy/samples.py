"""The steps of chosen units, in the forms that learning how units differ needs."""

import numpy as np

from restive._data.log import Log
from restive._estimation.hierarchy.variances import Cases
from restive._estimation.markov.steps import Steps
from restive._fitted.mixture import Histories
from restive._runtime.arrays import Floats, Ints
from restive._runtime.pieces import in_pieces

_MOST_CASES, _MOST_CASE_CELLS, _MOST_POOL = 50_000, 2_000_000, 1_000_000
_MOST_EARLIER_STEPS = 100


class UnitSteps:
    """`units` holds those that have a single step, in a random order that only their ids settle."""

    def __init__(self, log: Log, steps: Steps) -> None:
        self._cells, self._groups = steps.cells, steps.counts
        edges = np.searchsorted(steps.units, np.arange(len(log.ids) + 1, dtype=steps.units.dtype))
        by_id, lengths = log.ids.arg_sort().to_numpy().astype(np.int64), np.diff(edges)
        units = by_id[lengths[by_id] > 0]
        self.units: Ints = units[np.argsort(np.random.PCG64(0).random_raw(len(units)))]
        self._firsts, self._lengths = edges[self.units], lengths[self.units]

    def histories(self, count: int | None = None) -> Histories:
        """Of the first `count` units."""
        owners, places = _runs(self._firsts[:count], self._lengths[:count])
        return Histories.of(owners, self._cells[places], int(owners[-1]) + 1, self._groups)

    def counts(self, count: int | None = None) -> Floats:
        """[N,A,S,S], the steps of the first `count` units, in whichever group they were made."""
        return self._tally(self._firsts[:count], self._lengths[:count])

    def counts_by(self, type_of: Ints) -> Floats:
        """[T,A,S,S], the same for all the units of each type."""
        return self._sums(self._firsts, self._lengths, type_of).astype(np.float64)

    def cases(self) -> Cases:
        """Idle and acting steps in equal numbers, where the log has more than are needed."""
        size, states = self._groups[0].size, self._groups.shape[-1]
        pool = np.searchsorted(self._lengths.cumsum(), _MOST_POOL) + 1
        owners, places = _runs(self._firsts[:pool], self._lengths[:pool])
        is_idle = self._cells[places] % size < states**2
        half = min(_MOST_CASES, _MOST_CASE_CELLS // size + 2) // 2
        chosen = np.sort(np.r_[np.flatnonzero(is_idle)[:half], np.flatnonzero(~is_idle)[:half]])
        places = places[chosen]
        earlier = np.minimum(places - self._firsts[owners[chosen]], _MOST_EARLIER_STEPS)
        homes, cells = np.divmod(self._cells[places], size)
        return Cases(homes, self._tally(places - earlier, earlier), cells)

    def _tally(self, firsts: Ints, lengths: Ints) -> Floats:
        counts = np.empty((len(firsts), *self._groups.shape[1:]))

        def tally(runs: slice) -> None:
            each = np.arange(runs.stop - runs.start)
            counts[runs] = self._sums(firsts[runs], lengths[runs], each)

        work = int(lengths.mean()) + counts[0].size
        in_pieces(tally, len(firsts), length=60_000 // work + 1, work_each=5 * work)
        return counts

    def _sums(self, firsts: Ints, lengths: Ints, type_of: Ints) -> Ints:
        size, (owners, places) = self._groups[0].size, _runs(firsts, lengths)
        cells = self._cells[places]
        cells += (type_of[owners] - cells // size) * size
        counts = np.bincount(cells, minlength=(int(type_of.max()) + 1) * size)
        return counts.reshape(-1, *self._groups.shape[1:])


def _runs(firsts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Every place in some runs of consecutive places, and the run that it is in."""
    owners = np.arange(len(firsts)).repeat(lengths)
    return owners, np.arange(len(owners)) + (firsts - lengths.cumsum() + lengths).repeat(lengths)
