"""What a newcomer's covariates will probably be, from those of the units that are like it.

The features' terms hold a unit's first state and its tendency to be chosen fixed. Where those go
with the features, the terms alone tell only part of what a feature says, and may even reverse it.
"""

import numpy as np

from restive._runtime.arrays import Floats, Ints

_SWEEPS = 5


def imputed(values: Floats, bins: Ints, new_bins: Ints) -> Floats:
    """[m] for `new_bins` [F,m], by backfitting a table for each of `bins` [F,n] to `values` [n]."""
    left = values - values.mean()
    tables = [np.zeros(size + 1) for size in np.hstack([bins, new_bins]).max(axis=1)]
    for _ in range(_SWEEPS):
        for table, cells in zip(tables, bins, strict=True):
            left += table[cells]
            table[:] = _shrunk_means(left, cells, len(table))
            left -= table[cells]
    parts = (table[cells] for table, cells in zip(tables, new_bins, strict=True))
    return np.asarray(sum(parts, np.full(new_bins.shape[1], values.mean())))


def _shrunk_means(values: Floats, cells: Ints, size: int) -> Floats:
    """Each cell's departure from the mean, as a one-way random effect."""
    counts, centred = np.bincount(cells, minlength=size), values - values.mean()
    sums, used = np.bincount(cells, centred, size), np.count_nonzero(counts)
    between = (sums**2 / np.maximum(counts, 1)).sum()
    noise = max((centred @ centred - between) / max(len(values) - used, 1), 1e-12)
    spread = max(between - (used - 1) * noise, 0) / len(values)
    return np.asarray(sums * spread / (counts * spread + noise))
