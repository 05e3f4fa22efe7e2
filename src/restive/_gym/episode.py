"""One run of the simulator, stepped from outside."""

import numpy as np

from restive._core.problem import Problem
from restive._kernels.simd.masks import Shorts
from restive._policies import registry
from restive._policies.base import Actor
from restive._policies.constrained import ConstrainedTopK
from restive._policies.selection import choose, new_tie_keys
from restive._runtime.arrays import Floats, Ints
from restive._simulation.controller import Controller
from restive._simulation.simulator import Simulator


class Episode:
    """Run number `run` of a simulation with this seed. Arrays have a leading axis of one run."""

    def __init__(
        self, problem: Problem, start: Ints | Floats, horizon: int, seed: int, run: int
    ) -> None:
        self.seed, self.run, self.period = seed, run, 0
        self.simulator = Simulator(problem, start, 1, horizon, seed, False, first_run=run)
        self._tie_keys = new_tie_keys(problem, seed)
        self._top_k = ConstrainedTopK(problem, self._tie_keys) if problem.constraints else None
        self._joined: list[tuple[Actor, Controller]] = []

    @property
    def is_over(self) -> bool:
        return self.period == self.simulator.horizon

    def step(self, advantages: Floats) -> tuple[Shorts, float]:
        """Take the best actions that are allowed. Returns them, and the reward."""
        simulator, period = self.simulator, self.period
        if self._top_k and simulator.waits:
            actions = self._top_k.choose(advantages, simulator.waits, period)
        else:
            actions = choose(simulator.problem, advantages, self._tie_keys).astype(np.int32)
        learners = [each.policy for _, each in self._joined if each.policy.learns]
        simulator.step(period, actions, learners)
        self.period += 1
        return actions, float(simulator.rewards[0, period])

    def actions_of(self, given: Actor) -> Shorts:
        """What `simulate` would have this policy do now. It starts each episode afresh."""
        controller = next((each for joined, each in self._joined if joined is given), None)
        if controller is None:
            policy = registry.resolve(given, self.simulator.problem, self.seed)
            block = range(self.run, self.run + 1)
            controller = Controller(policy.for_block(block, block.stop), self.simulator)
            self._joined.append((given, controller))
        return controller.actions(self.period)
