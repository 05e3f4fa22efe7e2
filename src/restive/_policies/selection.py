"""From scores to actions. Budget and ties are settled here and nowhere else."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from restive._core.problem import Problem, Spend, fewest_actions
from restive._core.stacking import whole_numbers
from restive._kernels.knapsack import Knapsack, new_space, pack
from restive._kernels.simd.masks import Shorts
from restive._kernels.top_k import Ranking
from restive._runtime.arrays import Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.threads import map_ranges

Keys = NDArray[np.uint64]

_MOST_KNAPSACK_CELLS = 1_000_000
MOST_ARMS_AT_ONCE = 65_536


class Budget(NamedTuple):
    """The part of a problem that choosing needs."""

    budget: int
    spend: Spend
    costs: Sequence[int]

    @classmethod
    def of(cls, problem: Problem) -> "Budget":
        return cls(problem.budget, problem.spend, tuple(problem.costs))


def choose(problem: Problem | Budget, advantages: Floats, tie_keys: Keys) -> Ints:
    """The actions [B,N] with the greatest total advantage that the budget allows.

    Args:
        problem: Gives the budget, the costs and the rule for spending.
        advantages: [B,N,A], each action's gain over idling. They may be infinite. An at-most
            budget goes only to positive ones.
        tie_keys: [N]. Equal scores go to the arm with the lower key.

    Where costs differ this is a knapsack problem. It is solved exactly if the costs are small or
    the arms times the budget are, and otherwise greedily with the leftover filled.
    """
    if np.isnan(advantages).any():
        raise InputError("An advantage is NaN, so the arms cannot be ranked. Give numbers.")
    runs, arms, width = advantages.shape
    actions = np.empty((runs, arms), np.int64)
    if has_one_cost(problem):

        def fill(start: int, stop: int) -> None:
            together = max(MOST_ARMS_AT_ONCE // arms, 1)  # so that temporaries stay in cache
            for first in range(start, stop, together):
                part = slice(first, min(first + together, stop))
                scores, best = best_actions(advantages[part])
                np.multiply(_among_best(problem, scores, tie_keys), best, out=actions[part])

        map_ranges(fill, runs, work_each=5 * arms)
        return actions

    knapsack = new_knapsack(problem, tie_keys)

    def fill_packed(start: int, stop: int) -> None:
        table = frozen(np.ascontiguousarray(advantages[start:stop], float).reshape(-1, width))
        cells = np.arange(len(table), dtype=np.int32).reshape(-1, arms)
        pack(knapsack, new_space(knapsack), table, cells, cells)
        actions[start:stop] = cells

    map_ranges(fill_packed, runs, work_each=packing_work(knapsack))
    return actions


def checked_actions(
    problem: Problem, given: ArrayLike | None, runs: int, period: int, first_run: int = 0
) -> Shorts:
    """A copy of the actions [runs,N], if each exists and each run keeps to the budget."""
    shape, width = (runs, problem.arms.n_arms), problem.arms.n_actions
    if given is None:
        raise InputError(f"Period {period}: act returned None. Return actions of shape {shape}.")
    actions = whole_numbers(f"Period {period}: the result of act", given)
    if actions.shape != shape:
        raise InputError(
            f"Period {period}: act returned shape {actions.shape}. Return one action for each "
            f"run and arm, in the shape of the states, {shape}."
        )
    if actions.view(np.uint64).max() >= width:  # negative actions count as huge
        run, arm = np.argwhere((actions < 0) | (actions >= width))[0]
        raise InputError(
            f"Period {period}, run {first_run + run}: the policy gave arm {arm} action "
            f"{actions[run, arm]}. Use an action from 0 to {width - 1}."
        )
    costs = np.array(problem.costs)
    spent = actions.sum(axis=1) * costs[1] if width == 2 else costs.take(actions).sum(axis=1)
    exactly = problem.spend == "exactly"
    for run in np.flatnonzero(spent != problem.budget if exactly else spent > problem.budget)[:1]:
        raise InputError(
            f"Period {period}, run {first_run + run}: the policy spent {spent[run]:,}, but the "
            f"budget is {'exactly' if exactly else 'at most'} {problem.budget:,}. Act on "
            f"{'fewer' if spent[run] > problem.budget else 'more'} arms, or change the budget."
        )
    return actions.astype(np.int32)


def new_tie_keys(problem: Problem, seed: int) -> Keys:
    return frozen(np.random.PCG64(seed).random_raw(problem.arms.n_arms))


def has_one_cost(problem: Problem | Budget) -> bool:
    """Whether the budget is simply a number of arms."""
    return len(set(problem.costs[1:])) == 1


def new_ranking(problem: Problem, table: Floats, tie_keys: Keys) -> Ranking:
    """Rank the rows of `table [cells,A]`, so that the compiled loop acts as `choose` would."""
    scores, best = best_actions(table)
    wanted = _worth_acting(problem, scores)
    distinct, ranks = np.unique(scores[wanted], return_inverse=True)
    all_ranks = np.zeros(len(scores), np.int32)
    all_ranks[wanted] = ranks + 1
    actions = np.array([] if isinstance(best, int) else best, np.int32)
    return Ranking(all_ranks, actions, len(distinct), tie_ranks_of(tie_keys), quota(problem))


def new_knapsack(problem: Problem | Budget, tie_keys: Keys) -> Knapsack:
    """The budget in its largest whole unit, with as large a core as is useful and affordable."""
    unit, arms, exactly = math.gcd(*problem.costs), len(tie_keys), problem.spend == "exactly"
    costs = tuple(cost // unit for cost in problem.costs)
    dearest, changes = max(costs), len(costs) * (len(costs) - 1)
    budget = min(problem.budget // unit, arms * dearest)
    affordable = max(
        _MOST_KNAPSACK_CELLS // (budget + 1), math.isqrt(_MOST_KNAPSACK_CELLS // dearest)
    )
    core_size = min(arms, 2 * dearest * changes, affordable)
    depth = 0 if core_size == arms else -(-core_size // changes)
    fewest = fewest_actions(costs, min(budget, dearest * (dearest + 1)) if exactly else 0)
    places = arms - tie_ranks_of(tie_keys)
    return Knapsack(np.array(costs), budget, exactly, places, depth, core_size, fewest)


def packing_work(knapsack: Knapsack) -> float:
    """Rough nanoseconds for one choice."""
    amounts = min(knapsack.budget, knapsack.core_size * int(knapsack.costs.max()))
    return len(knapsack.costs) * (20 * len(knapsack.places) + knapsack.core_size * amounts / 2)


def quota(problem: Problem) -> int:
    """How many arms can be acted on, where every action costs the same."""
    return min(problem.budget // problem.costs[1], problem.arms.n_arms)


def tie_ranks_of(tie_keys: Keys) -> Shorts:
    """From 1 to N, and highest for the lowest key."""
    tie_ranks = np.empty(len(tie_keys), np.int32)
    tie_ranks[np.argsort(tie_keys)] = np.arange(len(tie_keys), 0, -1)
    return tie_ranks


def _worth_acting(problem: Problem | Budget, scores: Floats) -> NDArray[np.bool_]:
    return np.ones(scores.shape, bool) if problem.spend == "exactly" else scores > 0


def best_actions(advantages: Floats) -> tuple[Floats, Ints | int]:
    """The best advantage among actions other than idle, and the first action that has it."""
    scores: Floats = np.ascontiguousarray(advantages[..., 1])
    best: Ints | int = 1
    for action in range(2, advantages.shape[-1]):
        best = np.where(advantages[..., action] > scores, action, best)
        scores = np.maximum(scores, advantages[..., action])
    return scores, best


def _among_best(problem: Problem | Budget, scores: Floats, tie_keys: Keys) -> NDArray[np.bool_]:
    """Which arms to act on, in each row of `scores [B,N]`."""
    most = min(problem.budget // problem.costs[1], scores.shape[1])
    if most == 0:
        return np.zeros(scores.shape, bool)
    edge = np.partition(scores, -most, axis=1)[:, -most, np.newaxis]
    chosen = (scores >= edge) & _worth_acting(problem, scores)
    surplus = np.count_nonzero(chosen, axis=1) - most
    if len(crowded := np.flatnonzero(surplus > 0)):
        rows, arms = np.nonzero(scores[crowded] == edge[crowded])
        queue = np.lexsort((tie_keys[arms], rows))
        from_last = np.searchsorted(rows, rows, "right") - np.arange(len(rows))
        dropped = queue[from_last <= surplus[crowded[rows]]]
        chosen[crowded[rows[dropped]], arms[dropped]] = False
    return chosen
