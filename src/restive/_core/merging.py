"""Smaller problems with the same answer: equal types merged, unaffordable actions left out."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restive._core.arms import Arms
from restive._core.problem import Problem
from restive._runtime.arrays import Floats, Ints


def merge_types(problem: Problem) -> tuple[Problem, Ints]:
    """The same problem with each distinct type once, and [K], what each type has become."""
    arms = problem.arms
    moves, gains = (part.reshape(arms.n_types, -1) for part in (arms.transitions, arms.rewards))
    # Only types with the same blend of their numbers can be equal, and blends are quick to sort.
    blends = sum(np.einsum("kn,n->k", x, np.cos(np.arange(x.shape[1]))) for x in (moves, gains))
    if len(np.unique(blends)) == arms.n_types:
        return problem, np.arange(arms.n_types)
    first = _first_equal(np.asarray(blends))
    later = np.flatnonzero(first != np.arange(arms.n_types))
    rows = moves, gains, arms.sizes[:, np.newaxis]
    unlike = later[np.any([(x[later] != x[first[later]]).any(axis=1) for x in rows], axis=0)]
    if len(unlike):  # as where a huge penalty drowns the rest of a blend
        whole = np.column_stack([x[unlike] for x in rows])
        first[unlike] = unlike[_first_equal(whole.view(f"V{whole.strides[0]}").ravel())]
    kept, merged_as = np.unique(first, return_inverse=True)
    merged = _part(arms, kept, np.arange(arms.n_actions), merged_as[arms.type_of])
    return replace(problem, arms=merged, rules=None), merged_as


def _first_equal(values: NDArray[Any]) -> Ints:
    _, firsts, alike = np.unique(values, return_index=True, return_inverse=True)
    return firsts[alike]


def affordable_part(problem: Problem) -> tuple[Problem, Ints]:
    """The problem less what only fractions of arms could use, and [A], the actions' new places.

    That is any action that costs more than the budget, which takes the place of the first that is
    left, and any remainder of the budget that the costs cannot add up to.
    """
    arms, fits = problem.arms, np.array(problem.costs) <= problem.budget
    if not fits[1:].any():
        return problem, np.arange(arms.n_actions)
    kept = np.flatnonzero(fits)
    costs = [problem.costs[action] for action in kept.tolist()]
    part = replace(
        problem,
        arms=arms if fits.all() else _part(arms, np.arange(arms.n_types), kept, arms.type_of),
        budget=problem.budget - problem.budget % math.gcd(*costs),
        costs=costs,
        rules=None,
    )
    return part, np.where(fits, fits.cumsum() - 1, 1)


def _part(arms: Arms, types: Ints, actions: Ints, type_of: Ints) -> Arms:
    chosen = np.ix_(types, actions)
    moves, rewards = arms.transitions[chosen], arms.rewards[chosen]
    return arms_from_padded(moves, rewards, arms.sizes[types], type_of=type_of)


def arms_from_padded(moves: Floats, rewards: Floats, sizes: Ints, **options: Any) -> Arms:
    """Arms from `moves [K,A,S,S]` and `rewards [K,A,S]`, where type k has `sizes[k]` states."""
    if (sizes == moves.shape[-1]).all():
        return Arms(moves, rewards, **options)
    return Arms(
        [each[:, :size, :size] for each, size in zip(moves, sizes, strict=True)],
        [each[:, :size] for each, size in zip(rewards, sizes, strict=True)],
        **options,
    )
