"""The time of day after a date, and its zone."""

import numpy as np
import polars as pl

from restive._data.formats.table import Table
from restive._runtime.arrays import Ints
from restive._runtime.pieces import gathered
from restive._runtime.wording import quoted

CLOCK = (
    r"(?i)(?:t|:|,?\s+)(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?\s?m\.?)?\s*(?P<zone>z|utc|[a-z]{2,3}t)?"
    r"\s*(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
# Hours ahead of UTC. Names with several common meanings, such as IST, are left out.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "wet": 0, "west": 1, "cet": 1, "cest": 2}
_ZONES |= {"eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}


def read_clock(table: Table) -> tuple[Ints, Ints]:
    """Each row's time of day and its zone's offset, in microseconds. 0 where none is given."""
    column = table.column("period")
    parts = column.texts.str.normalize("NFKC").str.extract_groups(CLOCK).struct.unnest()
    zones = parts["zone"].str.to_lowercase().set(parts["sign"].is_not_null(), None)
    ahead = zones.replace_strict(_ZONES, default=None, return_dtype=pl.Int64)
    # A zone that all rows share changes no order, whatever it is.
    for at in (zones.is_not_null() & ahead.is_null() & (zones.n_unique() > 1)).arg_true().head(1):
        raise table.error(
            column.first_row(at),
            f"the zone of period {quoted(column.texts[at])} is not known, and other rows have "
            "another. Write zones as offsets, such as +05:30.",
        )

    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = (
        pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * (half == "p"))
    )
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = parts.select(
        clock=3600 * hour + 60 * part("minute") + part("second"),
        offset=sign * (3600 * part("hours") + 60 * part("minutes"))
        + 3600 * pl.lit(ahead.fill_null(0)),
    )
    clock, offset = (seconds.to_numpy().T * 1e6).round().astype(np.int64)
    return gathered(clock, column.codes), gathered(offset, column.codes)
