"""Writing a belief as the mixture of given points that costs least, by the simplex method."""

from restive._kernels.compiling import step
from restive._kernels.simd.generic import smaller
from restive._runtime.arrays import Floats, Ints

_LEAST_PIVOT, _LEAST_SAVING, _MOST_RESIDUAL = 1e-9, 1e-13, 1e-8


def space_shape(size: int, points: int) -> tuple[int, int]:
    return size + 2, max(size, points)


@step
def cheapest_mixture(
    points: Floats, costs: Floats, belief: Floats, chosen: Ints, weights: Floats, space: Floats
) -> float:
    """Fill `chosen [S]` and `weights [S]`, and return the mixture's cost.

    `points [S,G]` are columns, of which the first S are the corners. Only as many count as there
    are `costs`.
    """
    size, count = len(belief), len(costs)
    inverse, reduced, direction = space, space[size], space[size + 1]
    _use_corners(belief, chosen, weights)
    for row in range(size):
        for column in range(size):
            inverse[row, column] = row == column
    for _ in range(50 + 20 * size):  # every basis is a mixture, so a cycle can just be cut off
        for point in range(count):
            reduced[point] = costs[point]
        for state in range(size):
            dual, heights = 0.0, points[state]
            for row in range(size):
                dual += costs[chosen[row]] * inverse[row, state]
            for point in range(count):
                reduced[point] -= dual * heights[point]
        entering = least(reduced, count)
        if not reduced[entering] < -_LEAST_SAVING:
            break
        for row in range(size):
            direction[row] = 0
            for state in range(size):
                direction[row] += inverse[row, state] * points[state, entering]
        # Nearly dependent points spoil the inverse, and then the mixture so far has to do.
        if _residual(points, points[:size, entering], chosen, direction) > _MOST_RESIDUAL / 100:
            break
        if not _pivot(inverse, direction, entering, chosen, weights, size):
            break
    if not _residual(points, belief, chosen, weights) <= _MOST_RESIDUAL:
        _use_corners(belief, chosen, weights)
    total = 0.0
    for row in range(size):
        total += weights[row] * costs[chosen[row]]
    return total


@step
def least(values: Floats, count: int) -> int:
    """Where the least of the first `count` values is. Two passes vectorise, and one would not."""
    best, lowest = 0, values[0]
    for place in range(count):
        lowest = smaller(values[place], lowest)
    while best < count - 1 and values[best] != lowest:
        best += 1
    return best


@step
def _use_corners(belief: Floats, chosen: Ints, weights: Floats) -> None:
    for state in range(len(belief)):
        chosen[state], weights[state] = state, belief[state]


@step
def _pivot(
    inverse: Floats, direction: Floats, entering: int, chosen: Ints, weights: Floats, size: int
) -> bool:
    leaving, amount = -1, 0.0
    for row in range(size):
        if direction[row] > _LEAST_PIVOT:
            room = weights[row] / direction[row]
            is_steadier = room == amount and direction[row] > direction[leaving]
            if leaving < 0 or room < amount or is_steadier:
                leaving, amount = row, room
    if leaving < 0:
        return False
    for state in range(size):
        inverse[leaving, state] /= direction[leaving]
    for row in range(size):
        if row != leaving:
            weights[row] = max(weights[row] - amount * direction[row], 0.0)
            for state in range(size):
                inverse[row, state] -= direction[row] * inverse[leaving, state]
    chosen[leaving], weights[leaving] = entering, amount
    return True


@step
def _residual(points: Floats, target: Floats, chosen: Ints, weights: Floats) -> float:
    total = 0.0
    for state in range(len(target)):
        left = target[state]
        for row in range(len(target)):
            left -= weights[row] * points[state, chosen[row]]
        total += abs(left)
    return total
