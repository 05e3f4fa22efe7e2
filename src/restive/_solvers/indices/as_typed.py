"""The simple fractions that floats stand for, so that 0.1 + 0.2 ties with 0.3 in any units."""

from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import numpy as np

from restive._kernels.simd.generic import Numbers
from restive._runtime.arrays import Floats
from restive._solvers.penalties import nearest_zero

_ROUNDING = 2.0**-50
_MOST_DENOMINATOR = 10**6
_MOST_UNITS = 4
# A penalty of over this many ordinary rewards is left as it is: its rounding would show in them.
_MOST_ROUNDED = 1e9


@lru_cache(maxsize=4096)
def typed_chance(chance: float) -> Fraction:
    simple = Fraction(chance).limit_denominator(_MOST_DENOMINATOR)
    return simple if 0 < simple < 1 and abs(simple - chance) <= _ROUNDING else Fraction(chance)


def typed_rewards(rewards: Floats, ordinary: float) -> Numbers:
    """[A,S] Decimals, whose gaps within each action are in simple ratios wherever they nearly are.

    Only those ratios decide ties. The least gap is the unit, and one that is no simple multiple of
    any unit so far becomes another.
    """
    origins = np.broadcast_to(nearest_zero(rewards), rewards.shape)
    pairs = list(zip(rewards.ravel().tolist(), origins.ravel().tolist(), strict=True))
    units: list[tuple[Fraction, float]] = []
    typed = {}
    for reward, origin in sorted(set(pairs), key=lambda pair: abs(pair[0] - pair[1])):
        gap = Fraction(reward) - Fraction(origin)
        # A difference, such as 100.2 − 100.1, keeps the rounding of what it came from.
        error = _ROUNDING * max(abs(reward), ordinary)
        if abs(reward - origin) <= _ROUNDING * max(abs(origin), ordinary):
            gap = Fraction(0)
        elif abs(reward) > max(_MOST_ROUNDED * ordinary, 2 * abs(origin)):
            pass
        elif multiple := _simple_multiple(gap, error, units):
            gap = multiple
        elif len(units) < _MOST_UNITS:
            units.append((gap, error))
        typed[reward, origin] = as_decimal(Fraction(origin) + gap)
    return np.array([typed[pair] for pair in pairs]).reshape(rewards.shape)


def _simple_multiple(
    gap: Fraction, error: float, units: list[tuple[Fraction, float]]
) -> Fraction | None:
    for unit, unit_error in units:
        ratio = gap / unit
        doubt = (error + abs(ratio) * unit_error) / abs(unit)
        # A larger denominator would fit by chance.
        if most := int(min(0.1 / doubt**0.5, _MOST_DENOMINATOR)):
            simple = ratio.limit_denominator(most)
            if abs(simple - ratio) <= doubt:
                return simple * unit
    return None


def as_decimal(value: Fraction) -> Decimal:
    return Decimal(value.numerator) / value.denominator
