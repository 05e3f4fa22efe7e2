"""Running a policy under a problem's rules."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from restive._kernels.arrays import Floats
from restive._model.beliefs import checked_start
from restive._model.errors import InputError
from restive._model.problem import Problem
from restive._model.rules import Limits, Waits
from restive._policies.base import Actor, Policy
from restive._policies.selection import new_tie_keys
from restive._policies.within_rules import choose_within, preferring
from restive._simulation.checking import checked_actions
from restive._simulation.simulator import Simulator


def follow_rules(problem: Problem, actor: Actor, simulator: Simulator, seed: int) -> None:
    """The policy ranks the arms, and the rules choose among them."""
    assert problem.limits is not None
    limits, (runs, horizon) = problem.limits, simulator.rewards.shape
    waits = Waits(*(np.tile(each, (runs, 1)) for each in limits.first_waits))
    tie_keys = new_tie_keys(problem, actor.seed if isinstance(actor, Policy) else seed)
    rank = _ranker(problem, limits, actor)
    for period in range(horizon):
        preferences = rank(simulator.known(), waits, period)
        try:
            actions, _ = choose_within(problem, preferences, tie_keys, waits)
        except InputError as error:
            raise InputError(f"Period {period}: {error}") from None
        simulator.step(period, checked_actions(problem, actions, runs, period))
        waits = limits.after(waits, actions)


def _ranker(problem: Problem, limits: Limits, actor: Actor) -> Callable[[Any, Waits, int], Floats]:
    if isinstance(actor, Policy) and getattr(actor.act, "__func__", None) is Policy.act:
        own = actor.problem.arms
        if (own.n_actions, own.is_hidden) == (problem.arms.n_actions, problem.arms.is_hidden):
            return lambda known, waits, period: actor.preferences(checked_start(own, known), waits)
    asks = "allowed" in inspect.signature(actor.act).parameters

    def rank(known: Any, waits: Waits, period: int) -> Floats:
        wished = actor.act(known, **({"allowed": limits.allowed(waits)} if asks else {}))
        within = replace(problem, spend="at-most", rules=None)
        return preferring(checked_actions(within, wished, len(known), period), len(problem.costs))

    return rank
