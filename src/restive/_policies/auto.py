"""Choosing the best method that is affordable."""

import contextlib

from numpy.typing import ArrayLike

from restive._core.checks import checked_seconds
from restive._core.problem import Problem
from restive._policies import on_beliefs, simple
from restive._policies.affordability import ACT_SECONDS, is_affordable
from restive._policies.base import Policy
from restive._policies.lagrangian import lagrangian
from restive._policies.lp_update import LpUpdate
from restive._policies.optimal import Optimal
from restive._policies.situation import Counts, Start
from restive._runtime.errors import InputError
from restive._solvers.pomdp.belief_chain import is_revealing


def auto(
    problem: Problem, seed: int, *, start: Start = None, seconds: float = ACT_SECONDS
) -> Policy:
    """The first method that applies, of gittins, optimal, lp-update, whittle and lagrangian.

    Under a cooldown or a longest wait it is lagrangian, which allows for them.
    `seconds` is the time allowed for one decision.
    """
    arms, constraints, seconds = problem.arms, problem.constraints, checked_seconds(seconds)
    if constraints and (constraints.cooldown or constraints.longest_wait is not None):
        return lagrangian(problem, seed, start=start)
    has_index = arms.n_actions == 2 and problem.discount < 1
    if has_index and arms.is_rested and problem.budget // problem.costs[1] == 1:
        return simple.by_gittins(problem, seed)  # optimal, by Gittins's theorem
    # These two would plan for a freedom that rules take away.
    can_plan = not constraints or not constraints.group_labels
    if (
        not constraints
        and not isinstance(start, Counts)
        and is_affordable("optimal", problem, seconds)
    ):
        with contextlib.suppress(InputError):  # a long-run average that does not settle
            return Optimal(problem, seed)
    if can_plan and is_affordable("lp-update", problem, seconds):
        return LpUpdate(problem, seed, start=start, seconds=seconds)
    if has_index:
        with contextlib.suppress(InputError):  # too close to multichain
            if not (by_index := simple.by_whittle(problem, seed)).notes:
                return by_index
    return lagrangian(problem, seed, start=start)


def auto_hidden(
    problem: Problem, seed: int, *, start: ArrayLike | None = None, seconds: float = ACT_SECONDS
) -> Policy:
    """gittins for rested arms, the best on the chain if that is close, and otherwise lagrangian."""
    arms = problem.arms
    if arms.is_rested and arms.n_actions == 2 and problem.discount < 1:
        from restive._policies.hidden_gittins import HiddenGittins  # slow to load

        return HiddenGittins(problem, seed)
    if not is_revealing(arms):
        return on_beliefs.by_lagrangian(problem, seed, start=start)
    return on_beliefs.OnChain(
        lambda chain, at: auto(chain, seed, start=at, seconds=seconds), problem, start
    )
