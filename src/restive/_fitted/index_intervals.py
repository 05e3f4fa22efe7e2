"""Intervals on a fitted model's Whittle indices."""

from functools import partial

import numpy as np

from restive._core.arms import Arms
from restive._core.checks import checked_count
from restive._fitted.evidence import LEVEL
from restive._fitted.model import Model
from restive._fitted.posterior import Posterior
from restive._kernels.blas import one_blas_thread
from restive._runtime.arrays import Floats, frozen
from restive._runtime.executors import spread
from restive._runtime.limits import MOST_DRAWS, MOST_KEPT_NUMBERS
from restive._solvers.indices.whittle import whittle

_FEWEST_DRAWS = 20


def index_intervals(model: Model, discount: float, draws: int, seed: int) -> tuple[Floats, Floats]:
    """The ends [K,S], over the draws that are indexable. NaN if fewer than half of them are."""
    most = min(MOST_DRAWS, MOST_KEPT_NUMBERS // (model.arms.n_types * model.arms.n_states))
    draws = checked_count("draws", draws, least=_FEWEST_DRAWS, most=most)
    seed = checked_count("seed", seed)
    posterior, rewards = Posterior(model), model.arms.rewards
    values = np.empty((*rewards[:, 0].shape, draws))
    task = partial(_indices, posterior, rewards, discount, seed)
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
def _indices(
    posterior: Posterior, rewards: Floats, discount: float, seed: int, number: int
) -> Floats:
    arms = Arms(posterior.draw(seed, number), posterior.draw_rewards(seed, number, rewards))
    return whittle(arms, discount).values
