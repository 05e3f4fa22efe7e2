"""Offsets as a sum of terms, each a table over the bins of one, two or three covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from restive._runtime.arrays import Floats, Ints
from restive._runtime.pieces import filled

# Every model has these features first, then the state and the group. The user's own follow.
TIMES = (
    "the period",
    "shocks that all units share",
    "time since enrolment",
    "time since the last action",
    "a unit's recent run of states",
    "the time between sightings",
)
PERIOD, SHOCK, TENURE, SINCE_ACTION, MOMENTUM, SPACING, STATE, GROUP = range(len(TIMES) + 2)


@dataclass(frozen=True, eq=False)
class Feature:
    """A covariate, cut into bins. The last bin is for a blank, or a level never seen.

    Attributes:
        levels: Those of a category. None for a number.
        ranges: [bins-1,2], the least and the most that was seen in each bin of a number.
        coarse: [bins], the wider bin that each belongs to in an interaction.
        varies: Whether it changed over time for some unit.
    """

    name: str
    levels: tuple[str, ...] | None
    ranges: Floats
    coarse: Ints
    varies: bool

    @property
    def blank(self) -> int:
        return len(self.coarse) - 1

    def bins(self, values: Floats) -> Ints:
        """From numbers, or positions among the levels. NaN is a blank."""
        cuts = self.ranges[:-1, 1] / 2 + self.ranges[1:, 0] / 2
        cuts = np.where(cuts > self.ranges[:-1, 1], cuts, self.ranges[1:, 0])

        def bins(piece: slice) -> Ints:
            some = values[piece]
            if self.levels is not None:
                return np.where(some >= 0, some, self.blank).astype(np.int64)
            return np.where(np.isnan(some), self.blank, cuts.searchsorted(some, "right"))

        return filled(bins, len(values), np.int32)


class Term(NamedTuple):
    """A table for one channel. Its error is `root @ z + noise * z'`, for standard normal z."""

    features: tuple[int, ...]
    channel: int
    values: Floats
    root: Floats
    noise: Floats

    def drawn(self, rng: np.random.Generator) -> "Term":
        error = self.root @ rng.standard_normal(self.root.shape[1])
        error += self.noise * rng.standard_normal(len(error))
        return self._replace(values=self.values + error)


def cells_of(features: Sequence[Feature], which: tuple[int, ...], bins: Ints) -> Ints:
    """[n], each case's place in the table over the features `which`, from its `bins` [F,n]."""
    if len(which) == 1:
        return np.asarray(bins[which[0]])
    cells = np.zeros(bins.shape[1], np.int64)
    for at in which:
        cells = cells * (features[at].coarse[-1] + 1) + features[at].coarse[bins[at]]
    return cells


def summed(features: Sequence[Feature], terms: Sequence[Term], bins: Ints, channels: int) -> Floats:
    """[n,channels], the sum of the terms for cases with these `bins` [F,n]."""
    total, cells = np.zeros((channels, bins.shape[1])), {}
    for term in terms:
        if term.features not in cells:
            cells[term.features] = cells_of(features, term.features, bins)
        total[term.channel] += term.values[cells[term.features]]
    return total.T
