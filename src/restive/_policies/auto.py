"""Choosing the best method that is affordable."""

import contextlib

from restive._core.checks import checked_seconds
from restive._core.problem import Problem
from restive._policies import simple
from restive._policies.base import Policy
from restive._policies.lagrangian import Counts, Start, lagrangian
from restive._policies.lp_update import LpUpdate, decides_within
from restive._policies.optimal import Optimal
from restive._runtime.errors import InputError
from restive._solvers.bounds.augmentation import affordable_clock
from restive._solvers.joint.optimum import joint_work

_MOST_OPTIMUM_SECONDS = 1


def auto(problem: Problem, seed: int, *, start: Start = None, seconds: float = 0.02) -> Policy:
    """The first method that applies, of gittins, optimal, lp-update, whittle and lagrangian.

    Under a cooldown or a longest wait it is lagrangian, where that can allow for them.
    `seconds` is the time allowed for one decision. Times are estimated from sizes, so the choice
    is the same on every machine.
    """
    arms, constraints, seconds = problem.arms, problem.constraints, checked_seconds(seconds)
    if constraints and affordable_clock(arms, constraints).stages > 1:
        return lagrangian(problem, seed, start=start)
    has_index = arms.n_actions == 2 and problem.discount < 1
    if has_index and arms.is_rested and problem.budget // problem.costs[1] == 1:
        return simple.gittins(problem, seed)  # optimal, by Gittins's theorem
    # These two would plan for a freedom that rules take away.
    can_plan = not constraints or not (
        constraints.cooldown or constraints.group_labels or constraints.longest_wait is not None
    )
    if (
        not constraints
        and not isinstance(start, Counts)
        and joint_work(problem) <= _MOST_OPTIMUM_SECONDS
    ):
        with contextlib.suppress(InputError):  # a long-run average that does not settle
            return Optimal(problem, seed)
    if can_plan and decides_within(problem, seconds):
        return LpUpdate(problem, seed, start=start, seconds=seconds)
    if has_index:
        with contextlib.suppress(InputError):  # too close to multichain
            if not (by_index := simple.whittle(problem, seed)).notes:
                return by_index
    return lagrangian(problem, seed, start=start)
