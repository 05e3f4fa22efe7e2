"""Clusters of units that move alike, fitted by EM.

A cluster is a tilt: its rows are its group's, times one factor for each move, and normalised. So
all groups share the clusters, and a move that is impossible in a group stays so.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from restive._core.special import log_gamma
from restive._kernels.membership import weigh_members
from restive._runtime.arrays import Floats, Ints, normalised

# How many steps hold a cluster's row to the population's.
PRIOR_STEPS = 10.0
_STARTS, _TRIAL_ITERATIONS, _MOST_ITERATIONS = 3, 8, 60
_LEAST_GAIN = 0.02
_TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Histories:
    """Each unit's steps as facts. A fact says that a move was made so many times.

    Attributes:
        edges: [N+1], where each unit's `facts` begin.
        cells, times: [F], each distinct fact's flat position in [K,A,S,S], and its count.
        row_units, row_totals: For each row that a unit began a step in: the unit, and how often.
    """

    edges: Ints
    facts: Ints
    cells: Ints
    times: Ints
    row_units: Ints
    row_totals: Ints

    @classmethod
    def of(cls, units: Ints, cells: Ints, count: int, rows: Floats) -> "Histories":
        """From the unit and cell of each step, for `count` units whose groups have these `rows`."""
        keys, times = np.unique(units * rows.size + cells, return_counts=True)
        return cls._of_facts(*np.divmod(keys, rows.size), times, count, rows.shape[-1])

    @classmethod
    def of_counts(cls, homes: Ints, counts: Floats) -> "Histories":
        """From the group and the steps [N,A,S,S] of each unit."""
        by_unit = counts.reshape(len(counts), -1)
        units, cells = np.nonzero(by_unit)
        times = by_unit[units, cells].astype(np.int64)
        cells = homes[units] * by_unit.shape[1] + cells
        return cls._of_facts(units, cells, times, len(counts), counts.shape[-1])

    @classmethod
    def _of_facts(
        cls, units: Ints, cells: Ints, times: Ints, count: int, states: int
    ) -> "Histories":
        span = int(times.max()) + 1
        distinct, facts = np.unique(cells * span + times, return_inverse=True)
        starts = np.flatnonzero(np.diff(units, prepend=-1) | np.diff(cells // states, prepend=-1))
        by_row = units[starts], np.add.reduceat(times, starts)
        edges = np.searchsorted(units, np.arange(count + 1))
        return cls(edges, facts, distinct // span, distinct % span, *by_row)


class Mixture(NamedTuple):
    """The factors [C,A,S,S] and the share of units [C] of each cluster."""

    tilts: Floats
    shares: Floats

    def rows(self, groups: Floats) -> Floats:
        """[C,K,A,S,S], from the `groups`' rows."""
        return normalised(self.tilts[:, None] * groups)


class Weighing(NamedTuple):
    """M units' chances of each cluster [M,C] and log-likelihoods [M]; and who has each fact."""

    shares: Floats
    evidence: Floats
    tallies: Floats


def weigh(
    histories: Histories, members: Ints, rows: Floats, shares: Floats, strength: float = np.inf
) -> Weighing:
    """Weigh units whose own rows are Dirichlet around their cluster's `rows`, at this strength.

    A unit's likelihood is the product of each step's chance given the unit's earlier steps.
    """
    chances = np.maximum(rows.reshape(len(rows), -1).T[histories.cells], _TINY)
    times = histories.times[:, None].astype(np.float64)
    if strength == np.inf:
        table = times * np.log(chances)
    else:
        table = log_gamma(strength * chances + times) - log_gamma(strength * chances)
    log_priors = np.tile(np.log(shares), (len(members), 1))
    found = Weighing(log_priors, np.empty(len(members)), np.zeros(table.shape))
    weigh_members(members, histories.edges, histories.facts, np.ascontiguousarray(table), *found)
    if strength < np.inf:
        rising = np.append(0, np.log(strength + np.arange(histories.row_totals.max())).cumsum())
        rows_by_unit = histories.row_units, rising[histories.row_totals], len(histories.edges)
        found.evidence[:] -= np.bincount(*rows_by_unit)[members]
    return found


def fit_mixture(histories: Histories, members: Ints, groups: Floats, clusters: int) -> Mixture:
    """The best of a few seeded starts, climbed to the top."""
    shape, even = (clusters, *groups.shape[1:]), np.full(clusters, 1 / clusters)
    if clusters == 1:
        return Mixture(np.ones(shape), even)
    trials = []
    for seed in range(_STARTS):
        tilts = np.exp(2 * (np.random.PCG64(seed).random_raw(shape) / 2.0**64))
        trials.append(climb(histories, members, groups, Mixture(tilts, even), _TRIAL_ITERATIONS))
    best, _ = max(trials, key=lambda trial: trial[1])
    return climb(histories, members, groups, best, _MOST_ITERATIONS)[0]


def climb(
    histories: Histories, members: Ints, groups: Floats, mixture: Mixture, iterations: int
) -> tuple[Mixture, float]:
    """EM, in which each tilt is scaled by the steps that were made over those that it expects."""
    centre, height = groups.mean(axis=0), -np.inf
    for _ in range(iterations):
        rows = mixture.rows(groups)
        found = weigh(histories, members, rows, mixture.shares)
        before, height = height, float(found.evidence.sum())
        if abs(height - before) < _LEAST_GAIN:
            break
        by_cell = [
            np.bincount(histories.cells, tally * histories.times, groups.size)
            for tally in found.tallies.T
        ]
        steps = np.reshape(by_cell, rows.shape)
        # Or else a cluster that fares unusually when idle would seem to feel a rare action.
        usual = normalised(centre * mixture.tilts[:, :1])
        usual[:, 0] = centre[0]
        made = steps.sum(axis=1) + PRIOR_STEPS * usual
        expected = (steps.sum(axis=-1, keepdims=True) * rows).sum(axis=1)
        expected += PRIOR_STEPS * normalised(centre * mixture.tilts)
        tilts = normalised(mixture.tilts * (made + _TINY) / (expected + _TINY))
        mixture = Mixture(tilts, normalised(found.shares.sum(axis=0) + 1))
    return mixture, height
