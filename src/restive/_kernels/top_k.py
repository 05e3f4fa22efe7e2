"""Acting on the best arms by a fixed table, without sorting.

The table's cells are ranked beforehand. The edge of the budget is then a rank, found by bisection
with one count over the arms for each step, and counting takes sixteen arms at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from restive._kernels.compiling import kernel, step
from restive._kernels.simd.lanes import WIDTH
from restive._kernels.simd.masks import Shorts, at_least, count_bits
from restive._kernels.streams import Word, period_key, word_at
from restive._runtime.arrays import Ints

_RANDOM_BITS = 30
TOP_RANDOM_RANK = 2**_RANDOM_BITS
_MOST_SHARED_RANK = 2**31 // WIDTH - 2  # leaves room for a tie rank in the same integer


class Ranking(NamedTuple):
    """Higher ranks are better, equal scores share one, and rank 0 is never acted on."""

    ranks: Shorts  # [cells]
    actions: Shorts  # [cells], each cell's best action; empty if there is only one
    top_rank: int
    tie_ranks: Shorts  # [N], from 1 to N
    quota: int  # how many arms to act on


def new_ranks(runs: int, arms: int) -> Shorts:
    """Working space, with rows padded to whole groups of sixteen."""
    return np.zeros((runs if arms <= WIDTH else 1, -(-arms // WIDTH) * WIDTH), np.int32)


@step
def act_on_best(
    ranking: Ranking, first_cells: Shorts, states: Shorts, ranks: Shorts, actions: Shorts
) -> None:
    """Fill the first rows of `actions` for `states [B,N]`."""
    (runs, arms), (table, best_actions, top_rank, tie_ranks, quota) = states.shape, ranking
    if arms <= WIDTH and top_rank < _MOST_SHARED_RANK:
        # One comparison covers all arms, so each can count its betters, and nothing branches.
        for run in range(runs):
            for arm in range(arms):
                cell = np.uint32(first_cells[arm] + states[run, arm])
                ranks[run, arm] = table[cell] * WIDTH + tie_ranks[arm]
        for run in range(runs):
            row = ranks[run]
            for arm in range(arms):
                place = count_bits(at_least(row, 0, row[arm]))
                actions[run, arm] = (row[arm] > WIDTH) & (place <= quota)
    else:
        row = ranks[0]
        for run in range(runs):
            for arm in range(arms):
                row[arm] = table[np.uint32(first_cells[arm] + states[run, arm])]
            mark_best(row, tie_ranks, top_rank, quota, actions[run])
    for run in range(runs if len(best_actions) else 0):
        for arm in range(arms):
            actions[run, arm] *= best_actions[np.uint32(first_cells[arm] + states[run, arm])]


@kernel
def act_at_random(
    key: Word, first_run: int, period: int, ranking: Ranking, ranks: Shorts, actions: Ints
) -> None:
    """Fill `actions [B,N]` with ones for the ranking's quota of arms, by random ranks instead."""
    row = ranks[0]
    for run in range(len(actions)):
        _draw_ranks(period_key(key, first_run + run, period), row[: actions.shape[1]])
        mark_best(row, ranking.tie_ranks, TOP_RANDOM_RANK, ranking.quota, actions[run])


@kernel
def rank_at_random(key: Word, period: int, ranks: Shorts) -> None:
    """Fill `ranks [B,N]` with those that `act_at_random` goes by."""
    for run in range(len(ranks)):
        _draw_ranks(period_key(key, run, period), ranks[run])


@step
def _draw_ranks(key: Word, ranks: Shorts) -> None:
    for arm in range(len(ranks)):
        ranks[arm] = 1 + np.int64(word_at(key, arm) >> np.uint64(64 - _RANDOM_BITS))


@step
def mark_best(ranks: Shorts, tie_ranks: Shorts, top_rank: int, quota: int, marks: Any) -> None:
    edge, tied = edge_of(ranks, top_rank, quota)
    if tied:
        top, above, level = np.int32(len(marks) + 1), np.int32(edge), np.int32(edge - 1)
        for arm in range(len(marks)):
            rank, tie_rank = ranks[arm], tie_ranks[arm]
            ranks[arm] = top if rank >= above else tie_rank if rank == level else np.int32(0)
        edge, _ = edge_of(ranks, len(marks) + 1, quota)
    for arm in range(len(marks)):
        marks[arm] = ranks[arm] >= np.int32(edge)


@step
def edge_of(ranks: Shorts, top_rank: int, quota: int) -> tuple[int, bool]:
    """A rank that at most `quota` arms reach, and whether those just below tie for the rest."""
    low, high = 0, top_rank + 1
    while high - low > 1:
        middle, count = (low + high) >> 1, 0
        for group in range(len(ranks) // WIDTH):
            count += count_bits(at_least(ranks, group * WIDTH, middle))
        if count == quota:
            return middle, False
        low, high = (middle, high) if count > quota else (low, middle)
    return high, low > 0
