"""Runs in progress: their states and records, and the threads that step them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from restive._core.arms import Arms
from restive._core.problem import Problem
from restive._kernels.knapsack import new_space
from restive._kernels.sampling import new_sampler
from restive._kernels.simd.masks import Shorts
from restive._kernels.stepping import TILE, Batch, Packed, Ranked, World, advance
from restive._kernels.streams import Purpose, stream
from restive._kernels.top_k import new_ranks
from restive._policies.base import TablePolicy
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


@dataclass(frozen=True)
class Rule:
    """A policy in the form that the compiled loop takes."""

    for_thread: Callable[[], tuple[Ranked | None, Packed | None]]
    work: float


def compiled_rule(problem: Problem, policy: TablePolicy) -> Rule:
    """Follow a policy's table within `problem`'s budget."""
    cells, first_cells, arms = policy.cells, policy.first_cells, problem.arms.n_arms
    if has_one_cost(problem):
        ranking = new_ranking(problem, cells, policy.tie_keys)
        return Rule(
            lambda: (Ranked(ranking, first_cells, new_ranks(_RUNS_TOGETHER, arms)), None), arms
        )
    knapsack = new_knapsack(problem, policy.tie_keys)
    return Rule(
        lambda: (None, Packed(knapsack, first_cells, cells, new_space(knapsack))),
        packing_work(knapsack),
    )


class Simulator:
    """Holds `states [runs,N]`, and fills in the rewards and logs as it steps them.

    `start` has checked states, or beliefs if the arms are hidden. The runs have the luck of
    those from `first_run` on.
    """

    def __init__(
        self,
        arms: Arms,
        start: Any,
        runs: int,
        horizon: int,
        seed: int,
        trajectories: bool,
        first_run: int = 0,
    ) -> None:
        self.first_run = first_run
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
            self._observer = None
            if arms.is_hidden:
                self._observer = Observer(arms, start, runs, horizon, seed, trajectories, first_run)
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
        seen = self._observer
        return (
            self.state_log,
            self.action_log,
            *((seen.belief_log, seen.symbol_log) if seen else ()),
        )

    def step(self, period: int, actions: Shorts) -> None:
        """Take checked `actions [runs,N]` for one period."""

        def task(start: int, stop: int) -> None:
            batch = self._batch(start, stop, actions[start:stop])
            advance(self._world, batch, None, None, period, period + 1)

        before = self.states.copy() if self._observer else self.states
        map_ranges(task, len(self.states), work_each=self._work)
        if self._observer:
            self._observer.observe(period, actions, before, self.states)

    def follow(self, rule: Rule) -> None:
        """Follow a rule to the horizon, in spans short enough that Ctrl-C is noticed."""
        horizon = self.rewards.shape[1]
        # Runs that step together fetch each type's tables from memory once.
        work, runs = self._work + rule.work, len(self.states)
        together = max(min(_RUNS_TOGETHER, runs // thread_count(), int(_MOST_RUN_WORK / work)), 1)
        span = max(int(_MOST_RUN_WORK / work / together), 1)
        for period in range(0, horizon, span):
            self._follow_span(rule, period, min(period + span, horizon), together)

    def _follow_span(self, rule: Rule, first: int, last: int, together: int) -> None:
        runs, arms = self.states.shape

        def task(start: int, stop: int) -> None:
            stop_if_abandoned()
            actions = np.empty((min(stop - start, _RUNS_TOGETHER), arms), np.int32)
            advance(self._world, self._batch(start, stop, actions), *rule.for_thread(), first, last)

        work = (self._work + rule.work) * (last - first)
        map_ranges(task, runs, work_each=work, multiple=together)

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
