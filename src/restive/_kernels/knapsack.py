"""Giving each arm one action, when actions differ in cost: the multiple-choice knapsack.

Climbing the arms' concave hulls, steepest step first, solves the linear relaxation up to the first
step that does not fit. With whole costs up to C, some optimum differs from that point in fewer
than 2C arms, since any more would include a set whose changes in cost cancel. So the 2C best arms
for each change of action form a core, and dynamic programming over the core is exact.

Arms are numbered here by their place in the order of tie keys.
"""

import math
from typing import NamedTuple

import numpy as np

from restive._kernels.compiling import kernel, step
from restive._kernels.simd.masks import Shorts
from restive._runtime.arrays import Floats, Ints

_UNREACHABLE = -(2**62)
_SUM_BITS = 60


class Knapsack(NamedTuple):
    """What stays the same from one choice to the next."""

    costs: Ints  # [A]
    budget: int
    exactly: bool
    places: Shorts  # [N], each arm's place
    depth: int  # how many arms each change of action offers to the core
    core_size: int
    fewest: Floats  # the fewest actions that cost each amount, under "exactly"


class Space(NamedTuple):
    """One thread's working arrays."""

    value: Floats  # [N,A], minus infinity where an action is ruled out
    action: Ints  # [N]
    target: Ints  # [N], each arm's next step up its hull
    priority: Floats  # [N]
    heap: Ints  # [N]
    offers: Ints  # [A*A,depth], the best arms for each change of action
    gains: Floats  # [A*A,depth]
    best: Ints  # [core_size+1,amounts], the most that the core's later arms earn from an amount


def new_space(knapsack: Knapsack) -> Space:
    arms, actions, core = len(knapsack.places), len(knapsack.costs), knapsack.core_size
    amounts = min(knapsack.budget, (core + 1) * int(knapsack.costs.max())) + 1
    return Space(
        value=np.empty((arms, actions)),
        action=np.empty(arms, np.int64),
        target=np.empty(arms, np.int64),
        priority=np.empty(arms),
        heap=np.empty(arms, np.int64),
        offers=np.empty((actions * actions, knapsack.depth), np.int64),
        gains=np.empty((actions * actions, knapsack.depth)),
        best=np.empty((core + 1, amounts), np.int64),
    )


@kernel
def pack(knapsack: Knapsack, space: Space, table: Floats, cells: Shorts, actions: Shorts) -> None:
    """Fill `actions [B,N]`, where row `cells[b,n]` of `table` holds an arm's advantages."""
    for run in range(len(actions)):
        _load(knapsack, space, table, cells[run])
        left = knapsack.budget
        for attempt in range(2):
            # The second attempt only has work to do where the core had to be cut short.
            if attempt and knapsack.exactly:
                left = _spend_rest(knapsack, space, left)
            else:
                left, blocked = _climb(knapsack, space, left, attempt > 0)
                if attempt or left == 0 or not blocked:
                    break
            left = _solve_core(knapsack, space, _gather_core(knapsack, space), left)
            if left == 0:
                break
        for arm in range(len(knapsack.places)):
            actions[run, arm] = space.action[knapsack.places[arm]]


@step
def _load(knapsack: Knapsack, space: Space, table: Floats, cells: Shorts) -> None:
    """Scale advantages to at most 1, so that infinity can be a number beyond any finite sum."""
    largest = 1e-300
    for arm in range(len(cells)):
        for action in range(1, table.shape[1]):
            space.value[knapsack.places[arm], action] = advantage = table[cells[arm], action]
            if largest < abs(advantage) < np.inf and (knapsack.exactly or advantage > 0):
                largest = abs(advantage)
    scale, infinity = math.ldexp(1.0, -math.frexp(largest)[1]), 4.0 * len(cells)
    for place in range(len(cells)):
        space.action[place], space.value[place, 0] = 0, 0.0
        for action in range(1, table.shape[1]):
            advantage = space.value[place, action]
            value = min(max(advantage * scale, -infinity), infinity)
            space.value[place, action] = value if knapsack.exactly or advantage > 0 else -np.inf


@step
def _sink(heap: Ints, priority: Floats, node: int, size: int) -> None:
    """Restore a heap whose top is the highest priority, and the first place among equals."""
    place = heap[node]
    while 2 * node + 1 < size:
        child = 2 * node + 1
        other = min(child + 1, size - 1)
        child += _precedes(priority, heap[other], heap[child])
        if not _precedes(priority, heap[child], place):
            break
        heap[node], node = heap[child], child
    heap[node] = place


@step
def _precedes(priority: Floats, one: int, other: int) -> bool:
    return bool(
        (priority[one] > priority[other]) | ((priority[one] == priority[other]) & (one < other))
    )


@step
def _heapify(heap: Ints, priority: Floats) -> None:
    for node in range(len(heap) - 1, -1, -1):
        heap[node] = node
        _sink(heap, priority, node, len(heap))


@step
def _aim(costs: Ints, value: Floats, action: int, reach: int) -> tuple[float, int]:
    """An arm's steepest step that costs at most `reach` more, and the shortest among equals."""
    steepest, target = -np.inf, action
    for other in range(1, len(costs)):
        extra = costs[other] - costs[action]
        if 0 < extra <= reach:
            slope = (value[other] - value[action]) / extra
            if slope > steepest or (slope == steepest and costs[other] < costs[target]):
                steepest, target = slope, other
    return steepest, target


@step
def _climb(knapsack: Knapsack, space: Space, left: int, fill: bool) -> tuple[int, bool]:
    """Take the steepest steps until one does not fit, or with `fill` until none does.

    Returns the budget left, and whether a step was blocked.
    """
    costs, (value, action, target, priority, heap, _, _, _) = knapsack.costs, space
    for place in range(len(heap)):
        priority[place], target[place] = _aim(costs, value[place], action[place], left)
    _heapify(heap, priority)
    while left > 0 and priority[heap[0]] > (-np.inf if knapsack.exactly else 0.0):
        place = heap[0]
        extra = costs[target[place]] - costs[action[place]]
        if extra <= left:
            action[place], left = target[place], left - extra
        elif not fill:
            return left, True
        reach = left if fill else knapsack.budget - costs[action[place]]
        priority[place], target[place] = _aim(costs, value[place], action[place], reach)
        _sink(heap, priority, 0, len(heap))
    return left, knapsack.exactly


@step
def _gather_core(knapsack: Knapsack, space: Space) -> int:
    """List the core's places, in order, at the front of `space.heap`, and return how many."""
    value, action, in_core, _, core, offers, gains, _ = space
    (arms, actions), depth = value.shape, knapsack.depth
    for change in range(len(gains)):
        for rank in range(depth):
            gains[change, rank] = -np.inf
    for place in range(arms):
        in_core[place], own = arms <= knapsack.core_size, action[place]
        for other in range(actions):
            change, gain = own * actions + other, value[place, other] - value[place, own]
            # Among equals the first arms are offered more, and the last are asked to give up.
            yields, rank = gain < 0, depth
            while rank > 0 and other != own:
                rival = gains[change, rank - 1]
                if not (gain > rival or (yields and gain == rival and gain > -np.inf)):
                    break
                if rank < depth:
                    gains[change, rank], offers[change, rank] = rival, offers[change, rank - 1]
                rank -= 1
                gains[change, rank], offers[change, rank] = gain, place
    size = 0
    for rank in range(depth):
        for change in range(len(gains)):
            if gains[change, rank] > -np.inf and size < knapsack.core_size:
                size += 1 - in_core[offers[change, rank]]
                in_core[offers[change, rank]] = 1
    size = 0
    for place in range(arms):
        core[size] = place
        size += in_core[place]
    return size


@step
def _solve_core(knapsack: Knapsack, space: Space, size: int, left: int) -> int:
    """Share out afresh what the core holds and what is left. Returns what is then left."""
    costs, (value, action, _, _, core, _, _, best) = knapsack.costs, space
    amount, total = left, 1e-280
    for member in range(size):
        amount += costs[action[core[member]]]
        for other in range(len(costs)):
            if value[core[member], other] > -np.inf:
                total += abs(value[core[member], other])
    # Sums are in fixed point, where equal arms tie whatever the order of addition.
    scale = math.ldexp(1.0, _SUM_BITS - math.frexp(total)[1])
    for spent in range(amount + 1):
        best[size, spent] = _UNREACHABLE if knapsack.exactly and spent else 0
    for member in range(size - 1, -1, -1):
        now, later = best[member], best[member + 1]
        for spent in range(amount + 1):
            now[spent] = later[spent]
        for other in range(1, len(costs)):
            if value[core[member], other] > -np.inf:
                worth, after = math.ceil(value[core[member], other] * scale), now[costs[other] :]
                for spent in range(amount + 1 - costs[other]):
                    after[spent] = max(after[spent], later[spent] + worth)
    if best[0, amount] < _UNREACHABLE // 2:
        return left
    for member in range(size):
        place, highest = core[member], -np.inf
        for other in range(len(costs)):
            own, rest = value[place, other], amount - costs[other]
            better = own > highest or (own == highest and costs[other] < costs[action[place]])
            if better and own > -np.inf and rest >= 0:  # noqa: SIM102
                if math.ceil(own * scale) + best[member + 1, rest] == best[member, amount]:
                    highest, action[place] = own, other
        amount -= costs[action[place]]
    return amount


@step
def _spend_rest(knapsack: Knapsack, space: Space, left: int) -> int:
    """Idle the poorest arms until idle arms can take what is left exactly, and give it to them."""
    costs, (value, action, _, priority, heap, _, _, _) = knapsack.costs, space
    idle, dearest = 0, 0
    for place in range(len(heap)):
        idle += action[place] == 0
    for other in range(len(costs)):
        dearest = max(dearest, costs[other])
    for wanted in range(len(costs)):
        for place in range(len(heap)):
            own = action[place]
            if wanted:
                priority[place] = -np.inf if own else value[place, wanted]
            else:
                priority[place] = -value[place, own] / costs[own] if own else -np.inf
        _heapify(heap, priority)
        while True:
            place, rest = heap[0], left - costs[wanted]
            fits = rest >= 0 and _fewest(knapsack.fewest, dearest, rest) <= idle - (wanted > 0)
            if fits != (wanted > 0):
                break
            left, idle = rest + costs[action[place]], idle + (-1 if wanted else 1)
            action[place], priority[place] = wanted, -np.inf
            _sink(heap, priority, 0, len(heap))
    return left


@step
def _fewest(table: Floats, dearest: int, amount: int) -> float:
    """Beyond the table, the fewest actions that cost `amount` include one of the dearest."""
    bulk = max(amount - len(table) + dearest, 0) // dearest
    return float(bulk + table[amount - bulk * dearest])
