"""The bound of a problem that has rules.

Dropping a rule can only raise the optimum, so the plain bound holds. These are tighter.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from restive._kernels.arrays import Bools, Floats, Ints
from restive._model.arms import Arms
from restive._model.problem import Problem, Spend
from restive._model.rules import Limits

_MOST_STATES, _MOST_ENTRIES = 120, 2**24
_MOST_GROUPS = 30


class Whereabouts(NamedTuple):
    """The chance that an arm starts in a state, as three lists of one length."""

    arms: Ints
    states: Ints
    chances: Floats

    def counts(self, arms: Arms) -> Floats:
        """[K,S], the expected number of arms in each state."""
        cells, size = arms.type_of[self.arms] * arms.n_states + self.states, arms.rewards[:, 0].size
        return np.asarray(np.bincount(cells, self.chances, size), float).reshape(arms.n_types, -1)


def loosened(problem: Problem, start: Whereabouts) -> list[list[tuple[Problem, Floats]]]:
    """Ways to loosen the rules. Each is a list of problems without rules, and their starts [K,S].

    The first keeps the whole budget. A second, if any, has each group alone with its own budget.
    """
    assert problem.limits is not None
    limits, everyone = problem.limits, np.ones(problem.arms.n_arms, bool)
    ways = [[_part(problem, limits, start, everyone, problem.budget, problem.spend)]]
    groups = np.unique(limits.group_of)
    budgets = np.minimum(limits.group_budgets[groups], problem.budget)
    if budgets.min() < problem.budget and len(groups) <= _MOST_GROUPS:
        ways.append(
            [
                _part(problem, limits, start, limits.group_of == group, int(budget), "at-most")
                for group, budget in zip(groups, budgets, strict=True)
            ]
        )
    return ways


def _part(
    problem: Problem, limits: Limits, start: Whereabouts, members: Bools, budget: int, spend: Spend
) -> tuple[Problem, Floats]:
    """Some arms, with the cooldown in their states. A forbidden action does what idling does."""
    arms, size = problem.arms, problem.arms.n_states
    kinds, type_of = np.unique((2 * arms.type_of + limits.eligible)[members], return_inverse=True)
    types, is_eligible = np.divmod(kinds, 2)
    affordable = min(_MOST_STATES, int((_MOST_ENTRIES / len(kinds) / arms.n_actions) ** 0.5))
    stages = max(min(limits.cooldown + 1, affordable // size), 1)  # a shorter cooldown is looser

    taken = np.arange(arms.n_actions) * is_eligible[:, np.newaxis]
    moves, gains = (part[types[:, np.newaxis], taken] for part in (arms.transitions, arms.rewards))
    staged: Floats = np.zeros((len(kinds), arms.n_actions, size, stages, size, stages))
    staged[:, 0, :, 0, :, 0], staged[:, 1:, :, 0, :, -1] = moves[:, 0], moves[:, 1:]
    for left in range(1, stages):
        staged[:, :, :, left, :, left - 1] = moves[:, :1]
    earned = np.repeat(gains[:, :1, :, np.newaxis], stages, axis=3).repeat(arms.n_actions, axis=1)
    earned[..., 0] = gains
    staged = staged.reshape(len(kinds), arms.n_actions, size * stages, -1)
    earned, own = earned.reshape(staged.shape[:3]), stages * arms.sizes[types]
    part = Arms(
        [each[:, :count, :count] for each, count in zip(staged, own, strict=True)],
        [each[:, :count] for each, count in zip(earned, own, strict=True)],
        type_of=type_of,
    )

    inside = members[start.arms]
    who, state, chance = start.arms[inside], start.states[inside], start.chances[inside]
    resting = np.minimum(limits.first_waits.resting[who], stages - 1)
    counts = np.zeros((part.n_types, part.n_states))
    np.add.at(counts, (type_of[members.cumsum()[who] - 1], state * stages + resting), chance)
    return replace(problem, arms=part, budget=budget, spend=spend, rules=None), counts
