"""A timetable that proves that rules can hold together, where counting alone does not.

It says how many arms of each group get each action in each period. A group can follow it for ever,
serving the longest-waiting of its free arms, just if

- by each period it has no more turns than arms out of their cooldown, and no fewer than are due;
- arms that are resting now find turns between the ends of their cooldowns and their deadlines;
- any cooldown + 1 periods hold at most one turn an arm, and any longest wait + 1 at least one.

Policies need not follow it. They only have to leave it possible.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from restive._core.deadlines import due_within, free_within
from restive._core.rules import Constraints, Timetable
from restive._runtime.arrays import Ints, frozen
from restive._runtime.threads import interruptibly

# With one price the program is close to a flow. With several it is a knapsack in every period.
_MOST_CELLS, _MOST_CELLS_WITH_PRICES, _MOST_NODES = 20_000, 400, 500


class UnsettledError(Exception):
    """The search is too large to tell whether there is a timetable."""


class _Facts(NamedTuple):
    """All that a timetable depends on. `free` and `due` are [periods][G] running totals of arms."""

    budget: int
    exactly: bool
    group_budgets: tuple[int, ...]
    free: tuple[tuple[int, ...], ...]
    due: tuple[tuple[int, ...], ...]


class _Shape(NamedTuple):
    lead: int
    cycle: int
    prices: tuple[int, ...]
    least_share: float = 0
    """Of a group's arms, to be served in every period."""


def find_timetable(
    constraints: Constraints, budget: int, costs: Sequence[int], *, exactly: bool
) -> Timetable | None:
    rest = constraints.cooldown + 1
    wait = 0 if constraints.longest_wait is None else constraints.longest_wait + 1
    if max(rest, wait) * len(constraints.group_budgets) > _MOST_CELLS:
        raise UnsettledError
    free = free_within(constraints, constraints.first_waits, rest)[0].T.tolist()
    due = due_within(constraints, constraints.first_waits, wait)[0].T.tolist() if wait else []
    budgets = tuple(constraints.group_budgets.tolist())
    facts = _Facts(budget, exactly, budgets, (*map(tuple, free),), (*map(tuple, due),))
    found, is_settled = _first_found(facts, tuple(sorted(set(costs[1:]))))
    if not is_settled:
        raise UnsettledError
    return found


@lru_cache(maxsize=32)  # a comparison poses the same rules again for each draw of the model
def _first_found(facts: _Facts, prices: tuple[int, ...]) -> tuple[Timetable | None, bool]:
    """The timetable if there is one, and whether the search could tell."""
    for shape in _shapes(facts, prices):
        if not _fits(facts, shape):
            return None, False
        found = interruptibly(partial(_solve, facts, shape))
        if found.x is not None:
            totals = np.rint(found.x).astype(np.int64).reshape(shape.lead + shape.cycle, -1)
            turns = np.diff(totals, axis=0, prepend=0).reshape(len(totals), -1, len(shape.prices))
            return Timetable(frozen(turns), shape.prices, shape.lead, facts.exactly), True
        if found.status != 2:  # 2 is "infeasible"
            return None, False
    return None, True


def _fits(facts: _Facts, shape: _Shape) -> bool:
    cells = (shape.lead + shape.cycle) * len(facts.group_budgets) * len(shape.prices)
    return cells <= (_MOST_CELLS if len(shape.prices) == 1 else _MOST_CELLS_WITH_PRICES)


def _shapes(facts: _Facts, prices: tuple[int, ...]) -> Iterator[_Shape]:
    """The quickest to search come first."""
    rest, wait = len(facts.free), len(facts.due)
    if facts.exactly:
        # A steady one, with turns to spare for the longest wait and arms to spare for the cooldown.
        places = facts.budget // prices[0] / sum(facts.free[-1])
        yield _Shape(0, 1, prices, min(0.9 * places, (rest * wait) ** -0.5) if wait else 0)
    yield _Shape(0, wait or rest, prices[:1])
    if facts.exactly and len(prices) > 1:
        yield _Shape(0, wait or rest, prices)
    # Otherwise one turn for each arm will do, and that round can be repeated.
    if facts.exactly and wait:
        yield _Shape(wait, wait, prices)
        cycles = sorted({*range(rest, wait)[:4], math.lcm(wait, rest)} - {wait})
        # These seldom succeed where that failed, so one that is too large leaves no real doubt.
        yield from filter(partial(_fits, facts), (_Shape(wait, each, prices) for each in cycles))


def _solve(facts: _Facts, shape: _Shape) -> Any:
    """An integer program in the running totals of turns, [periods,G,prices]."""
    from scipy import optimize, sparse

    def rows(spans: Any, by_group: Any, by_price: Any, low: Any, high: Any) -> Any:
        by_price = np.atleast_2d(by_price)
        matrix = sparse.kron(spans, sparse.kron(by_group, sparse.coo_array(by_price)))
        size = (spans.shape[0], by_group.shape[0] * len(by_price))
        ends = (np.broadcast_to(end, size).ravel() for end in (low, high))
        return optimize.LinearConstraint(matrix, *ends)

    periods, prices, sizes = np.arange(shape.lead + shape.cycle), shape.prices, facts.free[-1]
    each, per_group = _between(shape, periods, periods + 1), sparse.eye_array(len(sizes))
    constraints = [
        rows(each, per_group, np.eye(len(prices)), 0, np.inf),
        rows(each, per_group, prices, 0, facts.group_budgets),
        rows(each, np.ones((1, len(sizes))), prices, facts.budget * facts.exactly, facts.budget),
        *(
            rows(spans, per_group, np.ones(len(prices)), *ends)
            for spans, *ends in _turns(facts, shape)
        ),
    ]
    # Few turns, late ones, and those of large groups leave the policies the most freedom.
    weights = np.ones((len(periods), len(sizes), len(prices)))
    if facts.exactly:
        weights *= (max(sizes) / np.maximum(sizes, 1))[:, np.newaxis]
    return optimize.milp(
        weights.ravel(),
        constraints=constraints,
        integrality=np.ones(weights.size, int),
        options={"node_limit": _MOST_NODES, "mip_rel_gap": 0.5 * facts.exactly},
    )


def _turns(facts: _Facts, shape: _Shape) -> list[tuple[Any, Any, Any]]:
    """Spans of periods, with the fewest and the most turns [spans,G] that they may hold."""
    free, rest, wait = np.array(facts.free), len(facts.free), len(facts.due)
    starts, sizes = np.arange(shape.lead + shape.cycle), free[-1]
    spans: list[tuple[Any, Any, Any, Any]] = [(0, np.arange(rest) + 1, 0, free)]
    if shape.least_share:
        places = np.array(facts.group_budgets) // shape.prices[0]
        spans.append(
            (starts, starts + 1, np.minimum(sizes * shape.least_share // 1, places), sizes)
        )
    if facts.exactly:
        spans.append((starts, starts + rest, 0, sizes))
    if wait:
        ends = np.flatnonzero(np.diff(free.sum(axis=1))) + 1
        early, late = (ends[each] for each in np.triu_indices(len(ends)))
        spans += [
            (0, np.arange(wait) + 1, facts.due, np.inf),
            (starts, starts + wait, sizes, np.inf),
            (early, late + wait - rest + 1, free[late] - free[early - 1], np.inf),
        ]
    return [(_between(shape, *span[:2]), *span[2:]) for span in spans if len(span[1])]


def _between(shape: _Shape, starts: Any, stops: Ints) -> Any:
    """[spans,periods], which turns running totals into the turns from each start to its stop."""
    return _before(shape, stops) - _before(shape, np.broadcast_to(starts, stops.shape))


def _before(shape: _Shape, stops: Ints) -> Any:
    from scipy import sparse

    periods, rounds = shape.lead + shape.cycle, np.maximum(stops - shape.lead - 1, 0) // shape.cycle
    columns = np.stack(np.broadcast_arrays(stops - rounds * shape.cycle, periods, shape.lead))
    values = np.stack([np.ones(len(stops)), rounds, -rounds])
    places = (np.tile(np.arange(len(stops)), 3), columns.ravel())
    return sparse.csr_array((values.ravel(), places), shape=(len(stops), periods + 1))[:, 1:]
