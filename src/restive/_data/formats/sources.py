"""A path, a Polars frame or a pandas frame, as a `Table`."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from restive._data.formats.decoding import garbled, is_binary, unknown_encoding
from restive._data.formats.delimited import read_delimited
from restive._data.formats.frames import as_text as as_text
from restive._data.formats.frames import read_frame
from restive._data.formats.grid import Grid
from restive._data.formats.header import Keep, Wanted, absent, holds_labels, name_key
from restive._data.formats.margins import margin_rows
from restive._data.formats.parquet import PARQUET_MARK, read_parquet
from restive._data.formats.paths import TableFile
from restive._data.formats.table import Table, blank_cells, own_categories
from restive._data.formats.workbooks import WORKBOOK_MARKS, read_sheets
from restive._runtime.errors import InputError
from restive._runtime.reading import read_file
from restive._runtime.wording import listed, quoted

_OTHER_FORMATS = (".gz", ".zip", ".json")


def is_table(source: object) -> bool:
    # pandas is recognised without importing it.
    kinds = (str, os.PathLike, pl.DataFrame, pl.LazyFrame)
    return isinstance(source, kinds) or (hasattr(source, "iloc") and hasattr(source, "columns"))


def read_table(source: Any, wanted: Mapping[str, Wanted], name: str, keep: Keep = ()) -> Table:
    """Read the wanted columns, without empty rows. Messages call a frame `name`."""
    grids = read_grids(source, wanted, name, keep)
    grid = choose_sheet(grids, lambda grid: len(absent(grid.header, wanted)), [name])
    return tidied(grid.table(wanted, keep), grid)


def read_grids(source: Any, wanted: Mapping[str, Wanted], name: str, keep: Keep = ()) -> list[Grid]:
    """A workbook's sheets, or the one grid of anything else. A file is known by its content."""
    if not is_table(source):
        raise InputError(
            f"{name} must be a path or a Polars or pandas data frame, not {type(source).__name__}."
        )
    if not isinstance(source, str | os.PathLike):
        return [read_frame(source, name)]
    file = TableFile.of(source)
    path = Path(file.path)
    name = str(path) if str(path).isprintable() else quoted(path)
    refusal = f"{name} is not a table. Save it as CSV, xlsx or Parquet."
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(refusal)

    def check_head(head: bytes) -> None:
        is_named = file.encoding or head.startswith((*WORKBOOK_MARKS, PARQUET_MARK))
        if not is_named and is_binary(head):
            raise InputError(refusal)

    content = read_file(file.path, name, check_head)
    if content.startswith(WORKBOOK_MARKS):
        return read_sheets(content, name, wanted, file.sheet)
    if file.sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheets. Leave out the sheet.")
    if content.startswith(PARQUET_MARK):
        return [read_parquet(content, name, wanted, keep)]
    return [read_delimited(content, name, wanted, file.encoding)]


def choose_sheet(grids: list[Grid], lacks: Callable[[Grid], int], titles: Sequence[str]) -> Grid:
    """The sheet that `lacks` no column, or among several the one with one of these `titles`."""
    if len(grids) == 1:
        return grids[0]
    suited = [grid for grid in grids if not lacks(grid)] or [min(grids, key=lacks)]
    suited = [grid for grid in suited if is_titled(grid, titles)] or suited
    grid = suited[0]
    if len(suited) > 1:
        option = "with the sheet option, or " * (titles[0] == "log")
        raise InputError(
            f"{grid.book}: sheets {listed([grid.sheet for grid in suited])} could each be the "
            f"{titles[0]}. Name one {option}after the path, as in "
            f"{quoted(f'{Path(grid.book).name}#{grid.sheet}')}."
        )
    return dataclasses.replace(grid, notes=(f"Read the {titles[0]} from {grid.name}.", *grid.notes))


def is_titled(grid: Grid, titles: Sequence[str]) -> bool:
    """Whether the sheet has one of these names, in the singular or the plural."""
    keys = {name_key(title).removesuffix("s") for title in titles}
    return bool(grid.sheet) and name_key(grid.sheet).removesuffix("s") in keys


def tidied(table: Table, grid: Grid) -> Table:
    """A table from `grid`, ready to be read."""
    for cells in table.cells if grid.encoding_is_guessed else ():
        if text := garbled(cells):
            raise table.error(cells.index_of(text) or 0, unknown_encoding(text))
    table = _without_empty_rows(with_labels_encoded(table))
    if table.cells.is_empty():
        raise InputError(f"{table.name} has column names but no rows. Check how it was exported.")
    if table.origin is not None:  # a wide table's margins were left out as it was rearranged
        return table
    margins, notes = margin_rows(table)
    if not margins.any() or margins.all():
        return table
    return dataclasses.replace(_without(table, margins), notes=(*table.notes, *notes))


def with_labels_encoded(table: Table) -> Table:
    """Encode the columns of repeating text all at once, which Polars does in parallel."""
    roles = [cells.name for cells in table.cells if cells.dtype == pl.String]
    casts = [pl.col(role).cast(own_categories()) for role in roles if holds_labels(role)]
    cells = table.cells.lazy().with_columns(casts).collect(engine="in-memory")
    return dataclasses.replace(table, cells=cells)


def _without_empty_rows(table: Table) -> Table:
    empty = None  # each column is looked at only in the rows that the ones before it left blank
    for cells in reversed(table.cells.get_columns()):  # the ids come first, and are the dearest
        blank = blank_cells(cells if empty is None else cells.gather(empty))
        empty = np.flatnonzero(blank) if empty is None else empty[blank]
        if not len(empty):
            return table
    return _without(table, empty)


def _without(table: Table, rows: Any) -> Table:
    keep = np.ones(table.cells.height, dtype=bool)
    keep[rows] = False
    numbers = table.row_numbers
    numbers = (
        np.arange(numbers.start, numbers.stop)
        if isinstance(numbers, range)
        else np.asarray(numbers)
    )
    other = table.other.filter(keep) if table.other.width else table.other
    cells = table.cells.filter(keep)
    return dataclasses.replace(table, cells=cells, other=other, row_numbers=numbers[keep])
