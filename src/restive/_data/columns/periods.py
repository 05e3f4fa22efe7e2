"""The length of one period, and which period each row falls in."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from restive._data.columns.dates import Measure, Moments
from restive._data.columns.durations import DAY, milliseconds, spelled
from restive._runtime.arrays import Ints
from restive._runtime.errors import InputError
from restive._runtime.pieces import in_pieces
from restive._runtime.wording import counted, quoted

_LENGTHS: dict[str, tuple[int, Measure]] = {
    "year": (12, "month"),
    "quarter": (3, "month"),
    "month": (1, "month"),
    "week": (7, "day"),
    "day": (1, "day"),
}
DECIMAL_TICKS = 10**9
_MONDAY = 4  # 1970-01-05
_MOST_PAIRS = 100_000
_LONG_NUMBER = 10_000


@dataclass(frozen=True)
class Step:
    """Periods of `length` numbers, milliseconds, days or months. One begins at `origin`.

    Numbers with decimals are counted in parts, of which `ticks` make 1.
    """

    length: int
    measure: Measure
    origin: int = 0
    ticks: int = 1

    def periods(self, values: Ints) -> Ints:
        if self.measure == "month":
            values = _months(values)
        return values if self.length == 1 else (values - self.origin) // self.length

    def starts(self, periods: Ints) -> Ints:
        """The first number or day of each period."""
        values = periods if self.length == 1 else periods * self.length + self.origin
        return _first_days(values) if self.measure == "month" else values

    def after(self, value: int) -> int:
        """The same point of the next period. A month's end stays one."""
        if self.measure != "month":
            return value + self.length
        month = int(_months(np.array([value]))[0])
        start, end, next_start, next_end = _first_days(
            month + np.array([0, 1, self.length, self.length + 1])
        ).tolist()
        return int(
            next_end - 1 if value == end - 1 else min(next_start + value - start, next_end - 1)
        )

    def __str__(self) -> str:
        for word, (length, measure) in _LENGTHS.items():
            if measure == self.measure and self.length % length == 0:
                return counted(self.length // length, word)
        if self.measure == "duration":
            return spelled(self.length)
        return f"{self.length / self.ticks:.15g}"


def parse_step(given: object) -> Step:
    """Read the step option: 2, 0.05, "week", "3 months", "daily" or a `timedelta`."""
    text = str(given).strip().lower().replace("daily", "day")
    match = re.fullmatch(rf"([1-9]\d{{0,11}})?\s*(?:({'|'.join(_LENGTHS)})(?:s|ly)?)?", text)
    if text and match and not (match[2] and int(match[1] or 1) > 999):
        length, measure = _LENGTHS.get(match[2], (1, "number"))
        return Step(int(match[1] or 1) * length, measure)
    number = pl.Series([text]).cast(pl.Float64, strict=False).item() or 0
    if 1e-6 <= number < 1e9:
        if number % 1 == 0:
            return Step(int(number), "number")
        return Step(round(number * DECIMAL_TICKS), "number", ticks=DECIMAL_TICKS)
    duration = milliseconds(pl.Series([f"1 {text}" if text.isalpha() else text])).item() or 0
    if not match and 0 < duration < 1e5 * DAY:
        days, rest = divmod(int(duration), DAY)
        return Step(int(duration), "duration") if rest else Step(days, "day")
    raise InputError(
        f"The step is {quoted(given)}. Give a number above 0 for numbered periods, or a length "
        'such as "day", "week", "2 weeks", "month", "quarter" or "year" for dates and durations.'
    )


def choose_step(moments: Moments, earlier: Ints, later: Ints, given: Step | None) -> Step:
    """The given step, aligned to the log, or the step that the log shows.

    `earlier` and `later` are the distinct moments of each unit's neighbouring rows.
    """
    values = moments.values
    _check_measure(moments, given)
    first = int(values.min())
    if given and (moments.ticks > 1 or moments.style == "duration"):
        return _on_grid(given, first, earlier, later)
    if moments.style == "number":
        length = given.length if given else _spacing(values)
        if not given and first >= _LONG_NUMBER:
            _refuse_coded_dates(first, later - earlier, length)
        return Step(length, "number", first)
    is_seen = np.zeros(int(values.max()) - first + 1, dtype=bool)
    in_pieces(lambda piece: is_seen.put(values[piece] - first, True), len(values))
    days = first + np.flatnonzero(is_seen)
    if given:
        return _aligned(given.length, given.measure, days, earlier, later)
    is_one_day = moments.style == "day" and len(days) == 1
    if moments.style != "week" and not is_one_day and _share_day_of_month(days):
        months = _months(days)
        return Step(_spacing(months), "month", int(months[0]))

    gaps = later - earlier
    spacing = _spacing(days)
    if moments.style == "week" or not len(gaps) or (spacing > 1 and gaps.min() == spacing):
        return Step(spacing, "day", first)
    own_spacing = int(np.gcd.reduce(gaps))  # each unit may keep to days of its own
    # Calendar months can be equally long for a while, and units on a weekly grid may skip weeks.
    is_no_calendar = spacing % 7 and (own_spacing < 28 or days[-1] - first > 4 * own_spacing)
    if is_no_calendar and np.median(gaps) == own_spacing > 1:
        return _aligned(own_spacing, "day", days, earlier, later)
    # Otherwise the longest calendar period in which a unit is seldom seen twice.
    typical_gap = np.median(gaps)
    for length, measure in _LENGTHS.values():
        span = length * (30 if measure == "month" else 1)
        if typical_gap >= 0.7 * span and np.mean(gaps < span / 3) < 0.1:
            step = _aligned(length, measure, days, earlier, later)
            if np.mean(step.periods(earlier) == step.periods(later)) < 0.1:
                return step
    return Step(1, "day")


def calendar_step(moments: Moments, given: Step) -> Step:
    """The given step, with periods that start on a Monday, in January or at the first number."""
    _check_measure(moments, given)
    origins = {"number": int(moments.values.min()), "duration": 0, "day": _MONDAY, "month": 0}
    return replace(given, origin=origins[given.measure])


def _on_grid(given: Step, first: int, earlier: Ints, later: Ints) -> Step:
    """Round times to the nearest step from the first, or down if that keeps more rows apart."""
    steps = [replace(given, origin=origin) for origin in (first - given.length // 2, 0)]
    return min(steps, key=lambda step: int((step.periods(earlier) == step.periods(later)).sum()))


def _refuse_coded_dates(first: int, gaps: Ints, length: int) -> None:
    """Dates such as 240304 or 1709510400, taken as a count, leave nearly every step a long gap."""
    if len(gaps) and (typical := np.median(gaps)) > 5 * length:
        raise InputError(
            f"Periods such as {first} may be dates: as numbers, a unit's rows are typically "
            f"{typical / length:,.0f} periods apart. Write dates as 2024-03-04, or give the step "
            'option: a length such as "week" for Unix time, or a number if they count periods.'
        )


def _check_measure(moments: Moments, given: Step | None) -> None:
    measure = moments.style if moments.style in ("number", "duration") else "day"
    if given and given.measure.replace("month", "day") != measure:
        cure = "number" if moments.style == "number" else 'length such as "day" or "week"'
        raise InputError(
            f"The step is {given}, but periods are written like "
            f"{moments.written(int(moments.values[0]))}. Give a {cure}."
        )


def _aligned(length: int, measure: Measure, days: Ints, earlier: Ints, later: Ints) -> Step:
    """Start periods where most neighbouring rows fall one apart, by default Monday or January."""
    stride = len(earlier) // _MOST_PAIRS + 1
    earlier, later = earlier[::stride], later[::stride]
    usual = _MONDAY if measure == "day" else 0
    steps = [Step(length, measure, usual + shift) for shift in range(min(length, 31))]
    ends = days[[0, -1]]

    def merit(step: Step) -> tuple[int, int]:
        one_apart = np.count_nonzero(step.periods(later) - step.periods(earlier) == 1)
        return int(one_apart), -int(np.ptp(step.periods(ends)))

    return max(steps, key=merit)


def _spacing(values: Ints) -> int:
    """The widest grid that holds all the values."""
    if np.gcd.reduce(values[:1000] - values[0]) == 1:
        return 1
    return int(np.gcd.reduce(values - values[0])) or 1


def _share_day_of_month(days: Ints) -> bool:
    """Whether all are the same day of their month, or its last day where it is too short."""
    months = _months(days)
    starts, ends = _first_days(months), _first_days(months + 1) - 1
    return bool((days == np.minimum(starts + (days - starts).max(), ends)).all())


def _months(days: Ints) -> Ints:
    if not len(days):
        return days
    first = days.min()  # converting each day of the span once is quicker than each row
    span = np.arange(first, days.max() + 1).astype("datetime64[D]")
    return np.asarray(span.astype("datetime64[M]").astype(np.int64)[days - first])


def _first_days(months: Ints) -> Ints:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
