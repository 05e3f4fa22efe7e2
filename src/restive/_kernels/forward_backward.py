"""The forward-backward pass of a hidden Markov model whose moves differ from step to step.

The lanes hold either sixteen models, or sixteen states of one model. So a vector over states is
seen in two ways: as *blocks* of lanes, and as one *entry* for each state. For sixteen models the
two are the same array. For one model, the entries are the floats inside the blocks.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restive._kernels.compiling import kernel, step
from restive._kernels.simd.generic import Number, Numbers, anywhere, lane, lane_count, like, smaller
from restive._runtime.arrays import Floats, Ints

Places = NDArray[np.uint32]
"""Positions that cannot be negative, so that indexing by them needs no test."""

# Rescaling only below this keeps divisions and logarithms out of most steps.
_SMALL = 1e-50
# The future may favour a state that the past rules out without limit, and 0 * inf is not 0.
_LARGE = 1e200


class Tables(NamedTuple):
    """A model's chances, in blocks."""

    onward: Numbers  # [M,S,B], move m from a state to the blocks
    backward: Numbers  # [M,S,B], move m to a state from the blocks
    backward_entries: Numbers
    signals: Numbers  # [Y+1,B], each symbol's chance. Row 0, for no symbol, is all ones


class Tallies(NamedTuple):
    """What a pass adds to."""

    slopes: Numbers  # [M,S,B], the log-likelihood's derivative by each entry of `onward`
    shown: Numbers  # [Y+1,B], how often each state is expected to be behind each symbol
    log_likelihood: Floats  # one for each model


class Space(NamedTuple):
    past: Numbers  # [T+1,B], the chance of the symbols so far and each state
    past_entries: Numbers
    scales: Numbers  # [T], the factor by which each step was rescaled
    future: Numbers  # [2,B], the chance of the later symbols from each state, and with this one
    future_entries: Numbers


@kernel
def tally(
    tables: Tables,
    edges: Ints,
    moves: Places,
    symbols: Places,
    tallies: Tallies,
    space: Space,
) -> None:
    """Add up the sequences between `edges`. Each starts in state 0, and a step moves, then shows.

    The likelihood is past[t] . future[t] at every t, and is linear in each step's move.
    """
    unlogged = like(space.scales, 1)
    _start_in(0, space)
    for sequence in range(len(edges) - 1):
        first, last = edges[sequence], edges[sequence + 1]
        mass = _forward(tables, moves[first:last], symbols[first:last], _SMALL, tallies, space)
        for block in range(space.future.shape[1]):
            space.future[0, block] = like(space.future, 1 / mass)
        _backward(tables, moves[first:last], symbols[first:last], tallies, space)
        unlogged *= mass
        if sequence == len(edges) - 2 or anywhere(unlogged < _SMALL):
            _add_log(unlogged, tallies, space)
            unlogged = like(space.scales, 1)


@kernel
def multiply(
    tables: Tables, moves: Places, symbols: Places, back: bool, tallies: Tallies, space: Space
) -> None:
    """Fill in the tables' last P moves, each the product of two steps `moves`, `symbols` [P,2].

    Row i of a product is the pass over its steps from state i. So with `back`, that pass instead
    hands the product's slopes on to its factors, the latest product first.
    """
    count, size, blocks = tables.onward.shape
    for turn in range(len(moves)):
        pair = len(moves) - 1 - turn if back else turn
        product = count - len(moves) + pair
        for state in range(size):
            _start_in(state, space)
            _forward(tables, moves[pair], symbols[pair], 0.0, tallies, space)
            if back:
                for block in range(blocks):
                    space.future[0, block] = tallies.slopes[product, state, block]
                _backward(tables, moves[pair], symbols[pair], tallies, space)
            else:
                for block in range(blocks):
                    tables.onward[product, state, block] = space.past[2, block]
                for target in range(size):
                    tables.backward_entries[product, target, state] = space.past_entries[2, target]


@step
def _start_in(first: int, space: Space) -> None:
    for state in range(space.past_entries.shape[1]):
        space.past_entries[0, state] = like(space.scales, 1 if state == first else 0)


@step
def _forward(
    tables: Tables,
    moves: Places,
    symbols: Places,
    least: float,
    tallies: Tallies,
    space: Space,
) -> Number:
    """Fill in `past`, rescaled below `least`. Returns the likelihood's part that is not logged."""
    onward, past, entries = tables.onward, space.past, space.past_entries
    _, size, blocks = onward.shape
    mass = like(space.scales, 1)
    for time in range(len(moves)):
        move, symbol = moves[time], symbols[time]
        for block in range(blocks):
            arriving = entries[time, 0] * onward[move, 0, block]
            for state in range(1, size):
                arriving += entries[time, state] * onward[move, state, block]
            past[time + 1, block] = arriving * tables.signals[symbol, block]
        mass = entries[time + 1, 0]
        for state in range(1, size):
            mass += entries[time + 1, state]
        space.scales[time] = like(space.scales, 1)
        if anywhere(mass < least):
            _add_log(mass, tallies, space)
            space.scales[time] = 1 / mass
            for block in range(blocks):
                past[time + 1, block] *= space.scales[time]
            mass = like(space.scales, 1)
    return mass


@step
def _backward(
    tables: Tables,
    moves: Places,
    symbols: Places,
    tallies: Tallies,
    space: Space,
) -> None:
    backward, future, entries = tables.backward, space.future, space.future_entries
    _, size, blocks = backward.shape
    for time in range(len(moves) - 1, -1, -1):
        move, symbol = moves[time], symbols[time]
        for block in range(blocks):
            later = future[0, block]
            tallies.shown[symbol, block] += space.past[time + 1, block] * later
            onset = later * (tables.signals[symbol, block] * space.scales[time])
            future[1, block] = onset
            for state in range(size):
                tallies.slopes[move, state, block] += space.past_entries[time, state] * onset
        for block in range(blocks):
            leaving = entries[1, 0] * backward[move, 0, block]
            for state in range(1, size):
                leaving += entries[1, state] * backward[move, state, block]
            future[0, block] = smaller(leaving, _LARGE)


@step
def _add_log(chance: Number, tallies: Tallies, space: Space) -> None:
    for model in range(lane_count(space.scales)):
        tallies.log_likelihood[model] += math.log(lane(chance, model))
