"""Turning a wide sheet, with columns for each period, into rows for each unit and period."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

import numpy as np
import polars as pl

from restive._data.columns.dates import names_period
from restive._data.formats.grid import Grid
from restive._data.formats.header import Keep, Wanted, absent, holds_labels, name_key
from restive._data.formats.table import Table, blank_cells, own_categories, total_row, trimmed
from restive._runtime import limits
from restive._runtime.arrays import Ints
from restive._runtime.errors import InputError
from restive._runtime.wording import counted, listed, quoted, suggestion

_BETWEEN = r"[\s_.:/|()\[\]-]*"
_LONGEST_NAME = 300  # the patterns take quadratic time


@dataclass(frozen=True, eq=False)
class Wide:
    """A grid, and the role and period of each of its `dated` columns, by position.

    The role is "" where the column is named by its period alone.
    """

    grid: Grid
    dated: dict[int, tuple[str, str]]


def as_wide(grid: Grid, wanted: Mapping[str, Wanted]) -> Wide | None:
    """The grid's columns for periods, if it has several and no column of periods."""
    if "period" not in absent(grid.header, wanted):
        return None
    readings = [grid, replace(grid, header=_stacked(grid.above, grid.header, wanted))]
    if len(grid.row_numbers):
        readings.append(_below_first_row(grid, _stacked(grid.header, _first_row(grid), wanted)))
    # A plain state column shows a long log, whose period column has another name.
    if "state" in wanted and "state" not in absent(grid.header, wanted):
        readings = readings[1:]
    found = [Wide(reading, _dated_columns(reading.header, wanted)) for reading in readings]
    # Columns that name their role are the surer sign: bare numbers in the next row may be data.
    named = [wide for wide in found if any(_recurring(wide))]
    bare = [wide for wide in found if wide.grid is grid and _recurring(wide)]
    wide = next(iter(named or bare), None)
    return wide and _with_index_names(wide, wanted)


def _with_index_names(wide: Wide, wanted: Mapping[str, Wanted]) -> Wide:
    """pandas exports a pivot with the name of its ids on a row of its own, below the header."""
    grid = wide.grid
    if "unit" not in absent(grid.header, wanted) or not len(grid.row_numbers):
        return wide
    below = _first_row(grid)
    if "unit" in absent(below, wanted) or any(below[at].strip() for at in wide.dated):
        return wide
    header = [lower or upper for upper, lower in zip(grid.header, below, strict=True)]
    return replace(wide, grid=_below_first_row(grid, header))


def _recurring(wide: Wide) -> list[str]:
    """The roles that have columns for several periods."""
    periods = Counter(role for role, _ in set(wide.dated.values()))
    return [role for role, count in periods.items() if count > 1]


def melt(wide: Wide, wanted: Mapping[str, Wanted], holds: str, keep: Keep) -> Table:
    """The long table. Columns named by their period alone hold `holds`, unless rows say."""
    grid, dated = wide.grid, wide.dated
    if any(role for role, _ in dated.values()):
        dated = {at: (role, when) for at, (role, when) in dated.items() if role}
    is_bare = not any(role for role, _ in dated.values())
    measure, rows_of = _measures(wide, wanted) if is_bare else (None, {})
    everyone = np.arange(len(grid.row_numbers))
    blocks = [
        (at, when, role, rows)
        for at, (named, when) in dated.items()
        for role, rows in (rows_of or {named or holds: everyone}).items()
    ]
    limits.check_size(
        f"{grid.name}: as a row for each cell, this wide table has",
        sum(len(rows) for *_, rows in blocks),
        "rows",
        limits.MOST_ROWS,
        "Give only the recent periods, or a part of the units.",
    )
    varying = {"period", *(role for _, _, role, _ in blocks)}
    skipped = {"state", "action", *varying}  # one state or action cannot hold for every period
    constant = {role: column for role, column in wanted.items() if role not in skipped}
    fixed = grid.table(constant, keep, taken=[*dated, *([] if measure is None else [measure])])
    other = fixed.other
    constants = pl.DataFrame({role: fixed.column(role).cells() for role in fixed.headers})
    if measure is not None:
        # An id may be written once, in a cell merged over the unit's rows. A measure that comes
        # round again begins another unit, which must have its own.
        said = _texts(grid, measure)
        begins = (said == said.drop_nulls()[0]).fill_null(False).cum_sum()
        constants = constants.with_columns(pl.col("unit").forward_fill().over(pl.lit(begins)))
        other = other.select(pl.all().forward_fill().backward_fill().over(pl.lit(begins)))

    cells, numbers, notes = _melted_cells(grid, constants, blocks)
    periods = counted(len({when for _, when in dated.values()}), "period")
    ignored = f", without the columns {listed(fixed.unused)}" * bool(fixed.unused)
    note = f"{grid.name} was read as a wide table of {periods}{ignored}."
    return replace(
        fixed,
        cells=cells,
        headers=fixed.headers | {role: wanted[role].names[0] for role in varying},
        row_numbers=numbers,
        notes=(*fixed.notes, note, *notes),
        origin=partial(_cell_place, grid.name, grid.header, grid.row_word, grid.row_numbers),
        other=other[numbers // len(grid.header)] if other.width else other,
        orders=fixed.orders
        | {role: grid.orders[at] for at, _, role, _ in blocks if at in grid.orders},
    )


def _cell_place(
    name: str, header: Sequence[str], row_word: str, row_numbers: "range | Ints", cell: int
) -> tuple[str, str]:
    row, at = divmod(int(cell), len(header))
    column = quoted(header[at].removesuffix(" 00:00:00"))
    return name, f"{row_word} {row_numbers[row]}, column {column}"


def _melted_cells(
    grid: Grid, constants: pl.DataFrame, blocks: list[tuple[int, str, str, Ints]]
) -> tuple[pl.DataFrame, Ints, list[str]]:
    """A row for each filled cell, each cell's flat position in the grid, and notes.

    A block is a column's position and period, and a role with the rows that hold it.
    """
    ids, width = constants["unit"], len(grid.header)
    totals, notes = total_row(ids, grid.name)
    parts, numbers, types = [], [], defaultdict[str, pl.Categorical](own_categories)

    def encoded(cells: pl.Series) -> pl.Series:  # before it is repeated, which is then quick
        return cells.cast(types[cells.name]) if holds_labels(cells.name) else cells

    constants = pl.DataFrame([*map(encoded, constants)])

    def add(rows: Ints, at: int, when: str, cells: pl.Series) -> None:
        period = encoded(pl.Series("period", [when])).new_from_index(0, len(rows))
        parts.append(constants[rows].with_columns(encoded(cells), period))
        numbers.append(rows * width + at)

    is_used, last = totals.copy(), blocks[0]
    for block in blocks:
        at, when, role, rows = block
        cells = _untrimmed(grid, at).gather(rows).alias(role)
        is_filled = ~blank_cells(cells) & ~totals[rows]
        add(rows[is_filled], at, when, cells.filter(is_filled))
        is_used[rows[is_filled]] = True
        last = block if is_filled.any() else last

    # A unit with nothing recorded yet is still enrolled. Text set apart below is a footnote.
    is_below = np.arange(len(ids)) > np.flatnonzero(is_used).max(initial=0)
    is_footnote = (ids.is_null().to_numpy() & is_below).cumsum() > 0
    is_known = ids.is_in(ids.filter(is_used).implode()).fill_null(True).to_numpy()
    if len(unseen := np.flatnonzero(~is_known & ~is_footnote)):
        at, when, role, _ = last
        add(unseen, at, when, pl.Series(role, [None] * len(unseen), dtype=pl.String))
        names = ids.gather(unseen).unique(maintain_order=True).to_list()
        notes.append(f"In {grid.name}, nothing is recorded for unit {listed(names)}.")
    return pl.concat(parts, how="diagonal", rechunk=True), np.concatenate(numbers), notes


def _texts(grid: Grid, at: int) -> pl.Series:
    return trimmed(_untrimmed(grid, at))


def _untrimmed(grid: Grid, at: int) -> pl.Series:
    cells = grid.column(at)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)


def _dated_columns(
    header: Sequence[str], wanted: Mapping[str, Wanted]
) -> dict[int, tuple[str, str]]:
    patterns = [("", "(.+)")]
    for role in wanted.keys() - {"unit", "period"}:
        words = _BETWEEN.join(map(re.escape, name_key(wanted[role].names[0]).split()))
        patterns += [
            (role, rf"{words}s?{_BETWEEN}(.+?)[)\]]?"),
            (role, rf"(.+?){_BETWEEN}{words}s?\)?"),
        ]
    dated = {}
    for at, name in enumerate(header):
        name = unicodedata.normalize("NFKC", name).strip(' \t"')
        for role, pattern in sorted(patterns) if len(name) <= _LONGEST_NAME else ():
            if (match := re.fullmatch(pattern, name, re.IGNORECASE)) and names_period(match[1]):
                dated[at] = (role, match[1])
                break
    return dated


def _stacked(top: Sequence[str], bottom: Sequence[str], wanted: Mapping[str, Wanted]) -> list[str]:
    """One header from two rows. A merged cell in the top row holds its text only at the left."""
    top = [cell.strip() for cell, _ in zip_longest(top[: len(bottom)], bottom, fillvalue="")]
    spread = pl.Series(top, dtype=pl.String).replace("", None).forward_fill().fill_null("")
    joined = [f"{upper} {lower.strip()}" for upper, lower in zip(spread, bottom, strict=True)]
    dated = _dated_columns(joined, wanted)
    return [
        joined[at] if dated.get(at, ("",))[0] else lower.strip() or top[at]
        for at, lower in enumerate(bottom)
    ]


def _first_row(grid: Grid) -> list[str]:
    columns = map(grid.fetch, range(len(grid.header)))
    texts = pl.String | pl.Categorical | pl.Enum
    return [(cells[0] or "") if isinstance(cells.dtype, texts) else "" for cells in columns]


def _below_first_row(grid: Grid, header: list[str]) -> Grid:
    """The grid, if its first row were a part of this `header`."""
    return replace(
        grid,
        header=header,
        fetch=lambda at: grid.fetch(at).slice(1),
        row_numbers=grid.row_numbers[1:],
    )


def _measures(wide: Wide, wanted: Mapping[str, Wanted]) -> tuple[int | None, dict[str, Ints]]:
    """The column that says which rows hold states and which actions, and each role's rows."""
    roles = {
        name_key(wanted[role].names[0]).removesuffix("s"): role
        for role in wanted
        if role not in ("unit", "period")
    }
    for at in range(len(wide.grid.header)):
        if at in wide.dated or wide.grid.fetch(at).dtype.is_nested():
            continue
        texts = _texts(wide.grid, at)
        names = texts.drop_nulls().unique().sort().head(100)
        role_of = {name: roles.get(name_key(name).removesuffix("s")) for name in names}
        if "state" in role_of.values():
            _refuse_misspelt(wide.grid, texts, role_of)
            said = texts.replace_strict(role_of, default=None, return_dtype=pl.String)
            return at, {
                role: (said == role).arg_true().to_numpy().astype(np.int64)
                for role in roles.values()
                if role in role_of.values()
            }
    return None, {}


def _refuse_misspelt(grid: Grid, texts: pl.Series, role_of: Mapping[str, str | None]) -> None:
    """Rows of other measures are ignored, but a rare one that is nearly ours is a slip."""
    ours = [name for name, role in role_of.items() if role]
    usual = int(texts.is_in(ours).sum()) / len(set(role_of.values()) - {None})
    for name in sorted(role_of.keys() - set(ours)):
        if (hint := suggestion(name, ours)) and (texts == name).sum() < usual / 2:
            row = grid.row_numbers[texts.index_of(name) or 0]
            raise InputError(
                f"{grid.name}, {grid.row_word} {row}: the row is marked {quoted(name)}.{hint} "
                "Mark it like the others, or remove it."
            )
