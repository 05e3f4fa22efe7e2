"""Indices in arbitrary precision: the last resort, for exact ties and for multichain limits."""

import decimal
import logging
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import numpy as np

from restive._core.arms import Arms
from restive._kernels.compiling import uncompiled
from restive._kernels.parametric import (
    DOUBTFUL,
    NOT_INDEXABLE,
    Settings,
    solve_types,
    space_shape,
)
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError

MOST_EXACT_STATES = 500
_SLOW_STATES = 50
# A route whose chance is below ten to the minus this counts as closed.
_MOST_ROUTE_DIGITS = 100


def solve_exactly(arms: Arms, arm_type: int, discount: float) -> tuple[int, Floats]:
    """One type's verdict and indices. A discount of 1 gives the limit from below."""
    size = int(arms.sizes[arm_type])
    transitions = arms.transitions[arm_type, :, :size, :size]
    rewards = arms.rewards[arm_type, :, :size]
    if size > MOST_EXACT_STATES:
        raise _unsettled(arms, arm_type, f"it has more than {MOST_EXACT_STATES} states")
    if size >= _SLOW_STATES:
        logging.getLogger("restive").info("Settling %s in high precision.", arms.describe(arm_type))
    if discount < 1:
        verdict, values = _solve(transitions, rewards, arms.is_rested, 1 - _as_typed(discount))
    else:
        verdict, values = _limit(transitions, rewards, arms.is_rested)
    if verdict == DOUBTFUL:
        raise _unsettled(arms, arm_type, "the values do not converge")
    return verdict, values


def _unsettled(arms: Arms, arm_type: int, reason: str) -> InputError:
    return InputError(
        f"The index of {arms.describe(arm_type)} cannot be settled at this discount: some policy "
        f"splits it into parts that never or almost never meet, and {reason}. "
        "Use a lower discount, such as 0.9999."
    )


def _limit(transitions: Floats, rewards: Floats, rested: bool) -> tuple[int, Floats]:
    """Take a horizon far longer than the rarest route takes, then see what a longer one moves."""
    rarest_steps = np.where(transitions > 0, transitions, 1).min(axis=(0, 2))
    route_digits = min(int(-np.log10(rarest_steps).sum()), _MOST_ROUTE_DIGITS)
    leak = Fraction(1, 10 ** (route_digits + 24))
    verdict, values = _solve(transitions, rewards, rested, leak)
    reward_range = np.ptp(rewards)
    if verdict in (NOT_INDEXABLE, DOUBTFUL) or abs(values).max() <= 1e9 * reward_range:
        return verdict, values
    verdict, closer = _solve(transitions, rewards, rested, leak / 10**6)
    finite = abs(closer - values) <= 1e-9 * np.maximum(abs(closer), reward_range)
    infinite = abs(closer) > 1e5 * abs(values)
    if verdict != NOT_INDEXABLE and not (finite | infinite).all():
        return DOUBTFUL, closer
    return verdict, np.where(finite, closer, np.copysign(np.inf, closer))


def _solve(
    transitions: Floats, rewards: Floats, rested: bool, leak: Fraction
) -> tuple[int, Floats]:
    """Run the index kernel on Decimals, at the discount 1 − `leak`."""
    size = rewards.shape[1]
    horizon_digits = len(str(int(1 / leak)))
    digits = 6 * horizon_digits + 60
    least, spread = rewards.min(axis=1, keepdims=True), np.ptp(rewards, axis=1).max() or 1.0
    values, verdicts = np.empty((1, size)), np.empty(1, np.int8)
    with decimal.localcontext(decimal.Context(prec=digits)):
        settings = Settings(
            discount=1 - _decimal(leak),
            rested=rested,
            deflation=0,
            rounding=Decimal(10) ** (10 - digits),
            noise=0,
            accuracy=Decimal("1e-12"),
            settles_ties=True,
            never=Decimal(10) ** (2 * horizon_digits + 10),
        )
        typed = np.frompyfunc(lambda *given: _decimal(_as_typed(*given)), 2, 1)
        moves = typed(transitions[np.newaxis], 1)
        scaled = typed((rewards - least)[np.newaxis] / spread, max(abs(rewards).max() / spread, 1))
        gains = scaled * Decimal(spread) + typed(least, 1)
        space = np.empty(space_shape(size), object)
        only = np.zeros(1, np.int64)
        uncompiled(solve_types)(moves, gains, only, size, settings, space, None, values, verdicts)
    return int(verdicts[0]), values[0]


@lru_cache(maxsize=4096)
def _as_typed(value: float, magnitude: float = 1) -> Fraction:
    """The simple fraction that `value` stands for, if any, so that 0.1 + 0.2 ties with 0.3.

    A difference, such as 100.2 − 100.1, keeps the rounding of the `magnitude` that it came from.
    """
    exact, rounding = Fraction(value), magnitude * 2.0**-50
    simple = exact.limit_denominator(int(np.clip(0.1 / rounding**0.5, 1, 10**6)))
    return simple if 0 < simple < 1 and abs(float(simple) - value) <= rounding else exact


def _decimal(value: Fraction) -> Decimal:
    return Decimal(value.numerator) / value.denominator
