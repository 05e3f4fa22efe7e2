"""Narrowing the bracket on a hidden arm's index, by a tree of the beliefs that can follow.

The index is the price at which the profit Q is zero. To close a bracket it is enough to show that
Q ≤ 0 at the price just under `lower + width`. The same tree yields a rule, whose rate may raise
`lower` (Dinkelbach's step). Q is convex in the price, so a chord between two levels bounds it.
"""

from typing import NamedTuple

import numpy as np

from restive._kernels.compiling import kernel, step
from restive._kernels.simplex import space_shape
from restive._kernels.stopping_rules import (
    Arm,
    backup_work,
    begin_rule,
    best_column,
    copy,
    copy_rule,
    dot,
    extend_rule,
    fill_profits,
    finish_rule,
    mass_of,
    multiply,
    profit_of,
    rate_of,
)
from restive._kernels.upper_bounds import mix, mixed, mixing_work
from restive._runtime.arrays import Floats, Ints

MOST_DEPTH = 128
AIM = 0.98
"""The price to test lies this share of the width above the lower bound."""


class UpperBound(NamedTuple):
    """Upper bounds on the profit at one price. `upper_bounds` describes the two tables."""

    price: float
    recall: Floats
    """[words,S]"""
    depth: int
    points: Floats
    """[S,G], the corners first."""
    values: Floats
    """[G]"""
    mixes: bool
    """Whether to use the points and not the recall."""


class Queries(NamedTuple):
    """Beliefs [B,S], with what is known and wanted of each."""

    beliefs: Floats
    widths: Floats
    lower: Floats
    upper: Floats
    rules: Floats
    """[B,2,S], the rule behind `lower`, if a search has raised it."""
    thresholds: Floats
    """A node is expanded if its bounds, weighted by its chance, differ by more than this."""
    allowances: Floats
    work: Floats
    """What the last search took."""
    profits: Floats
    """The upper bound on Q that it ended with."""
    bends: Floats
    """If it ran out of work, about how much of the width the chord wastes. Otherwise −1."""


class Space(NamedTuple):
    """Row d of the first six describes the node at depth d of the current path."""

    beliefs: Floats
    siblings: Floats
    """[depth,Y*S]"""
    symbols: Ints
    rules: Floats
    bounds: Floats
    """[depth,3]: the upper bound so far from its children, that from the tables, and the lower."""
    best: Ints
    """The known rule that gives that lower bound."""
    profits: Floats
    scores: Floats
    chosen: Ints
    weights: Floats
    simplex: Floats


def new_space(arm: Arm, rules: int, points: int) -> Space:
    rows, size = MOST_DEPTH + 2, len(arm.rewards)
    height, width = space_shape(size, points)
    return Space(
        np.empty((rows, size)),
        np.empty((rows, arm.forward.shape[1])),
        np.zeros(rows, np.int64),
        np.empty((rows, 2, size)),
        np.empty((rows, 3)),
        np.empty(rows, np.int64),
        np.empty((size, rules)),
        np.empty(rules),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty((height + 1, width)),
    )


@kernel
def search(
    arm: Arm,
    ends: tuple[UpperBound, UpperBound],
    rules: Floats,
    queries: Queries,
    members: Ints,
    space: Space,
) -> None:
    """Work on each member until it closes, outgrows the two `ends` or has used its allowance.

    If the ends have one price, it is the one tested and the whole allowance is used.
    """
    lower, upper, is_trial = queries.lower, queries.upper, ends[0].price == ends[1].price
    for row in members:
        belief, width, allowance = (
            queries.beliefs[row],
            queries.widths[row],
            queries.allowances[row],
        )
        copy(belief, space.beliefs[0])
        work, queries.bends[row], queries.profits[row] = 0, -1, np.inf
        for rule in range(len(rules)):
            _offer(arm, rules[rule], queries, row)
        while is_trial or upper[row] - lower[row] > width:
            # A chord bounds nothing outside its ends.
            price = ends[0].price if is_trial else max(lower[row] + AIM * width, ends[0].price)
            if price > ends[1].price:
                break
            if work >= allowance:
                queries.bends[row] = _bend(ends, rules, belief, price) / width
                break
            threshold = queries.thresholds[row]
            profit, spent = _grow(arm, ends, rules, price, threshold, allowance - work, space)
            work, queries.profits[row] = work + spent, min(profit, queries.profits[row])
            # Q falls with the price, at a slope from 1 to 1/leak.
            root = price + profit * (1 if profit > 0 else arm.leak)
            upper[row] = min(upper[row], root + arm.rounding)
            rise = _offer(arm, space.rules[0], queries, row)
            if work < allowance and (rise < width / 2 or is_trial):
                queries.thresholds[row] = threshold / 3
        queries.work[row] = work + rules.size


@step
def _offer(arm: Arm, rule: Floats, queries: Queries, row: int) -> float:
    """Adopt a rule if it raises the lower bound, and return by how much."""
    rate, lower = rate_of(arm, rule, queries.beliefs[row]), queries.lower[row]
    if rate > lower:
        queries.lower[row] = rate
        copy_rule(rule, queries.rules[row])
    return float(rate - lower)


@step
def _grow(
    arm: Arm,
    ends: tuple[UpperBound, UpperBound],
    rules: Floats,
    price: float,
    threshold: float,
    allowance: float,
    space: Space,
) -> tuple[float, int]:
    """Search depth first. Return a bound on Q and the work, and leave a rule in the first row."""
    symbols, size, bounds = len(arm.backward), len(arm.rewards), space.bounds
    node_work = backup_work(symbols, size, len(rules))
    for end in ends:
        node_work += symbols * (mixing_work(size, len(end.values)) if end.mixes else 10 + size)
    fill_profits(rules, price, space.profits)
    depth, deepest, masses, work = 0, 0, 0.0, len(rules) * size // 2
    while True:
        # Arrive at a node: bound it from the tables, and expand it if they disagree.
        belief, high = space.beliefs[depth], np.inf
        if depth:
            start = space.symbols[depth] * size
            copy(space.siblings[depth, start : start + size], belief)
            high = _chord(arm, ends, price, depth, space)
        low, sequel = 0.0, rules[0]
        if high > 0:
            space.best[depth], low = best_column(belief, space.profits, space.scores)
            sequel = rules[space.best[depth]]
        has_room = depth < MOST_DEPTH and work < allowance
        if depth == 0 or (high - max(low, 0.0) > threshold and has_room):
            mass = mass_of(belief)
            bounds[depth, 0] = dot(belief, arm.rewards) - price * mass
            bounds[depth, 1], bounds[depth, 2] = high, low
            begin_rule(arm, space.rules[depth])
            multiply(belief, arm.forward, space.siblings[depth + 1])
            depth, masses, work = depth + 1, masses + mass, work + node_work
            space.symbols[depth], deepest = 0, max(deepest, depth)
            continue

        # Leave it: report to its parent, and leave that too if this was the last child.
        while True:
            symbol = space.symbols[depth]
            bounds[depth - 1, 0] += max(high, 0.0)
            if low > 0:
                extend_rule(arm, space.rules[depth - 1], symbol, sequel)
            if symbol + 1 < symbols:
                space.symbols[depth] = symbol + 1
                break
            depth -= 1
            sequel, high = space.rules[depth], min(bounds[depth, 0], bounds[depth, 1])
            finish_rule(arm, sequel)
            low = profit_of(sequel, price, space.beliefs[depth])
            if low < bounds[depth, 2]:
                low = bounds[depth, 2]
                copy_rule(rules[space.best[depth]], sequel)
            if depth == 0:
                return high + arm.rounding * (deepest + 2) * masses / arm.leak, work


@step
def _share_above(ends: tuple[UpperBound, UpperBound], price: float) -> float:
    span = ends[1].price - ends[0].price
    return (price - ends[0].price) / span if span > 0 else 0.0


@step
def _chord(
    arm: Arm, ends: tuple[UpperBound, UpperBound], price: float, depth: int, space: Space
) -> float:
    share, total = _share_above(ends, price), 0.0
    for end in ends:
        share = 1 - share
        if end.mixes:
            belief, chosen, weights = space.beliefs[depth], space.chosen, space.weights
            bound = mix(arm, end.points, end.values, belief, chosen, weights, space.simplex)
            bound += mixed(end.values, chosen, weights)
        else:
            # The node is its ancestor's mixture of the points e_s D_w, for the word w since then.
            ancestor, word = max(depth - end.depth, 0), 0
            for later in range(ancestor + 1, depth + 1):
                word = word * len(arm.backward) + 1 + space.symbols[later]
            bound = dot(space.beliefs[ancestor], end.recall[word])
        total += share * bound
    return total


@step
def _bend(
    ends: tuple[UpperBound, UpperBound], rules: Floats, belief: Floats, price: float
) -> float:
    """How far the chord of the rules' profit lies above that profit, as a change of price."""
    below, above, here, slope = -np.inf, -np.inf, -np.inf, 1.0
    for rule in range(len(rules)):
        reward, time = dot(rules[rule, 0], belief), dot(rules[rule, 1], belief)
        below = max(below, reward - ends[0].price * time)
        above = max(above, reward - ends[1].price * time)
        if reward - price * time > here:
            here, slope = reward - price * time, time
    return max(below + _share_above(ends, price) * (above - below) - here, 0.0) / slope
