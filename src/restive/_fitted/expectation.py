"""Expectations over the states that the units may be in now."""

import numpy as np

from restive._core.arms import Arms
from restive._fitted.carrying import carried_beliefs
from restive._fitted.units import Units
from restive._kernels.simd.masks import Shorts
from restive._runtime.arrays import Bools, Floats, Ints
from restive._solvers.bounds.augmentation import StateDistribution
from restive._solvers.bounds.relaxation import own_states


def expected_scores(arms: Arms, units: Units, values: Floats) -> Floats:
    """[N], the expectation of `values [K,S]` in the planned period.

    A unit that was never seen is taken to be like the others of its group, and gets their mean.
    If it has a type of its own, it gets that type's mean over their states instead.
    It gets NaN if none of them was seen either.
    """
    seen = units.last_state >= 0
    scores = np.where(seen, values[arms.type_of, units.last_state], np.nan)
    for members, history, types, beliefs in carried_beliefs(arms, units):
        row, state = np.nonzero(beliefs)
        means = _means(row, values[types[row], state], beliefs[row, state], len(beliefs))
        scores[members] = means[history]
    if not seen.all():
        peers = np.flatnonzero(seen)
        peers = peers[np.argsort(scores[peers])]  # the same sum whatever the units' order
        group = units.groups_in(arms)
        means = _means(group[peers], scores[peers], np.ones(len(peers)), arms.n_types)
        scores[~seen] = means[group[~seen]]
        own = np.flatnonzero(~seen & has_own_type(arms, units) & ~np.isnan(scores))
        if len(own):
            spread = expected_counts(arms, units)[arms.type_of[own]]
            row, state = np.nonzero(spread)
            each = values[arms.type_of[own[row]], state]
            scores[own] = _means(row, each, spread[row, state], len(own))
    return scores


def has_own_type(arms: Arms, units: Units) -> Bools:
    """[N], whether each unit has a type to itself, and not its group's or a cluster's."""
    if arms.hierarchy is None or arms.hierarchy.kind != "units":
        return np.zeros(arms.n_arms, bool)
    return np.asarray(arms.type_of != units.groups_in(arms))


def scores_by_wait(
    arms: Arms, units: Units, counts: Floats, values: Floats, waited: Shorts
) -> Floats:
    """Like `expected_scores`, for `values [K,S,waits]`. The last wait stands for any longer one."""
    who, state, chance = state_distribution(arms, units, counts)
    wait = np.minimum(waited[who], values.shape[-1] - 1)
    scores, group = (
        _means(who, values[arms.type_of[who], state, wait], chance, arms.n_arms),
        units.groups_in(arms),
    )
    return np.where(np.isin(group, group[units.last_state >= 0]), scores, np.nan)


def _means(group: Ints, values: Floats, weights: Floats, groups: int) -> Floats:
    """The weighted mean of each group's values, or NaN for an empty group.

    Infinities of opposite signs cancel by weight, and what is left of them decides the mean.
    """
    infinite = np.isinf(values)
    excess = np.bincount(group, weights * np.sign(values) * infinite, groups)
    finite = np.where(infinite, 0, values)
    total = np.bincount(group, weights, groups)
    means = np.bincount(group, weights / total[group] * finite, groups)
    # Rounding must not move a mean of equal values, or it would break a tie in place of the seed.
    least, most = np.full(groups, np.inf), np.full(groups, -np.inf)
    np.minimum.at(least, group, finite)
    np.maximum.at(most, group, finite)
    means = np.where(excess == 0, np.clip(means, least, most), np.copysign(np.inf, excess))
    return np.where(total > 0, means, np.nan)


def state_distribution(arms: Arms, units: Units, counts: Floats) -> StateDistribution:
    """Each unit's chance of each state, given the `expected_counts`."""
    current = np.flatnonzero((units.last_state >= 0) & (units.periods_since_seen == 0))
    parts = [(current, units.last_state[current], np.ones(len(current)))]
    unseen = np.flatnonzero(units.last_state < 0)
    spread = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    blocks = [(each[0], each[3][each[1]]) for each in carried_beliefs(arms, units)]
    for members, beliefs in (*blocks, (unseen, spread[arms.type_of[unseen]])):
        row, state = np.nonzero(beliefs)
        parts.append((members[row], state, beliefs[row, state]))
    return StateDistribution(*map(np.concatenate, zip(*parts, strict=True)))


def expected_counts(arms: Arms, units: Units) -> Floats:
    """[K,S], the expected number of units in each state in the planned period.

    A unit that was never seen is spread like the others of its group, or evenly if there are none.
    """
    current = (units.last_state >= 0) & (units.periods_since_seen == 0)
    cells = (arms.type_of * arms.n_states + units.last_state)[current]
    counts = np.bincount(cells, minlength=arms.n_types * arms.n_states).astype(np.float64)
    counts = counts.reshape(arms.n_types, arms.n_states)
    for _, history, types, beliefs in carried_beliefs(arms, units):
        np.add.at(counts, types, beliefs * np.bincount(history)[:, np.newaxis])
    if (units.last_state < 0).any():
        group_of_type, spread = np.arange(arms.n_types), np.zeros(counts.shape)
        group_of_type[arms.type_of] = units.groups_in(arms)
        np.add.at(spread, group_of_type, counts)
        spread = np.where(spread.any(axis=1, keepdims=True), spread, own_states(arms))
        unseen = np.bincount(arms.type_of[units.last_state < 0], minlength=arms.n_types)
        counts += spread * (unseen / spread.sum(axis=1))[:, None]
    return counts
