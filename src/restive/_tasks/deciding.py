"""One period's actions and scores for a model's units, by any method."""

from typing import Any, NamedTuple

import numpy as np

from restive._kernels.arrays import Floats, Ints
from restive._model.errors import InputError
from restive._model.problem import Problem
from restive._policies import registry
from restive._policies.base import TablePolicy
from restive._policies.lagrangian import Counts, lagrangian
from restive._policies.lp_update import LpUpdate
from restive._policies.selection import Keys, choose
from restive._tasks.expectation import expected_scores
from restive._tasks.model import Units

METHODS = ("auto", "optimal", "lp-update", "lagrangian", "whittle", "gittins", "myopic")
# A plan is a single decision, so it can afford more than a simulation's many.
_SECONDS = 1.0


class Decision(NamedTuple):
    method: str
    actions: Ints
    scores: Floats
    """[N], the gain of each unit's action, or of its best one if it idles. NaN if unknown."""
    notes: tuple[str, ...]


def decide(problem: Problem, units: Units, counts: Floats, method: str, tie_keys: Keys) -> Decision:
    """`counts [K,S]` is the expected number of units in each state."""
    arms = problem.arms
    known = (units.last_state >= 0).all() and not units.periods_since_seen.any()
    states = units.last_state if known else None
    if method == "optimal" and states is None:
        raise InputError(
            'The method "optimal" needs every unit\'s state in the planned period, and some are '
            'not known. Use "auto", which carries them forward.'
        )
    start = Counts(counts) if states is None else states
    options: dict[str, Any] = {"seconds": _SECONDS} if method == "auto" else {}
    if method in ("auto", "lagrangian", "lp-update"):
        options["start"] = start
    policy = registry.policy(method, problem, **options)

    preferences = actions = None
    if isinstance(policy, TablePolicy):
        table = policy.advantages
    elif isinstance(policy, LpUpdate):
        table, preferences = policy.appraise(counts, states, tie_keys)
    else:  # the joint optimum has no score for each unit, so it borrows one
        table = lagrangian(problem, 0, start=start).advantages
        actions = _among_equals(policy.act(units.last_state), problem, units.last_state, tie_keys)

    gains = np.zeros((arms.n_arms, arms.n_actions))
    for action in range(1, arms.n_actions):
        gains[:, action] = expected_scores(arms, units, table[:, action])
    if actions is None:
        preferences = (
            np.where(np.isnan(gains), -np.inf, gains) if preferences is None else preferences
        )
        actions = choose(problem, preferences[np.newaxis], tie_keys)[0]
    scores = np.where(actions > 0, gains[np.arange(arms.n_arms), actions], gains[:, 1:].max(axis=1))
    return Decision(policy.name, actions, scores, policy.notes)


def _among_equals(actions: Ints, problem: Problem, states: Ints, tie_keys: Keys) -> Ints:
    """Deal the actions of arms with the same type and state again, by tie key."""
    cells = problem.arms.type_of * problem.arms.n_states + states
    dealt = np.empty_like(actions)
    dealt[np.lexsort((tie_keys, cells))] = actions[np.lexsort((-actions, cells))]
    return dealt
