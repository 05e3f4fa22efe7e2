"""Numbers written with a decimal point or a decimal comma."""

import numpy as np
import polars as pl

from restive._data.formats.table import MISSING, Table, trimmed
from restive._runtime.arrays import Bools, Floats
from restive._runtime.wording import quoted

LARGEST = 1e100  # sums of squares must not overflow


def read_numbers(table: Table, role: str, needed: Bools | None = None) -> Floats:
    """A column of finite numbers, NaN where a cell is blank. Only `needed` rows are looked at."""
    cells = table.cells[role]
    if cells.dtype in (pl.Float16, pl.Float32):  # widened, 0.7 would fall below an edge at 0.7
        cells = cells.cast(pl.String).cast(pl.Float64)
    cells = cells if cells.dtype.is_numeric() else cells.cast(pl.String)
    if needed is not None:
        cells = cells.set(pl.Series(~needed), None)
    if cells.dtype.is_numeric():
        numbers = cells.cast(pl.Float64)
    else:
        numbers = cells.cast(pl.Float64, strict=False)
        if table.foreign_numbers or numbers.null_count() > cells.null_count():
            cells = trimmed(cells).str.to_lowercase().replace({"true": "1", "false": "0"})
            cells = cells.set(cells.is_in(MISSING), None)
            numbers = _in_one_convention(table, role, cells)
    is_finite = (numbers.abs() < LARGEST).fill_null(False)
    for row in (cells.is_not_null() & ~is_finite).arg_true().head(1):
        raise table.error(
            row,
            f"{_cell(table, role, row)} is not a finite number written like the others. "
            "Write a plain number, such as 1234.5.",
        )
    return np.asarray(numbers.to_numpy(), dtype=np.float64)


def _in_one_convention(table: Table, role: str, texts: pl.Series) -> pl.Series:
    """Read the whole column with decimal points, or with decimal commas, whichever fits."""
    texts = texts.str.normalize("NFKC").str.replace("\u2212", "-", literal=True)
    if texts.str.extract(r"(\p{Sc})").drop_nulls().n_unique() == 1:  # one currency throughout
        texts = texts.str.replace(r"\s*\p{Sc}\s*", "")
    texts = texts.str.replace(r"^\((.*)\)$|^(.*\d)-$", "-${1}${2}")  # accountants' negatives
    with_point, with_comma = _parsed(texts, ".", ","), _parsed(texts, ",", ".")
    if with_point.null_count() != with_comma.null_count():
        return min(with_point, with_comma, key=pl.Series.null_count)
    doubtful = (with_point != with_comma) & (texts.str.contains(",") | table.foreign_numbers)
    for row in doubtful.arg_true().head(1):
        small, large = sorted((with_point[row], with_comma[row]), key=abs)
        raise table.error(
            row,
            f"{_cell(table, role, row)} could mean {small:g} or {large:g}. "
            f"Write {small:.4f} or {large:.0f}, and the rest of the column likewise.",
        )
    return with_point


def _parsed(texts: pl.Series, decimal: str, thousands: str) -> pl.Series:
    spacer = f"[{thousands} '\u2019]"
    grouped = texts.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({spacer}\d{{3}})+([{decimal}]\d*)?$")
    plain = texts.str.replace_all(spacer, "").zip_with(grouped.fill_null(False), texts)
    plain = plain.set(plain.str.contains(thousands, literal=True), None)
    return plain.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)


def _cell(table: Table, role: str, row: int) -> str:
    return f"the {role} {quoted(table.cells[role][row])}"
