"""From scores to actions. Budget and ties are settled here and nowhere else."""

import numpy as np
from numpy.typing import NDArray

from restive._kernels.arrays import Floats, Ints
from restive._model.problem import Spend


def select(
    scores: Floats, budget: int, spend: Spend, tie_keys: NDArray[np.uint64]
) -> tuple[Ints, int]:
    """Rank arms, best first, and say how many at the top to act on.

    Equal scores go to the lower key. An at-most budget goes only to positive scores.
    """
    order = np.lexsort((tie_keys, -scores))
    wanted = len(scores) if spend == "exactly" else int(np.count_nonzero(scores > 0))
    return order, min(budget, wanted)
