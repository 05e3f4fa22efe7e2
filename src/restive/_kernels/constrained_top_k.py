"""Acting on the best arms that a programme's rules allow, and keeping their clocks."""

from typing import NamedTuple

import numpy as np

from restive._kernels.compiling import kernel, step
from restive._kernels.simd.lanes import WIDTH
from restive._kernels.simd.masks import Shorts
from restive._kernels.top_k import edge_of, mark_best
from restive._runtime.arrays import Ints


class RuleArrays(NamedTuple):
    """What stays the same from one choice to the next."""

    longest_waits: Shorts  # [N], or -1 for an arm that is not eligible
    longest_wait: int
    members: Shorts  # [N], the arms, group by group
    group_starts: Ints  # [G+1], places in `members`
    member_ties: Shorts  # [N], by place: from 1 to the size of the group
    tie_ranks: Shorts  # [N], by arm: from 1 to N
    exactly: bool


class Priorities(NamedTuple):
    """A policy's ranks, from 1 to `top_rank`. Higher is better."""

    table: Shorts  # [cells]; empty if `cells` holds the ranks themselves
    actions: Shorts  # [cells], each cell's best action; empty if there is only one
    first_cells: Shorts  # [N], added to `cells`
    cells: Shorts  # [B,N]
    top_rank: int
    worthless: int  # the highest rank at which acting does not pay


class Quotas(NamedTuple):
    """Numbers of arms, for one period."""

    early: Ints  # [B,G], to serve before their own waits run out
    most: Ints  # [B,G]
    total: int


@kernel
def act_within(
    book: RuleArrays,
    priorities: Priorities,
    quotas: Quotas,
    waited: Shorts,
    resting: Shorts,
    space: Shorts,
    actions: Shorts,
    forced: Shorts,
) -> int:
    """Fill `actions [B,N]`, and `forced` if it has rows. Returns the fewest arms that a run took.

    `space` has two rows of zeros, padded to whole groups of sixteen.
    """
    (runs, arms), due = actions.shape, priorities.top_rank + 1
    worthless, fewest = np.int32(0 if book.exactly else priorities.worthless), actions.shape[1]
    row, part, longest_waits = space[0], space[1], book.longest_waits
    for run in range(runs):
        cells, waits, rests, taken = priorities.cells[run], waited[run], resting[run], actions[run]
        if len(priorities.table):
            for arm in range(arms):
                row[arm] = priorities.table[np.uint32(priorities.first_cells[arm] + cells[arm])]
        else:
            for arm in range(arms):
                row[arm] = cells[arm]
        for arm in range(arms):
            rank = np.int32(due) if waits[arm] >= longest_waits[arm] else row[arm]
            row[arm] = rank if (longest_waits[arm] >= 0) & (rests[arm] == 0) else np.int32(0)
        for group in range(quotas.early.shape[1]):
            if quotas.early[run, group] > 0:
                _bring_forward(book, group, quotas.early[run, group], due, waits, row, part)
        for arm in range(arms if len(forced) else 0):
            forced[run, arm] = row[arm] == np.int32(due)
        for arm in range(arms):
            row[arm] = row[arm] if row[arm] > worthless else np.int32(0)
        for group in range(quotas.most.shape[1]):
            if quotas.most[run, group] < quotas.total:
                _keep_best(book, group, quotas.most[run, group], due, row, part)
        mark_best(row, book.tie_ranks, due, quotas.total, taken)
        count = np.int32(0)
        for arm in range(arms):
            count = np.int32(count + taken[arm])
        fewest = min(fewest, int(count))
        for arm in range(arms if len(priorities.actions) else 0):
            taken[arm] *= priorities.actions[np.uint32(priorities.first_cells[arm] + cells[arm])]
    return int(fewest)


@step
def _group(book: RuleArrays, group: int, part: Shorts) -> tuple[Shorts, Shorts, Shorts]:
    """A group's arms, their tie ranks, and room for their ranks with the padding cleared."""
    start, stop = book.group_starts[group], book.group_starts[group + 1]
    ranks = part[: (stop - start + WIDTH - 1) // WIDTH * WIDTH]
    for place in range(stop - start, len(ranks)):
        ranks[place] = 0
    return book.members[start:stop], book.member_ties[start:stop], ranks


@step
def _bring_forward(
    book: RuleArrays, group: int, count: int, due: int, waits: Shorts, row: Shorts, part: Shorts
) -> None:
    """Give the rank `due` to `count` more of a group: the longest-waiting, then the best."""
    members, ties, ranks = _group(book, group, part)
    for place in range(len(members)):
        arm = np.uint32(members[place])
        ranks[place] = (waits[arm] + 1) * ((row[arm] > 0) & (row[arm] < due))
    edge, tied = edge_of(ranks, book.longest_wait, count)
    for place in range(len(members)):
        own, is_level = row[np.uint32(members[place])], tied & (ranks[place] == edge - 1)
        ranks[place] = due if ranks[place] >= edge else own * is_level
    mark_best(ranks, ties, due, count, ranks[: len(members)])
    for place in range(len(members)):
        if ranks[place]:
            row[np.uint32(members[place])] = due


@step
def _keep_best(
    book: RuleArrays, group: int, count: int, due: int, row: Shorts, part: Shorts
) -> None:
    members, ties, ranks = _group(book, group, part)
    for place in range(len(members)):
        ranks[place] = row[np.uint32(members[place])]
    mark_best(ranks, ties, due, count, ranks[: len(members)])
    for place in range(len(members)):
        row[np.uint32(members[place])] *= ranks[place]


@kernel
def tick(actions: Shorts, cooldown: int, waited: Shorts, resting: Shorts) -> None:
    """Move the clocks, all [B,N], past one period."""
    rest, zero, one = np.int32(cooldown), np.int32(0), np.int32(1)
    for run in range(len(actions)):
        taken, waits, rests = actions[run], waited[run], resting[run]
        for arm in range(len(taken)):
            waits[arm] = zero if taken[arm] else np.int32(waits[arm] + one)
        for arm in range(len(taken)):
            rests[arm] = rest if taken[arm] else max(np.int32(rests[arm] - one), zero)


@kernel
def tally(clocks: Shorts, origin: int, sign: int, rows: Shorts, counts: Ints) -> None:
    """Add each arm to `counts[run, rows[arm], origin + sign * clock]`, clipped to the columns."""
    width = counts.shape[2]
    for run in range(len(clocks)):
        own, cells = clocks[run], counts[run]
        for arm in range(len(own)):
            column = min(max(origin + sign * own[arm], 0), width - 1)
            cells[np.uint32(rows[arm]), np.uint32(column)] += 1
