"""Covariates cut into bins, and the shapes that a term may take over those bins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restive._core.quasi_random import golden_sample
from restive._fitted.mixed.additive import Feature
from restive._runtime.arrays import Floats

MOST_BINS, _COARSE_BINS, _MOST_SAMPLED = 64, 12, 50_000
_MOST_DEVIATIONS = 3.0
# A trend is carried at most so many bins past the last step.
_FURTHEST = 2
# How many shapes each feature brings to a term over one, two and three features.
_RANKS = (12, 5, 3)


@dataclass(frozen=True, eq=False)
class Binned:
    """A feature, with each bin's share of the cases and, for a number, its mean."""

    feature: Feature
    shares: Floats
    means: Floats

    @cached_property
    def terms(self) -> dict[str, list[Floats | None]]:
        """The forms [bins,r] that each main term may take, each with a variance of about 1.

        None is an independent number for each of many bins.
        """
        size, known = len(self.shares), self.shares[:-1]
        if self.feature.levels is not None:
            return {"levels": [None if size > MOST_BINS else np.eye(size)]}
        terms: dict[str, list[Floats | None]] = {}
        if len(known) > 1:
            line = _standardised(self.means, known).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
            line = np.append(_standardised(line, known), 0)[:, None]
            curve = np.pad(_cosines(known, _RANKS[0]), ((0, 1), (0, 0)))
            terms["values"] = [line, _mixed(line / 2, curve)] if len(known) > 2 else [line]
        if self.shares[-1]:
            terms["blank"] = [np.eye(size)[:, -1:]]
        return terms

    @cached_property
    def coarse_shapes(self) -> dict[int, Floats]:
        """For interactions of two and of three features."""
        return {count: self._coarse_shapes(_RANKS[count - 1]) for count in (2, 3)}

    def _coarse_shapes(self, rank: int) -> Floats:
        shares = np.bincount(self.feature.coarse, self.shares).astype(float)
        if self.feature.levels is None and len(shares) > 2:
            return np.pad(_cosines(shares[:-1], rank), ((0, 1), (0, 0)))
        common = np.argsort(-shares, kind="stable")[: min(2 * rank, np.count_nonzero(shares))]
        shapes = np.eye(len(shares))[:, common] - shares[common]
        return np.asarray(shapes / np.sqrt(shares @ (shapes**2).sum(axis=1) + 1e-12))


@dataclass(frozen=True, eq=False)
class BinnedPeriod(Binned):
    """The period, whose last bin is the `planned` one. Trends reach that, and shocks do not."""

    planned: float

    @cached_property
    def terms(self) -> dict[str, list[Floats | None]]:
        """The parts of a structural time series: a slope, a random walk, and noise."""
        known = self.shares[:-1] / self.shares[:-1].sum()
        if len(known) < 2:
            return {}
        ahead = min(
            self.planned, self.means[-1] + _FURTHEST * np.ptp(self.means) / (len(known) - 1)
        )
        times, shares = np.append(self.means, ahead), np.append(known, 0)
        line = _standardised(times, shares)[:, None]
        walk = np.tri(len(times), len(known) - 1, -1) * np.sqrt(np.diff(self.means))
        walk -= shares @ walk
        walk /= np.sqrt(shares @ (walk**2).sum(axis=1))
        shocks = np.eye(len(times), len(known))
        mixes = ((line, walk), (line, shocks / 3), (line / 2, walk, shocks / 3), (walk, shocks))
        return {"values": [line, shocks, *(_mixed(*parts) for parts in mixes)]}

    def _coarse_shapes(self, rank: int) -> Floats:
        shapes = super()._coarse_shapes(rank)
        shapes[-1] = shapes[-2]
        return shapes


def _mixed(*parts: Floats) -> Floats:
    """The sum of independent forms, with no more columns than bins."""
    form = np.hstack(parts)
    return np.linalg.qr(form.T).R.T if form.shape[1] > len(form) else form


def interaction(parts: list[Binned]) -> Floats:
    """[cells,r], the products of the features' shapes."""
    shapes = np.ones((1, 1))
    for part in parts:
        shapes = np.asarray(np.kron(shapes, part.coarse_shapes[len(parts)]), float)
    return shapes


def binned(name: str, values: Floats, levels: tuple[str, ...] | None, *, varies: bool) -> Binned:
    """A number gets bins of about equal counts. A category's rare levels share a coarse bin."""
    values = values[golden_sample(len(values), _MOST_SAMPLED)]
    known, ranges = values[~np.isnan(values)], np.empty((0, 2))
    if levels is None:
        starts = distinct = np.unique(known) if len(known) else np.zeros(1)
        if len(distinct) > MOST_BINS:
            starts = np.quantile(known, np.arange(MOST_BINS) / MOST_BINS, method="lower")
        firsts = distinct.searchsorted(np.unique(starts))
        ranges = distinct[np.column_stack([firsts, np.append(firsts[1:], 0) - 1])]
    size = len(ranges if levels is None else levels) + 1
    bins = Feature(name, levels, ranges, np.arange(size), varies).bins(values)
    counts = np.bincount(bins, minlength=size)
    shares, means = counts / len(values), np.bincount(bins, values, size) / np.maximum(counts, 1)
    if levels is not None:
        coarse = np.minimum((-shares[:-1]).argsort(kind="stable").argsort(), _COARSE_BINS)
    elif size - 1 <= _COARSE_BINS:
        coarse = np.arange(size - 1)
    else:
        coarse = np.unique((_ranks(shares[:-1]) * _COARSE_BINS).astype(int), return_inverse=True)[1]
    feature = Feature(name, levels, ranges, np.append(coarse, coarse.max(initial=0) + 1), varies)
    return Binned(feature, shares, means[:-1])


def _ranks(shares: Floats) -> Floats:
    return np.asarray((shares.cumsum() - shares / 2) / (shares.sum() or 1))


def _standardised(values: Floats, shares: Floats) -> Floats:
    centred = values - np.average(values, weights=shares)
    centred /= np.abs(centred).max()  # or the squares of large values would overflow
    return np.asarray(centred / np.sqrt(np.average(centred**2, weights=shares)))


def _cosines(shares: Floats, most: int) -> Floats:
    """The leading terms of a Brownian motion over the ranks, less its mean."""
    waves = np.arange(1, min(most, len(shares) - 1) + 1)
    shapes = np.cos(np.pi * np.outer(_ranks(shares), waves)) / waves
    shapes -= np.average(shapes, axis=0, weights=shares)
    return np.asarray(shapes / np.sqrt(np.average((shapes**2).sum(axis=1), weights=shares)))
