"""Models that the log could as well have come from.

Each row of a group is Dirichlet around its estimate. Alone, that would let errors cancel over rows
that in fact borrowed from one source. So a row with a borrowed share b also follows sqrt(b) of its
source's error, which gives an average over many rows the variance that their own steps allow.

A policy seeks out the states whose noise looks like an effect, and draws around that noise would
confirm it. So in some draws an action has no effect, as often as the log leaves that open.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from restive._core.arms import Arms
from restive._core.hierarchy import Hierarchy
from restive._fitted.effects import effects
from restive._fitted.evidence import Evidence, moments
from restive._fitted.random_effects import lasting_worth
from restive._fitted.reward_errors import RewardErrors
from restive._runtime.arrays import Floats, normalised

# A draw keeps this much of the estimate, so that a possible move never rounds to an impossible one.
_KEPT = 1e-4
_TINY = 1e-300
# About how far a gain is off, however long the log, where units differ in a way that the fit lacks.
_SHAPE_ERROR = 0.04


class FittedPosterior:
    """The `Posterior` of a fit. It costs nothing until it is drawn from, or sent to a worker."""

    def __init__(self, fit: Evidence) -> None:
        self.arms, self._fit = fit.arms, fit

    def draw(self, seed: int, number: int) -> Arms:
        rewards = self._sampler.draw_rewards(seed, number, self.arms.rewards)
        return self.arms.with_dynamics(self._sampler.draw(seed, number), rewards)

    @cached_property
    def _sampler(self) -> "_Sampler":
        return _Sampler(self._fit)

    def __getstate__(self) -> dict[str, Any]:
        return {"arms": self.arms, "_sampler": self._sampler}


class _Sampler:
    """Draws transitions from the top down: actions, the population, groups, clusters and units."""

    def __init__(self, fit: Evidence) -> None:
        steps, weights = fit.steps, fit.weights
        groups, moves = len(fit.arms.group_labels), fit.arms.transitions
        self._rows, self._weights = rows, weights = moves[:groups], weights[:groups]
        totals = steps[:groups].sum(axis=-1)
        borrowed = np.maximum(weights - totals, 0)
        self._follows = np.sqrt(borrowed / np.maximum(weights, _TINY))[..., None]
        # An action that was given no effect in a state must not gain one from the noise.
        self._no_effect = (moves == moves[:, :1]).all(axis=-1, keepdims=True)
        self._chances_of_none = np.array([0, *(each.chance_of_none for each in effects(fit))])

        self._population = (rows.mean(axis=0), totals.sum(axis=0) + borrowed.mean(axis=0))
        # The error that an action's rows share matters most along the states' long-run worth.
        worth = lasting_worth(rows, fit.arms.rewards[:groups])
        means, variances = moments(rows, worth)
        information = (totals * variances).sum(axis=(0, 2)) + worth.var(axis=1).mean()
        scale = np.sqrt(np.maximum(information, _TINY))[:, None, None]
        self._slopes = np.clip((worth[:, None, None] - means[..., None]) / scale, -1, 1)

        self._reward_errors = None
        if fit.reward_precisions is not None:
            self._reward_errors = RewardErrors(fit.arms, fit.reward_precisions)
        self._below: _Units | _Clusters | None = None
        if (hierarchy := fit.arms.hierarchy) is not None:
            self._below = (
                _Units(fit, hierarchy, worth)
                if hierarchy.kind == "units"
                else _Clusters(fit, hierarchy)
            )

    def draw(self, seed: int, number: int) -> Floats:
        """[K,A,S,S], which depend only on the seed and the draw's number."""
        rng, rows, follows = np.random.default_rng([seed, 2, number]), self._rows, self._follows
        shared = rng.standard_normal((rows.shape[1], 1, 1))
        centres = normalised(rows * np.exp(shared * follows * self._slopes))
        if len(rows) > 1:
            population = _dirichlet(rng, *self._population)
            centres = _following(centres, follows, population, self._population[0])
        drawn = _dirichlet(rng, centres, self._weights)
        inert = rng.random(shared.shape) < self._chances_of_none[:, None, None]
        if self._below is not None:
            drawn = np.concatenate([drawn, _with_shape_error(rng, self._below.draw(rng, drawn))])
        return np.where(self._no_effect | inert, drawn[:, :1], drawn)

    def draw_rewards(self, seed: int, number: int, rewards: Floats) -> Floats:
        """`rewards` [K,A,S], with errors if the model's were averaged from a noisy column."""
        if self._reward_errors is None:
            return rewards
        return rewards + self._reward_errors.draw(np.random.default_rng([seed, 5, number]))


class _Units:
    """Draws a population, then each unit's cluster and rows given its own steps."""

    def __init__(self, fit: Evidence, hierarchy: Hierarchy, worth: Floats) -> None:
        assert fit.population is not None
        groups = len(worth)
        self._population, self._worth = fit.population, worth
        self._homes, self._counts = hierarchy.group_of_type[groups:], fit.steps[groups:]
        shares = fit.population.memberships(
            fit.arms.transitions[:groups], self._homes, self._counts
        )
        self._shares_below = shares.cumsum(axis=1)[:, :-1]

    def draw(self, rng: np.random.Generator, groups: Floats) -> Floats:
        population, homes = self._population, self._homes
        tilts = population.tilts
        if len(tilts) > 1:
            tilts = tilts * _cluster_errors(rng, population.steps)
            clusters = (self._shares_below < rng.random((len(homes), 1))).sum(axis=1)
            homes = homes + clusters * len(groups)
        variances = population.variances[rng.integers(len(population.variances))]
        drawn = replace(population, tilts=tilts).with_variances(variances)
        return drawn.scatter(groups, self._worth).draw(rng, homes, self._counts)


class _Clusters:
    """A cluster follows its group, and has one error of its own in all groups."""

    def __init__(self, fit: Evidence, hierarchy: Hierarchy) -> None:
        assert hierarchy.cluster_of_type is not None
        groups, moves = len(fit.arms.group_labels), fit.arms.transitions
        self._homes, self._clusters = (
            hierarchy.group_of_type[groups:],
            hierarchy.cluster_of_type[groups:],
        )
        self._rows, self._sources = moves[groups:], moves[self._homes]
        self._steps = np.zeros((self._clusters.max(), *moves.shape[1:]))
        np.add.at(self._steps, self._clusters - 1, fit.steps[groups:])

    def draw(self, rng: np.random.Generator, groups: Floats) -> Floats:
        rows = self._rows * _cluster_errors(rng, self._steps)[self._clusters - 1]
        return _following(rows, np.ones(1), groups[self._homes], self._sources)


def _with_shape_error(rng: np.random.Generator, rows: Floats) -> Floats:
    """`rows` [K,A,S,S], with all effects changed by one share. A chance at most halves."""
    effects = (rows[:, 1:] - rows[:, :1]) * (_SHAPE_ERROR * rng.standard_normal())
    rows[:, 1:] = normalised(rows[:, 1:] + np.maximum(effects, -rows[:, 1:] / 2))
    return rows


def _cluster_errors(rng: np.random.Generator, steps: Floats) -> Floats:
    """[C,A,S,S], a factor for each move, less the error that all share, which is their group's."""
    weights = steps + 1
    drawn = rng.standard_gamma(weights)
    return np.asarray(drawn / weights * weights.sum(axis=0) / drawn.sum(axis=0))


def _following(rows: Floats, share: Floats, drawn: Floats, estimate: Floats) -> Floats:
    """`rows`, moved by a `share` of the way that their source moved from `estimate` to `drawn`."""
    return normalised(rows * (1 - share + share * (drawn + _TINY) / (estimate + _TINY)))


def _dirichlet(rng: np.random.Generator, rows: Floats, weights: Floats) -> Floats:
    weight = np.maximum(weights, _KEPT)[..., None]
    return normalised(rng.standard_gamma(weight * rows) + _KEPT * weight * rows)
