"""What sets a unit apart: why an action does more for it than for a typical unit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from restive._core.arms import Arms
from restive._core.quasi_random import golden_sample
from restive._fitted.mixed.additive import GROUP, STATE, TENURE, Feature
from restive._fitted.mixed.model import MixedModel
from restive._fitted.responders import leading_features, value_name
from restive._runtime.arrays import Floats, Ints

_MOST_CAUSES, _MOST_FEATURES = 2, 6
# A feature's usual values are this many quantiles of those of a sample of units.
_USUAL_VALUES, _SAMPLED = 8, 5000
# A cause is named if it adds this share of the rewards' range, and this share of the largest.
_VISIBLE, _MINOR = 0.01, 0.25


class Cause(NamedTuple):
    """`kind` is "feature", "group", "time", "cluster" or "record". Only the first three have names.

    `value` is None for a blank, and for a time.
    """

    kind: str
    name: str = ""
    value: str | None = None


class Choices(NamedTuple):
    """n units' `types` and `actions` [n], and their chances of each state, `beliefs` [n,S]."""

    types: Ints
    actions: Ints
    beliefs: Floats

    def take(self, some: Ints) -> "Choices":
        return Choices(self.types[some], self.actions[some], self.beliefs[some])

    def next_states(self, transitions: Floats) -> Floats:
        """[2,n,S], the chances next period if idle and if acted on, under `transitions[types]`."""
        chances = np.empty((2, *self.beliefs.shape))
        for row, (kind, action, belief) in enumerate(zip(*self, strict=True)):
            held = np.flatnonzero(belief)
            chances[:, row] = [belief[held] @ transitions[kind, a, held] for a in (0, action)]
        return chances


def typical_next_states(arms: Arms, choices: Choices) -> Floats:
    """Like `next_states`, for the mean of the groups' rows, weighted by their numbers of units."""
    sizes = np.bincount(arms.group_of)
    typical = np.tensordot(sizes / sizes.sum(), arms.transitions[: len(sizes)], axes=1)
    return choices._replace(types=0 * choices.types).next_states(typical[np.newaxis])


def causes(
    arms: Arms, mixed: MixedModel, choices: Choices, *, groups_differ: bool
) -> list[list[Cause]]:
    """For each unit, the one or two things that raise its effect most above a typical unit's.

    The effect is that on the next period's reward. A unit with no visible lead has no causes.
    """
    hierarchy = arms.hierarchy
    groups = choices.types if hierarchy is None else hierarchy.group_of_type[choices.types]
    worth = arms.rewards[groups, 0]
    own = _effects(choices.next_states(arms.transitions), worth)
    in_group = _effects(choices._replace(types=groups).next_states(arms.transitions), worth)
    typical = _effects(typical_next_states(arms, choices), worth)
    visible = _VISIBLE * mixed.effects.span

    parts: list[dict[Cause, float]] = [{} for _ in groups]
    for row, group in enumerate(groups if groups_differ else ()):
        parts[row][Cause("group", "group", arms.group_labels[group])] = (in_group - typical)[row]
    ahead = np.flatnonzero((own - typical > visible) & (visible > 0))
    typed = ahead[choices.types[ahead] >= mixed.n_groups]
    if hierarchy is not None and hierarchy.kind == "clusters":
        for row in typed:
            parts[row][Cause("cluster")] = own[row] - in_group[row]
    elif len(typed):
        found = _own_parts(arms, mixed, choices.take(typed), own[typed], in_group[typed])
        for row, each in zip(typed, found, strict=True):
            parts[row] |= each
    return [_largest(each, visible) if row in ahead else [] for row, each in enumerate(parts)]


def _effects(next_states: Floats, worth: Floats) -> Floats:
    return np.asarray(((next_states[1] - next_states[0]) * worth).sum(axis=-1))


def _largest(parts: dict[Cause, float], visible: float) -> list[Cause]:
    least = max(visible, _MINOR * max(parts.values(), default=0))
    ranked = sorted(parts, key=parts.__getitem__, reverse=True)
    return [cause for cause in ranked[:_MOST_CAUSES] if parts[cause] > least]


def _own_parts(
    arms: Arms, mixed: MixedModel, choices: Choices, own: Floats, in_group: Floats
) -> list[dict[Cause, float]]:
    """What each feature and its record add to the effect `own` of a unit with a type to itself.

    Its twin has its features and no record. A feature's part is what the twin would lose by
    having other units' values of it, and the record's part is the unit's lead over its twin.
    """
    order = np.argsort(mixed.types, kind="stable")
    members = order[mixed.types[order].searchsorted(choices.types)]
    groups, bins = mixed.groups[members], mixed.bins[:, members]
    twins, each = mixed.of_members(groups), np.arange(len(members))
    like, worth = arms.transitions[groups], arms.rewards[groups, 0]

    def effects(bins: Ints) -> Floats:
        moves = mixed.transitions(replace(twins, bins=bins).member_rows()[0], like)
        idle, acted = (np.einsum("ns,nst->nt", choices.beliefs, moves[each, a]) for a in taken)
        return _effects(np.stack([idle, acted]), worth)

    taken, places = (0, choices.actions), _places(mixed)
    twin = effects(bins) if places else in_group
    parts = [{Cause("record"): float(part)} for part in own - twin]
    for at in places:
        swapped, lost = bins.copy(), twin.copy()
        for usual, share in zip(*_usual_bins(mixed, at), strict=True):
            swapped[at] = usual
            lost -= share * effects(swapped)
        for row, part in enumerate(lost):
            parts[row][_cause(mixed.features[at], at, bins[at, row])] = part
    return parts


def _places(mixed: MixedModel) -> list[int]:
    """The features worth trying: the user's leading ones, and the times that are a unit's own."""
    used = {at for term in mixed.drifting_terms for at in term.features}
    names = [feature.name for feature in mixed.own_features]
    leading = [GROUP + 1 + names.index(name) for name in leading_features(mixed)]
    return [*leading[:_MOST_FEATURES], *sorted(used.intersection(range(TENURE, STATE)))]


def _usual_bins(mixed: MixedModel, at: int) -> tuple[Ints, Floats]:
    """Bins that stand for all units' values of a feature, and the share that each stands for."""
    bins = mixed.bins[at, mixed.n_groups :]
    bins = bins[golden_sample(len(bins), _SAMPLED)]
    if len(np.unique(bins)) > _USUAL_VALUES:
        bins = np.sort(bins)[len(bins) * (2 * np.arange(_USUAL_VALUES) + 1) // (2 * _USUAL_VALUES)]
    usual, counts = np.unique(bins, return_counts=True)
    return usual, counts / counts.sum()


def _cause(feature: Feature, at: int, own_bin: int) -> Cause:
    if at < GROUP:
        return Cause("time", feature.name)
    return Cause("feature", feature.name, value_name(feature, own_bin))
