"""Each type's best plan over a finite horizon, when the budget has a price in every period."""

from typing import NamedTuple

from restive._kernels.compiling import kernel, step
from restive._kernels.elimination import subtract_multiple
from restive._kernels.simd.generic import (
    Number,
    Numbers,
    lane,
    lane_count,
    lane_numbers,
    larger,
    like,
    pick,
    smaller,
    where,
)
from restive._runtime.arrays import Floats, Ints


class FiniteHorizon(NamedTuple):
    transitions: Floats
    rewards: Floats
    costs: Floats
    start: Floats
    """[K,S], the number of arms in each state."""
    final_values: Floats
    """[K,S], what each state is worth after the last period."""
    discount: float


def space_shape(actions: int, size: int, horizon: int) -> tuple[int, int]:
    return 2 * actions * size + actions + horizon + 4, size


@kernel
def solve_backward(
    model: FiniteHorizon,
    prices: Floats,
    next_values: Floats,
    totals: Numbers,
    members: Ints,
    size: int,
    space: Numbers,
) -> None:
    """Solve the types `members` backward, then follow their arms forward.

    Fills `totals [T+1]` with the spending in each period and then the value net of prices, and
    `next_values [K,S]` with the values as of the second period.
    """
    actions, horizon = len(model.costs), len(prices)
    cells = actions * size
    by_source, by_target = space[:cells], space[cells : 2 * cells]
    rewards, policy = space[2 * cells : 2 * cells + actions], space[2 * cells + actions : -4]
    values, mass, scratch = space[-4], space[-3], space[-2:]
    for period in range(horizon + 1):
        totals[period] = like(space, 0)

    for first in range(0, len(members), lane_count(space)):
        position = lane_numbers(space) + first
        arm = pick(members, smaller(position, len(members) - 1))
        for state in range(size):
            values[state] = like(space, pick(model.final_values[:, state], arm))
            mass[state] = where(position < len(members), pick(model.start[:, state], arm), 0)
            for action in range(actions):
                rewards[action, state] = like(space, pick(model.rewards[:, action, state], arm))
                for target in range(size):
                    chance = like(space, pick(model.transitions[:, action, state, target], arm))
                    by_source[action * size + state, target] = chance
                    by_target[action * size + target, state] = chance

        for period in range(horizon - 1, -1, -1):
            if period == 0:
                for which in range(min(lane_count(space), len(members) - first)):
                    for state in range(size):
                        next_values[members[first + which], state] = lane(values[state], which)
            _back_up(model, prices[period], by_target, rewards, values, policy[period], scratch)
        for state in range(size):
            totals[horizon] += mass[state] * values[state]
        for period in range(horizon):
            totals[period] += _advance(model.costs, by_source, policy[period], mass, scratch[0])


@step
def _back_up(
    model: FiniteHorizon,
    price: float,
    by_target: Numbers,
    rewards: Numbers,
    values: Numbers,
    policy: Numbers,
    scratch: Numbers,
) -> None:
    """Take `values` one period back, and record the best actions in `policy`."""
    size, worth, later = len(values), scratch[0], scratch[1]
    for state in range(size):
        later[state] = -model.discount * values[state]
        policy[state] = like(values, 0)
    for action in range(len(model.costs)):
        for state in range(size):
            worth[state] = rewards[action, state] - price * model.costs[action]
        for target in range(size):
            subtract_multiple(worth, later[target], by_target[action * size + target])
        for state in range(size):
            best = where(action == 0, worth[state], values[state])
            policy[state] = where(worth[state] > best, action, policy[state])
            values[state] = larger(worth[state], best)


@step
def _advance(
    costs: Floats, by_source: Numbers, policy: Numbers, mass: Numbers, moved: Numbers
) -> Number:
    """Take `mass` one period forward, and return what it spends."""
    size, spent = len(mass), like(mass, 0)
    for state in range(size):
        moved[state] = like(mass, 0)
    for action in range(len(costs)):
        for state in range(size):
            taking = where(policy[state] == action, mass[state], 0)
            spent += taking * costs[action]
            subtract_multiple(moved, -taking, by_source[action * size + state])
    for state in range(size):
        mass[state] = moved[state]
    return spent
