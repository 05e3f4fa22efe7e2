"""Hidden arms by brute force, sharing no code with ours."""

from functools import cache
from itertools import product

import numpy as np

import restive as rs


def random_arms(rng, sizes, symbols=2, actions=2, *, silent_idle=False, **options):
    moves = [rng.dirichlet(np.full(size, 0.5), (actions, size)) for size in sizes]
    signals = [rng.dirichlet(np.full(symbols, 0.5), (actions, size)) for size in sizes]
    for each in signals if silent_idle else ():
        each[0] = 0
    rewards = [rng.random((actions, size)) for size in sizes]
    return rs.Arms(moves, rewards, emissions=signals, **options)


def outcomes(arms, arm, action, belief):
    """Each (chance, next belief) that an action can lead to."""
    kind = arms.type_of[arm]
    moves, signals = arms.transitions[kind, action], arms.emissions[kind, action]
    if not signals.any():
        return [(1.0, belief @ moves)]
    if arms.emitted_by == "next":
        joints = [(belief @ moves) * column for column in signals.T]
    else:
        joints = [(belief * column) @ moves for column in signals.T]
    return [(joint.sum(), joint / joint.sum()) for joint in joints if joint.sum() > 0]


def tree_value(problem, start, horizon, policy=None):
    """The exact value of a policy over `horizon` periods, or by default the best one."""
    arms = problem.arms
    vectors = np.array(list(product(range(arms.n_actions), repeat=arms.n_arms)))
    spent = np.array(problem.costs)[vectors].sum(axis=1)
    allowed = spent == problem.budget if problem.spend == "exactly" else spent <= problem.budget

    @cache
    def value(key, left):
        beliefs = np.frombuffer(key).reshape(arms.n_arms, -1)
        choices = vectors[allowed] if policy is None else [policy.act(beliefs)]
        return max(worth(beliefs, actions, left) for actions in choices)

    def worth(beliefs, actions, left):
        now = (arms.rewards[arms.type_of, actions] * beliefs).sum()
        each = [outcomes(arms, arm, actions[arm], beliefs[arm]) for arm in range(arms.n_arms)]
        for branch in product(*each) if left > 1 else ():
            chances, after = zip(*branch, strict=True)
            now += problem.discount * np.prod(chances) * value(np.array(after).tobytes(), left - 1)
        return now

    return value(np.array(start, float).tobytes(), horizon)
