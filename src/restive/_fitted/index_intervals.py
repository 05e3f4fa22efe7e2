"""Intervals on a fitted model's Whittle indices."""

from functools import partial

import numpy as np

from restive._core.checks import checked_count
from restive._core.posterior import Posterior
from restive._fitted.posterior import LEVEL
from restive._kernels.blas import one_blas_thread
from restive._runtime.arrays import Floats, frozen
from restive._runtime.executors import spread
from restive._runtime.limits import MOST_DRAWS, MOST_KEPT_NUMBERS
from restive._solvers.indices.whittle import whittle

_FEWEST_DRAWS = 20


def index_intervals(
    posterior: Posterior, discount: float, draws: int, seed: int
) -> tuple[Floats, Floats]:
    """The ends [K,S], over the draws that are indexable. NaN if fewer than half of them are."""
    arms = posterior.arms
    most = min(MOST_DRAWS, MOST_KEPT_NUMBERS // (arms.n_types * arms.n_states))
    draws = checked_count("draws", draws, least=_FEWEST_DRAWS, most=most)
    seed = checked_count("seed", seed)
    values = np.empty((arms.n_types, arms.n_states, draws))
    task = partial(_indices, posterior, discount, seed)
    for number, found in enumerate(spread(task, range(draws), "Finding the indices of each draw")):
        values[..., number] = found
    values.sort(axis=-1)  # NaN goes last
    known = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    # Order statistics, since an index can be infinite. The k-th of n has k/(n+1) below it.
    outside = np.maximum(np.rint((known + 1) * (1 - LEVEL) / 2).astype(np.int64), 1)
    low, high = (
        frozen(np.where(2 * known >= draws, np.take_along_axis(values, at, -1), np.nan)[..., 0])
        for at in (outside - 1, known - outside)
    )
    return low, high


@one_blas_thread()
def _indices(posterior: Posterior, discount: float, seed: int, number: int) -> Floats:
    return whittle(posterior.draw(seed, number), discount).values
