"""Each unit's expected value of a score that depends on its type and state."""

import numpy as np

from restive._kernels.arrays import Floats, Ints
from restive._model.arms import Arms
from restive._tasks.carrying import carried_beliefs
from restive._tasks.model import Units


def expected_scores(arms: Arms, units: Units, values: Floats) -> Floats:
    """[N], the expectation of `values [K,S]` in the planned period.

    A unit that was never seen is taken to be like the others of its type, and gets their mean.
    It gets NaN if none of them was seen either.
    """
    seen = units.last_state >= 0
    scores = np.where(seen, values[arms.type_of, units.last_state], np.nan)
    for members, history, types, beliefs in carried_beliefs(arms, units):
        row, state = np.nonzero(beliefs)
        means = _means(row, values[types[row], state], beliefs[row, state], len(beliefs))
        scores[members] = means[history]
    if not seen.all():
        peers = np.flatnonzero(seen)
        peers = peers[np.argsort(scores[peers])]  # the same sum whatever the units' order
        means = _means(arms.type_of[peers], scores[peers], np.ones(len(peers)), arms.n_types)
        scores[~seen] = means[arms.type_of[~seen]]
    return scores


def _means(group: Ints, values: Floats, weights: Floats, groups: int) -> Floats:
    """The weighted mean of each group's values, or NaN for an empty group.

    Infinities of opposite signs cancel by weight, and what is left of them decides the mean.
    """
    infinite = np.isinf(values)
    excess = np.bincount(group, weights * np.sign(values) * infinite, groups)
    finite = np.where(infinite, 0, values)
    total = np.bincount(group, weights, groups)
    means = np.bincount(group, weights / total[group] * finite, groups)
    # Rounding must not move a mean of equal values, or it would break a tie in place of the seed.
    least, most = np.full(groups, np.inf), np.full(groups, -np.inf)
    np.minimum.at(least, group, finite)
    np.maximum.at(most, group, finite)
    means = np.where(excess == 0, np.clip(means, least, most), np.copysign(np.inf, excess))
    return np.where(total > 0, means, np.nan)
