"""The exactly optimal policy of a small problem."""

from restive._kernels.arrays import Ints
from restive._model.problem import Problem
from restive._policies.base import Policy
from restive._solvers.optimum import optimum


class Optimal(Policy):
    """Looks up the optimal actions of each joint state. Ties go to those that spend least."""

    def __init__(self, problem: Problem, seed: int = 0) -> None:
        super().__init__(problem, "optimal", seed)
        self._optimum = optimum(problem)

    def _decide(self, states: Ints) -> Ints:
        return self._optimum.act(states)
