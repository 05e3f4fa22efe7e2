"""Stopping rules for a hidden arm, which bound its Gittins index from below.

A rule is a pair of vectors: the discounted reward and the discounted time that it collects from
each state. From a belief x it earns the rate (reward·x)/(time·x), and the index is the best rate.
Rewards lie in [0, 1], so nothing here cancels, and rounding is turned against the rule.

Work is counted in rough nanoseconds.
"""

from typing import NamedTuple

import numpy as np

from restive._kernels.compiling import kernel, step
from restive._runtime.arrays import Bools, Floats

_MODULUS, _MULTIPLIER = 2**31 - 1, 48_271
_LEAST_SPACING, _RAREST_RESTART = 1e-13, 0.01


class Arm(NamedTuple):
    """D_y takes a belief to the next one, weighted by the discount and the chance of symbol y."""

    forward: Floats
    """[S,Y*S], the D_y side by side."""
    backward: Floats
    """[Y,S,S], their transposes."""
    rewards: Floats
    """[S], from 0 to 1."""
    leak: float
    """At least this share of a belief's weight is lost in a step: 1 − discount, less rounding."""
    rounding: float
    """A bound on the relative error of one step."""


@step
def multiply(vector: Floats, matrix: Floats, product: Floats) -> None:
    columns = matrix.shape[1]
    for column in range(columns):
        product[column] = 0
    add_product(vector, matrix, product)


@step
def add_product(vector: Floats, matrix: Floats, total: Floats) -> None:
    for row in range(len(matrix)):
        weight = vector[row]
        if weight != 0:
            for column in range(matrix.shape[1]):
                total[column] += weight * matrix[row, column]


@step
def product_work(rows: int, columns: int) -> int:
    return 4 + rows * (2 + columns // 8)


@step
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for state in range(len(left)):
        total += left[state] * right[state]
    return total


@step
def mass_of(belief: Floats) -> float:
    total = 0.0
    for state in range(len(belief)):
        total += belief[state]
    return total


@step
def copy(source: Floats, target: Floats) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@step
def best_column(vector: Floats, matrix: Floats, product: Floats) -> tuple[int, float]:
    multiply(vector, matrix, product)
    best, highest = 0, product[0]
    for column in range(1, matrix.shape[1]):
        if product[column] > highest:
            best, highest = column, product[column]
    return best, highest


@step
def fill_profits(rules: Floats, price: float, profits: Floats) -> None:
    """`profits [S,n]` of `rules [n,2,S]`, when each step costs `price`."""
    for state in range(len(profits)):
        for rule in range(len(rules)):
            profits[state, rule] = rules[rule, 0, state] - price * rules[rule, 1, state]


@step
def profit_of(rule: Floats, price: float, belief: Floats) -> float:
    return dot(rule[0], belief) - price * dot(rule[1], belief)


@step
def rate_of(arm: Arm, rule: Floats, belief: Floats) -> float:
    return dot(rule[0], belief) / dot(rule[1], belief) * (1 - arm.rounding)


@step
def begin_rule(arm: Arm, rule: Floats) -> None:
    """Act once, then stop."""
    for state in range(len(arm.rewards)):
        rule[0, state], rule[1, state] = arm.rewards[state], 1.0


@step
def extend_rule(arm: Arm, rule: Floats, symbol: int, sequel: Floats) -> None:
    """After `symbol`, go on with `sequel` instead of stopping."""
    for part in range(2):
        add_product(sequel[part], arm.backward[symbol], rule[part])


@step
def finish_rule(arm: Arm, rule: Floats) -> None:
    for state in range(len(arm.rewards)):
        rule[0, state] *= 1 - arm.rounding
        rule[1, state] *= 1 + arm.rounding


@step
def copy_rule(source: Floats, target: Floats) -> None:
    for part in range(2):
        copy(source[part], target[part])


@kernel
def improve_rules(
    arm: Arm,
    price: float,
    points: Floats,
    rules: Floats,
    accuracy: float,
    allowance: float,
    useful: Bools,
    profits: Floats,
    space: Floats,
) -> int:
    """Back up the last rules of `rules [n+1,2,S]`, one for each point, and return the work.

    The very last is scratch. `useful [n]` marks the rules that end up best at some point.
    """
    symbols, size, count = len(arm.backward), len(arm.rewards), len(rules) - 1
    successors, scores, trial, first = space[0], space[1], rules[count], count - len(points)
    for slot in range(first, count):
        begin_rule(arm, rules[slot])
    fill_profits(rules[:count], price, profits)
    work, rise = 0, np.inf
    while rise > accuracy and work < allowance:
        rise = 0.0
        for slot in range(count - 1, first - 1, -1):  # a walk's later points feed its earlier ones
            point = points[slot - first]
            multiply(point, arm.forward, successors)
            begin_rule(arm, trial)
            for symbol in range(symbols):
                best, profit = best_column(successors[symbol * size :], profits, scores)
                if profit > 0:
                    extend_rule(arm, trial, symbol, rules[best])
            finish_rule(arm, trial)
            gain = profit_of(trial, price, point) - profit_of(rules[slot], price, point)
            if gain > 0:
                rise = max(rise, gain)
                copy_rule(trial, rules[slot])
                for state in range(size):
                    profits[state, slot] = trial[0, state] - price * trial[1, state]
        work += len(points) * backup_work(symbols, size, count)
    for place in range(len(points)):
        useful[best_column(points[place], profits, scores)[0]] = True
    return work


@step
def backup_work(symbols: int, size: int, rules: int) -> int:
    return symbols * (2 * product_work(size, size) + product_work(size, rules) + rules // 2) + 20


@kernel
def walk(
    arm: Arm,
    profits: Floats,
    upper_bound: Floats,
    starts: Floats,
    points: Floats,
    known: int,
    roots: Floats,
    space: Floats,
) -> int:
    """Add to the `known` first of `points [G,S]` from random paths, and return how many there are.

    Paths lean to where the rules' `profits [S,n]` fall short of the linear `upper_bound [S]`. A
    belief is kept if it is far enough from the others, by a spacing that adapts to admit about one
    in four. `roots [S,G]` holds the points' square roots, which measure Hellinger distance.
    """
    symbols, size = len(arm.backward), len(arm.rewards)
    successors, scores, belief, root = space[0], space[1], space[2, :size], space[3, :size]
    draw, spacing, paths, ended = 12_345 + known, 1e-3, 0, True
    for _ in range(8 * (len(points) - known)):
        if ended:
            copy(starts[paths % len(starts)], belief)
            paths += 1
        for state in range(size):
            root[state] = np.sqrt(belief[state])
        if 1 - best_column(root, roots, scores)[1] > spacing:
            for state in range(size):
                points[known, state], roots[state, known] = belief[state], root[state]
            known, spacing = known + 1, spacing * 1.3
            if known == len(points):
                break
        else:
            spacing = max(spacing * 0.9, _LEAST_SPACING)

        multiply(belief, arm.forward, successors)
        total, ended = 0.0, True
        for symbol in range(symbols):
            successor = successors[symbol * size : (symbol + 1) * size]
            profit = best_column(successor, profits, scores)[1]
            gap = dot(successor, upper_bound) - max(profit, 0.0)
            if gap > 1e-12:
                total += gap
                draw = draw * _MULTIPLIER % _MODULUS
                if draw * total <= gap * _MODULUS:
                    mass = mass_of(successor)
                    for state in range(size):
                        belief[state] = successor[state] / mass
                    draw = draw * _MULTIPLIER % _MODULUS
                    restart = max(arm.leak / 2, _RAREST_RESTART) if profit > 0 else 0.3
                    ended = draw < restart * _MODULUS
    return known


@kernel
def best_rates(
    arm: Arm, rewards: Floats, times: Floats, beliefs: Floats, rates: Floats, space: Floats
) -> None:
    """Raise `rates [B]` to the best among the rules with `rewards` and `times`, each [S,n]."""
    earned, spent = space[0], space[1]
    for row in range(len(beliefs)):
        multiply(beliefs[row], rewards, earned)
        multiply(beliefs[row], times, spent)
        best = 0.0
        for rule in range(rewards.shape[1]):
            if earned[rule] > best * spent[rule]:
                best = earned[rule] / spent[rule]
        rates[row] = max(rates[row], best * (1 - arm.rounding))


@kernel
def thin_rules(arm: Arm, rules: Floats, beliefs: Floats, wanted: Floats, most: int) -> int:
    """Move to the front, and count, enough of `rules [B,2,S]` to give each belief its rate."""
    kept = 0
    for row in range(len(beliefs)):
        rule = kept - 1
        while rule >= 0 and rate_of(arm, rules[rule], beliefs[row]) < wanted[row]:
            rule -= 1
        if rule < 0:
            if kept == most:
                break
            copy_rule(rules[row], rules[kept])
            kept += 1
    return kept
