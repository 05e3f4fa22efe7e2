"""A unit's rows at each quadrature point, and the weights of those points."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from restive._kernels.compiling import step
from restive._kernels.simd.generic import Numbers, lane_max, lane_sum, larger, like
from restive._runtime.arrays import Floats, Ints

# The patterns along which rows are tilted. Offsets use the first three.
LEVEL, STICKINESS, RESPONSE, CURVATURE = range(4)
OFFSETS, PATTERNS, TRAITS = 3, 4, 3
# With these floors, sixteen factors between two rescalings cannot underflow.
LEAST_CHANCE, _LEAST_WEIGHT, RUN = 1e-14, 1e-60, 16


class Points(NamedTuple):
    """The population, as the kernels need it.

    Attributes:
        base: [G,S,A,M], each group's rows.
        lifts: [S,A,M,Q], the factor by which each point multiplies them.
        traits: [3,Q]. The points of each kind are together, and equally many.
        patterns: [S,A,M,4].
        destinations: [S,M].
        bands: [S], the run of states that shares coefficients.
        scatter: The idle rows' variance, the acting rows' own, and how far these follow those.
        initial, emissions: [S] and [Y,S], by which a path starts and is seen.
        rates: [A], the chance that an unknown action was each of the known.
    """

    base: Floats
    lifts: Numbers
    traits: Numbers
    patterns: Floats
    destinations: Ints
    bands: Ints
    scatter: Floats
    initial: Floats
    emissions: Floats
    rates: Floats


class Space(NamedTuple):
    """One thread's scratch."""

    weights: Numbers  # [Q]
    tally: Floats  # the log of the weights' scale, and the factors since it was taken
    tilts: Floats  # [A+1,M]
    totals: Floats  # [A]
    fresh: Floats  # [A], the steps that are expected to be fresh draws from a row's centre
    target: Floats  # [A,3]
    centres: Numbers  # [A,M,Q]
    links: Numbers  # [M,Q]
    slopes: Numbers  # [A,M,Q]
    scores: Numbers  # [bands,A,4,Q]
    scatter_scores: Numbers  # [3,Q]
    moves: Numbers  # [A,S,M,Q]
    expected: Numbers  # [A,S,M,Q]
    forward: Numbers  # [legs+1,S+1,Q]
    backward: Numbers  # [2,S,Q]


@step
def tilt_of(points: Points, state: int, action: int, cell: int, offset: NDArray[Any]) -> float:
    """The log of the factor that an `offset` [3] gives a move."""
    total = 0.0
    for pattern in range(OFFSETS):
        total += points.patterns[state, action, cell, pattern] * offset[pattern]
    return total


@step
def fill_row(lifts: Numbers, factors: Floats, row: Numbers) -> None:
    """`row` [M,Q] is `lifts` times `factors` [M], normalised."""
    for block in range(row.shape[1]):
        total = like(row, 1e-300)
        for cell in range(len(row)):
            total += lifts[cell, block] * factors[cell]
        share = 1 / total
        for cell in range(len(row)):
            row[cell, block] = larger(lifts[cell, block] * factors[cell] * share, LEAST_CHANCE)


@step
def make_room(space: Space, factors: int) -> None:
    """Call this before multiplying the weights by up to `RUN` more chances."""
    weights, tally = space.weights, space.tally
    tally[1] += factors
    if tally[1] > RUN:
        top = weights[0]
        for block in range(1, len(weights)):
            top = larger(weights[block], top)
        scale = lane_max(top)
        for block in range(len(weights)):
            weights[block] = larger(weights[block] * (1 / scale), _LEAST_WEIGHT)
        tally[0] += math.log(scale)
        tally[1] = factors


@step
def mean_of(weights: Numbers, values: Numbers) -> float:
    total = like(weights, 0)
    for block in range(len(weights)):
        total += weights[block] * values[block]
    return lane_sum(total)


@step
def clear(array: Numbers) -> None:
    for at in range(array.size):
        array.flat[at] = like(array, 0)


@step
def add_scores(points: Points, state: int, action: int, slopes: Numbers, scores: Numbers) -> None:
    """Project the `slopes` [M,Q] of a row's log odds on the patterns, and add them to `scores`."""
    for pattern in range(PATTERNS):
        for block in range(slopes.shape[1]):
            total = scores[pattern, block]
            for cell in range(len(slopes)):
                total += slopes[cell, block] * points.patterns[state, action, cell, pattern]
            scores[pattern, block] = total
