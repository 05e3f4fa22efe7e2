"""Reading a Parquet file."""

import io
import json
import re
import string
from collections.abc import Mapping
from functools import partial

import polars as pl

from restive._data.formats.grid import Grid, check_shape, enum_orders
from restive._data.formats.header import (
    Keep,
    Wanted,
    absent,
    kept_columns,
    label_columns,
    named_columns,
)
from restive._data.formats.isolation import run_isolated
from restive._data.formats.table import own_categories
from restive._runtime import limits
from restive._runtime.errors import InputError
from restive._runtime.reading import gigabytes
from restive._runtime.wording import quoted

PARQUET_MARK = b"PAR1"
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def read_parquet(content: bytes, name: str, wanted: Mapping[str, Wanted], keep: Keep) -> Grid:
    cells, notes = run_isolated(
        partial(_read, content, name, wanted, keep),
        limits.MOST_PARQUET_MEMORY,
        f"{name} cannot be read as Parquet: it is cut short or damaged, or takes more than "
        f"{gigabytes(limits.MOST_PARQUET_MEMORY)} to open. Export it again, if need be with "
        "fewer rows.",
    )
    rows, orders = range(1, cells.height + 1), enum_orders(cells)
    return Grid(name, name, cells.columns, cells.to_series, "row", rows, notes=notes, orders=orders)


def _read(
    content: bytes, name: str, wanted: Mapping[str, Wanted], keep: Keep
) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """The table, and a note if pandas gave its states an order, which Polars does not read."""
    described = json.loads(pl.read_parquet_metadata(io.BytesIO(content)).get("pandas", "{}"))
    cells = _columns(content, name, wanted, keep)
    states = named_columns(cells.columns, {"state": wanted["state"]} if "state" in wanted else {})
    return cells, tuple(
        f"{name}, column {quoted(column['name'])}: the order of its categories cannot be read "
        "from a file that pandas wrote. The state order option gives it."
        for column in described.get("columns", ())
        if (column["metadata"] or {}).get("ordered")
        and column["name"] in [cells.columns[at] for at in states]
    )


def _columns(content: bytes, name: str, wanted: Mapping[str, Wanted], keep: Keep) -> pl.DataFrame:
    """The table, in which columns that cannot be wanted are left unread and null."""
    file = pl.scan_parquet(io.BytesIO(content))
    try:
        schema = file.collect_schema()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = quoted(str(error).partition("\n")[0])
        raise InputError(
            f"{name} cannot be read as Parquet: its list of columns gives the error {cause}. "
            "Export only the columns that are needed, each under a name of its own."
        ) from None
    header, rows = schema.names(), file.select(pl.len()).collect().item()
    check_shape(name, rows, len(header))
    used = named_columns(header, wanted) | named_columns(header, kept_columns(keep, header))
    if "period" in absent(header, wanted):  # it may be wide
        used = set(range(len(header)))
    labels = label_columns(header, wanted)

    def column(at: int) -> pl.Expr:
        if at not in used:
            return pl.lit(None)
        if isinstance(dtype := schema[header[at]], pl.Datetime):
            return _without_offset(pl.nth(at), dtype)
        if isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == "pandas.period":
            return _as_periods(
                pl.nth(at).ext.storage(), json.loads(dtype.ext_metadata() or "")["freq"]
            )
        is_label = at in labels and dtype == pl.String
        return pl.nth(at).cast(own_categories()) if is_label else pl.nth(at)

    columns = [column(at).alias(title) for at, title in enumerate(header)]
    return file.select(columns).collect(engine="streaming")


def _as_periods(counts: pl.Expr, frequency: str) -> pl.Expr:
    """Periods that pandas counts from 1970. Those within a day stay numbered."""
    kind, _, last_day = frequency.lstrip(string.digits).partition("-")
    if kind == "D":
        return counts.cast(pl.Date)
    if kind == "W":  # week 1 ends on the first such day from 4 January
        return (7 * counts - 10 + _WEEKDAYS.index(last_day)).cast(pl.Date)
    if kind in ("M", "Q"):
        each = 12 if kind == "M" else 4
        return pl.format(f"{{}}-{kind}{{}}", 1970 + counts // each, counts % each + 1)
    return counts + 1970 * (kind in ("Y", "A"))


def _without_offset(times: pl.Expr, dtype: pl.Datetime) -> pl.Expr:
    """Times in a zone such as +05:30, which Polars cannot work with, as its clocks show them."""
    offset = re.fullmatch(r"(?:UTC|GMT)?([+-])(\d\d):?(\d\d)", dtype.time_zone or "")
    if not offset:
        return times
    minutes = int(f"{offset[1]}1") * (60 * int(offset[2]) + int(offset[3]))
    shift = pl.duration(minutes=minutes, time_unit=dtype.time_unit)
    return times.to_physical().cast(pl.Datetime(dtype.time_unit)) + shift
