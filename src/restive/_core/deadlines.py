"""How many arms of each group must be served now, and how many may be, if the rules are to last.

An arm's deadline is the number of periods for which it may still be put off. The arms that are
served in one period fall due together and fitted the budgets, so only the first period's arms can
crowd each other.
"""

from collections.abc import Sequence

import numpy as np

from restive._core.rules import Constraints, Waits
from restive._kernels.constrained_top_k import tally
from restive._kernels.simd.masks import Shorts
from restive._runtime.arrays import Ints


def places_of(constraints: Constraints, budget: int, costs: Sequence[int]) -> tuple[int, Ints]:
    """How many arms one period can serve with the cheapest action, in all and in each group."""
    cheapest = min(costs[1:])
    places = min(budget // cheapest, len(constraints.eligible))
    return places, np.minimum(constraints.group_budgets // cheapest, places)


def due_within(constraints: Constraints, waits: Waits, span: int) -> Ints:
    """[B,G,span], the eligible arms of each group with each deadline or an earlier one."""
    assert constraints.longest_wait is not None
    return _within(constraints, waits.waited, constraints.longest_wait, -1, span)


def free_within(constraints: Constraints, waits: Waits, span: int) -> Ints:
    """[B,G,span], those whose cooldown is over in each period from this one on."""
    return _within(constraints, waits.resting, 0, 1, span)


def _within(constraints: Constraints, clocks: Shorts, origin: int, sign: int, span: int) -> Ints:
    clocks = np.require(np.atleast_2d(clocks), requirements=("C", "W"))
    # A last row takes the arms that are not eligible, and a last column the later periods.
    counts = np.zeros((len(clocks), len(constraints.group_budgets) + 1, span + 1), np.int64)
    tally(clocks, origin, sign, constraints.eligible_group, counts)
    return counts[:, :-1, :-1].cumsum(axis=-1)


def pressing_span(constraints: Constraints, places: int, group_places: Ints) -> int:
    """Deadlines from this one on leave time enough to serve every arm."""
    assert constraints.longest_wait is not None
    sizes = constraints.group_sizes
    slowest = max(-(-sizes.sum() // max(places, 1)), (sizes // np.maximum(group_places, 1)).max())
    return int(min(constraints.longest_wait, 2 * slowest + 1, len(constraints.eligible))) + 1


def moved_up(due: Ints, group_places: Ints) -> Ints:
    """`due [B,G,D]`, with as many deadlines brought forward as the groups' places call for."""
    served = group_places[:, np.newaxis] * np.arange(due.shape[-1])
    ahead = np.maximum.accumulate((due - served)[..., ::-1], axis=-1)[..., ::-1]
    return np.asarray(ahead + served)


def shortfall(due: Ints, places: int) -> Ints:
    """[B], how many of `due [B,G,D]` the later periods have no places for."""
    return np.asarray((due.sum(axis=1) - places * np.arange(due.shape[-1])).max(axis=-1))


def least_to_serve(due: Ints, places: int, group_places: Ints) -> Ints:
    """[B,G], the fewest of each group to serve now, taking the earliest deadlines first."""
    due = moved_up(due, group_places)
    needed = shortfall(due, places)[:, np.newaxis]
    # Each deadline in turn, and within it each group in turn, gives up its arms.
    joining = np.diff(np.minimum(due, group_places[:, np.newaxis]), prepend=0).swapaxes(1, 2)
    queue = np.minimum(joining.reshape(len(due), -1).cumsum(axis=1), needed)
    return np.asarray(np.diff(queue, prepend=0).reshape(joining.shape).sum(axis=1))
