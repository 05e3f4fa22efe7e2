"""How far rewards that were averaged from a noisy column may be from the true ones."""

import numpy as np

from restive._core.arms import Arms
from restive._runtime.arrays import Floats

_TINY = 1e-300


class RewardErrors:
    """An action's error over all states, plus each state's, plus each group's."""

    def __init__(self, arms: Arms, precisions: Floats) -> None:
        groups = len(arms.group_labels)
        precisions, rewards = precisions[:groups], arms.rewards[:groups]
        self._homes = np.arange(groups) if arms.hierarchy is None else arms.hierarchy.group_of_type
        self._pooled = pooled = precisions.sum(axis=0)
        self._totals = pooled.sum(axis=1, keepdims=True)
        # A thin state borrows from the others, so it is as well known as the average one.
        usual = self._totals / np.maximum(np.count_nonzero(pooled, axis=1, keepdims=True), 1)
        self._own = np.sqrt(pooled / np.maximum(np.maximum(pooled, usual), _TINY))
        self._own[0] = 1.0 * (pooled[0] > 0)  # idle means are taken as they are
        # A group keeps no more of its own noise than the fit let groups differ.
        excess = rewards - rewards.mean(axis=0)
        idle_spread = excess[:, :1].var(axis=0)
        self._by_state = _posterior_errors(idle_spread, precisions.sum(axis=1, keepdims=True))
        self._by_action = _posterior_errors((excess - excess[:, :1]).var(axis=0), precisions)

    def draw(self, rng: np.random.Generator) -> Floats:
        """[K,A,S]. Units and clusters have their group's."""
        pooled, totals = self._pooled, self._totals
        raw = rng.standard_normal(pooled.shape) / np.sqrt(np.where(pooled > 0, pooled, np.inf))
        level = (pooled * raw).sum(axis=1, keepdims=True) / np.maximum(totals, _TINY)
        errors = level + self._own * (raw - level)
        for sizes in (self._by_state, self._by_action):
            errors = errors + sizes * rng.standard_normal(sizes.shape)
        # An action that was never seen was given the idle reward, and must not gain from noise.
        return np.asarray(np.where(totals > 0, errors, errors[:, :1])[self._homes])


def _posterior_errors(prior_variances: Floats, precisions: Floats) -> Floats:
    return np.asarray(np.sqrt(prior_variances / (1 + prior_variances * precisions)))
