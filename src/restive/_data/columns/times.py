"""A period column that measures time and does not count it: decimals, or durations."""

import numpy as np
import polars as pl

from restive._data.columns.dates import COUNTER, Moments, read_moments, read_period_texts
from restive._data.columns.durations import DAY, YEAR, milliseconds
from restive._data.columns.numbers import read_numbers
from restive._data.columns.periods import DECIMAL_TICKS, Step
from restive._data.columns.screening import screen_periods
from restive._data.formats.table import Table
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.pieces import gathered
from restive._runtime.wording import quoted

_LARGEST = 2.0**62
_DECIMAL = r"^[+-]?\d*[.,]\d*[1-9]\d*$|^[+-]?[\d.]+[eE]-\d+$"


def read_times(
    table: Table, day_first: bool | None, step: Step | None
) -> tuple[Moments, Step | None]:
    """When each row is, and the given step on the same scale."""
    first = table.cells["period"].head(1).cast(pl.String).str.strip_chars()
    is_counted = step and step.measure != "number" and first.str.contains(COUNTER).any()
    if is_counted or milliseconds(first).is_not_null().any():
        return _durations(table, step)
    if step and step.measure == "number" and (step.ticks > 1 or _has_decimals(table)):
        times = read_numbers(table, "period")
        table.refuse(np.isnan(times), "the period is blank. Fill it in, or remove the row.")
        length = step.length * DECIMAL_TICKS // step.ticks
        moments = Moments(_whole(table, times * DECIMAL_TICKS), "number", ticks=DECIMAL_TICKS)
        return moments, Step(length, "number", ticks=DECIMAL_TICKS)
    screen_periods(table)
    return read_moments(table, day_first, step.measure if step else None), step


def _has_decimals(table: Table) -> bool:
    cells = table.cells["period"]
    if cells.dtype.is_numeric():
        return bool((cells.cast(pl.Float64).fill_nan(None) % 1 != 0).any())
    return bool(table.column("period").texts.str.contains(_DECIMAL).any())


def _durations(table: Table, step: Step | None) -> tuple[Moments, Step]:
    column = read_period_texts(table)
    lengths = milliseconds(column.texts.str.replace(COUNTER, "$2 $1"))
    for at in lengths.is_null().arg_true().head(1):
        raise table.error(
            column.first_row(at),
            f"period {quoted(column.texts[at])} is not a duration like the others. "
            'Write durations as "3 days", "1.5 years" or "2 days 04:30:00".',
        )
    if step is None or step.measure == "number":
        raise InputError(
            f"{table.place('period')}: periods such as {quoted(column.texts[-1])} are durations. "
            'Give the length of one period with the step option, as in "week" or "6 hours".'
        )
    length = step.length * {"month": YEAR // 12, "day": DAY, "duration": 1}[step.measure]
    values = _whole(table, gathered(lengths.to_numpy(), column.codes))
    return Moments(values, "duration"), Step(length, "duration")


def _whole(table: Table, ticks: Floats) -> Ints:
    table.refuse(
        np.abs(ticks) >= _LARGEST,
        "the period is too large to be cut into steps. Count time from a later start.",
    )
    return np.rint(ticks).astype(np.int64)
