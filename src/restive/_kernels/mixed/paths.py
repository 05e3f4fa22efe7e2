"""Forward-backward over stretches in which states are unseen: gaps, or hidden states."""

import math
from typing import Any

from numpy.typing import NDArray

from restive._kernels.compiling import step
from restive._kernels.mixed.points import (
    LEAST_CHANCE,
    OFFSETS,
    Points,
    Space,
    add_scores,
    clear,
    fill_row,
    make_room,
    mean_of,
    tilt_of,
)
from restive._kernels.simd.generic import Numbers, larger, like
from restive._runtime.arrays import Floats, Ints

Array = NDArray[Any]


@step
def _share(points: Points, taken: int, action: int) -> float:
    """The chance that a leg recorded as `taken` was made under `action`."""
    return points.rates[action] if taken < 0 else 1.0 * (taken == action)


@step
def _is_used(legs: Ints, action: int) -> bool:
    is_used = False
    for leg in range(1, len(legs)):
        is_used |= legs[leg, 0] == action or legs[leg, 0] < 0
    return is_used


@step
def fill_moves(
    points: Points, space: Space, group: int, legs: Ints, offsets: tuple[Array, Array]
) -> None:
    factors = space.tilts[-1]
    for action in range(len(space.moves)):
        for state in range(len(points.bands) * _is_used(legs, action)):
            for cell in range(len(factors)):
                tilt = tilt_of(points, state, action, cell, offsets[0][action])
                tilt += tilt_of(points, state, action, cell, offsets[1][action])
                factors[cell] = points.base[group, state, action, cell] * math.exp(tilt)
            fill_row(points.lifts[state, action], factors, space.moves[action, state])


@step
def _is_possible(points: Points, symbol: int, state: int) -> bool:
    return symbol < 0 or points.emissions[symbol, state] > 0


@step
def _observe(points: Points, symbol: int, belief: Numbers) -> None:
    """Condition `belief` [S+1,Q] on a symbol. Its last row gets the symbol's chance."""
    states = len(belief) - 1
    for block in range(belief.shape[1]):
        total = like(belief, 1 if symbol < 0 else 0)
        if symbol >= 0:
            for state in range(states):
                total += belief[state, block] * points.emissions[symbol, state]
            total = larger(total, LEAST_CHANCE)
            share = 1 / total
            for state in range(states):
                belief[state, block] *= share * points.emissions[symbol, state]
        belief[states, block] = total


@step
def filter_path(points: Points, space: Space, legs: Ints) -> None:
    """`legs` [L,2] holds the action and then the symbol, or -1. The first leg only starts it."""
    forward, blocks = space.forward, len(space.weights)
    for state in range(len(points.bands)):
        for block in range(blocks):
            forward[0, state, block] = like(forward, points.initial[state])
    _observe(points, legs[0, 1], forward[0])
    for leg in range(1, len(legs)):
        before, after = forward[leg - 1], forward[leg]
        clear(after)
        for action in range(len(space.moves)):
            share = _share(points, legs[leg, 0], action)
            for state in range(len(points.bands) * (share > 0)):
                if _is_possible(points, legs[leg - 1, 1], state):
                    row = space.moves[action, state]
                    for cell in range(len(row)):
                        to = points.destinations[state, cell]
                        for block in range(blocks):
                            after[to, block] += before[state, block] * share * row[cell, block]
        _observe(points, legs[leg, 1], after)


@step
def weigh_path(space: Space, legs: Ints) -> None:
    for leg in range(len(legs)):
        if legs[leg, 1] >= 0:
            make_room(space, 1)
            for block in range(len(space.weights)):
                space.weights[block] *= space.forward[leg, -1, block]


@step
def smooth_path(points: Points, space: Space, legs: Ints, seen: Floats) -> None:
    """Fill in the expected steps. `seen` [Y+1,S], unless empty, gains symbols and first states."""
    forward, blocks, states = space.forward, len(space.weights), len(points.bands)
    clear(space.expected)
    for state in range(states):
        for block in range(blocks):
            space.backward[(len(legs) - 1) & 1, state, block] = like(forward, 1)
    for leg in range(len(legs) - 1, -1, -1):
        later, earlier = space.backward[leg & 1], space.backward[(leg + 1) & 1]
        symbol = legs[leg, 1]
        for state in range(states * (len(seen) > 0)):
            for block in range(blocks):
                earlier[state, block] = later[state, block] * forward[leg, state, block]
            chance = mean_of(space.weights, earlier[state])
            seen[max(symbol, 0), state] += chance * (symbol >= 0)
            seen[-1, state] += chance * (leg == 0)
        if leg == 0:
            break
        for block in range(blocks * (symbol >= 0)):
            scale = 1 / forward[leg, -1, block]
            for state in range(states):
                later[state, block] *= scale * points.emissions[symbol, state]
        clear(earlier)
        for action in range(len(space.moves)):
            share = _share(points, legs[leg, 0], action)
            for state in range(states * (share > 0)):
                if _is_possible(points, legs[leg - 1, 1], state):
                    row, made = space.moves[action, state], space.expected[action, state]
                    for cell in range(len(row)):
                        to = points.destinations[state, cell]
                        for block in range(blocks * _is_possible(points, symbol, to)):
                            onward = row[cell, block] * later[to, block] * share
                            earlier[state, block] += onward
                            made[cell, block] += onward * forward[leg - 1, state, block]


@step
def score_path(
    points: Points, space: Space, legs: Ints, visits: Floats, scores: Floats, has_scores: bool
) -> None:
    """Add the expected steps to `visits` [S,A], and their scores to the unit's and to [A,3]."""
    totals = space.links[0]
    for action in range(len(space.moves)):
        for state in range(len(points.bands) * _is_used(legs, action)):
            row, made = space.moves[action, state], space.expected[action, state]
            for block in range(len(totals)):
                total = like(row, 0)
                for cell in range(len(row)):
                    total += made[cell, block]
                for cell in range(len(row)):
                    made[cell, block] -= total * row[cell, block]
                totals[block] = total
            if has_scores:
                add_scores(points, state, action, made, space.scores[points.bands[state], action])
            if len(visits):
                visits[state, action] += mean_of(space.weights, totals)
                for cell in range(len(row)):
                    slope = mean_of(space.weights, made[cell])
                    for pattern in range(OFFSETS):
                        size = points.patterns[state, action, cell, pattern]
                        scores[action, pattern] += slope * size
