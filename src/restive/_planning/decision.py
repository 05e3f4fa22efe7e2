"""One period's actions and scores for a model's units, by any policy."""

import copy
from functools import partial
from typing import NamedTuple

import numpy as np

from restive._core.arms import Arms
from restive._core.checks import checked_choice
from restive._core.problem import Problem
from restive._core.rules import LONGEST_CLOCK, Waits
from restive._fitted.expectation import expected_scores, scores_by_wait, state_distribution
from restive._fitted.units import Units
from restive._policies import affordability, registry
from restive._policies.base import Actor, Policy
from restive._policies.constrained import choose_within
from restive._policies.selection import Budget, Keys
from restive._policies.situation import Counts, Situation, Start
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.wording import quoted


class Decision(NamedTuple):
    """The arrays are [N].

    Attributes:
        scores: That of each unit's action, or of its best one if it idles. NaN if unknown.
        merits: What the list is ranked by: the scores, or without any the policy's preferences.
        forced: Whether the longest wait settled it.
        is_guess: Whether the policy saw likeliest states in place of uncertain ones.
    """

    policy: Policy
    actions: Ints
    scores: Floats
    merits: Floats
    forced: Bools
    is_guess: bool


def decide(
    problem: Problem, units: Units, where: Floats, method: str | Actor, seed: int, tie_keys: Keys
) -> Decision:
    """`where` has the expected units in each state [K,S], or hidden arms' beliefs [N,S]."""
    waits = _waits(problem, units)
    if problem.arms.is_hidden:
        policy = _policy(problem, method, seed, where)
        found = policy.appraise_at(where, waits, tie_keys)
    else:
        situation = _situation(problem.arms, units, where, waits, tie_keys)
        start = Counts(where) if situation.states is None else situation.states
        policy = _policy(problem, method, seed, start)
        found = policy.appraise(situation)
    preferences = np.where(np.isnan(found.preferences), -np.inf, found.preferences)
    [actions], [forced] = choose_within(policy.binding(problem), preferences[np.newaxis], tie_keys)
    table = preferences if found.scores is None else found.scores
    merits = np.where(actions > 0, table[np.arange(len(table)), actions], table[:, 1:].max(axis=1))
    scores = np.full(len(merits), np.nan) if found.scores is None else merits
    return Decision(policy, actions, scores, merits, forced, found.is_guess)


def _situation(arms: Arms, units: Units, counts: Floats, waits: Waits, tie_keys: Keys) -> Situation:
    def mean(table: Floats) -> Floats:
        if table.ndim == 2:
            return expected_scores(arms, units, table)
        return scores_by_wait(arms, units, counts, table, waits.waited)

    is_known = (units.last_state >= 0).all() and not units.periods_since_seen.any()
    states = units.last_state if is_known else None
    distribution = partial(state_distribution, arms, units, counts)
    return Situation(states, counts, mean, distribution, waits, tie_keys)


def _policy(problem: Problem, method: str | Actor, seed: int, start: Start) -> Policy:
    if isinstance(method, str):
        checked_choice("method", method, tuple(registry.METHODS))
    policy = registry.make(method, problem, seed, start, affordability.PLAN_SECONDS)
    own, arms = policy.problem.arms, problem.arms
    if not (
        Budget.of(policy.problem) == Budget.of(problem)
        and (own.rewards.shape, own.is_hidden) == (arms.rewards.shape, arms.is_hidden)
        and (own is arms or np.array_equal(own.type_of, arms.type_of))
        and (own is arms or policy.has_states_of(arms))
    ):
        raise InputError(
            f"The policy {quoted(policy.name)} was made for other arms, or for another budget, "
            f"costs or spend, than this plan's. Make it from model.problem({problem.budget}) "
            "with the plan's options."
        )
    return copy.copy(policy)  # so that a plan does not use up one of its periods


def _waits(problem: Problem, units: Units) -> Waits:
    if problem.constraints:
        return problem.constraints.first_waits
    none = np.zeros(problem.arms.n_arms, np.int32)
    waited = none if units.waited is None else np.minimum(units.waited, LONGEST_CLOCK)
    return Waits(waited.astype(np.int32), none)
