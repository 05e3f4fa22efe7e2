"""Expected rewards from a log's reward column."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from restive._data.log import Log
from restive._estimation.markov.panel import Panel
from restive._estimation.markov.panel_means import PanelMeans
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._runtime.wording import counted, listed


class _Cells(NamedTuple):
    """`counts` and `means` are [K,A,S]. `noises` [A] give a mean's variance, over its count."""

    counts: Floats
    means: Floats
    noise: float
    noises: Floats
    confounded: list[str]


# The estimates and their precisions are asked for separately, and come from one fit.
_FITTED: WeakKeyDictionary[Log, _Cells] = WeakKeyDictionary()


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

    counts, means, noise, _, confounded = _by_cell(log, reward)
    pooled_counts = counts.sum(axis=0)
    pooled_means = (counts * means).sum(axis=0) / np.maximum(pooled_counts, 1)
    pooled = _by_action(pooled_means, pooled_counts, state_means, noise)
    notes = []
    if unseen := int(np.count_nonzero(pooled_counts == 0)):
        notes.append(
            f"The reward column has no value for {counted(unseen, 'pair')} of state and action, "
            "so the state's reward and the action's effect on it in other states were used."
        )
    if confounded:
        notes.append(
            f"The log cannot separate the reward of action {listed(confounded)} from the choice "
            "of who got it and when, since the action seldom comes and goes within a unit while "
            "others go without. Its reward rests on comparing different units or periods, and its "
            "interval is wide. Giving it to units in random periods would settle it."
        )
    if len(counts) == 1:
        return pooled[None], notes
    # What sets a group apart in a state is taken to hold for all its actions, unless seen not to.
    group_counts = counts.sum(axis=1, keepdims=True)
    excess = (counts * (means - pooled)).sum(axis=1, keepdims=True) / np.maximum(group_counts, 1)
    by_state = _shrunk(excess, group_counts, noise)
    return pooled + by_state + _shrunk(means - pooled - excess, counts, noise), notes


def reward_precisions(log: Log, reward: Floats) -> Floats | None:
    """[K,A,S], one over the variance of each cell's mean. None if the column has no noise.

    They are scaled so that independent errors give each action's average gain its variance.
    """
    cells = _by_cell(log, reward)
    return cells.counts / cells.noises[:, np.newaxis] if cells.noise else None


def _by_cell(log: Log, reward: Floats) -> _Cells:
    if reward is not log.reward:
        return _fit_cells(log, reward)
    if log not in _FITTED:
        _FITTED[log] = _fit_cells(log, reward)
    return _FITTED[log]


def _fit_cells(log: Log, reward: Floats) -> _Cells:
    usable = ~np.isnan(reward) & (log.action >= 0) & (log.state >= 0)
    if not usable.any():
        return _Cells(np.zeros(log.shape), np.zeros(log.shape), 0, np.zeros(log.shape[1]), [])
    panel = Panel(log.unit[usable].astype(np.int64), log.period[usable])
    fit = PanelMeans(panel, log.cells()[usable], log.shape, reward[usable])
    counts, noises = fit.counts, np.full(log.shape[1], fit.noise)
    contrasts = _contrasts(counts, fit.means)
    known = np.flatnonzero(contrasts.any(axis=(1, 2, 3)))
    if not fit.noise or not len(known):
        return _Cells(counts, fit.means, fit.noise, noises, [])

    chance, bias = fit.errors(contrasts[known])
    variances = chance + bias
    # [C,A], what a unit of noise under each action adds to each contrast's variance.
    loads = (contrasts[known] ** 2 / np.maximum(counts, 1)).sum(axis=(1, 3))
    noises[0] = (variances / loads.sum(axis=1)).min()
    acting = known > 0
    left = (variances - noises[0] * loads[:, 0])[acting]
    noises[known[acting]] = left / loads[acting, known[acting]]
    confounded = [log.actions.names[action] for action in known[acting & (bias > chance)]]
    return _Cells(counts, fit.means, fit.noise, noises, confounded)


def _contrasts(counts: Floats, means: Floats) -> Floats:
    """[A,K,A,S]: better idle states against worse, then each action's gain where it was taken."""
    actions, idle = counts.shape[1], counts[:, 0]
    contrasts = np.zeros((actions, *counts.shape))
    worth = (idle * means[:, 0]).sum(axis=0) / np.maximum(idle.sum(axis=0), 1)
    rank = worth.argsort().argsort()
    usual = idle @ rank / np.maximum(idle.sum(axis=1), 1)
    contrasts[0, :, 0] = idle * (rank - usual[:, np.newaxis])
    for action in range(1, actions):
        taken = counts[:, action] * (idle > 0)
        contrasts[action, :, action], contrasts[action, :, 0] = taken, -taken
    return contrasts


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
