"""Forward and backward passes between two known states of a Markov chain."""

import math

from restive._kernels.compiling import kernel
from restive._runtime.arrays import Floats, Ints


@kernel
def bridge(
    matrices: Floats,
    edges: Ints,
    legs: Ints,
    ends: Ints,
    weights: Floats,
    forward: Floats,
    backward: Floats,
    slopes: Floats,
) -> float:
    """Return the weighted log chance of the gaps, and add its gradient to `slopes`.

    Gap g goes from state `ends[g,0]` to `ends[g,1]` by the `matrices [M,S,S]` that
    `legs[edges[g]:edges[g+1]]` name. `forward [longest+1,S]` and `backward [2,S]` are scratch.
    """
    states, total = matrices.shape[1], 0.0
    for gap in range(len(weights)):
        first, length = edges[gap], edges[gap + 1] - edges[gap]
        for i in range(states):
            forward[0, i] = i == ends[gap, 0]
        for at in range(length):
            leg = legs[first + at]
            for j in range(states):
                forward[at + 1, j] = 0.0
            for i in range(states):
                here = forward[at, i]
                if here > 0:
                    for j in range(states):
                        forward[at + 1, j] += here * matrices[leg, i, j]
        chance = forward[length, ends[gap, 1]]
        total += weights[gap] * math.log(chance)
        for j in range(states):
            backward[length & 1, j] = (j == ends[gap, 1]) * weights[gap] / chance
        # The chance is forward @ matrix @ backward at every leg, so its slope is their product.
        for at in range(length - 1, -1, -1):
            leg, later = legs[first + at], (at + 1) & 1
            for i in range(states):
                here, onward = forward[at, i], 0.0
                if here > 0:
                    for j in range(states):
                        slopes[leg, i, j] += here * backward[later, j]
                        onward += matrices[leg, i, j] * backward[later, j]
                backward[at & 1, i] = onward
    return total
