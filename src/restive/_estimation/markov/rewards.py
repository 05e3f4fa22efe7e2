"""Expected rewards from a log's reward column."""

import numpy as np

from restive._data.log import Log
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._runtime.wording import counted, listed

_ROUNDING = 1e-9


def estimate_rewards(log: Log, reward: Floats) -> tuple[Floats, list[str]]:
    """[K,A,S] mean rewards, with thin cells shrunk toward what the others suggest, and notes."""
    recorded = ~np.isnan(reward)
    states = log.shape[2]
    in_state = np.bincount(log.state[recorded], minlength=states)
    if not in_state.all():
        names = [log.states.names[state] for state in np.flatnonzero(in_state == 0)]
        raise InputError(
            f"{log.name}: the reward column has no value for state {listed(names)}. "
            "Fill it in on some row in each state, or give rewards by state instead."
        )
    state_means = np.bincount(log.state[recorded], reward[recorded]) / in_state

    counts, means, noise = _by_cell(log, reward)
    pooled_counts = counts.sum(axis=0)
    pooled_means = (counts * means).sum(axis=0) / np.maximum(pooled_counts, 1)
    pooled = _by_action(pooled_means, pooled_counts, state_means, noise)
    notes = []
    if unseen := int(np.count_nonzero(pooled_counts == 0)):
        notes.append(
            f"The reward column has no value for {counted(unseen, 'pair')} of state and action, "
            "so the state's reward and the action's effect on it in other states were used."
        )
    if len(counts) == 1:
        return pooled[None], notes
    # What sets a group apart in a state is taken to hold for all its actions, unless seen not to.
    group_counts = counts.sum(axis=1, keepdims=True)
    excess = (counts * (means - pooled)).sum(axis=1, keepdims=True) / np.maximum(group_counts, 1)
    by_state = _shrunk(excess, group_counts, noise)
    return pooled + by_state + _shrunk(means - pooled - excess, counts, noise), notes


def reward_precisions(log: Log, reward: Floats) -> Floats | None:
    """[K,A,S], one over the variance of each cell's mean. None if the column has no noise."""
    counts, means, noise = _by_cell(log, reward)
    return counts / noise if noise > (_ROUNDING * np.abs(means).max()) ** 2 else None


def _by_cell(log: Log, reward: Floats) -> tuple[Floats, Floats, float]:
    """The counts and means [K,A,S], and the variance of a reward around its mean."""
    usable = ~np.isnan(reward) & (log.action >= 0) & (log.state >= 0)
    cells, values, size = log.cells()[usable], reward[usable], int(np.prod(log.shape))
    counts = np.bincount(cells, minlength=size).astype(np.float64)
    means = np.bincount(cells, values, size) / np.maximum(counts, 1)
    spare = max(len(values) - int(np.count_nonzero(counts)), 1)
    noise = float(np.sum((values - means[cells]) ** 2)) / spare
    return counts.reshape(log.shape), means.reshape(log.shape), noise


def _by_action(means: Floats, counts: Floats, state_means: Floats, noise: float) -> Floats:
    """[A,S]. An action earns the idle reward plus a constant, or if that fits badly a constant."""
    weights = counts * counts[0] / np.maximum(counts + counts[0], 1)
    total = np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)

    def constant(values: Floats) -> tuple[Floats, Floats]:
        level = (weights * values).sum(axis=1, keepdims=True) / total
        return level, (weights * (values - level) ** 2).sum(axis=1, keepdims=True)

    (shift, shift_error), (flat, flat_error) = constant(means - means[0]), constant(means)
    seen = counts.sum(axis=0)
    implied_idle = (counts * (means - shift)).sum(axis=0) / np.maximum(seen, 1)
    idle = np.where(counts[0] > 0, means[0], np.where(seen > 0, implied_idle, state_means))
    is_flat = (flat_error < shift_error / 2) & ((weights > 0).sum(axis=1, keepdims=True) > 1)
    expected = np.where(is_flat, flat, idle + shift)
    acting = expected[1:] + _shrunk((means - expected)[1:], counts[1:], noise)
    return np.vstack([idle, acting])


def _shrunk(differences: Floats, counts: Floats, noise: float) -> Floats:
    """Random effects: cells keep the part of their difference that noise cannot explain."""
    excess = np.sum(counts * differences**2) - noise * np.count_nonzero(counts)
    signal = counts * max(float(excess), 0) / max(float(counts.sum()), 1)
    kept = signal / (signal + noise) if noise > 0 else counts > 0
    return np.asarray(kept * differences)
