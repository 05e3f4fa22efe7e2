"""What a policy earns, by simulation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from restive._core.beliefs import checked_start
from restive._core.checks import checked_count
from restive._core.problem import Problem, check_problem
from restive._display.displayed import Displayed, View
from restive._kernels.simd.masks import Shorts
from restive._policies import registry
from restive._policies.base import Actor
from restive._runtime.arrays import Floats, frozen
from restive._runtime.executors import AnyExecutor, pieces_wanted, spread, takes_executor
from restive._runtime.limits import check_runs
from restive._runtime.progress import doing
from restive._runtime.wording import counted
from restive._simulation.blocks import Simulation, blocks_of, portable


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
    and then they move. An arm's luck depends only on the seed, the run and the period, so policies
    simulated with one seed can be compared run by run.

    Args:
        problem: The arms, the budget and the discount.
        policy: A name, a result of `restive.policy`, or any object whose `act` turns states
            [runs,N] into actions [runs,N]. It is called once for each period. For hidden
            arms it gets beliefs [runs,N,S].
        start: [N], the arms' first states, or [runs,N]. For hidden arms, beliefs [N,S] or
            [runs,N,S], from which each run draws its states.
        horizon: The number of periods.
        runs: The number of runs.
        seed: Fixes the arms' luck, and is the seed of a policy given by name.
        trajectories: Whether to keep every state and action.
        executor: Shares out the runs. A `concurrent.futures` executor or a Dask `Client`.

    Raises:
        InputError: Among other things, if the policy breaks the budget.
    """
    check_problem(problem)
    horizon, runs = checked_count("horizon", horizon, least=1), checked_count("runs", runs, least=1)
    check_runs(runs, horizon, problem.arms.n_arms, trajectories=bool(trajectories))
    seed, start = checked_count("seed", seed), checked_start(problem.arms, start)
    actor = portable(registry.policy(policy, problem, seed))
    simulation = Simulation(problem, actor, start, horizon, runs, seed, bool(trajectories))
    blocks = spread(simulation.run, blocks_of(actor, runs, pieces_wanted()), "Simulating the runs")
    parts = zip(*blocks, strict=True)
    return Runs(*(frozen(np.concatenate(each) if each[1:] else each[0]) for each in parts))
