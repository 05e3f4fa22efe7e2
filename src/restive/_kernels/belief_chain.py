"""A finite set of beliefs that stands for all that an arm can reach, and the moves among them.

Distances are in total variation. A type's points are the columns of an [S,G] array.
"""

from typing import NamedTuple

import numpy as np

from restive._kernels.compiling import kernel, step
from restive._kernels.filtering import NOTHING, Channel, update
from restive._kernels.simplex import cheapest_mixture, least, space_shape
from restive._runtime.arrays import Floats, Ints

_SAME_BELIEF = 1e-12
_LEAST_WEIGHT = 1e-3
_RECENT = 4093


class Points(NamedTuple):
    columns: Floats  # [K,S,G], with a type's own corners first
    counts: Ints  # [K]
    sizes: Ints  # [K], each type's own number of hidden states


class Space(NamedTuple):
    distances: Floats  # [G]
    simplex: Floats
    chosen: Ints  # [S]
    weights: Floats  # [S]
    before: Floats  # [S]
    after: Floats  # [S]
    recent: Ints  # a hash table of members


class Waiting(NamedTuple):
    """Beliefs that may become points."""

    columns: Floats  # [S,C]
    gaps: Floats  # [C], to the nearest point
    weights: Floats  # [C], which grow with the chance of getting there
    scratch: Floats  # [C]


def new_space(size: int, points: int) -> Space:
    simplex, chosen = np.empty(space_shape(size, points)), np.empty(size, np.int64)
    weights, before, after = np.empty((3, size))
    return Space(np.empty(points), simplex, chosen, weights, before, after, np.full(_RECENT, -1))


def new_waiting(size: int, room: int) -> Waiting:
    return Waiting(np.empty((size, room)), np.empty(room), np.empty(room), np.empty(room))


@kernel
def choose_points(
    channel: Channel,
    arm_type: int,
    roots: Floats,
    leaps: Floats,
    radius: float,
    points: Points,
    waiting: Waiting,
    space: Space,
) -> None:
    """Add the successor that is farthest from every point, until none is beyond `radius`.

    `roots [R,S]` are offered from the start. `leaps [J,S,S]` are long idle spells, which spread
    the points along a slow drift if there are too few to follow every step of it.
    """
    columns, size, belief = points.columns[arm_type], points.sizes[arm_type], space.before
    count, offered = 0, 0
    for corner in range(size):
        for state in range(len(belief)):
            space.after[state] = state == corner
        offered = _offer(space.after, np.inf, columns, count, waiting, offered, space)
    for root in range(len(roots)):
        offered = _offer(roots[root], 1.0, columns, count, waiting, offered, space)
    while count < columns.shape[1]:
        for place in range(offered):
            gap = waiting.gaps[place]
            waiting.scratch[place] = -gap * waiting.weights[place] if gap > radius else 0.0
        best = count if count < size else least(waiting.scratch, offered)
        if count >= size and waiting.scratch[best] == 0:
            break
        for state in range(len(belief)):
            belief[state] = columns[state, count] = waiting.columns[state, best]
        count, weight = count + 1, min(waiting.weights[best], 1.0)
        _measure(waiting.columns, offered, belief, waiting.scratch)
        for place in range(offered):
            waiting.gaps[place] = min(waiting.gaps[place], waiting.scratch[place])
        for action in range(channel.shows.shape[1]):
            first, last = _symbols(channel, arm_type, action)
            for symbol in range(first, last):
                chance = update(channel, arm_type, action, symbol, belief, space.after)
                if chance > 0:
                    reach = max(weight * chance**0.25, _LEAST_WEIGHT)
                    offered = _offer(space.after, reach, columns, count, waiting, offered, space)
        for leap in range(len(leaps)):
            for target in range(len(belief)):
                space.after[target] = 0
                for state in range(len(belief)):
                    space.after[target] += belief[state] * leaps[leap, state, target]
            offered = _offer(space.after, weight, columns, count, waiting, offered, space)
    points.counts[arm_type] = count


@kernel
def link_points(
    channel: Channel, arm_type: int, points: Points, moves: Floats, space: Space
) -> float:
    """Add to `moves [A,G,G]`. Returns the most that a step displaces a belief on average."""
    worst = 0.0
    for point in range(points.counts[arm_type]):
        for state in range(len(space.before)):
            space.before[state] = points.columns[arm_type, state, point]
        for action in range(len(moves)):
            displaced = 0.0
            first, last = _symbols(channel, arm_type, action)
            for symbol in range(first, last):
                chance = update(channel, arm_type, action, symbol, space.before, space.after)
                if chance > 0:
                    displaced += chance * _place(points, arm_type, space.after, space)
                    for row in range(points.sizes[arm_type]):
                        moves[action, point, space.chosen[row]] += chance * space.weights[row]
            worst = max(worst, displaced)
    return worst


@kernel
def place_beliefs(
    points: Points, types: Ints, beliefs: Floats, chosen: Ints, weights: Floats, space: Space
) -> None:
    """Write each of `beliefs [M,S]` as a mixture, in rows of zeroed `chosen` and `weights`."""
    for member in range(len(beliefs)):
        twin = _earlier_twin(types, beliefs, member, space.recent)
        if twin < 0:
            _place(points, types[member], beliefs[member], space)
        for row in range(points.sizes[types[member]]):
            chosen[member, row] = space.chosen[row] if twin < 0 else chosen[twin, row]
            weights[member, row] = space.weights[row] if twin < 0 else weights[twin, row]


@step
def _earlier_twin(types: Ints, beliefs: Floats, member: int, recent: Ints) -> int:
    """A recent member with the same type and belief, or -1. Arms often share their histories."""
    digest = float(types[member])
    for state in range(beliefs.shape[1]):
        digest = 0.618 * digest + beliefs[member, state]
    slot = int(digest * 1e11) % _RECENT
    twin, recent[slot] = recent[slot], member
    if twin < 0 or types[twin] != types[member]:
        return -1
    for state in range(beliefs.shape[1]):
        if beliefs[twin, state] != beliefs[member, state]:
            return -1
    return int(twin)


@step
def _place(points: Points, arm_type: int, belief: Floats, space: Space) -> float:
    """The mixture whose points are nearest to `belief` on average, and that distance."""
    columns, count, size = points.columns[arm_type], points.counts[arm_type], points.sizes[arm_type]
    _measure(columns, count, belief, space.distances)
    nearest = least(space.distances, count)
    if space.distances[nearest] > _SAME_BELIEF:
        costs = space.distances[:count]
        return cheapest_mixture(
            columns, costs, belief[:size], space.chosen, space.weights, space.simplex
        )
    for row in range(size):
        space.chosen[row], space.weights[row] = nearest, row == 0
    return 0.0


@step
def _symbols(channel: Channel, arm_type: int, action: int) -> tuple[int, int]:
    if channel.shows[arm_type, action]:
        return 0, channel.emissions.shape[3]
    return NOTHING, NOTHING + 1


@step
def _measure(columns: Floats, count: int, belief: Floats, distances: Floats) -> None:
    for place in range(count):
        distances[place] = 0
    for state in range(len(belief)):
        heights, own = columns[state], belief[state]
        for place in range(count):
            distances[place] += abs(heights[place] - own) / 2


@step
def _offer(
    belief: Floats,
    weight: float,
    columns: Floats,
    count: int,
    waiting: Waiting,
    offered: int,
    space: Space,
) -> int:
    gap = 1.0
    if count:
        _measure(columns, count, belief, space.distances)
        gap = space.distances[least(space.distances, count)]
    if gap <= _SAME_BELIEF:
        return offered
    for state in range(len(belief)):
        waiting.columns[state, offered] = belief[state]
    waiting.gaps[offered], waiting.weights[offered] = gap, weight
    return offered + 1
