"""A path, a Polars frame or a pandas frame, as a `Table`."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from restive._model.errors import InputError
from restive._model.wording import quoted
from restive._tasks.logs.delimited import read_delimited
from restive._tasks.logs.header import Wanted, locate
from restive._tasks.logs.table import Table, blank_cells, own_categories


def is_table(source: object) -> bool:
    # pandas is recognised without importing it.
    kinds = (str, os.PathLike, pl.DataFrame, pl.LazyFrame)
    return isinstance(source, kinds) or (hasattr(source, "iloc") and hasattr(source, "columns"))


def read_table(source: Any, wanted: Mapping[str, Wanted], name: str) -> Table:
    """Read the wanted columns, without empty rows. Messages call a frame `name`."""
    if not is_table(source):
        raise InputError(
            f"{name} must be a path or a Polars or pandas data frame, not {type(source).__name__}."
        )
    if isinstance(source, str | os.PathLike):
        table = read_delimited(Path(os.fsdecode(source)), wanted)
    else:
        table = _read_frame(source, wanted, name)
    table = _without_empty_rows(_with_labels_encoded(table))
    if table.cells.is_empty():
        raise InputError(f"{table.name} has column names but no rows. Check how it was exported.")
    return table


def _read_frame(frame: Any, wanted: Mapping[str, Wanted], name: str) -> Table:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    is_polars = isinstance(frame, pl.DataFrame)
    if not is_polars:
        levels = [level for level in frame.index.names if level and level not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
    header = [str(column) for column in frame.columns]
    positions = locate(name, header, wanted)
    columns = {}
    for role, index in positions.items():
        cells = frame.to_series(index) if is_polars else _from_pandas(frame.iloc[:, index])
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
            raise InputError(
                f"{name}: column {quoted(header[index])} holds {cells.dtype.base_type()} values. "
                "Convert it to text, numbers or dates."
            )
        is_plain = cells.dtype.is_numeric() or cells.dtype.is_temporal()
        columns[role] = cells if is_plain else cells.cast(pl.String)
    headers = {role: header[index] for role, index in positions.items()}
    return Table(name, pl.DataFrame(columns), headers, "row", range(len(frame)))


def _from_pandas(cells: Any) -> pl.Series:
    """Convert a column without PyArrow, which `pl.from_pandas` needs for text."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return pl.Series(cells.to_numpy(), nan_to_null=True)
    try:
        codes, values = cells.factorize()
    except (TypeError, NotImplementedError):  # lists and the like, which the caller refuses
        return pl.Series([None] * len(cells), dtype=pl.Object)
    texts = [as_text(value) for value in values.tolist()]
    return pl.Series([*texts, None], dtype=pl.String).gather(codes)


def as_text(value: object) -> str:
    """A value as a file would hold it."""
    text = str(value).encode(errors="replace").decode()
    return text.removesuffix(".0") if isinstance(value, float) else text


def _with_labels_encoded(table: Table) -> Table:
    """Encode the columns of repeating text all at once, which Polars does in parallel."""
    roles = [cells.name for cells in table.cells if cells.dtype == pl.String]
    casts = [pl.col(role).cast(own_categories()) for role in roles if role != "reward"]
    cells = table.cells.lazy().with_columns(casts).collect(engine="in-memory")
    return dataclasses.replace(table, cells=cells)


def _without_empty_rows(table: Table) -> Table:
    empty = None  # each column is looked at only in the rows that the ones before it left blank
    for cells in table.cells:
        blank = blank_cells(cells if empty is None else cells.gather(empty))
        empty = np.flatnonzero(blank) if empty is None else empty[blank]
        if not len(empty):
            return table
    keep = np.ones(table.cells.height, dtype=bool)
    keep[empty] = False
    numbers = table.row_numbers
    numbers = (
        np.arange(numbers.start, numbers.stop)
        if isinstance(numbers, range)
        else np.asarray(numbers)
    )
    return dataclasses.replace(table, cells=table.cells.filter(keep), row_numbers=numbers[keep])
