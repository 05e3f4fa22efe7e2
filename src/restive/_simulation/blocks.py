"""Simulating some of the runs, just as they would go among all of them."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restive._core.problem import Problem
from restive._kernels.blas import one_blas_thread
from restive._policies.base import Actor, Policy, TablePolicy
from restive._policies.simple import Idle
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.workers import even_ranges
from restive._simulation.checking import checked_actions, have_same_states
from restive._simulation.ruled import follow_rules
from restive._simulation.simulator import Simulator, compiled_rule


@dataclass(frozen=True, eq=False)
class Simulation:
    """The arguments of `simulate`, each of them checked."""

    problem: Problem
    actor: Actor
    start: Ints | Floats
    horizon: int
    runs: int
    seed: int
    trajectories: bool = False

    def __post_init__(self) -> None:
        if self._rows_of_start not in ((), (1,), (self.runs,)):
            raise InputError(
                f"start has shape {self.start.shape}, but runs is {self.runs}. Give one state for "
                "each arm, or a row of them for each run."
            )

    @property
    def _rows_of_start(self) -> tuple[int, ...]:
        return self.start.shape[: -1 - self.problem.arms.is_hidden]

    def run(self, block: range) -> tuple[NDArray[Any], ...]:
        """For one of `blocks_of` the actor: the rewards, the returns and any trajectories."""
        problem, actor, start = self.problem, self.actor, self.start
        if self._rows_of_start == (self.runs,):
            start = start[block.start : block.stop]
        setting = (len(block), self.horizon, self.seed, self.trajectories)
        simulator = Simulator(problem.arms, start, *setting, first_run=block.start)
        # BLAS rounds according to its threads. A user's own code keeps the user's setting.
        with one_blas_thread() if _is_built_in(actor) else contextlib.nullcontext():
            if isinstance(actor, Policy):
                actor = actor.for_block(block, self.runs) if _is_built_in(actor) else actor.fresh()
            self._follow(actor, simulator)
        # Unlike a BLAS product, this sums each run in the same order however many there are.
        weights = problem.discount ** np.arange(self.horizon)
        returns = np.einsum("rt,t->r", simulator.rewards, weights)
        return simulator.rewards, returns, *(simulator.logs() if self.trajectories else ())

    def _follow(self, actor: Actor, simulator: Simulator) -> None:
        problem = binding = self.problem
        if isinstance(actor, Idle):
            binding = replace(problem, budget=0, costs=(), rules=None)
        if binding.constraints is not None:
            follow_rules(problem, actor, simulator, self.seed)
        elif isinstance(actor, TablePolicy) and _keeps_to_its_table(actor, problem):
            simulator.follow(compiled_rule(binding, actor))
        else:
            runs, first = len(simulator.states), simulator.first_run
            for period in range(self.horizon):
                actions = actor.act(simulator.known())
                simulator.step(period, checked_actions(binding, actions, runs, period, first))


def blocks_of(actor: Actor, runs: int, wanted: int) -> list[range]:
    """About `wanted` blocks of runs, as far as the actor would not notice."""
    if isinstance(actor, Policy) and _is_built_in(actor):
        return actor.blocks(runs, wanted)
    return even_ranges(runs, 1 if may_remember(actor) else wanted)


def may_remember(actor: Actor) -> bool:
    """Whether one run, or one simulation, could affect what it does in another."""
    return not (_is_built_in(actor) or getattr(actor, "independent_runs", False))


def portable(actor: Actor) -> Actor:
    """Without what a built-in policy has gathered by acting, such as solvers."""
    return actor.fresh() if isinstance(actor, Policy) and _is_built_in(actor) else actor


def _is_built_in(actor: Actor) -> bool:
    return type(actor).__module__.startswith("restive._policies") and "act" not in vars(actor)


def _keeps_to_its_table(policy: TablePolicy, problem: Problem) -> bool:
    """Whether the table says all that the policy does, and its actions need no checking.

    A policy may have been made for other arms, to see what a wrong model costs.
    """
    own = policy.problem
    return (
        not (own.arms.is_hidden or problem.arms.is_hidden or own.constraints)
        and getattr(policy.act, "__func__", None) is Policy.act
        and type(policy)._decide in (TablePolicy._decide, Idle._decide)
        and (own.budget, own.spend, own.costs) == (problem.budget, problem.spend, problem.costs)
        and have_same_states(own.arms, problem.arms)
    )
