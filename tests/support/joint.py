"""Small problems written out as one explicit Markov decision process, sharing no code with ours."""

from itertools import product

import numpy as np


def all_states(problem):
    """[B,N], every joint state. Values below come in this order."""
    arms = problem.arms
    return np.array(list(product(*map(range, arms.sizes[arms.type_of]))))


def feasible_actions(problem):
    """[V,N], every action vector that the budget allows."""
    arms = problem.arms
    vectors = np.array(list(product(range(arms.n_actions), repeat=arms.n_arms)))
    spent = np.array(problem.costs)[vectors].sum(axis=1)
    return vectors[
        spent == problem.budget if problem.spend == "exactly" else spent <= problem.budget
    ]


def chain(problem, actions):
    """The transitions [B,B] and rewards [B] of taking `actions`, [B,N] or [N]."""
    arms, states = problem.arms, all_states(problem)
    actions = np.broadcast_to(actions, states.shape)
    moves, rewards = np.ones((len(states), len(states))), np.zeros(len(states))
    for arm, arm_type in enumerate(arms.type_of):
        moves *= arms.transitions[arm_type, actions[:, arm], states[:, arm]][:, states[:, arm]]
        rewards += arms.rewards[arm_type, actions[:, arm], states[:, arm]]
    return moves, rewards


def _chain_value(moves, rewards, discount):
    if discount < 1:
        return np.linalg.solve(np.eye(len(moves)) - discount * moves, rewards)
    limit = (np.eye(len(moves)) + moves) / 2  # lazy, so that periodic chains converge too
    for _ in range(45):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit @ rewards


def policy_value(problem, policy, horizon=None):
    """[B], the exact value of a policy whose actions depend on the states alone.

    At a discount of 1 with no horizon, this is the long-run reward per period.
    """
    moves, rewards = chain(problem, policy.act(all_states(problem)))
    if horizon is None:
        return _chain_value(moves, rewards, problem.discount)
    values = np.zeros(len(moves))
    for _ in range(horizon):
        values = rewards + problem.discount * moves @ values
    return values


def _process(problem):
    chains = [chain(problem, vector) for vector in feasible_actions(problem)]
    return map(np.array, zip(*chains, strict=True))


def optimal_value(problem, horizon=None):
    """[B], the best value: by backward induction, policy iteration, or the multichain LP."""
    moves, rewards = _process(problem)
    states = np.arange(rewards.shape[1])
    if horizon is not None:
        values = np.zeros(len(states))
        for _ in range(horizon):
            values = (rewards + problem.discount * moves @ values).max(axis=0)
        return values
    if problem.discount == 1:
        return _best_gain(moves, rewards)
    chosen = rewards.argmax(axis=0)
    while True:
        values = _chain_value(moves[chosen, states], rewards[chosen, states], problem.discount)
        worth = rewards + problem.discount * moves @ values
        better = worth.max(axis=0) > worth[chosen, states] + 1e-14 * abs(values).max()
        if not better.any():
            return values
        chosen = np.where(better, worth.argmax(axis=0), chosen)


def _best_gain(moves, rewards):
    """The least g with g >= Pg and g + h >= r + Ph for every action (Puterman, section 9.3)."""
    from scipy.optimize import linprog

    size = rewards.shape[1]
    drift = (moves - np.eye(size)).reshape(-1, size)
    stay = np.tile(np.eye(size), (len(moves), 1))
    rows = np.block([[drift, 0 * drift], [-stay, drift]])
    limits = np.concatenate([np.zeros(len(drift)), -rewards.ravel()])
    solved = linprog(np.repeat([1, 0], size), rows, limits, bounds=(None, None))
    assert solved.success, solved.message
    return solved.x[:size]
