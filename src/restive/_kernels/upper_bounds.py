"""Two tables that bound from above a hidden arm's profit at a price for each step.

The profit of acting once and then stopping at the best time is

    Q(x) = (rewards − price)·x + Σ_y max(0, Q(x D_y)).

It is convex and scales with x, so Q(Σ w p) ≤ Σ w Q(p) for weights w ≥ 0. The tables differ in their
points p. Both iterate from any start, and are certified afterwards: the step is monotone and loses
`leak` of the weight, so if it raises nothing by more than δ, adding δ/leak gives an upper bound.
"""

import numpy as np

from restive._kernels.compiling import kernel, step
from restive._kernels.simplex import cheapest_mixture
from restive._kernels.stopping_rules import Arm, mass_of, multiply
from restive._runtime.arrays import Floats, Ints

# Below this, floats lose relative accuracy. What it hides is far less than a search's margin.
_NEGLIGIBLE = 1e-250


@step
def _is_settled(arm: Arm, rise: float, fall: float, accuracy: float) -> bool:
    return rise <= accuracy * arm.leak and fall <= accuracy


@step
def _excess(arm: Arm, rise: float, largest: float, steps: int) -> float:
    return (rise + arm.rounding * (steps + 2) * (2 + largest)) / arm.leak


@kernel
def settle_recall(
    arm: Arm,
    price: float,
    depth: int,
    earned: Floats,
    masses: Floats,
    values: Floats,
    accuracy: float,
    sweeps: int,
    table: Floats,
    space: Floats,
) -> int:
    """Bound the profit of someone who is told the state of `depth` steps ago. Return the sweeps.

    The points are e_s D_w, for each state s and each word w of up to `depth` symbols. Words are
    numbered as in a heap: w followed by y is w*Y + 1 + y. `earned` and `masses [S,words]` give each
    point's reward and weight, `values [S,Y**depth]` is a guess for the longest words, and
    `table [words,S]` gets the bounds.
    """
    symbols, (size, longest) = len(arm.backward), values.shape
    shorter = len(table) - longest
    rise, fall, largest, done = np.inf, np.inf, 0.0, 0
    while done < sweeps and not _is_settled(arm, rise, fall, accuracy):
        rise, fall, largest, done = 0.0, 0.0, 0.0, done + 1
        for state in range(size):
            # e_s D_a D_v is a mixture of the e_j D_v, with the weights D_a[s, j].
            for oldest in range(symbols):
                weights = arm.forward[state, oldest * size :]
                multiply(weights, values, space[oldest * longest :])
            for word in range(longest):
                mass = masses[state, shorter + word]
                value = earned[state, shorter + word] - price * mass
                for symbol in range(symbols):
                    value += max(space[word * symbols + symbol], 0.0)
                scale = 1 / (mass + _NEGLIGIBLE)
                change = (value - values[state, word]) * scale
                rise, fall = max(rise, change), max(fall, -change)
                largest = max(largest, abs(value) * scale)
                values[state, word] = value
    excess = _excess(arm, rise, largest + fall, depth)
    for word in range(len(table) - 1, -1, -1):
        for state in range(size):
            mass = masses[state, word]
            if word >= shorter:
                value = values[state, word - shorter] + excess * mass
            else:
                value = earned[state, word] - price * mass
                for symbol in range(symbols):
                    value += max(table[word * symbols + 1 + symbol, state], 0.0)
                value += arm.rounding * (depth + 2) * (2 * mass + abs(value))
            table[word, state] = min(value, mass / arm.leak)
    return done


@step
def mix(
    arm: Arm,
    points: Floats,
    costs: Floats,
    belief: Floats,
    chosen: Ints,
    weights: Floats,
    space: Floats,
) -> float:
    """Write a weighted `belief` as a cheap mixture of `points [S,G]`, with the same weight.

    Returns the most that the mixture's inexactness can be worth.
    """
    size, mass = len(belief), mass_of(belief)
    shares = space[size + 2, :size]
    for state in range(size):
        shares[state] = belief[state] / mass if mass > 0 else 1 / size
    cheapest_mixture(points, costs, shares, chosen, weights, space)
    scale, missed = mass / mass_of(weights), 0.0
    for row in range(size):
        weights[row] *= scale
    for state in range(size):
        residual = belief[state]
        for row in range(size):
            residual -= weights[row] * points[state, chosen[row]]
        missed += abs(residual)
    return (missed + arm.rounding * mass) / arm.leak


@step
def mixing_work(size: int, points: int) -> int:
    pivots = 1 + size + size // 2
    return 60 + pivots * (points + size * (8 + 2 * size + points // 6))


@kernel
def settle_mixtures(
    arm: Arm,
    price: float,
    points: Floats,
    costs: Floats,
    values: Floats,
    accuracy: float,
    sweeps: int,
    chosen: Ints,
    weights: Floats,
    gains: Floats,
    successors: Floats,
    space: Floats,
) -> int:
    """Turn the guess `values [G]` into bounds at `points [S,G]`, and return the sweeps.

    Each successor is replaced by the mixture of points that is cheapest under `costs [G]`.
    `chosen` and `weights` are [G,Y,S].
    """
    symbols, (size, count) = len(arm.backward), points.shape
    for point in range(count):
        belief = successors[symbols * size :]
        gains[point] = 0
        for state in range(size):
            belief[state] = points[state, point]
            gains[point] += belief[state] * (arm.rewards[state] - price)
        multiply(belief, arm.forward, successors)
        for symbol in range(symbols):
            successor = successors[symbol * size : (symbol + 1) * size]
            links = chosen[point, symbol], weights[point, symbol]
            gains[point] += mix(arm, points, costs, successor, links[0], links[1], space)

    rise, fall, largest, done = np.inf, np.inf, 0.0, 0
    while done < sweeps and not _is_settled(arm, rise, fall, accuracy):
        rise, fall, largest, done = 0.0, 0.0, 0.0, done + 1
        for point in range(count - 1, -1, -1):
            value = gains[point]
            for symbol in range(symbols):
                value += max(mixed(values, chosen[point, symbol], weights[point, symbol]), 0.0)
            change = value - values[point]
            rise, fall, largest = max(rise, change), max(fall, -change), max(largest, abs(value))
            values[point] = value
    excess = _excess(arm, rise, largest + fall, 1)
    for point in range(count):
        values[point] = min(values[point] + excess, 1 / arm.leak)
    return done


@step
def mixed(values: Floats, chosen: Ints, weights: Floats) -> float:
    total = 0.0
    for row in range(len(chosen)):
        total += weights[row] * values[chosen[row]]
    return total
