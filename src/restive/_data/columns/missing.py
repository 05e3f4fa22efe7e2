"""Codes that stand for a missing value: those the user names, and those that look like one."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from restive._data.formats.table import Column, Table, trimmed
from restive._runtime.arrays import Floats
from restive._runtime.wording import counted, listed, quoted

_USUAL_CODE = re.compile(r"-9|-?(9+[6-9]|8{2,}|7{2,})(\.9+)?")


def with_codes_blank(table: Table, codes: Sequence[str], blank_is_idle: bool = False) -> Table:
    """The table without these codes, in any column but the ids and the periods."""
    if not codes:
        return table
    roles = table.cells.drop("unit", "period", strict=False)
    cells, other = ([_blanked(each, codes) for each in frame] for frame in (roles, table.other))
    headers = [*(table.headers.get(role, role) for role in roles.columns), *table.other.columns]
    found = [
        f"{counted(count, 'cell')} of column {quoted(header)}"
        for header, old, new in zip(headers, [*roles, *table.other], [*cells, *other], strict=True)
        if (count := new.null_count() - old.null_count())
    ]
    note = f"In {table.name}, the missing codes {listed(codes)} blanked {', '.join(found)}."
    note += " In this log, a blank action is idle." * blank_is_idle
    return replace(
        table,
        cells=table.cells.with_columns(cells),
        other=pl.DataFrame(other),
        notes=(*table.notes, *[note] * bool(found)),
    )


def _blanked(cells: pl.Series, codes: Sequence[str]) -> pl.Series:
    is_text = isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum)
    if not (is_text or cells.dtype.is_numeric()):
        return cells
    values = cells.drop_nulls().unique()
    is_code = _by_value(values).is_in(_by_value(pl.Series(codes)).implode())
    is_kept = ~pl.first().is_in(values.filter(is_code).implode())
    return cells.to_frame().select(pl.when(is_kept).then(pl.first())).to_series()


def _by_value(cells: pl.Series) -> pl.Series:
    """Texts in one case, in which -99, -99.0 and -99,00 are alike."""
    texts = trimmed(cells.cast(pl.String)).str.to_lowercase().str.replace("\u2212", "-")
    numbers = texts.str.replace(r",(\d\d?)$", ".$1").cast(pl.Float64, strict=False)
    return numbers.cast(pl.String).fill_null(texts)


def without_markers(
    table: Table, role: str, named: Sequence[str], meaning: str = "missing"
) -> tuple[Column, list[str]]:
    """A column of labels with markers such as NA as blanks, unless `named`, and a note on them."""
    written = table.column(role)
    if written.texts.str.contains(r"^\++$").any():  # beside a plus, a minus is a result
        named = [*named, "-", "--", "\u2013"]
    column = written.without_missing(named)
    if column is written:
        return column, []
    markers = written.texts.filter(~written.texts.is_in(column.texts.implode())).to_list()
    rows = np.count_nonzero(column.codes < 0) - np.count_nonzero(written.codes < 0)
    cure = {"state": "name it in the rewards or the state order", "action": "rename it"}[role]
    return column, [
        f"{table.place(role)}: {listed(markers)} was read as {meaning}, in "
        f"{counted(int(rows), 'row')}. If it is a real {role}, {cure}."
    ]


def looks_like_code(value: float, others: Floats) -> bool:
    """Whether it is such as -99 or 999, and lies further from the others than they spread."""
    if not len(others) or not _USUAL_CODE.fullmatch(f"{value:.12g}"):
        return False
    low, high = others.min(), others.max()
    return bool(value < 0 <= low or max(low - value, value - high) > max(high - low, 1))


def code_notes(table: Table, role: str, values: Floats) -> list[str]:
    """A note if the lowest or the highest of the numbers looks like a code."""
    ends = (np.fmin.reduce(values), np.fmax.reduce(values))
    return [
        f"{table.place(role)}: {end:g} lies apart from the other values, and was used as it "
        "stands. If it means that there is no value, name it in the missing option."
        for end in ends
        if _USUAL_CODE.fullmatch(f"{end:.12g}")
        and looks_like_code(end, values[(values != end) & ~np.isnan(values)])
    ]
