"""What a policy earns, by simulation."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from restive._display.displayed import Displayed, View
from restive._kernels.arrays import Floats, Ints, frozen
from restive._kernels.masks import Shorts
from restive._model.beliefs import checked_start
from restive._model.checks import checked_count
from restive._model.errors import InputError
from restive._model.limits import check_runs
from restive._model.problem import Problem, check_problem
from restive._model.progress import doing
from restive._model.wording import counted
from restive._policies import registry
from restive._policies.base import Actor, Policy, TablePolicy
from restive._policies.simple import Idle
from restive._simulation.checking import checked_actions, have_same_states
from restive._simulation.ruled import follow_rules
from restive._simulation.simulator import Simulator, compiled_rule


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


@doing("Simulating")
def simulate(
    problem: Problem,
    policy: str | Actor,
    start: ArrayLike,
    horizon: int = 52,
    runs: int = 200,
    seed: int = 0,
    trajectories: bool = False,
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

    Raises:
        InputError: Among other things, if the policy breaks the budget.
    """
    check_problem(problem)
    horizon, runs = checked_count("horizon", horizon, least=1), checked_count("runs", runs, least=1)
    check_runs(runs, horizon, problem.arms.n_arms, trajectories=bool(trajectories))
    seed, start = checked_count("seed", seed), _checked_start(problem, start, runs)
    actor = registry.policy(policy, problem, seed)
    if isinstance(actor, Policy):
        actor = actor.fresh()
    binding = (
        replace(problem, budget=0, costs=(), rules=None) if isinstance(actor, Idle) else problem
    )

    simulator = Simulator(problem.arms, start, runs, horizon, seed, bool(trajectories))
    if binding.limits is not None:
        follow_rules(problem, actor, simulator, seed)
    elif isinstance(actor, TablePolicy) and _keeps_to_its_table(actor, problem):
        simulator.follow(compiled_rule(binding, actor))
    else:
        for period in range(horizon):
            actions = actor.act(simulator.known())
            simulator.step(period, checked_actions(binding, actions, runs, period))

    # Unlike a BLAS product, this sums each run in the same order however many there are.
    weights = problem.discount ** np.arange(horizon)
    returns = np.einsum("rt,t->r", simulator.rewards, weights)
    logs = simulator.logs() if trajectories else ()
    return Runs(frozen(simulator.rewards), frozen(returns), *map(frozen, logs))


def _checked_start(problem: Problem, start: ArrayLike, runs: int) -> Ints | Floats:
    arms = problem.arms
    states = checked_start(arms, start)
    if states.shape[: -1 - arms.is_hidden] not in ((), (1,), (runs,)):
        raise InputError(
            f"start has shape {states.shape}, but runs is {runs}. Give one state for each arm, "
            "or a row of them for each run."
        )
    return states


def _keeps_to_its_table(policy: TablePolicy, problem: Problem) -> bool:
    """Whether the table says all that the policy does, and its actions need no checking.

    A policy may have been made for other arms, to see what a wrong model costs.
    """
    own = policy.problem
    return (
        not (own.arms.is_hidden or problem.arms.is_hidden or own.limits)
        and getattr(policy.act, "__func__", None) is Policy.act
        and type(policy)._decide in (TablePolicy._decide, Idle._decide)
        and (own.budget, own.spend, own.costs) == (problem.budget, problem.spend, problem.costs)
        and have_same_states(own.arms, problem.arms)
    )
