"""One period's actions and scores for a model's units, by any method."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from restive._core.checks import checked_choice
from restive._core.problem import Problem
from restive._fitted.expectation import expected_scores, scores_by_wait, state_distribution
from restive._fitted.model import Units
from restive._policies import registry
from restive._policies.base import BeliefPolicy, Policy, TablePolicy
from restive._policies.constrained import choose_within, preferring
from restive._policies.lagrangian import Counts, Start, WaitingTable, lagrangian
from restive._policies.lp_update import LpUpdate
from restive._policies.on_beliefs import OnChain
from restive._policies.selection import Keys
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.wording import quoted

if TYPE_CHECKING:
    from restive._policies.attention.planner import Attention

_BASELINES = ("idle", "random", "round-robin")
METHODS = tuple(name for name in registry.NAMES if name not in _BASELINES)
# A plan is a single decision, so it can afford more than a simulation's many.
_SECONDS = 1.0
_AS_GOOD_AS_CERTAIN = 0.99


class Decision(NamedTuple):
    method: str
    actions: Ints
    scores: Floats
    """[N], the gain of each unit's action, or of its best one if it idles. NaN if unknown."""
    forced: Bools
    """[N], whether the longest wait settled it."""
    notes: tuple[str, ...]


def decide(
    problem: Problem, units: Units, counts: Floats, method: str | Policy, seed: int, tie_keys: Keys
) -> Decision:
    """`counts [K,S]` is the expected number of units in each state."""
    known = (units.last_state >= 0).all() and not units.periods_since_seen.any()
    states = units.last_state if known else None
    policy = _policy(problem, method, seed, Counts(counts) if states is None else states)
    if policy.name == "attention":
        return _decision(
            policy, tie_keys, *_by_network(cast("Attention", policy), units, counts, tie_keys)
        )
    expected = partial(expected_scores, problem.arms, units)
    if isinstance(policy, WaitingTable) and problem.constraints:
        waited, gains = (
            problem.constraints.first_waits.waited,
            np.zeros((len(tie_keys), len(problem.costs))),
        )
        for action in range(1, len(problem.costs)):
            gains[:, action] = scores_by_wait(
                problem.arms, units, counts, policy.by_wait[:, action], waited
            )
        return _decision(policy, tie_keys, _unknown_last(gains), gains)
    return _decision(policy, tie_keys, *_by_table(policy, expected, counts, states, tie_keys))


def decide_on_beliefs(
    problem: Problem, beliefs: Floats, method: str | Policy, seed: int, tie_keys: Keys
) -> Decision:
    """Like `decide`, for hidden arms with `beliefs [N,S]`."""
    policy = _policy(problem, method, seed, beliefs)
    if isinstance(policy, OnChain):
        mixtures = policy.chain.mixtures(beliefs)
        is_exact = mixtures.weights.max(axis=1).min() > _AS_GOOD_AS_CERTAIN
        states = mixtures.heaviest if is_exact else None
        counts = policy.chain.counts(mixtures)
        return _decision(
            policy, tie_keys, *_by_table(policy.inner, mixtures.mean, counts, states, tie_keys)
        )
    gains = cast(BeliefPolicy, policy).advantages_at(beliefs[np.newaxis])
    return _decision(policy, tie_keys, gains[0], gains[0])


def _decision(policy: Policy, tie_keys: Keys, preferences: Floats, gains: Floats) -> Decision:
    """Choose by `preferences`, and score by `gains`. Both are [N,A]."""
    [actions], [forced] = choose_within(policy.problem, preferences[np.newaxis], tie_keys)
    scores = np.where(actions > 0, gains[np.arange(len(gains)), actions], gains[:, 1:].max(axis=1))
    return Decision(policy.name, actions, scores, forced, policy.notes)


def _policy(problem: Problem, method: str | Policy, seed: int, start: Start) -> Policy:
    if isinstance(method, Policy):
        if method.name != "attention":
            raise InputError(
                f"method is a made policy, but only a trained one is taken so. Give the name, "
                f"{quoted(method.name)}."
            )
        return method.for_problem(problem, start)
    checked_choice("method", method, METHODS)
    if method == "optimal" and isinstance(start, Counts):
        raise InputError(
            'The method "optimal" needs every unit\'s state in the planned period, and some are '
            'not known. Use "auto", which carries them forward.'
        )
    options: dict[str, Any] = {"seconds": _SECONDS} if method == "auto" else {}
    if method in registry.TAKE_START:
        options["start"] = start
    return registry.policy(method, problem, seed, **options)


def _by_network(
    policy: "Attention", units: Units, counts: Floats, tie_keys: Keys
) -> tuple[Floats, Floats]:
    arms = policy.problem.arms
    gains = policy.appraise(state_distribution(arms, units, counts))
    group = units.groups_in(arms)
    gains[~np.isin(group, group[units.last_state >= 0]), 1:] = np.nan
    preferences = _unknown_last(gains)
    if policy.settings.variant == "paper" and policy.problem.constraints is None:
        preferences = preferring(policy.select(preferences[np.newaxis], tie_keys)[0], 2)
    return preferences, gains


def _unknown_last(gains: Floats) -> Floats:
    return np.where(np.isnan(gains), -np.inf, gains)


def _by_table(
    policy: Policy,
    expected: Callable[[Floats], Floats],
    counts: Floats,
    states: Ints | None,
    tie_keys: Keys,
) -> tuple[Floats, Floats]:
    """The preferences and gains, [N,A]. `expected` gives each unit's mean of a table [K,S]."""
    problem, arms = policy.problem, policy.problem.arms
    preferences = None
    if isinstance(policy, TablePolicy):
        table = policy.advantages
    elif isinstance(policy, LpUpdate):
        table, preferences = policy.appraise(counts, states, tie_keys)
    else:  # the joint optimum has no score for each unit, so it borrows one
        assert states is not None
        table = lagrangian(problem, 0, start=states).advantages
        if problem.constraints is None:
            actions = _among_equals(policy.act(states), problem, states, tie_keys)
            preferences = preferring(actions, arms.n_actions)
        else:
            [preferences] = policy.preferences(states[np.newaxis], problem.constraints.first_waits)

    gains = np.zeros((arms.n_arms, arms.n_actions))
    for action in range(1, arms.n_actions):
        gains[:, action] = expected(table[:, action])
    return _unknown_last(gains) if preferences is None else preferences, gains


def _among_equals(actions: Ints, problem: Problem, states: Ints, tie_keys: Keys) -> Ints:
    """Deal the actions of arms with the same type and state again, by tie key."""
    cells = problem.arms.type_of * problem.arms.n_states + states
    dealt = np.empty_like(actions)
    dealt[np.lexsort((tie_keys, cells))] = actions[np.lexsort((-actions, cells))]
    return dealt
