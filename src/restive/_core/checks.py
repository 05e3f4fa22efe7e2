"""Checks of single arguments, shared by every public function."""

import math
from collections.abc import Collection
from numbers import Real

from restive._runtime.errors import InputError

DEFAULT_BUDGET = 50


def is_number(value: object) -> bool:
    """Whether `value` is a finite real number. True and False are not."""
    try:
        return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    except OverflowError:  # an integer that no float can hold
        return False


def checked_discount(discount: float) -> float:
    if not (is_number(discount) and 0 <= discount <= 1):
        raise InputError(
            f"discount is {_shown(discount)}, but must be a number from 0 to 1. "
            "Use 0.95 to look about 20 periods ahead, or 1 for the long-run average."
        )
    return float(discount)


def checked_count(name: str, value: float, *, least: int = 0, most: float = math.inf) -> int:
    if not (is_number(value) and value == int(value) and value >= least):
        raise InputError(f"{name} is {_shown(value)}. Give a whole number, {least} or more.")
    if int(value) > most:
        raise InputError(f"{name} is {int(value):,}, and the limit is {most:,}. Give less.")
    return int(value)


def checked_seconds(seconds: float) -> float:
    if not (seconds == math.inf or (is_number(seconds) and seconds >= 0)):
        raise InputError(f"seconds is {_shown(seconds)}. Give a time, 0 or more.")
    return float(seconds)


def checked_choice(name: str, value: str, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{name} is {_shown(value)}. Choose one of {listed}.")
    return value


def check_type(name: str, value: object, expected: type, cure: str) -> None:
    if not isinstance(value, expected):
        raise InputError(
            f"{name} must be restive.{expected.__name__}, not {type(value).__name__}. {cure}"
        )


def _shown(value: object) -> str:
    return str(value) if isinstance(value, Real) else repr(value)
