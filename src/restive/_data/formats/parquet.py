"""Reading a Parquet file."""

import io
from collections.abc import Mapping
from functools import partial

import polars as pl

from restive._data.formats.grid import Grid, check_shape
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
from restive._runtime.reading import gigabytes

PARQUET_MARK = b"PAR1"


def read_parquet(content: bytes, name: str, wanted: Mapping[str, Wanted], keep: Keep) -> Grid:
    cells = run_isolated(
        partial(_columns, content, name, wanted, keep),
        limits.MOST_PARQUET_MEMORY,
        f"{name} cannot be read as Parquet: it is cut short or damaged, or takes more than "
        f"{gigabytes(limits.MOST_PARQUET_MEMORY)} to open. Export it again, if need be with "
        "fewer rows.",
    )
    return Grid(name, name, cells.columns, cells.to_series, "row", range(1, cells.height + 1))


def _columns(content: bytes, name: str, wanted: Mapping[str, Wanted], keep: Keep) -> pl.DataFrame:
    """The table, in which columns that cannot be wanted are left unread and null."""
    file = pl.scan_parquet(io.BytesIO(content))
    schema, rows = file.collect_schema(), file.select(pl.len()).collect().item()
    header = schema.names()
    check_shape(name, rows, len(header))
    if "period" in absent(header, wanted):  # it may be wide
        return file.collect()
    kept = kept_columns(keep, header)
    used = named_columns(header, wanted) | named_columns(header, kept)
    labels = label_columns(header, wanted)

    def column(at: int) -> pl.Expr:
        if at not in used:
            return pl.lit(None).alias(header[at])
        is_label = at in labels and schema[header[at]] == pl.String
        return pl.nth(at).cast(own_categories()) if is_label else pl.nth(at)

    return file.select(map(column, range(len(header)))).collect(engine="streaming")
