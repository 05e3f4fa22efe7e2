"""Each type's best policy when the budget has a price instead of a limit, by policy iteration."""

from typing import NamedTuple

from restive._kernels.compiling import kernel, step
from restive._kernels.elimination import divide_by_top
from restive._kernels.simd.generic import (
    Number,
    Numbers,
    anywhere,
    lane,
    lane_count,
    lane_numbers,
    larger,
    like,
    pick,
    smaller,
    where,
)
from restive._runtime.arrays import Bytes, Floats, Ints

_POLICY, _VALUE, _WORTH, _SPENDING = -1, -2, -3, -4


class Terms(NamedTuple):
    price: float
    leak: float
    """1 − discount."""
    deflation: float
    """1 removes the constant direction from the solve, as in the index kernel."""
    rounding: float


class Response(NamedTuple):
    """How each type answers a price."""

    policy: Ints
    """[K,S]. It is also where the next search starts."""
    values: Floats
    """[K,S], less each type's greatest, so that a penalty takes no digits from the rest."""
    rates: Floats
    """[2,K]: reward and spending from the start, times 1 − discount."""
    holds: Floats
    """[2,K]: the least and the most price at which the policy is best."""
    doubtful: Bytes
    """[K], 1 where the numbers had too few digits."""


def space_shape(actions: int, size: int) -> tuple[int, int]:
    return size + 4, max(size + 2, actions)


@kernel
def centre(
    rewards: Floats, members: Ints, size: int, centred: Floats, offsets: Floats
) -> tuple[float, float]:
    """Take each type's best reward in its first state from all of them.

    Returns how far from zero any state's best reward then is, and the most that acting gains.
    """
    reach = most_gain = offset = 0.0
    for member in members:
        for state in range(size):
            best = rewards[member, 0, state]
            for action in range(1, rewards.shape[1]):
                best = max(best, rewards[member, action, state])
            if state == 0:
                offsets[member] = offset = best
            for action in range(rewards.shape[1]):
                centred[member, action, state] = rewards[member, action, state] - offset
            reach = max(reach, abs(best - offset))
            most_gain = max(most_gain, best - offset - centred[member, 0, state])
    return reach, most_gain


@kernel
def respond(
    transitions: Floats,
    rewards: Floats,
    costs: Floats,
    start: Floats,
    terms: Terms,
    response: Response,
    members: Ints,
    size: int,
    space: Numbers,
    block: int | None,
) -> None:
    """Solve the types `members`, given rewards of about 1 and `start [K,S]` arms."""
    policy, values = space[_POLICY, :size], space[_VALUE, :size]
    for first in range(0, len(members), lane_count(space)):
        arm = pick(members, smaller(lane_numbers(space) + first, len(members) - 1))
        for state in range(size):
            policy[state] = like(space, pick(response.policy[:, state], arm))
        growth = magnitude = below = above = like(space, 1)
        for _ in range(100 + 4 * size):  # only ties within rounding can use these up
            growth = _evaluate(transitions, rewards, costs, terms, arm, size, space, block)
            magnitude = like(space, 1 + abs(terms.price))
            for state in range(size):
                values[state] = space[state, size] - terms.price * space[state, size + 1]
                magnitude = larger(abs(values[state]), magnitude)
            changed, below, above = _improve(
                transitions, rewards, costs, terms, arm, size, space, magnitude
            )
            if not changed:
                break

        # With w the deflated solution, (1 − β)V = (1 − β)w + β mean(w).
        earned = spent = like(space, 0)
        arms = like(space, 0)
        for state in range(size):
            arms += pick(start[:, state], arm)
        shared = arms * ((1 - terms.leak) * terms.deflation / size)
        for state in range(size):
            weight = like(space, pick(start[:, state], arm)) * terms.leak + shared
            earned += weight * space[state, size]
            spent += weight * space[state, size + 1]
        error = growth * growth * magnitude * terms.rounding / (1 + abs(terms.price))
        least, most = terms.price - 1 / below, terms.price + 1 / above
        top = values[0]
        for state in range(size):
            top = larger(values[state], top)
        for which in range(min(lane_count(space), len(members) - first)):
            member = members[first + which]
            response.rates[0, member] = lane(earned, which)
            response.rates[1, member] = lane(spent, which)
            response.holds[0, member] = lane(least, which)
            response.holds[1, member] = lane(most, which)
            response.doubtful[member] = not lane(error, which) < 1e-9
            for state in range(size):
                response.policy[member, state] = int(lane(policy[state], which))
                response.values[member, state] = lane(values[state] - top, which)


@step
def _evaluate(
    transitions: Floats,
    rewards: Floats,
    costs: Floats,
    terms: Terms,
    arm: Number,
    size: int,
    space: Numbers,
    block: int | None,
) -> Number:
    """Put the policy's reward and spending to go in columns `size` and `size + 1` of `space`."""
    discount = 1 - like(space, terms.leak)
    constant = discount * terms.deflation / size
    for state in range(size):
        chosen, row = space[_POLICY, state], space[state, : size + 2]
        for target in range(size + 2):
            row[target] = like(space, 0)
        for action in range(len(costs)):
            if anywhere(chosen == action):
                taken = where(chosen == action, like(space, 1), 0)
                for target in range(size):
                    row[target] += taken * pick(transitions[:, action, state, target], arm)
                row[size] += taken * pick(rewards[:, action, state], arm)
                row[size + 1] += taken * costs[action]
        # The diagonal comes from the rest of the row, so that the row sums to one exactly.
        row[state] = leaving = like(space, 0)
        for target in range(size):
            leaving += row[target]
            row[target] = constant - discount * row[target]
        row[state] = discount * leaving + terms.leak + constant
    return divide_by_top(space, size, size + 2, like(space, terms.rounding), block)


@step
def _improve(
    transitions: Floats,
    rewards: Floats,
    costs: Floats,
    terms: Terms,
    arm: Number,
    size: int,
    space: Numbers,
    magnitude: Number,
) -> tuple[bool, Number, Number]:
    """Make the policy greedy for the values, and say whether it changed.

    Also returns one over how far the price can fall, and rise, before another action overtakes.
    """
    policy, values = space[_POLICY, :size], space[_VALUE, :size]
    worths, spendings = space[_WORTH], space[_SPENDING]
    discount, changed = 1 - like(space, terms.leak), False
    below = above = like(space, 1 / (1 + 0.9 * abs(terms.price)))  # further, digits would be lost
    ordinary = (1 + abs(terms.price)) / terms.leak
    least_gain = magnitude * terms.rounding * 64
    for state in range(size):
        if not terms.deflation:  # a penalty's rounding then stays in the states that pay it
            least_gain = smaller(abs(values[state]) + ordinary, magnitude) * terms.rounding * 64
        best = current = spending = choice = like(space, 0)
        for action in range(len(costs)):
            change = extra = like(space, 0)
            for target in range(size):
                chance = pick(transitions[:, action, state, target], arm)
                change += (values[target] - values[state]) * chance
                extra += (space[target, size + 1] - space[state, size + 1]) * chance
            worth = discount * change + pick(rewards[:, action, state], arm)
            worth -= like(space, terms.price) * costs[action]
            worths[action], spendings[action] = worth, discount * extra + costs[action]
            best = where(action == 0, worth, best)
            choice = where(worth > best, action, choice)
            best = larger(worth, best)
            current = where(policy[state] == action, worth, current)
            spending = where(policy[state] == action, spendings[action], spending)
        for action in range(len(costs)):
            lead = larger(current - worths[action], like(space, 0)) + least_gain
            closing = (spendings[action] - spending) / lead
            below, above = larger(closing, below), larger(-closing, above)
        improves = best > current + least_gain
        policy[state] = where(improves, choice, policy[state])
        changed |= anywhere(improves)
    return changed, below, above
