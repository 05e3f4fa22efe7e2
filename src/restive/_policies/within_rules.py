"""Choosing actions when a problem has rules beside its budget."""

import numpy as np

from restive._kernels.arrays import Bools, Floats, Ints
from restive._kernels.masks import Shorts
from restive._kernels.threads import map_ranges
from restive._model.conflicts import places_of
from restive._model.deadlines import deadlines, due_by, forced_counts
from restive._model.errors import InputError
from restive._model.problem import Problem
from restive._model.rules import Limits, Waits
from restive._policies.selection import (
    MOST_ARMS_AT_ONCE,
    Keys,
    Purse,
    among_best,
    choose,
    has_one_cost,
)


def choose_within(
    problem: Problem, advantages: Floats, tie_keys: Keys, waits: Waits | None = None
) -> tuple[Ints, Bools]:
    """Like `choose`, but keeping to the rules; and [B,N], the arms that a longest wait forced.

    `waits` are by default those at the start. Arms that are due come first, then the best of the
    rest that are allowed, as far as their groups' budgets go.
    """
    if (limits := problem.limits) is None:
        return choose(problem, advantages, tie_keys), np.zeros(advantages.shape[:2], bool)
    shape = advantages.shape[:2]
    actions, forced = np.empty(shape, np.int64), np.empty(shape, bool)
    waited, resting = (np.broadcast_to(each, shape) for each in waits or limits.first_waits)
    together = max(MOST_ARMS_AT_ONCE // shape[1], 1)

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, together):
            part = slice(first, min(first + together, stop))
            own = Waits(waited[part], resting[part])
            actions[part], forced[part] = _chosen(problem, limits, advantages[part], tie_keys, own)

    map_ranges(fill, shape[0], work_each=40 * shape[1])
    return actions, forced


def _chosen(
    problem: Problem, limits: Limits, advantages: Floats, tie_keys: Keys, waits: Waits
) -> tuple[Ints, Bools]:
    allowed, left, worth = limits.allowed(waits), deadlines(limits, waits), _within_one(advantages)
    forced = np.zeros(allowed.shape, bool)
    if limits.longest_wait is not None:
        urgency = np.where(allowed, worth[..., 1:].max(axis=-1) / 4 - left, -np.inf)
        forced = allowed & _forced(problem, limits, left, urgency, tie_keys)
    # More than other arms could gain from one unit of the budget, however they were rearranged.
    most = 8.0 * max(problem.costs)
    worth[..., 1:] += np.where(allowed, forced * most**2, -np.inf)[..., np.newaxis]
    _keep_to_group_budgets(problem, limits, worth, tie_keys, most)
    actions = choose(problem, worth, tie_keys)
    runs, arms = np.nonzero(actions)
    if np.isneginf(worth[runs, arms, actions[runs, arms]]).any():
        raise InputError(
            f"Spending exactly {problem.budget:,} conflicts with the rules: too few units are free "
            'of their cooldown within the groups\' budgets. Lower the budget, or spend "at-most".'
        )
    if ((left == 0) & (actions == 0)).any():
        raise InputError(
            f"The longest wait of {limits.longest_wait:,} conflicts with the cooldown and the "
            "budgets: a unit that is due cannot be served. Lengthen the wait."
        )
    return actions, forced


def preferring(actions: Ints | Shorts, width: int) -> Floats:
    """Advantages [B,N,A] under which just these actions are worth taking."""
    advantages = np.where(actions[..., np.newaxis] == np.arange(width), 1.0, -1.0)
    advantages[..., 0] = 0
    return advantages


def _within_one(advantages: Floats) -> Floats:
    """A copy in the same order, within ±1. Scaling by a power of two keeps every tie."""
    largest = abs(advantages).max(initial=0, where=np.isfinite(advantages))
    scaled: Floats = np.ldexp(advantages, -1 - np.frexp(largest)[1])
    return scaled.clip(-1, 1, out=scaled)


def _forced(problem: Problem, limits: Limits, left: Ints, urgency: Floats, tie_keys: Keys) -> Bools:
    """In each group, as many as must be served: the earliest deadlines, then the best scores."""
    forced = np.zeros(left.shape, bool)
    places, group_places = places_of(limits, problem.budget, problem.costs)
    counts = forced_counts(due_by(limits, left, places, group_places), places, group_places)
    for group in np.flatnonzero(counts.any(axis=0)):
        members = np.flatnonzero(limits.group_of == group)
        for count in np.unique(counts[:, group]).tolist():
            place = np.ix_(counts[:, group] == count, members)
            purse = Purse(count, "exactly", (0, 1))
            forced[place] = among_best(purse, urgency[place], tie_keys[members])
    return forced


def _keep_to_group_budgets(
    problem: Problem, limits: Limits, worth: Floats, tie_keys: Keys, most: float
) -> None:
    """Let each group choose within its own budget, and rule out whatever would cost more."""
    costs = np.array(problem.costs)
    for group in np.flatnonzero(limits.group_budgets < problem.budget):
        if not len(members := np.flatnonzero(limits.group_of == group)):
            continue
        own, keys, budget = (
            worth.take(members, axis=1),
            tie_keys[members],
            int(limits.group_budgets[group]),
        )
        if problem.spend == "exactly" and not has_one_cost(problem):  # as near to it as can be
            chosen = choose(Purse(budget, "at-most", problem.costs), own + costs * most, keys)
        else:
            chosen = choose(Purse(budget, problem.spend, problem.costs), own, keys)
        for action in range(1, len(costs)):
            worth[:, members, action] = np.where(
                costs[chosen] < costs[action], -np.inf, own[..., action]
            )
