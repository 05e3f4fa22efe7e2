"""Each unit's likelihood, its derivatives, and its posterior rows."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from restive._kernels.compiling import kernel, step
from restive._kernels.mixed.paths import (
    fill_moves,
    filter_path,
    score_path,
    smooth_path,
    weigh_path,
)
from restive._kernels.mixed.points import PATTERNS, TRAITS, Points, Space, clear, mean_of
from restive._kernels.mixed.rows import (
    average_rows,
    count_steps,
    fill_centres,
    score_state,
    weigh_state,
)
from restive._kernels.simd.generic import lane, lane_count, lane_numbers, lane_sum, like, where
from restive._runtime.arrays import Floats, Ints

Array = NDArray[Any]


class Evidence(NamedTuple):
    """What N units were seen to do. A spell is a unit's time in one group.

    Attributes:
        spell_edges: [N+1], where each unit's spells begin.
        groups: [spells].
        counts: [spells,S,A,M], the single steps.
        drifts: [spells,S,A,3], their mean offsets from what varies over time. One spell of zeros
            serves all.
        path_edges: [spells+1], where each spell's paths begin.
        spans: [paths,2], where each path's legs begin and end.
        legs: [L,2], as `filter_path` takes them.
        path_drifts: [paths,A,3], like `drifts`.
    """

    spell_edges: Ints
    groups: Ints
    counts: Array
    drifts: Array
    path_edges: Ints
    spans: Ints
    legs: Ints
    path_drifts: Array


class Priors(NamedTuple):
    """Each unit's lasting `offsets` [N,A,3] and `shares` [N,C] of the kinds.

    `picks` [N], unless empty, are uniform numbers, by which each unit is given a single point.
    `targets` [spells,S or 1,A,3] are the drifts at which rows are wanted.
    """

    offsets: Floats
    shares: Floats
    picks: Floats
    targets: Array


class Findings(NamedTuple):
    """What is found. An empty array is not wanted.

    Attributes:
        log_likelihood: [N].
        moments: [N,C+3], the posterior chance of each kind, and the mean of each trait.
        scores: [N,C+3,bands,A,4], the derivatives in each kind's coefficients and trait's loadings.
        scatter_scores: [N,3], those in the logs of `Points.scatter`.
        rows: [spells,S,A,M+1], as `average_rows` gives them.
        visits: [spells,S,A], the steps expected inside paths.
        path_scores: [paths,A,3], the derivatives in the paths' offsets. They come with `visits`.
        seen: [N,Y+1,S], as `smooth_path` gives it.
    """

    log_likelihood: Floats
    moments: Floats
    scores: Floats
    scatter_scores: Floats
    rows: Floats
    visits: Floats
    path_scores: Floats
    seen: Floats


@kernel
def infer_units(
    points: Points,
    evidence: Evidence,
    priors: Priors,
    found: Findings,
    space: Space,
    start: int,
    stop: int,
) -> None:
    weights, has_scores = space.weights, len(found.scores) > 0
    each = len(weights) // priors.shares.shape[1]
    for unit in range(start, stop):
        for block in range(len(weights)):
            weights[block] = like(weights, priors.shares[unit, block // each])
        space.tally[0], space.tally[1] = -math.log(each * lane_count(weights)), 0.0
        if has_scores:
            clear(space.scores)
            clear(space.scatter_scores)
        # The first pass finds the weights, and the second what depends on them.
        for is_known in range(2):
            for spell in range(evidence.spell_edges[unit], evidence.spell_edges[unit + 1]):
                if not is_known or len(found.rows):
                    _visit_states(points, evidence, priors, found, space, unit, spell, is_known)
                if not is_known or has_scores or len(found.visits):
                    _visit_paths(points, evidence, priors, found, space, unit, spell, is_known)
            if not is_known:
                found.log_likelihood[unit] = _normalise(space)
                if len(priors.picks):
                    _keep_one_point(space, priors.picks[unit])
        _summarise(points, space, found.moments[unit])
        if has_scores:
            _average_scores(points, space, found.scores[unit], found.scatter_scores[unit])


@step
def _visit_states(
    points: Points,
    evidence: Evidence,
    priors: Priors,
    found: Findings,
    space: Space,
    unit: int,
    spell: int,
    is_known: int,
) -> None:
    drifts, target = evidence.drifts[min(spell, len(evidence.drifts) - 1)], space.target
    for state in range(len(points.bands)):
        counts = evidence.counts[spell, state]
        if count_steps(counts, space.totals) == 0 and not is_known:
            continue
        place, offsets = (evidence.groups[spell], state), (priors.offsets[unit], drifts[state])
        fill_centres(points, space, place, counts, offsets)
        if not is_known:
            weigh_state(points, space, counts)
            if len(found.scores):
                score_state(points, space, state, counts)
            continue
        wanted = priors.targets[spell, min(state, priors.targets.shape[1] - 1)]
        for action in range(len(target)):
            for pattern in range(target.shape[1]):
                target[action, pattern] = offsets[0][action, pattern] + wanted[action, pattern]
        average_rows(points, space, state, counts, target, found.rows[spell, state])


@step
def _visit_paths(
    points: Points,
    evidence: Evidence,
    priors: Priors,
    found: Findings,
    space: Space,
    unit: int,
    spell: int,
    is_known: int,
) -> None:
    for path in range(evidence.path_edges[spell], evidence.path_edges[spell + 1]):
        legs = evidence.legs[evidence.spans[path, 0] : evidence.spans[path, 1]]
        drifts = evidence.path_drifts[min(path, len(evidence.path_drifts) - 1)]
        fill_moves(points, space, evidence.groups[spell], legs, (priors.offsets[unit], drifts))
        filter_path(points, space, legs)
        if not is_known:
            weigh_path(space, legs)
            continue
        # An array that is not wanted is empty along every axis, so its first entry is too.
        smooth_path(points, space, legs, found.seen[min(unit, len(found.seen))])
        visits = found.visits[min(spell, len(found.visits))]
        by_path = found.path_scores[min(path, len(found.path_scores))]
        score_path(points, space, legs, visits, by_path, len(found.scores) > 0)


@step
def _normalise(space: Space) -> float:
    """Make the weights sum to one, and return the log-likelihood."""
    weights, total = space.weights, like(space.weights, 0)
    for block in range(len(weights)):
        total += weights[block]
    chance = lane_sum(total)
    for block in range(len(weights)):
        weights[block] *= 1 / chance
    return float(space.tally[0] + math.log(chance))


@step
def _keep_one_point(space: Space, pick: float) -> None:
    weights, width, chosen = space.weights, lane_count(space.weights), 0
    while chosen < len(weights) * width - 1:
        pick -= lane(weights[chosen // width], chosen % width)
        if pick < 0:
            break
        chosen += 1
    for block in range(len(weights)):
        weights[block] = where(lane_numbers(weights) == chosen - block * width, 1, 0)


@step
def _summarise(points: Points, space: Space, moments: Floats) -> None:
    weights, kinds = space.weights, len(moments) - TRAITS
    each = len(weights) // kinds
    for kind in range(kinds):
        total = like(weights, 0)
        for block in range(kind * each, (kind + 1) * each):
            total += weights[block]
        moments[kind] = lane_sum(total)
    for trait in range(TRAITS):
        moments[kinds + trait] = mean_of(weights, points.traits[trait])


@step
def _average_scores(points: Points, space: Space, scores: Floats, by_scatter: Floats) -> None:
    weights, kinds = space.weights, len(scores) - TRAITS
    each = len(weights) // kinds
    for band in range(scores.shape[1]):
        for action in range(scores.shape[2]):
            for pattern in range(PATTERNS):
                values = space.scores[band, action, pattern]
                for kind in range(kinds):
                    total = like(weights, 0)
                    for block in range(kind * each, (kind + 1) * each):
                        values[block] *= weights[block]
                        total += values[block]
                    scores[kind, band, action, pattern] = lane_sum(total)
                for trait in range(TRAITS):
                    mean = mean_of(points.traits[trait], values)
                    scores[kinds + trait, band, action, pattern] = mean
    for part in range(len(by_scatter)):
        by_scatter[part] = mean_of(weights, space.scatter_scores[part])
