"""Models that the log could as well have come from.

Each row is Dirichlet around its estimate. Alone, that would let errors cancel over rows that in
fact borrowed from one source. So a row with a borrowed share b also follows sqrt(b) of its
source's error, which gives an average over many rows the variance that their own steps allow.

A policy seeks out the states whose noise looks like an effect, and draws around that noise would
confirm it. So in some draws an action has no effect, as often as the log leaves that open.
"""

from collections.abc import Iterator

import numpy as np

from restive._kernels.arrays import Floats
from restive._model.arms import Arms
from restive._model.checks import checked_count
from restive._tasks.estimation.transitions import normalised
from restive._tasks.model import Model
from restive._tasks.uncertainty.effects import effects
from restive._tasks.uncertainty.evidence import evidence, moments
from restive._tasks.uncertainty.responses import Responses

# A draw keeps this much of the estimate, so that a possible move never rounds to an impossible one.
_KEPT = 1e-4
_DISCOUNT = 0.9
_TINY = 1e-300


def draw_arms(model: Model, count: int, seed: int, like: Arms | None = None) -> Iterator[Arms]:
    """`count` draws, with the rewards, units and labels of `like` or else the model's own."""
    count, seed = checked_count("count", count), checked_count("seed", seed)
    posterior, arms = Posterior(model), model.arms if like is None else like
    return (
        Arms(
            posterior.draw(seed, number),
            arms.rewards,
            type_of=arms.type_of,
            state_labels=arms.state_labels,
            action_labels=arms.action_labels,
            type_labels=arms.type_labels,
        )
        for number in range(count)
    )


class Posterior:
    """Draws transitions from the top down: actions, the population, groups, then their units."""

    def __init__(self, model: Model) -> None:
        steps, self._weights = evidence(model)
        self._rows, groups = model.arms.transitions, len(model.group_labels)
        self._groups = groups
        self._homes = None if model.group_of_type is None else model.group_of_type[groups:]
        totals, rows = steps.sum(axis=-1), self._rows[:groups]
        borrowed = np.maximum(self._weights - totals, 0)
        self._follows = np.sqrt(borrowed / np.maximum(self._weights, _TINY))[..., None]
        # An action that was given no effect in a state must not gain one from the noise.
        self._no_effect = (self._rows == self._rows[:, :1]).all(axis=-1, keepdims=True)

        self._chances_of_none = np.array([0, *(each.chance_of_none for each in effects(model))])

        pooled = totals[:groups].sum(axis=0) + borrowed[:groups].mean(axis=0)
        self._population = (rows.mean(axis=0), pooled)
        # The error that an action's rows share matters most along the states' long-run worth.
        lasting = np.eye(rows.shape[-1]) - _DISCOUNT * rows[:, 0]
        rewards = model.arms.rewards[:groups, 0]
        worth = np.asarray(np.linalg.solve(lasting, (rewards - rewards[:, :1])[..., None])[..., 0])
        worth /= np.abs(worth).max() or 1
        means, variances = moments(rows, worth)
        information = (totals[:groups] * variances).sum(axis=(0, 2)) + worth.var(axis=1).mean()
        scale = np.sqrt(np.maximum(information, _TINY))[:, None, None]
        self._slopes = np.clip((worth[:, None, None] - means[..., None]) / scale, -1, 1)

        self._responses = None
        if self._homes is not None and model.cluster_of_type is None:
            own = (self._rows[groups:], steps[groups:], self._weights[groups:])
            self._responses = Responses(rows[self._homes], worth[self._homes], *own)

    def draw(self, seed: int, number: int) -> Floats:
        """[K,A,S,S], which depend only on the seed and the draw's number."""
        rng, groups = np.random.default_rng([seed, 2, number]), self._groups
        rows, weights, follows = self._rows, self._weights, self._follows
        shared = rng.standard_normal((rows.shape[1], 1, 1))
        centres = normalised(rows[:groups] * np.exp(shared * follows[:groups] * self._slopes))
        if groups > 1:
            population = _dirichlet(rng, *self._population)
            centres = _following(centres, follows[:groups], population, self._population[0])
        drawn = _dirichlet(rng, centres, weights[:groups])
        inert = rng.random(shared.shape) < self._chances_of_none[:, None, None]
        drawn = np.where(inert, drawn[:, :1], drawn)
        if self._homes is not None:
            sources = drawn[self._homes], rows[self._homes]
            centres = _following(rows[groups:], np.where(inert, 1, follows[groups:]), *sources)
            own = _dirichlet(rng, centres, weights[groups:])
            if self._responses is not None:
                self._responses.temper(rng, own, centres, sources[0])
            drawn = np.concatenate([drawn, own])
        return np.where(self._no_effect, drawn[:, :1], drawn)


def _following(rows: Floats, share: Floats, drawn: Floats, estimate: Floats) -> Floats:
    """`rows`, moved by a `share` of the way that their source moved from `estimate` to `drawn`."""
    return normalised(rows * (1 - share + share * (drawn + _TINY) / (estimate + _TINY)))


def _dirichlet(rng: np.random.Generator, rows: Floats, weights: Floats) -> Floats:
    weight = np.maximum(weights, _KEPT)[..., None]
    return normalised(rng.standard_gamma(weight * rows) + _KEPT * weight * rows)
