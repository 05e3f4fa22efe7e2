"""One run of the simulator, stepped from outside."""

import numpy as np

from restive._core.problem import Problem
from restive._kernels.constrained_top_k import tick
from restive._kernels.simd.masks import Shorts
from restive._policies.base import Actor, Policy
from restive._policies.constrained import ConstrainedTopK
from restive._policies.selection import choose, new_tie_keys
from restive._policies.simple import Idle
from restive._runtime.arrays import Floats, Ints
from restive._simulation.checking import checked_actions
from restive._simulation.ruled import ranker_for, top_k_for
from restive._simulation.simulator import Simulator


class Episode:
    """Run number `run` of a simulation with this seed. Arrays have a leading axis of one run."""

    def __init__(
        self, problem: Problem, start: Ints | Floats, horizon: int, seed: int, run: int
    ) -> None:
        self._problem, self._horizon = problem, horizon
        self.seed, self.run, self.period = seed, run, 0
        self._simulator = Simulator(problem.arms, start, 1, horizon, seed, False, first_run=run)
        self._tie_keys = new_tie_keys(problem, seed)
        self.waits = problem.constraints.first_waits.for_runs(1) if problem.constraints else None
        self._top_k = ConstrainedTopK(problem, self._tie_keys) if problem.constraints else None
        self._joined: list[tuple[Actor, Actor]] = []

    @property
    def is_over(self) -> bool:
        return self.period == self._horizon

    def known(self) -> Ints | Floats:
        return self._simulator.known()

    def step(self, advantages: Floats) -> tuple[Shorts, float]:
        """Take the best actions that are allowed. Returns them, and the reward."""
        problem, period = self._problem, self.period
        if self._top_k and self.waits and problem.constraints:
            actions = self._top_k.choose(advantages, self.waits, period)
            tick(actions, problem.constraints.cooldown, *self.waits)
        else:
            actions = choose(problem, advantages, self._tie_keys).astype(np.int32)
        self._simulator.step(period, actions)
        self.period += 1
        return actions, float(self._simulator.rewards[0, period])

    def actions_of(self, given: Actor) -> Ints | Shorts:
        """What `simulate` would have this policy do now."""
        problem, actor = self._problem, self._acting_for(given)
        if isinstance(actor, Idle):
            return actor.act(self.known())
        if self.waits is None:
            return checked_actions(problem, actor.act(self.known()), 1, self.period)
        wanted = ranker_for(problem, actor, self._simulator)(self.waits, self.period)
        return top_k_for(problem, actor, self.seed).choose(wanted, self.waits, self.period)

    def _acting_for(self, given: Actor) -> Actor:
        """A policy that remembers starts each episode afresh."""
        for joined, actor in self._joined:
            if joined is given:
                return actor
        block = range(self.run, self.run + 1)
        actor = given.for_block(block, block.stop) if isinstance(given, Policy) else given
        self._joined.append((given, actor))
        return actor
