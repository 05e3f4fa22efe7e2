"""The distribution that units come from: a mixture of multinomial-logit random effects.

A unit of kind c with traits u ~ N(0, I) has rows whose log odds are those of its group, plus the
`patterns` times `coefficients[c] + u @ coefficients[C:]`, plus its offsets. Each row is then
Dirichlet around that. Offsets come in channels: level, stickiness, the responses, and the log odds
of each kind.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from restive._kernels.mixed.points import OFFSETS, TRAITS, Points
from restive._kernels.simd.lanes import WIDTH, lanes
from restive._runtime.arrays import Floats, Ints, normalised

# Generators of rank-1 lattices with the least P2 discrepancy, by their number of points.
_LATTICES = {16: (1, 3, 7), 32: (1, 7, 9), 64: (1, 15, 27)}
_MOST_LOG_ODDS = 40.0


@dataclass(frozen=True, eq=False)
class Population:
    """How units differ from their groups.

    Attributes:
        base: [G,S,A,M], each group's rows over the M cells of each state.
        cells: [S,S], each move's cell, or -1 if it is too rare to have one.
        destinations: [S,M], each cell's one state. All -1 if cells merge several.
        patterns: [S,A,M,4], the log odds that level, stickiness, response and curvature add.
        bands: [S], the run of states that shares coefficients.
        channels: [K,A,3], the patterns that each channel moves under each action.
        rates: [A], the chance that an unknown action was each of the known.
        coefficients: [C+3,bands,A,4], for each of C kinds, and then each trait's loadings.
        slopes: [V,K+C], of the offsets on the units' own covariates, of which the first is 1.
        scatter: [4], as `dirichlet_of` takes it.
        emissions: [Y+1,S], the log odds of each symbol and of the first state. Empty if states
            are observed.
    """

    base: Floats
    cells: Ints
    destinations: Ints
    patterns: Floats
    bands: Ints
    channels: Floats
    rates: Floats
    coefficients: Floats
    slopes: Floats
    scatter: Floats
    emissions: Floats

    @property
    def n_kinds(self) -> int:
        return len(self.coefficients) - TRAITS

    @property
    def has_traits(self) -> bool:
        return bool(self.coefficients[self.n_kinds :].any())

    @property
    def varies(self) -> bool:
        """Whether units with the same features differ at all."""
        return self.has_traits or bool(self.scatter[0])

    @property
    def follows_paths(self) -> bool:
        """Whether each cell is one state, as a sum over paths needs."""
        return bool(self.destinations.min() >= 0)

    def by_cell(self, moves: Floats) -> Floats:
        return by_cell(moves, self.cells, self.base.shape[-1])

    @property
    def vector(self) -> Floats:
        """All that is learned, end to end."""
        return np.concatenate([getattr(self, name).ravel() for name in LEARNED])

    def split(self, vectors: Floats) -> dict[str, Floats]:
        """Views of the parts of `vectors` [..., X]."""
        parts, start = {}, 0
        for name in LEARNED:
            shape, size = getattr(self, name).shape, getattr(self, name).size
            parts[name] = vectors[..., start : start + size].reshape(*vectors.shape[:-1], *shape)
            start += size
        return parts

    def with_vector(self, vector: Floats) -> "Population":
        parts: dict[str, Any] = self.split(vector)
        return replace(self, **parts)

    @property
    def dirichlet(self) -> Floats:
        return dirichlet_of(self.scatter)

    def by_action(self, offsets: Floats) -> Floats:
        """[...,A,3], from `offsets` [...,K] in the first channels."""
        flat = offsets[..., : len(self.channels)] @ self.channels.reshape(len(self.channels), -1)
        return flat.reshape(*offsets.shape[:-1], -1, OFFSETS)

    def by_channel(self, scores: Floats) -> Floats:
        """[...,K], from `scores` [...,A,3]."""
        weights = self.channels.reshape(len(self.channels), -1).T
        return np.asarray(scores.reshape(*scores.shape[:-2], len(weights)) @ weights)

    def shares(self, offsets: Floats) -> Floats:
        """[N,C], the prior chance of each kind, from `offsets` [N,K+C]."""
        if self.n_kinds == 1:
            return np.ones((len(offsets), 1))
        return normalised(np.exp(offsets[:, len(self.channels) :].clip(-20, 20)))

    @cached_property
    def points(self) -> Points:
        return self.turned(np.eye(TRAITS))

    def turned(self, rotation: Floats) -> Points:
        """The quadrature points, with the traits' axes rotated."""
        kinds, states = self.n_kinds, len(self.bands)
        each = (64 if kinds == 1 else 32) if self.has_traits else WIDTH
        traits = np.tile(rotation @ _normal_points(each), kinds)
        design = np.vstack([np.eye(kinds).repeat(each, axis=1), traits])
        by_point = self.coefficients.transpose(1, 2, 3, 0) @ design
        log_odds = (self.patterns @ by_point[self.bands]).clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
        initial, emissions = np.ones(states), np.eye(states)
        if len(self.emissions):
            odds = np.exp(self.emissions.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS))
            initial, emissions = normalised(odds[-1]), odds[:-1] / odds[:-1].sum(axis=0)
        return Points(
            self.base,
            _in_lanes(np.exp(log_odds)),
            _in_lanes(traits),
            self.patterns,
            self.destinations,
            self.bands,
            self.dirichlet,
            initial,
            emissions,
            self.rates,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "points"}


LEARNED = ("coefficients", "slopes", "scatter", "emissions")


def by_cell(moves: Floats, cells: Ints, size: int) -> Floats:
    """[K,S,A,M], the sums of `moves` [K,A,S,S] over each of a row's `size` cells."""
    if np.array_equal(cells, np.broadcast_to(np.arange(size), (len(cells), size))):
        return moves.swapaxes(1, 2)
    places = np.arange(moves[..., 0].size).reshape(*moves.shape[:-1], 1) * (size + 1) + cells + 1
    sums = np.bincount(places.ravel(), moves.ravel(), moves[..., 0].size * (size + 1))
    return sums.astype(float).reshape(*moves.shape[:-1], -1)[..., 1:].swapaxes(1, 2)


def cell_means(rows: Floats, values: Floats, cells: Ints, size: int) -> Floats:
    """[G,S,M], the mean of the states' `values` [G,S] in each cell, under `rows` [G,A,S,S]."""
    weights = rows.sum(axis=1, keepdims=True) + 1e-30
    sums, totals = (
        by_cell(x, cells, size)[:, :, 0] for x in (weights * values[:, None, None], weights)
    )
    return np.asarray(sums / np.where(totals > 0, totals, 1))


def dirichlet_of(scatter: Floats) -> Floats:
    """One over the idle rows' weight, the acting rows' own share of variance, and their link.

    `scatter` holds the root of the first; the root of a variance that acting rows alone have; the
    link's log odds; and how far the part of idling's that the link leaves is from recurring.
    """
    idle, link = scatter[0] ** 2, 0.5 + 0.5 * np.tanh(scatter[2] / 2)
    own = scatter[1] ** 2 + (1 + scatter[3]) ** 2 * (1 - link**2) * idle
    return np.array([idle, own / (1 + own), link])


@cache
def _normal_points(count: int) -> Floats:
    """[3,count], evenly spread over the standard normal, with exactly its mean and covariance."""
    shares = np.outer(_LATTICES[count], 2 * np.arange(count) + 1) % (2 * count) / (2 * count)
    points = np.vectorize(NormalDist().inv_cdf)(shares)
    return np.linalg.solve(np.linalg.cholesky(points @ points.T / count), points)


def _in_lanes(values: Floats) -> Any:
    numbers = lanes.empty(*values.shape[:-1], values.shape[-1] // WIDTH)
    numbers["floats"] = values.reshape(*numbers.shape, WIDTH)
    return numbers
