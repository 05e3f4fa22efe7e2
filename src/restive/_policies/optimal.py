"""The exactly optimal policy of a small problem."""

from functools import cached_property
from typing import Any

import numpy as np

from restive._core.merging import merge_types
from restive._core.problem import Problem
from restive._core.rules import Waits
from restive._policies.base import Policy, TablePolicy
from restive._policies.constrained import preferring
from restive._policies.lagrangian import lagrangian
from restive._policies.situation import Appraisal, Situation
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError
from restive._solvers.joint.optimum import optimum

_UNDER_RULES = (
    "The optimum is that of the problem without its rules. They are kept to, but another method "
    "may then do better."
)


class Optimal(Policy):
    """Looks up the optimal actions of each joint state. Ties go to those that spend least."""

    def __init__(self, problem: Problem, seed: int = 0) -> None:
        super().__init__(problem, "optimal", seed, [_UNDER_RULES] * bool(problem.constraints))
        self._optimum = optimum(problem.without_rules())

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        """Its own choices, and then the others that are worth acting on, to take their places."""
        others = self._runners_up.preferences(known, waits)
        is_chosen = preferring(self._decide(known), others.shape[-1]) > 0
        reach = abs(others).max(axis=(1, 2), keepdims=True)  # each run's own
        return others + is_chosen * np.where(reach > 0, 4 * reach, 1)

    def appraise(self, situation: Situation) -> Appraisal:
        """The joint optimum has no score for each arm, so it borrows the Lagrangian's."""
        problem, arms = self.problem, self.problem.arms
        if (states := situation.states) is None:
            raise InputError(
                'The method "optimal" needs every unit\'s state in the planned period, and some '
                'are not known. Use "auto", which carries them forward.'
            )
        gains = situation.expected(lagrangian(problem, 0, start=states).advantages)
        if problem.constraints:
            return Appraisal(self.preferences(states[np.newaxis], situation.waits)[0], gains)
        # Arms of equal types, in the same state, share out their actions by tie key.
        kinds = merge_types(problem)[1][arms.type_of]
        actions, cells = self.act(states).copy(), kinds * arms.n_states + states
        actions[np.lexsort((situation.tie_keys, cells))] = actions[np.lexsort((-actions, cells))]
        return Appraisal(preferring(actions, arms.n_actions), gains)

    @cached_property
    def _runners_up(self) -> TablePolicy:
        return lagrangian(self.problem, self.seed)

    def _decide(self, states: Ints) -> Ints:
        return self._optimum.act(states)
