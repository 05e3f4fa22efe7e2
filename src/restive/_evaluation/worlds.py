"""The tasks of a comparison, each of which can be done anywhere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from restive._core.arms import Arms
from restive._core.posterior import Posterior
from restive._core.problem import Problem
from restive._kernels.blas import one_blas_thread
from restive._policies.base import Policy
from restive._runtime.arrays import Floats, Ints
from restive._simulation.simulate import Simulation
from restive._solvers.bounds.augmentation import StateDistribution
from restive._solvers.bounds.bound import bound_from, observed_form
from restive._solvers.bounds.fluid import pass_seconds

# For tightening one budget's bounds: the runs are too noisy to repay more. As with every time
# limit here, it is estimated from sizes, so the result is the same on every machine.
_BOUNDS_SECONDS = 1.5
_FEWEST_PASSES = 30


class Task(NamedTuple):
    """In one world, a `block` of an entry's runs. Without one, the bound at the entry's budget."""

    world: int
    entry: int
    block: range | None = None


@dataclass(frozen=True, eq=False)
class _World:
    """The problem under one draw of the arms, its runs' starts, and the seed of their moves."""

    number: int
    problem: Problem
    start: Ints | Floats
    seed: int

    @cached_property
    def observed(self) -> tuple[Problem, StateDistribution]:
        return observed_form(self.problem, self.start)


@dataclass(eq=False)
class Worlds:
    """World w serves the runs from `edges[w]`. Without a posterior there is just the problem's."""

    problem: Problem
    start: Ints | Floats
    horizon: int
    seed: int
    edges: list[int]
    posterior: Posterior | None
    entries: Sequence[tuple[Problem, Policy]]
    _last: _World | None = None

    def take(self, tasks: Sequence[Task]) -> list[Floats | float]:
        return [
            self._bound(task) if task.block is None else self._returns(task, task.block)
            for task in tasks
        ]

    def _returns(self, task: Task, block: range) -> Floats:
        world, (problem, policy) = self._world(task.world), self.entries[task.entry]
        policy = policy.for_draw(world.seed) if self.posterior else policy
        problem = world.problem if problem is self.problem else _under(problem, world.problem.arms)
        runs = self.edges[task.world + 1] - self.edges[task.world]
        return Simulation(problem, policy, world.start, self.horizon, runs, world.seed).run(block)[
            1
        ]

    @one_blas_thread()
    def _bound(self, task: Task) -> float:
        observed, state_distribution = self._world(task.world).observed
        problem, _ = self.entries[task.entry]
        if not problem.budget:
            return _expected_idle_return(
                observed, state_distribution.counts(observed.arms), self.horizon
            )
        seconds = _BOUNDS_SECONDS / (len(self.edges) - 1)
        if self.posterior is None:
            seconds = max(seconds, _FEWEST_PASSES * pass_seconds(observed, self.horizon))
        return bound_from(
            _under(problem, observed.arms), state_distribution, self.horizon, seconds
        ).value

    @one_blas_thread()
    def _world(self, number: int) -> _World:
        """The last one is kept, since tasks come a world at a time."""
        if (world := self._last) is None or world.number != number:
            self._last = world = self._new_world(number)
        return world

    def _new_world(self, number: int) -> _World:
        if self.posterior is None:
            return _World(number, self.problem, self.start, self.seed)
        arms = self.posterior.draw(self.seed, number)
        rows = slice(*self.edges[number : number + 2])
        start = self.start if self.start.ndim == 1 else self.start[rows]
        seed = int(np.random.SeedSequence([self.seed, 4]).generate_state(number + 1)[-1])
        return _World(number, replace(self.problem, arms=arms), start, seed)


def _under(problem: Problem, arms: Arms) -> Problem:
    return problem if arms is problem.arms else replace(problem, arms=arms)


def _expected_idle_return(problem: Problem, counts: Floats, horizon: int) -> float:
    moves, rewards = problem.arms.transitions[:, 0], problem.arms.rewards[:, 0]
    terms = []
    for period in range(horizon):
        terms.append(problem.discount**period * float((counts * rewards).sum()))
        counts = np.einsum("ki,kij->kj", counts, moves)
    return math.fsum(terms)
