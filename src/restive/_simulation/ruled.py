"""Running a policy under a problem's rules."""

import inspect
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from restive._core.beliefs import checked_start
from restive._core.problem import Problem
from restive._core.rules import Constraints, Waits
from restive._kernels.constrained_top_k import Priorities, tick
from restive._policies.base import Actor, Policy
from restive._policies.constrained import ConstrainedTopK, preferring, priorities_as_ranked
from restive._policies.selection import has_one_cost, new_tie_keys
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._simulation.checking import checked_actions, have_same_states
from restive._simulation.simulator import Simulator

_Ranker = Callable[[Waits, int], Floats | Priorities]


def follow_rules(problem: Problem, actor: Actor, simulator: Simulator, seed: int) -> None:
    """The policy ranks the arms, and the rules choose among them."""
    assert problem.constraints is not None
    constraints, (runs, horizon) = problem.constraints, simulator.rewards.shape
    waits = constraints.first_waits.for_runs(runs)
    top_k, rank = top_k_for(problem, actor, seed), ranker_for(problem, actor, simulator)
    for period in range(horizon):
        wanted = rank(waits, period)
        try:
            actions = top_k.choose(wanted, waits, period)
        except InputError as error:
            raise InputError(f"Period {period}: {error}") from None
        simulator.step(period, actions)
        tick(actions, constraints.cooldown, *waits)


def top_k_for(problem: Problem, actor: Actor, seed: int) -> ConstrainedTopK:
    """Ties go by the policy's own seed, if it has one."""
    own_seed = actor.seed if isinstance(actor, Policy) else seed
    return ConstrainedTopK(problem, new_tie_keys(problem, own_seed))


def ranker_for(problem: Problem, actor: Actor, simulator: Simulator) -> _Ranker:
    """What the policy wants in the simulator's current states, given the waits and the period."""
    assert problem.constraints is not None
    own = _own_ranks(problem, actor, simulator)
    return own or _by_actions(problem, problem.constraints, actor, simulator)


def _own_ranks(problem: Problem, actor: Actor, simulator: Simulator) -> _Ranker | None:
    """None unless the policy can rank every arm, and not only act."""
    if not isinstance(actor, Policy) or getattr(actor.act, "__func__", None) is not Policy.act:
        return None
    own, arms = actor.problem.arms, problem.arms
    if (own.n_actions, own.is_hidden) != (arms.n_actions, arms.is_hidden):
        return None
    if arms.is_hidden or not have_same_states(own, arms):
        return lambda waits, period: actor.preferences(checked_start(own, simulator.known()), waits)

    def rank(waits: Waits, period: int) -> Floats | Priorities:
        priorities = actor.priorities(simulator.states, waits) if has_one_cost(problem) else None
        return priorities or actor.preferences(simulator.known(), waits)

    return rank


def _by_actions(
    problem: Problem, constraints: Constraints, actor: Actor, simulator: Simulator
) -> _Ranker:
    asks = "allowed" in inspect.signature(actor.act).parameters
    within, width = replace(problem, spend="at-most", rules=None), problem.arms.n_actions

    def rank(waits: Waits, period: int) -> Floats | Priorities:
        wished = actor.act(
            simulator.known(), **({"allowed": constraints.allowed(waits)} if asks else {})
        )
        actions = checked_actions(within, wished, len(waits.waited), period, simulator.first_run)
        if width > 2:
            return preferring(actions, width)
        return priorities_as_ranked(np.ascontiguousarray(actions + 1), top_rank=2, worthless=1)

    return rank
