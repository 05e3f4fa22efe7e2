"""The bound of a problem that has rules.

Dropping a rule can only raise the optimum, so the plain bound holds. These are tighter.
"""

from dataclasses import replace

import numpy as np

from restive._core.problem import Problem
from restive._runtime.arrays import Floats
from restive._solvers.bounds.augmentation import StateDistribution, affordable_clock, staged

_MOST_GROUPS = 30


def loosened(
    problem: Problem, start: StateDistribution, seconds: float | None
) -> list[list[tuple[Problem, Floats]]]:
    """Ways to loosen the rules. Each is a list of problems without rules, and their starts [K,S].

    The first keeps the whole budget. A second, if any, has each group alone with its own budget.
    """
    assert problem.constraints is not None
    constraints, everyone = problem.constraints, np.ones(problem.arms.n_arms, bool)
    clock = affordable_clock(problem.arms, constraints, seconds)
    ways = [[staged(problem, constraints, clock, start, everyone)]]
    groups = np.unique(constraints.group_of)
    budgets = np.minimum(constraints.group_budgets[groups], problem.budget).tolist()
    if min(budgets) < problem.budget and len(groups) <= _MOST_GROUPS:
        parts = (
            staged(problem, constraints, clock, start, constraints.group_of == group)
            for group in groups
        )
        ways.append(
            [
                (replace(part, budget=budget, spend="at-most"), counts)
                for (part, counts), budget in zip(parts, budgets, strict=True)
            ]
        )
    return ways
