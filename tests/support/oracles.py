"""Answers by brute force, which share no code and no algorithm with the package."""

from fractions import Fraction
from itertools import pairwise, product

import numpy as np


def _solve_exactly(matrix, columns):
    rows = [[*row, *extra] for row, extra in zip(matrix, columns, strict=True)]
    size = len(rows)
    for pivot in range(size):  # diagonally dominant, so no row swaps
        rows[pivot] = [entry / rows[pivot][pivot] for entry in rows[pivot]]
        for other in set(range(size)) - {pivot}:
            factor = rows[other][pivot]
            rows[other] = [a - factor * b for a, b in zip(rows[other], rows[pivot], strict=True)]
    return np.array([row[size:] for row in rows])


def _discounted_whittle(transitions, rewards, discount):
    exact = np.frompyfunc(Fraction, 1, 1)
    moves, gains = exact(transitions), exact(rewards)
    moves = moves / moves.sum(axis=-1, keepdims=True)
    states = np.arange(gains.shape[1])
    # Each policy's value is reward - charge * work. The best policy is best in every state.
    lines = []
    for policy in product((0, 1), repeat=len(states)):
        matrix = np.eye(len(states), dtype=int) - discount * moves[policy, states]
        solved = _solve_exactly(matrix, zip(gains[policy, states], policy, strict=True))
        lines.append((solved[:, 0].sum(), solved[:, 1].sum(), solved))

    breakpoints, current = [], lines[-1]
    while flatter := [line for line in lines if line[1] < current[1]]:
        crossings = [((current[0] - line[0]) / (current[1] - line[1]), line) for line in flatter]
        charge, current = min(crossings, key=lambda pair: (pair[0], pair[1][1]))
        breakpoints.append(charge)

    index = [None] * len(states)
    for charge in sorted(breakpoints + [(a + b) / 2 for a, b in pairwise(breakpoints)]):
        solved = max(lines, key=lambda line: line[0] - charge * line[1])[2]
        q = gains + discount * moves.dot(solved[:, 0] - charge * solved[:, 1])
        for state in states:
            if q[1, state] - charge > q[0, state]:
                if index[state] is not None:
                    return None
            elif index[state] is None:
                index[state] = charge
    return np.array(index, dtype=float)


def whittle(transitions, rewards, discount):
    """One arm's indices from all of its policies in exact arithmetic; None if not indexable."""
    if discount < 1:
        return _discounted_whittle(transitions, rewards, Fraction(discount))
    index = _discounted_whittle(transitions, rewards, 1 - Fraction(1, 2**130))
    if index is None:
        return None
    return np.where(abs(index) > 1e20 * np.abs(rewards).max(), np.copysign(np.inf, index), index)


def advantage(transitions, rewards, discount, charge):
    """How much acting beats idling in each state at this charge, by policy iteration."""
    states = np.arange(rewards.shape[1])
    charged = rewards - np.array([[0], [charge]])
    policy = np.ones(len(states), int)
    while True:
        matrix = np.eye(len(states)) - discount * transitions[policy, states]
        q = charged + discount * transitions @ np.linalg.solve(matrix, charged[policy, states])
        improved = np.where(abs(q[1] - q[0]) < 1e-11, policy, q[1] > q[0])
        if (improved == policy).all():
            return q[1] - q[0]
        policy = improved
