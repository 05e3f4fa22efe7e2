"""Checking a policy's actions before the compiled loop trusts them."""

import numpy as np
from numpy.typing import ArrayLike

from restive._core.arms import Arms
from restive._core.problem import Problem
from restive._core.stacking import whole_numbers
from restive._kernels.simd.masks import Shorts
from restive._runtime.errors import InputError


def have_same_states(one: Arms, other: Arms) -> bool:
    """Whether a policy that was made for one can look up any state of the other unchecked."""
    return np.array_equal(one.sizes[one.type_of], other.sizes[other.type_of])


def checked_actions(
    problem: Problem, given: ArrayLike | None, runs: int, period: int, first_run: int = 0
) -> Shorts:
    """A copy of the actions [runs,N], if each exists and each run keeps to the budget."""
    shape, width = (runs, problem.arms.n_arms), problem.arms.n_actions
    if given is None:
        raise InputError(f"Period {period}: act returned None. Return actions of shape {shape}.")
    actions = whole_numbers(f"Period {period}: the result of act", given)
    if actions.shape != shape:
        raise InputError(
            f"Period {period}: act returned shape {actions.shape}. Return one action for each "
            f"run and arm, in the shape of the states, {shape}."
        )
    if actions.view(np.uint64).max() >= width:  # negative actions count as huge
        run, arm = np.argwhere((actions < 0) | (actions >= width))[0]
        raise InputError(
            f"Period {period}, run {first_run + run}: the policy gave arm {arm} action "
            f"{actions[run, arm]}. Use an action from 0 to {width - 1}."
        )
    costs = np.array(problem.costs)
    spent = actions.sum(axis=1) * costs[1] if width == 2 else costs.take(actions).sum(axis=1)
    exactly = problem.spend == "exactly"
    for run in np.flatnonzero(spent != problem.budget if exactly else spent > problem.budget)[:1]:
        raise InputError(
            f"Period {period}, run {first_run + run}: the policy spent {spent[run]:,}, but the "
            f"budget is {'exactly' if exactly else 'at most'} {problem.budget:,}. Act on "
            f"{'fewer' if spent[run] > problem.budget else 'more'} arms, or change the budget."
        )
    return actions.astype(np.int32)
