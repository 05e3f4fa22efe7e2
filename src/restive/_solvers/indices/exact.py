"""Indices in arbitrary precision: the last resort, for exact ties and for multichain limits."""

import decimal
import logging
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np

from restive._core.arms import Arms
from restive._kernels.compiling import uncompiled
from restive._kernels.parametric import (
    DOUBTFUL,
    NOT_INDEXABLE,
    UNEVEN,
    Settings,
    solve_types,
    space_shape,
)
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._solvers.indices.as_typed import as_decimal, typed_chance, typed_rewards
from restive._solvers.indices.sparse import Orders, SparseArm, sparse_orders

MOST_EXACT_STATES = 500
_SLOW_STATES = 50
# Routes are followed down to a chance of 1e-100, or further while states times digits allow.
_ROUTE_DIGITS, _ROUTE_WORK = 100, 5000


def solve_exactly(
    arms: Arms, arm_type: int, discount: float, resolution: float
) -> tuple[int, Floats]:
    """One type's verdict and indices. A discount of 1 gives the limit from below.

    `resolution` is an ordinary gap between its rewards, relative to their range.
    """
    size = int(arms.sizes[arm_type])
    transitions = arms.transitions[arm_type, :, :size, :size]
    rewards = arms.rewards[arm_type, :, :size]
    orders = sparse_orders(transitions) if size >= _SLOW_STATES else None
    if size > MOST_EXACT_STATES and orders is None:
        reason = f"it has more than {MOST_EXACT_STATES} states, with many moves between them"
        raise _unsettled(arms, arm_type, reason)
    if size >= _SLOW_STATES:
        logging.getLogger("restive").info("Settling %s in high precision.", arms.describe(arm_type))
    ordinary = float(np.ptp(rewards, axis=1).max() or 1.0) * resolution
    solve = partial(_solve, transitions, rewards, arms.is_rested, orders, resolution, ordinary)
    if discount < 1:
        verdict, values = solve(1 - typed_chance(discount))
    else:
        verdict, values = _limit(
            solve, transitions, max(float(np.ptp(rewards)), ordinary), ordinary
        )
    if verdict == DOUBTFUL:
        raise _unsettled(arms, arm_type, "the values do not converge")
    return verdict, values


def _unsettled(arms: Arms, arm_type: int, reason: str) -> InputError:
    return InputError(
        f"The index of {arms.describe(arm_type)} cannot be settled at this discount: some policy "
        f"splits it into parts that never or almost never meet, and {reason}. "
        "Use a lower discount, such as 0.9999."
    )


def _limit(
    solve: Callable[[Fraction], tuple[int, Floats]],
    transitions: Floats,
    reward_range: float,
    ordinary: float,
) -> tuple[int, Floats]:
    """Take a horizon far longer than the rarest route takes, then see what a longer one moves."""
    rarest_steps = np.where(transitions > 0, transitions, 1).min(axis=(0, 2))
    most_digits = max(_ROUTE_DIGITS, _ROUTE_WORK // len(rarest_steps))
    route_digits = min(int(-np.log10(rarest_steps).sum()), most_digits)
    leak = Fraction(1, 10 ** (route_digits + 24 + int(np.log10(reward_range / ordinary))))
    verdict, values = solve(leak)
    if verdict in (NOT_INDEXABLE, DOUBTFUL) or abs(values).max() <= 1e9 * reward_range:
        return verdict, values
    verdict, closer = solve(leak / 10**6)
    with np.errstate(over="ignore", invalid="ignore"):  # the longest horizons overflow a float
        finite = np.isfinite(closer) & (
            abs(closer - values) <= 1e-9 * np.maximum(abs(closer), ordinary)
        )
        infinite = np.isinf(closer) | (abs(closer) > 1e5 * abs(values))
    if verdict != NOT_INDEXABLE and not (finite | infinite).all():
        return DOUBTFUL, closer
    return verdict, np.where(finite, closer, np.copysign(np.inf, closer))


def _solve(
    transitions: Floats,
    rewards: Floats,
    rested: bool,
    orders: Orders | None,
    resolution: float,
    ordinary: float,
    leak: Fraction,
) -> tuple[int, Floats]:
    """Solve in Decimals at the discount 1 − `leak`, sparsely if there are `orders`."""
    size = rewards.shape[1]
    horizon_digits = len(str(int(1 / leak)))
    spare_digits = 60 - 2 * int(np.log10(resolution))
    digits = (3 if orders else 6) * horizon_digits + spare_digits
    with decimal.localcontext(decimal.Context(prec=digits)):
        gains = typed_rewards(rewards, ordinary)
        if orders:
            tie = Decimal(10) ** (horizon_digits + spare_digits // 2 - digits)
            arm = SparseArm(transitions, gains, orders, as_decimal(leak), tie)
            return arm.indices(Decimal(ordinary))
        settings = Settings(
            discount=1 - as_decimal(leak),
            rested=rested,
            deflation=0,
            rounding=Decimal(10) ** (10 - digits),
            noise=0,
            accuracy=Decimal(1e-12 * resolution),
            settles_ties=True,
            never=Decimal(10) ** (2 * horizon_digits + 10),
            resolution=Decimal(resolution),
        )
        moves = np.frompyfunc(lambda chance: as_decimal(typed_chance(chance)), 1, 1)(transitions)
        model = moves[np.newaxis], gains[np.newaxis], np.zeros(1, np.int64)
        space = np.empty(space_shape(size), object)
        values, verdicts = np.empty((1, size)), np.empty(1, np.int8)
        uncompiled(solve_types)(*model, size, settings, space, None, values, verdicts)
    return int(verdicts[0]) % UNEVEN, values[0]
