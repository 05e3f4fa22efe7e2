"""Rows that an export adds around its data: repeated headers, rules, totals and footers."""

import numpy as np
import polars as pl

from restive._data.formats.table import Table, blank_cells, total_row, trimmed
from restive._runtime.arrays import Bools
from restive._runtime.wording import listed

_MOST_FOOTERS = 5


def margin_rows(table: Table) -> tuple[Bools, list[str]]:
    """Marks such rows in a table that is as it was read, and gives notes on them."""
    marks = np.zeros(table.cells.height, dtype=bool)
    notes: list[str] = []
    if "unit" in table.headers:
        marks, notes = total_row(table.cells["unit"], table.name)
    if "period" in table.headers:
        # A unit may be called Total, so here it is the lack of a period that tells.
        footers = _footers(table, marks)
        marks, notes = footers, notes * bool((marks & footers).any())
        if texts := _first_texts(table.cells[np.flatnonzero(footers)]) * (not notes):
            notes = [f"Left out the lines below the data in {table.name}: {listed(texts)}."]
    top = pl.Series([str(cell) for cell in table.cells.row(0)])
    marks[0] |= bool(top.str.contains(r"^\s*-{2,}\s*$").all())  # an SQL client's rule
    marks[_repeated_headers(table)] = True
    return marks, notes


def _footers(table: Table, totals: Bools) -> Bools:
    """The last rows, while they have a single cell, or are totals with no period."""
    tail = table.cells.tail(_MOST_FOOTERS)
    filled = {cells.name: ~blank_cells(cells) for cells in tail}
    is_footer = (sum(filled.values()) == 1) | (totals[-tail.height :] & ~filled["period"])
    marks = np.zeros(table.cells.height, dtype=bool)
    marks[-tail.height :] = np.logical_and.accumulate(is_footer[::-1])[::-1]
    return marks


def _first_texts(rows: pl.DataFrame) -> list[str]:
    texts = [trimmed(cells.cast(pl.String)) for cells in rows]
    return pl.select(pl.coalesce(texts)).to_series().to_list()


def _repeated_headers(table: Table) -> list[int]:
    """Where another file was appended, with its header and perhaps its byte-order mark."""
    rows = None
    for role, name in table.headers.items():
        cells = table.cells[role] if rows is None else table.cells[role].gather(rows)
        if not isinstance(cells.dtype, pl.String | pl.Categorical):
            return []
        found = cells.is_in([name, f"\ufeff{name}"]).arg_true()
        rows = found if rows is None else rows.gather(found)
    return [] if rows is None else rows.to_list()
