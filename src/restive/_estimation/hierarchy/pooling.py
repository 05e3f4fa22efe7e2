"""Choosing the number of clusters, by how well they predict units that were held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from restive._fitted.mixture import Histories, fit_mixture, weigh
from restive._runtime.arrays import Floats

CLUSTERS = (1, 2, 3, 4, 6, 8)
STRENGTHS = (np.inf, 64.0, 24.0, 10.0, 4.0, 1.5)
# In log-likelihood: what one more cluster must gain.
_WORTHWHILE = 2.0
# Where units are alike, a held-out gain passes g with a chance below exp(-g). The standard errors
# keep a few odd units from making that case alone.
_CLEAR_GAIN, _STANDARD_ERRORS, _FEWEST_UNITS = 5.0, 1.5, 10


class Pooling(NamedTuple):
    """How units scatter around their group's model.

    Attributes:
        strength: How many of a unit's own steps its cluster's row is worth.
        gain: In held-out log-likelihood, over the groups' models.
        is_clear: Whether that gain is beyond chance.
    """

    clusters: int
    strength: float
    gain: float
    is_clear: bool


def choose_pooling(
    histories: Histories, groups: Floats, clusters: Sequence[int], strengths: Sequence[float]
) -> Pooling:
    """Fit clusters to each half of the units, which come in random order, and score the other.

    More clusters are tried until they stop helping.
    """
    everyone = np.arange(len(histories.edges) - 1)
    halves = np.array_split(everyone, 2)
    pooled = weigh(histories, everyone, groups[None], np.ones(1)).evidence
    best = None
    for count in clusters:
        scores = []
        for known, held_out in (halves, halves[::-1]):
            mixture = fit_mixture(histories, known, groups, count)
            rows, shares = mixture.rows(groups), mixture.shares
            scores.append([weigh(histories, held_out, rows, shares, s).evidence for s in strengths])
        by_strength = np.hstack(scores[::-1]) - pooled
        place = int(by_strength.sum(axis=1).argmax())
        gain, error = by_strength[place].sum(), by_strength[place].std() * np.sqrt(len(everyone))
        if best is not None and gain < best.gain + _WORTHWHILE:
            break
        is_clear = len(everyone) >= _FEWEST_UNITS and gain > max(
            _CLEAR_GAIN, _STANDARD_ERRORS * error
        )
        best = Pooling(count, strengths[place], float(gain), bool(is_clear))
    assert best is not None
    return best
