"""Whittle and Gittins indices by raising the charge on acting, for any kind of number.

The method is that of Niño-Mora and of Gast, Gaujal and Khun. Under a fixed policy, acting in a
state beats idling by `gain - charge * work`. Start with every state active. The active state
whose advantage reaches zero first turns passive, at a charge that is its index. With
X = β(P1 − P0)(I − βP)⁻¹ for the policy's P, that switch is a rank-one update of X, gain and work.

All storage is one array `space` of Numbers, of shape `space_shape(size)`. Its first `size` rows
are a tableau [I − βP1; X; probe], one column to a row, and the rest are vectors over states.
"""

from typing import NamedTuple

from restive._kernels.blas import subtract_product
from restive._kernels.compiling import kernel, step
from restive._kernels.elimination import divide_by_top, subtract_multiple
from restive._kernels.interrupts import heed_interrupts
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

INDEXABLE, NOT_INDEXABLE, DOUBTFUL = 0, 1, 2
UNEVEN = 4
"""Added to a verdict where the rewards' range is over `WIDE_RANGE` times one of their gaps."""
WIDE_RANGE = 100_000
_GAIN, _WORK, _INDEX, _IS_ACTIVE, _COLUMN_OF, _PIVOTS, _CROSSING = range(-7, 0)
_VECTORS = 7


class Settings(NamedTuple):
    discount: Number
    rested: bool
    """Idle arms stay put and earn a constant, so the index is Gittins's."""
    deflation: Number
    """1 removes the constant direction from the solve, and 0 keeps its matrix sparse."""
    rounding: Number
    """The relative error of one step of arithmetic, with a margin."""
    noise: Number
    """Differences this small may be the rounding of the inputs themselves."""
    accuracy: Number
    """The error allowed in an index, relative to the larger of it and the reward range."""
    settles_ties: bool
    """Take an advantage that is flat and near zero for a tie, instead of doubting it."""
    never: Number
    """A charge beyond every index."""
    resolution: Number
    """An ordinary gap between rewards, over their range. Below 1 where some are penalties."""


def space_shape(size: int) -> tuple[int, int]:
    # An odd number of cache lines between columns keeps them from evicting each other.
    height = 2 * size + 1
    return size + _VECTORS, (height if size < 32 else (-(-height // 8) | 1) * 8)


@kernel
def solve_types(
    transitions: Numbers,
    rewards: Numbers,
    members: Ints,
    size: int,
    settings: Settings,
    space: Numbers,
    block: int | None,
    values: Floats,
    verdicts: Bytes,
) -> None:
    """Fill `values [K,S]` and `verdicts [K]` for the types `members`, each of `size` states.

    The arrays of rested arms may leave out the idle action. Plain floats may apply their updates
    through BLAS, `block` at a time; other numbers pass None.
    """
    for start in range(0, len(members), lane_count(space)):
        arm = pick(members, smaller(lane_numbers(space) + start, len(members) - 1))
        _load_rewards(rewards, arm, size, space)
        least_gap, offset = _least_gap(size, space)
        shift, scale = _scale_rewards(size, space)
        if settings.rested:
            error = _start_rested(transitions, arm, size, settings, space)
        else:
            error = _start_restless(transitions, arm, size, settings, space, block)
        blur = settings.noise * offset / where(scale > 0, scale * settings.resolution, 1)
        verdict = _raise_charge(space, size, settings, error, blur, block)
        verdict += where(scale > WIDE_RANGE * least_gap, like(space, UNEVEN), 0)

        # Rounding must not turn an index of zero into a reason to act.
        negligible = (scale + abs(shift)) * settings.resolution / 2**44
        index = space[_INDEX, :size]
        for state in range(size):
            value = shift + scale * (-index[state] if settings.rested else index[state])
            index[state] = where(abs(value) <= negligible, 0, value)
        for which in range(min(lane_count(space), len(members) - start)):
            member = members[start + which]
            verdicts[member] = int(lane(verdict, which))
            for state in range(size):
                values[member, state] = lane(index[state], which)


@step
def _load_rewards(rewards: Numbers, arm: Number, size: int, space: Numbers) -> None:
    """Put the active and passive rewards in the gain and work vectors."""
    active, passive = space[_GAIN, :size], space[_WORK, :size]
    for state in range(size):
        active[state] = like(space, pick(rewards[:, -1, state], arm))
        passive[state] = like(space, 0)
        if rewards.shape[1] > 1:
            passive[state] += pick(rewards[:, 0, state], arm)


@step
def _least_gap(size: int, space: Numbers) -> tuple[Number, Number]:
    """How near any other reward comes to the one that is nearest zero, and that one's size."""
    origin, least = space[_GAIN, 0], like(space, 1e300)
    for row in (_GAIN, _WORK):
        for state in range(size):
            origin = where(abs(space[row, state]) < abs(origin), space[row, state], origin)
    for row in (_GAIN, _WORK):
        for state in range(size):
            gap = abs(space[row, state] - origin)
            least = smaller(where(gap > 0, gap, least), least)
    return least, abs(origin)


@step
def _scale_rewards(size: int, space: Numbers) -> tuple[Number, Number]:
    """Scale the rewards into [0, 1]. The true index is `shift + scale * index`."""
    active, passive = space[_GAIN, :size], space[_WORK, :size]
    least_active, least_passive = active[0], passive[0]
    for state in range(size):
        least_active = smaller(active[state], least_active)
        least_passive = smaller(passive[state], least_passive)
    scale = like(space, 0)
    for state in range(size):
        active[state] -= least_active
        passive[state] -= least_passive
        scale = larger(larger(active[state], passive[state]), scale)
    divisor = where(scale > 0, scale, 1)
    for state in range(size):
        active[state] /= divisor
        passive[state] /= divisor
    return least_active - least_passive, scale


@step
def _start_rested(
    transitions: Numbers, arm: Number, size: int, settings: Settings, space: Numbers
) -> Number:
    """Set up Gittins's state elimination: the same sweep, on X = −βP and negated rewards."""
    discount = like(space, settings.discount)
    for state in range(size):
        leaving = like(space, 0)
        for target in range(size):
            chance = discount * pick(transitions[:, -1, state, target], arm)
            space[target, size + state] = -chance
            if target != state:
                leaving += chance
        space[state, size + state] = leaving - discount
        space[_GAIN, state] = -space[_GAIN, state]
    return like(space, settings.rounding)


@step
def _start_restless(
    transitions: Numbers,
    arm: Number,
    size: int,
    settings: Settings,
    space: Numbers,
    block: int | None,
) -> Number:
    """Compute X and the gains with every state active, and estimate their relative error.

    The rows of P1 − P0 sum to zero, so adding a constant to I − βP1 leaves X as it is. Doing so
    removes the direction in which that matrix becomes singular as β reaches 1.
    """
    discount = like(space, settings.discount)
    constant = discount * settings.deflation / size
    for state in range(size):
        leaving, difference = like(space, 0), like(space, 0)
        for target in range(size):
            if target != state:
                active = discount * pick(transitions[:, 1, state, target], arm)
                change = active - discount * pick(transitions[:, 0, state, target], arm)
                space[target, state] = constant - active
                space[target, size + state] = change
                leaving += active
                difference += change
        # Diagonals come from the rest of the row, so that each row sums to one exactly.
        space[state, state] = (1 - discount) + leaving + constant
        space[state, size + state] = -difference
        # An erratic extra row comes out as large as the matrix is ill-conditioned.
        space[state, 2 * size] = like(space, ((state + 1) * 40503 & 65535) - 32768) / 32768

    condition = growth = divide_by_top(
        space, size, 2 * size + 1, like(space, settings.rounding), block
    )

    gain, reward, passive = space[_GAIN, :size], space[_INDEX, :size], space[_WORK, :size]
    for state in range(size):
        reward[state] = gain[state]
        gain[state] -= passive[state]
    for state in range(size):
        subtract_multiple(gain, -reward[state], space[state, size : 2 * size])
        condition = larger(abs(space[state, 2 * size]), condition)
    return condition * growth * settings.rounding


@step
def _raise_charge(
    space: Numbers,
    size: int,
    settings: Settings,
    start_error: Number,
    blur: Number,
    block: int | None,
) -> Number:
    """Turn the states passive one by one, record each one's index, and return the verdict.

    Updates of X are delayed: a step needs only one column, which it brings up to date from the
    `delayed` columns before it. These take the place of I − βP1 in the tableau.
    `blur` is the rounding that a large offset leaves in the rewards.
    """
    gain, work, index = space[_GAIN, :size], space[_WORK, :size], space[_INDEX, :size]
    is_active, column_of = space[_IS_ACTIVE, :size], space[_COLUMN_OF, :size]
    pivots = space[_PIVOTS, :size]
    charge, verdict = like(space, -settings.never), like(space, INDEXABLE)
    growth = most_work = like(space, 1)
    for state in range(size):
        work[state] = is_active[state] = index[state] = like(space, 1)
        column_of[state] = like(space, state)
    delayed = 0

    for remaining in range(size - 1, -1, -1):
        heed_interrupts(remaining, size * size if block is None else size * size // 16)
        # An estimate, not a proof: rounding is magnified once by X and once by what X acts on.
        error = start_error if settings.rested else larger(start_error, growth * settings.rounding)
        error = error * larger(growth, most_work) + settings.noise
        charge, chosen, finding = _next_breakpoint(space, size, settings, charge, error, blur)
        verdict = where(verdict == INDEXABLE, finding, verdict)
        for state in range(size):
            index[state] = where(chosen == state, charge, index[state])
            is_active[state] = where(chosen == state, 0, is_active[state])
        if remaining == 0 or not anywhere(verdict == INDEXABLE):
            break

        column, position = space[delayed, :size], pick(column_of, chosen)
        for state in range(size):
            column[state] = pick(space[:size, size + state], position)
        for earlier in range(delayed):
            subtract_multiple(column, pick(column, pivots[earlier]), space[earlier, :size])
        reciprocal = 1 / larger(1 + pick(column, chosen), like(space, settings.rounding))
        chosen_gain, chosen_work = pick(gain, chosen), pick(work, chosen)
        growth = larger(reciprocal, growth)
        for state in range(size):
            entry = column[state]
            column[state] = entry * reciprocal
            gain[state] -= column[state] * chosen_gain
            work[state] -= column[state] * chosen_work
            growth = larger(larger(abs(entry), abs(column[state])), growth)
            most_work = larger(abs(work[state]), most_work)

        pivots[delayed] = chosen
        delayed += 1
        if block is not None and delayed == block:
            _apply_delayed(space, size, delayed, remaining)
            delayed = 0
    return verdict


@step
def _next_breakpoint(
    space: Numbers, size: int, settings: Settings, charge: Number, error: Number, blur: Number
) -> tuple[Number, Number, Number]:
    """The next charge at which an active state ties, that state, and a verdict on the step."""
    gain, work, crossings = space[_GAIN, :size], space[_WORK, :size], space[_CROSSING, :size]
    is_active = space[_IS_ACTIVE, :size]
    flat, tie = error / settings.accuracy, error * (1 + abs(charge))
    best = least_work = never = like(space, settings.never)
    for state in range(size):
        crossing = larger(gain[state] / larger(work[state], error), charge)
        crossing = where(work[state] > error, crossing, never)
        touches = (work[state] < flat) & (gain[state] - charge * work[state] <= tie)
        crossing = where(is_active[state] > 0, where(touches, charge, crossing), never)
        crossings[state] = crossing
        best, least_work = smaller(crossing, best), smaller(work[state], least_work)

    # Ties within rounding go to the first state. In a chain that ends in a cap, such as age of
    # information, that keeps the cap from becoming a second closed class.
    chosen, tied = like(space, size - 1), best + settings.rounding * (1 + abs(best))
    for state in range(size):
        chosen = smaller(where(crossings[state] <= tied, like(space, state), never), chosen)

    finding = where((best < never) & (flat < 1), like(space, INDEXABLE), DOUBTFUL)
    if not settings.rested and anywhere(least_work < flat):
        finding = _check_flat_states(space, size, settings, best, error, blur, finding)
    return best, chosen, finding


@step
def _check_flat_states(
    space: Numbers,
    size: int,
    settings: Settings,
    charge: Number,
    error: Number,
    blur: Number,
    finding: Number,
) -> Number:
    """Revise `finding` for the states whose advantage is flat or rises with the charge.

    Only they can do harm: by turning active again, or by being so near a tie that rounding
    decides their index.
    """
    gain, work, is_active = space[_GAIN, :size], space[_WORK, :size], space[_IS_ACTIVE, :size]
    flat, tie = error / settings.accuracy, error * (1 + abs(charge)) + blur
    far = like(space, settings.never) * settings.never
    nearest_tie, best_passive = far, -far
    for state in range(size):
        advantage = where(work[state] < flat, gain[state] - charge * work[state], -far)
        nearest_tie = smaller(abs(advantage), nearest_tie)
        best_passive = larger(where(is_active[state] > 0, -far, advantage), best_passive)
    finding = where((best_passive > tie) & (flat < 1), NOT_INDEXABLE, finding)
    return finding if settings.settles_ties else where(nearest_tie > tie, finding, DOUBTFUL)


@step
def _apply_delayed(space: Numbers, size: int, delayed: int, remaining: int) -> None:
    """Apply the delayed updates with one product, to the `remaining` active columns only."""
    is_active, column_of, pivots = space[_IS_ACTIVE], space[_COLUMN_OF], space[_PIVOTS]
    vacated = 0
    for state in range(size):  # pack the active columns to the front
        position = int(lane(column_of[state], 0))
        if position >= remaining and anywhere(is_active[state] > 0):
            while lane(pick(column_of, pivots[vacated]), 0) >= remaining:
                vacated += 1
            column_of[state] = pick(column_of, pivots[vacated])
            source = space[position, size : 2 * size]
            target = space[int(lane(column_of[state], 0)), size : 2 * size]
            for row in range(size):
                target[row] = source[row]
            vacated += 1

    # Each pivot's row of X, as it stood when that pivot was taken.
    rows = space[delayed : 2 * delayed, :remaining]
    for column in range(remaining):
        for pivot in range(delayed):
            rows[pivot, column] = pick(space[column, size:], pivots[pivot])
    for pivot in range(delayed):
        for earlier in range(pivot):
            subtract_multiple(
                space[delayed + pivot, :remaining],
                pick(space[earlier], pivots[pivot]),
                space[delayed + earlier, :remaining],
            )
    subtract_product(space[:remaining, size : 2 * size], rows.T, space[:delayed, :size])
