"""Dates that an export wrote as one number: a spreadsheet's serial, Unix time or 20240304093000."""

from dataclasses import replace

import polars as pl

from restive._data.columns.dates import Measure
from restive._data.formats.table import Table
from restive._runtime.wording import quoted

_DAY = 86_400
_SERIAL_OF_1970 = 25_569
_SPAN = (7_305 * _DAY, 32_872 * _DAY)  # 1990 to 2060, in seconds since 1970
_WRITTEN = "%Y-%m-%d %H:%M:%S%.f"


def with_stamps_as_dates(table: Table, measure: Measure | None) -> Table:
    """The table with such periods spelled as dates, unless the step's `measure` says numbers."""
    first = table.cells["period"].head(1).cast(pl.String)
    if measure == "number" or not first.str.contains(r"^\s*\d{5,}([.,]\d*)?\s*$").any():
        return table
    column = table.column("period").without_missing()
    if column.texts.is_empty() or (found := _as_times(column.texts, measure)) is None:
        return table
    times, kind = found
    cells = replace(column, texts=times.dt.to_string(_WRITTEN)).cells()
    note = (
        f"Periods such as {quoted(column.texts[0])} were read as {kind}, for "
        f"{times.dt.date()[0]}. If they only count periods, give the step option as a number."
    )
    return replace(table, cells=table.cells.with_columns(period=cells), notes=(*table.notes, note))


def _as_times(texts: pl.Series, measure: Measure | None) -> tuple[pl.Series, str] | None:
    numbers = texts.str.replace(",", ".").cast(pl.Float64, strict=False)
    readings = [((numbers - _SERIAL_OF_1970) * _DAY, "a spreadsheet's dates")]
    if measure is not None:  # or else Unix time may number periods that are shorter than a day
        readings += [(numbers / 1000**power, "Unix time in UTC") for power in range(4)]
    for seconds, kind in readings:
        if seconds.is_between(*_SPAN).fill_null(False).all():
            return (seconds * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms")), kind
    if texts.str.contains(r"^(19|20)\d{10}(\d\d)?$").all():
        times = texts.str.pad_end(14, "0").str.to_datetime("%Y%m%d%H%M%S", strict=False)
        return None if times.has_nulls() else (times, "dates with times")
    return None
