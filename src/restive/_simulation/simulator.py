"""Runs in progress: their states and records, and the threads that step them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from restive._core.problem import Problem
from restive._kernels.constrained_top_k import tick
from restive._kernels.knapsack import new_space
from restive._kernels.sampling import new_sampler
from restive._kernels.simd.masks import Shorts
from restive._kernels.stepping import TILE, Batch, Packed, Ranked, World, advance
from restive._kernels.streams import Purpose, stream
from restive._kernels.top_k import new_ranks
from restive._policies.base import Policy, TablePolicy
from restive._policies.selection import has_one_cost, new_knapsack, new_ranking, packing_work
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.threads import map_ranges, stop_if_abandoned, thread_count
from restive._runtime.wording import counted
from restive._simulation.observer import Observer

_RUNS_TOGETHER = 16
# Rough nanoseconds.
_ARM_WORK, _PERIOD_WORK = 3, 30
_MOST_RUN_WORK = 50_000_000


def _compiled(
    problem: Problem, policy: TablePolicy
) -> tuple[Callable[[], tuple[Ranked | None, Packed | None]], float]:
    """What gives each thread the policy in the compiled loop's form; and the work of a choice."""
    cells, first_cells, arms = policy.cells, policy.first_cells, problem.arms.n_arms
    if has_one_cost(problem):
        ranking = new_ranking(problem, cells, policy.tie_keys)
        return lambda: (Ranked(ranking, first_cells, new_ranks(_RUNS_TOGETHER, arms)), None), arms
    knapsack = new_knapsack(problem, policy.tie_keys)
    work = packing_work(knapsack)
    return lambda: (None, Packed(knapsack, first_cells, cells, new_space(knapsack))), work


class Simulator:
    """Holds `states [runs,N]`, and fills in the rewards and logs as it steps them.

    `start` has checked states, or beliefs if the arms are hidden. The runs have the random
    numbers of those from `first_run` on.
    """

    def __init__(
        self,
        problem: Problem,
        start: Any,
        runs: int,
        horizon: int,
        seed: int,
        trajectories: bool,
        first_run: int = 0,
    ) -> None:
        self.problem, self.horizon, self.first_run = problem, horizon, first_run
        arms, constraints = problem.arms, problem.constraints
        self._world = World(
            sampler=new_sampler(arms.transitions),
            rewards=arms.rewards.reshape(-1),
            first_rows=(arms.type_of * (arms.n_actions * arms.n_states)).astype(np.int32),
            key=stream(seed, Purpose.ENVIRONMENT, first_run),
        )
        self._work = _PERIOD_WORK + _ARM_WORK * arms.n_arms
        kept = (horizon + 1, horizon) if trajectories else (0, 0)
        try:
            self.states = np.empty((runs, arms.n_arms), np.int32)
            self.rewards = np.zeros((runs, horizon))
            self.state_log = np.empty((runs, kept[0], arms.n_arms), np.int32)
            self.action_log = np.empty((runs, kept[1], arms.n_arms), np.int32)
            self.waits = constraints.first_waits.for_runs(runs) if constraints else None
            self._observer = None
            if arms.is_hidden:
                key = stream(seed, Purpose.OBSERVATION, first_run)
                self._observer = Observer(arms, start, runs, kept[1], key)
                start = self._observer.first_states
        except (MemoryError, ValueError):
            raise InputError(
                f"There is not enough memory for {counted(runs, 'run')} of "
                f"{counted(horizon, 'period')} with {counted(arms.n_arms, 'arm')}. Ask for fewer"
                f"{', or leave out the trajectories' * trajectories}."
            ) from None
        self.states[:] = start
        self.state_log[:, :1] = self.states[:, np.newaxis]

    def known(self) -> Ints | Floats:
        """A copy of what a policy may see: the states, or the beliefs about hidden ones."""
        if self._observer is None:
            return self.states.astype(np.int64)
        return self._observer.beliefs.copy()

    def logs(self) -> tuple[Any, ...]:
        hidden = (self._observer.belief_log, self._observer.symbol_log) if self._observer else ()
        return self.state_log, self.action_log, *hidden

    def step(self, period: int, actions: Shorts, learners: Sequence[Policy]) -> None:
        """Take checked `actions [runs,N]` for one period, and tell the learners what came of it."""

        def task(start: int, stop: int) -> None:
            batch = self._batch(start, stop, actions[start:stop])
            advance(self._world, batch, None, None, period, period + 1)

        seen = [self.known() for _ in learners]
        before = self.states.copy() if self._observer else self.states
        map_ranges(task, len(self.states), work_each=self._work)
        if self._observer:
            self._observer.observe(period, actions, before, self.states)
        if self.waits and self.problem.constraints:
            tick(actions, self.problem.constraints.cooldown, *self.waits)
        for learner, known in zip(learners, seen, strict=True):
            learner.observe(known, actions.astype(np.int64), *self._feedback(known, actions))

    def follow(self, binding: Problem, policy: TablePolicy) -> None:
        """Follow a table to the horizon, in spans short enough that Ctrl-C is noticed."""
        (runs, arms), (for_thread, choosing) = self.states.shape, _compiled(binding, policy)
        # Runs that step together fetch each type's tables from memory once.
        work = self._work + choosing
        together = max(min(_RUNS_TOGETHER, runs // thread_count(), int(_MOST_RUN_WORK / work)), 1)
        span = max(int(_MOST_RUN_WORK / work / together), 1)

        def task(first: int, last: int, start: int, stop: int) -> None:
            stop_if_abandoned()
            actions = np.empty((min(stop - start, _RUNS_TOGETHER), arms), np.int32)
            advance(self._world, self._batch(start, stop, actions), *for_thread(), first, last)

        for first in range(0, self.horizon, span):
            last = min(first + span, self.horizon)
            each = work * (last - first)
            map_ranges(partial(task, first, last), runs, work_each=each, multiple=together)

    def _feedback(self, known: Any, actions: Shorts) -> tuple[Floats, Ints]:
        """Each arm's reward and outcome. A true reward would give a hidden state away."""
        arms = self.problem.arms
        if self._observer is None:
            return arms.rewards[arms.type_of, actions, known], self.states.astype(np.int64)
        expected = (arms.rewards[arms.type_of, actions] * known).sum(axis=-1)
        return expected, self._observer.symbols.copy()

    def _batch(self, start: int, stop: int, actions: Shorts) -> Batch:
        return Batch(
            first_run=start,
            states=self.states[start:stop],
            rewards=self.rewards[start:stop],
            state_log=self.state_log[start:stop],
            action_log=self.action_log[start:stop],
            actions=actions,
            scratch=np.empty(2 * TILE, np.int32),
        )
