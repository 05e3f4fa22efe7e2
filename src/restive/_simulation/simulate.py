"""What a policy earns, by simulation."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from restive._core.beliefs import checked_start
from restive._core.checks import checked_count
from restive._core.problem import Problem, check_problem
from restive._display.displayed import Displayed, View
from restive._kernels.blas import one_blas_thread
from restive._kernels.simd.masks import Shorts
from restive._policies import registry
from restive._policies.base import Actor, Policy
from restive._runtime.arrays import Bools, Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.executors import AnyExecutor, pieces_wanted, spread, takes_executor
from restive._runtime.limits import check_runs
from restive._runtime.progress import doing
from restive._runtime.wording import counted
from restive._simulation.controller import Controller
from restive._simulation.simulator import Simulator


@dataclass(frozen=True, eq=False, repr=False)
class Runs(Displayed):
    """The outcome of a simulation. Rewards are totals over the arms.

    Attributes:
        rewards: [runs,horizon], earned in each period, not discounted.
        returns: [runs], the discounted sum of the rewards. At discount 1, their plain sum.
        states: [runs,horizon+1,N], from the start to after the last period, if they were kept.
        actions: [runs,horizon,N], if they were kept.
        beliefs: [runs,horizon+1,N,S] for hidden arms, if the states were kept.
        symbols: [runs,horizon,N] likewise: what each action showed, or -1 for nothing.
    """

    rewards: Floats
    returns: Floats
    states: Shorts | None = None
    actions: Shorts | None = None
    beliefs: Floats | None = None
    symbols: Shorts | None = None

    def _view(self) -> View:
        from restive._display.arrays import runs_view

        return runs_view(self.rewards, repr(self))

    def __repr__(self) -> str:
        runs, horizon = self.rewards.shape
        return (
            f"Runs({counted(runs, 'run')} of {counted(horizon, 'period')}, "
            f"mean return {self.returns.mean():.6g})"
        )


@takes_executor
@doing("Simulating")
def simulate(
    problem: Problem,
    policy: str | Actor,
    start: ArrayLike,
    horizon: int = 52,
    runs: int = 200,
    seed: int = 0,
    trajectories: bool = False,
    *,
    executor: AnyExecutor | None = None,
) -> Runs:
    """Follow a policy for `horizon` periods, `runs` times over.

    In each period the policy sees the states and acts, the arms earn for those states and actions,
    and then they move. An arm's random numbers depend only on the seed, the run and the period,
    so policies simulated with one seed can be compared run by run.

    Args:
        problem: The arms, the budget and the discount.
        policy: A name, a result of `restive.policy`, or any object whose `act` turns states
            [runs,N] into actions [runs,N]. It is called once for each period. For hidden
            arms it gets beliefs [runs,N,S]. Its `reset` and `observe`, if any, are called too.
        start: [N], the arms' first states, or [runs,N]. For hidden arms, beliefs [N,S] or
            [runs,N,S], from which each run draws its states.
        horizon: The number of periods.
        runs: The number of runs.
        seed: Fixes the arms' moves, and is the seed of a policy given by name.
        trajectories: Whether to keep every state and action.
        executor: Shares out the runs. A `concurrent.futures` executor or a Dask `Client`.

    Raises:
        InputError: Among other things, if the policy breaks the budget.
    """
    check_problem(problem)
    horizon, runs = checked_count("horizon", horizon, least=1), checked_count("runs", runs, least=1)
    check_runs(runs, horizon, problem.arms.n_arms, trajectories=bool(trajectories))
    seed, start = checked_count("seed", seed), checked_start(problem.arms, start)
    made = registry.resolve(policy, problem, seed).fresh()  # a used solver cannot be pickled
    simulation = Simulation(problem, made, start, horizon, runs, seed, bool(trajectories))
    blocks = spread(simulation.run, made.blocks(runs, pieces_wanted()), "Simulating the runs")
    return Runs(*map(frozen, _joined(blocks)))


@dataclass(frozen=True, eq=False)
class Simulation:
    """The arguments of `simulate`, each of them checked."""

    problem: Problem
    policy: Policy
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

    def run(self, block: range) -> list[NDArray[Any]]:
        """The rewards, returns and any trajectories of one of the policy's `blocks` of runs."""
        if self.policy.learns and self.policy.is_sequential and len(block) > 1:
            # Side by side, it could learn in one run from all of the others.
            return _joined(self.run(range(run, run + 1)) for run in block)
        start = self.start
        if self._rows_of_start == (self.runs,):
            start = start[block.start : block.stop]
        setting = (len(block), self.horizon, self.seed, self.trajectories)
        simulator = Simulator(self.problem, start, *setting, first_run=block.start)
        # BLAS rounds according to its threads. A user's own code keeps the user's setting.
        with contextlib.nullcontext() if self.policy.runs_user_code else one_blas_thread():
            Controller(self.policy.for_block(block, self.runs), simulator).run()
        # Unlike a BLAS product, this sums each run in the same order however many there are.
        weights = self.problem.discount ** np.arange(self.horizon)
        returns = np.einsum("rt,t->r", simulator.rewards, weights)
        return [simulator.rewards, returns, *(simulator.logs() if self.trajectories else ())]


def ever_acted_on(
    problem: Problem, policy: Policy, start: Ints | Floats, horizon: int, seed: int
) -> Bools:
    """[N], who gets an action in one run whose ties are drawn anew each period, as a plan's are."""
    simulator = Simulator(problem, start, 1, horizon, seed, trajectories=False)
    controller = Controller(policy.fresh().for_block(range(1), 1), simulator)
    reached = np.zeros(problem.arms.n_arms, bool)
    for period in range(horizon):
        controller.redraw_ties(seed * horizon + period)
        actions = controller.actions(period)
        simulator.step(period, actions, [controller.policy] if policy.learns else [])
        reached |= actions[0] > 0
    return reached


def _joined(blocks: Iterable[list[NDArray[Any]]]) -> list[NDArray[Any]]:
    return [np.concatenate(each) if each[1:] else each[0] for each in zip(*blocks, strict=True)]
