"""What a feature's cells hold: numbers, yes and no, dates or categories."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from restive._data.columns.dates import names_period, read_days
from restive._data.columns.groups import group_key, group_labels
from restive._data.columns.labels import as_flag, sorted_labels
from restive._data.columns.numbers import LARGEST, read_numbers
from restive._data.formats.table import Codes, Column, Table
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._runtime.pieces import gathered
from restive._runtime.wording import quoted

_TRIED = 50
_DAY = 86_400 * 10**6  # in microseconds
_DIGITS = r"[.,]?\d[\d.,'\u2019\s]*(e[+-]?\d+)?|inf(inity)?"
_AMOUNT = rf"(?i)^[(+\-\u2212\p{{Sc}}\s]*({_DIGITS})[\p{{Sc}}\s%)-]*$"
_CODE = r"^0\d+$"
_DATE = r"\d{4}|\d+\D+\w+\D+\d\d"


def feature_table(table: Table, header: str) -> Table:
    """One kept column of `table`, in the role "feature"."""
    cells = table.other[header]
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        raise InputError(
            f"{table.name}: column {quoted(header)} holds {cells.dtype.base_type()} values. "
            "Convert it to text, numbers or dates."
        )
    return replace(table, cells=cells.to_frame("feature"), headers={"feature": header})


def read_feature(table: Table, day_first: bool | None) -> Floats | Column:
    """Each row's number, or else its category."""
    dtype = table.cells["feature"].dtype
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return read_categories(table)
    if (numbers := _plain_numbers(table)) is not None:
        return numbers
    written = table.column("feature")
    column = written.without_missing()
    if _are_dates(column.texts) or _are_flags(column.texts) or _are_amounts(column):
        return _from_texts(table, column, day_first)
    return _without_markers(written)


def read_quantities(table: Table, day_first: bool | None) -> Floats:
    """Each row's number, in a column that must hold numbers."""
    numbers = _plain_numbers(table)
    if numbers is None:
        return _from_texts(table, table.column("feature").without_missing(), day_first)
    return numbers


def read_categories(table: Table) -> Column:
    return _without_markers(table.column("feature"))


def shared_levels(columns: Sequence[Column]) -> tuple[str, ...]:
    """The sorted levels of all `columns`, each in its commonest spelling."""
    names: dict[str, str] = {}
    for column in reversed(columns):
        labels = sorted_labels(column, group_key)
        names |= zip(labels.positions, labels.names, strict=True)
    texts = pl.Series([*names.values()], dtype=pl.String)
    return sorted_labels(Column(texts, np.arange(len(texts), dtype=np.int32)), group_key).names


def level_positions(column: Column, levels: Sequence[str]) -> Floats:
    """Each row's position in `levels`: -1 if it is not there, and NaN for a blank."""
    labels = group_labels(levels)
    return _for_rows([labels.find(text) for text in column.texts], column.codes)


def _for_rows(values: "Floats | Sequence[float | None]", codes: Codes) -> Floats:
    return gathered(np.append(np.asarray(values, dtype=np.float64), np.nan), codes)


def _without_markers(column: Column) -> Column:
    """Among codes such as EU and APAC, NA is a place."""
    texts = column.texts
    are_codes = len(texts) > 1 and texts.str.contains(r"^[A-Z]{2,5}$").all()
    return column.without_missing(["na"] if are_codes else [])


def _plain_numbers(table: Table) -> Floats | None:
    """The numbers, unless the cells are text that needs a closer look."""
    cells = table.cells["feature"]
    if cells.dtype.is_temporal():
        return _days(cells)
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        numbers = cells.cast(pl.Float64)
    elif cells.dtype != pl.String or table.foreign_numbers or _has_words(cells.head(_TRIED)):
        return None
    else:
        numbers = cells.cast(pl.Float64, strict=False)
        padded = cells.filter(cells.str.starts_with("0") & (numbers >= 1))
        if numbers.null_count() > cells.null_count() or padded.str.contains(_CODE).any():
            return None
    values = np.asarray(numbers.to_numpy(), dtype=np.float64)
    if np.fmax.reduce(values) >= LARGEST or np.fmin.reduce(values) <= -LARGEST:
        raise _not_a_number(table, int(np.argmax(np.abs(values) >= LARGEST)))
    return values


def _has_words(cells: pl.Series) -> bool:
    return cells.cast(pl.Float64, strict=False).null_count() > cells.null_count()


def _days(cells: pl.Series) -> Floats:
    """Days since 1970, or in a duration or a time of day."""
    if cells.dtype == pl.Date:
        return np.asarray(cells.to_physical().to_numpy(), dtype=np.float64)
    if isinstance(cells.dtype, pl.Datetime):
        ticks = cells.dt.replace_time_zone(None).dt.epoch("us")
    else:
        ticks = cells.cast(pl.Duration("us")).to_physical()
    return np.asarray(ticks.to_numpy(), dtype=np.float64) / _DAY


def _are_flags(texts: pl.Series) -> bool:
    if len(texts) > _TRIED:
        return False
    flags = set(map(as_flag, texts))
    return None not in flags and (len(flags) == 2 or len(texts) < 2)


def _are_dates(texts: pl.Series) -> bool:
    """Whether most are. A few others are then mistakes."""
    some = texts.gather_every(len(texts) // _TRIED + 1)
    dated = some.filter(some.str.contains(_DATE) & some.str.contains(r"\d\D+\d+\D+\d|[^\d.,\s]"))
    dated = dated.filter(~dated.str.contains(r"^-?\d+(\.0)?$|^\D*\d{1,3}$|^[^\d\s]{1,2}\d+$"))
    return 2 * sum(map(names_period, dated)) > len(some)


def _is_amount(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.contains(_AMOUNT)


def _are_amounts(column: Column) -> bool:
    """Whether most texts are numbers, or nearly all rows, and none is a code such as 01234."""
    if column.texts.str.contains(_CODE).any():
        return False
    is_amount = _is_amount(column.texts).to_numpy()
    if not is_amount.any() or is_amount.mean() > 0.5:
        return bool(is_amount.any())
    return bool(is_amount[column.codes[column.codes >= 0]].mean() > 0.8)


def _from_texts(table: Table, column: Column, day_first: bool | None) -> Floats:
    """Each distinct text is read once, and a fault is reported at its first row."""
    texts = column.texts
    flags = [as_flag(text) for text in texts.head(_TRIED)]
    if len(texts) <= _TRIED and None not in flags:
        return _for_rows(flags, column.codes)

    def origin(position: int) -> tuple[str, str]:
        name, row = table.source_of(column.first_row(position))
        return name, f"{row}, column {quoted(table.headers['feature'])}"

    def distinct(role: str, cells: pl.Series) -> Table:
        headers, rows = {role: table.headers["feature"]}, range(len(cells))
        frame = cells.to_frame(role)
        return replace(table, cells=frame, headers=headers, row_numbers=rows, origin=origin)

    if _are_dates(texts):
        days = read_days(distinct("date", texts), "date", day_first)
        return _for_rows(days.astype(np.float64), column.codes)
    for position in (~_is_amount(texts)).arg_true().head(1):
        raise _not_a_number(table, column.first_row(position))
    # A spreadsheet holds 45% as 0.45. Beside it, a bare 45 could be either, and is refused.
    in_percent = texts.str.contains(r"%$|^0$").all()
    texts = texts.str.replace(r"\s*%$", "") if in_percent else texts
    numbers = read_numbers(distinct("value", texts), "value")
    return _for_rows(numbers / 100 if in_percent else numbers, column.codes)


def _not_a_number(table: Table, row: int) -> InputError:
    return table.error(
        row,
        f"{quoted(table.cells['feature'][row])} in column {quoted(table.headers['feature'])} is "
        "not a finite number, and the feature holds numbers. Write a number or leave it blank. "
        "If the values are categories, start each with a letter.",
    )
