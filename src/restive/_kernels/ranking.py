"""Acting on the best arms by a fixed table, without sorting.

The table's cells are ranked beforehand. The edge of the budget is then a rank, found by bisection
with one count over the arms for each step, and counting takes sixteen arms at a time.
"""

from typing import NamedTuple

import numpy as np

from restive._kernels.compiling import step
from restive._kernels.lanes import WIDTH
from restive._kernels.masks import Shorts, at_least, count_bits


class Ranking(NamedTuple):
    """Higher ranks are better, equal scores share one, and rank 0 is never acted on."""

    ranks: Shorts  # [cells]
    actions: Shorts  # [cells], each cell's best action; empty if there is only one
    top_rank: int
    tie_ranks: Shorts  # [N], from 1 to N
    quota: int  # how many arms to act on


def new_ranks(arms: int) -> Shorts:
    """Working space for `act_on_best`."""
    return np.zeros(-(-arms // WIDTH) * WIDTH, np.int32)


@step
def act_on_best(
    ranking: Ranking, first_cells: Shorts, states: Shorts, ranks: Shorts, actions: Shorts
) -> None:
    arms, table, tie_ranks = len(states), ranking.ranks, ranking.tie_ranks
    for arm in range(arms):
        ranks[arm] = table[np.uint32(first_cells[arm] + states[arm])]
    edge, tied = _edge(ranks, ranking.top_rank, ranking.quota)
    if tied:
        for arm in range(arms):
            rank, tie_rank = ranks[arm], tie_ranks[arm]
            ranks[arm] = arms + 1 if rank >= edge else tie_rank if rank == edge - 1 else 0
        edge, _ = _edge(ranks, arms + 1, ranking.quota)
    for arm in range(arms):
        actions[arm] = ranks[arm] >= np.int32(edge)
    if len(ranking.actions):
        for arm in range(arms):
            actions[arm] *= ranking.actions[np.uint32(first_cells[arm] + states[arm])]


@step
def _edge(ranks: Shorts, top_rank: int, quota: int) -> tuple[int, bool]:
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
