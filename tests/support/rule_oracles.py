"""Rules by brute force, sharing no code with ours."""

from functools import cache

import numpy as np

from support import joint


def first_clocks(rules):
    """Each arm's periods without an action, and since its last one."""
    return tuple(
        (int(waited), int(waited) if acted else 99)
        for waited, acted in zip(rules.waited, rules.acted_before, strict=True)
    )


def next_clocks(rules, costs, clocks, actions):
    """None if the actions break a rule."""
    for group, most in rules.group_budgets.items():
        if np.take(costs, actions)[rules.groups == group].sum() > most:
            return None
    after = []
    for eligible, (waited, since), action in zip(rules.eligible, clocks, actions, strict=True):
        if action and (not eligible or since < rules.cooldown):
            return None
        watched = eligible and rules.longest_wait is not None
        if not action and watched and waited >= rules.longest_wait:
            return None
        after.append((0, 0) if action else ((waited + 1) * watched, min(since + 1, rules.cooldown)))
    return tuple(after)


def best_value(problem, horizon):
    """[B], by backward induction over the states and the clocks."""
    vectors = joint.feasible_actions(problem)
    chains = [joint.chain(problem, vector) for vector in vectors]

    @cache
    def value(clocks, left):
        best = np.full(len(chains[0][1]), -1e30 if left else 0.0)
        for vector, (moves, rewards) in zip(vectors, chains, strict=True) if left else ():
            if after := next_clocks(problem.rules, problem.costs, clocks, vector):
                best = np.maximum(best, rewards + problem.discount * moves @ value(after, left - 1))
        return best

    return value(first_clocks(problem.rules), horizon)
