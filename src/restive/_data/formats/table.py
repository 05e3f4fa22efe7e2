"""The wanted columns of a file or a frame, and where each row came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from string import ascii_lowercase
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from restive._runtime.arrays import Bools, Ints
from restive._runtime.errors import InputError
from restive._runtime.pieces import gathered, in_pieces
from restive._runtime.wording import FORMULA_SIGN, quoted

Codes = NDArray[np.int32]

_NAMESPACE = "restive"
_FEW_CELLS = 1000
SPACES = " \0\t\n\r\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
# Quotes that a space hid from the parser, and the guards that exports put on text: ="007", '=1+1.
_WRAPPED = rf"""^=?"\s*([^"]*?)\s*"$|^'\s*({FORMULA_SIGN})"""
# What exports write for a missing value. "None" is not here: it is a common state and action.
MISSING = (
    *("na", "n/a", "n.a.", "<na>", "null", "\\n", "-", "--", "\u2013", "\u2014", "?", "."),
    *("#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!"),
    *(f".{letter}" for letter in f"{ascii_lowercase}_"),  # as Stata and SAS write them
)


@dataclass(frozen=True, eq=False)
class Column:
    """A column as its distinct texts and, for each row, the position of its text or -1 if blank.

    Logs repeat few values many times, so all cleaning is done on the distinct texts.
    """

    texts: pl.Series
    codes: Codes

    def recoded(self, new_codes: "Ints | Codes | list[int]") -> Codes:
        """Each row's new code, given one for each text. Blank rows stay -1."""
        lookup = np.append(np.asarray(new_codes, dtype=np.int32), np.int32(-1))
        is_unchanged = (lookup[:-1] == np.arange(len(lookup) - 1)).all()
        return self.codes if is_unchanged else gathered(lookup, self.codes)

    def rewritten(self, texts: pl.Series) -> Self:
        """The column with each text replaced. Equal ones merge, and null ones become blank."""
        ranks = texts.rank("dense").fill_null(0).to_numpy().astype(np.int64)
        holders = np.zeros(ranks.max(initial=0) + 1, dtype=np.int64)
        holders[ranks] = np.arange(len(ranks))
        return type(self)(texts.gather(holders[1:]), self.recoded(ranks - 1))

    def without_missing(self, named: Sequence[str] = ()) -> Self:
        """The column with markers such as NA read as blanks, unless the user has `named` them."""
        markers = {*MISSING, "nan", "nat"} - {name.lower() for name in named}
        marked = self.texts.str.to_lowercase().is_in(list(markers))
        return self.rewritten(self.texts.set(marked, None)) if marked.any() else self

    def cells(self) -> pl.Series:
        """Each row's text, or null."""
        return self.texts.clone().extend_constant(None, 1).gather(self.codes)

    def first_row(self, position: int) -> int:
        return int(np.argmax(self.codes == position))


@dataclass(frozen=True, eq=False)
class Table:
    """Cells by role, such as "unit" or "state".

    Attributes:
        name: What messages call the table.
        cells: One column for each role that was found.
        headers: Each role's column name in the source.
        row_word: "line" in a file, "row" in a frame, and what the keys are in a mapping.
        row_numbers: Each row's number in the source, or its key.
        foreign_numbers: Whether 1.234 might mean a thousand and more, as in a semicolon file.
        notes: What the user should know about how it was read.
        origin: For rows that were rearranged, the source's name and the place in it of a number.
        other: The kept columns by their headers, with the same rows unless there are none.
        unused: The headers of the columns that have no role and were not kept.
        lists_actions: Whether the actions come from a list of only those that were taken.
        orders: The levels of each role whose column is an ordered categorical.
    """

    name: str
    cells: pl.DataFrame
    headers: dict[str, str]
    row_word: str
    row_numbers: Sequence[object] | Ints
    foreign_numbers: bool = False
    notes: tuple[str, ...] = ()
    origin: Callable[[Any], tuple[str, str]] | None = None
    other: pl.DataFrame = field(default_factory=pl.DataFrame)
    unused: tuple[str, ...] = ()
    lists_actions: bool = False
    orders: dict[str, Sequence[str]] = field(default_factory=dict)

    def source_of(self, row: int) -> tuple[str, str]:
        number = self.row_numbers[row]
        return self.origin(number) if self.origin else (self.name, f"{self.row_word} {number}")

    def place(self, role: str) -> str:
        return f"{self.name}, column {quoted(self.headers[role])}"

    def row_name(self, row: int) -> str:
        name, place = self.source_of(row)
        return place if name == self.name else f"{place} of {name}"

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{', '.join(self.source_of(row))}: {message}")

    def refuse(self, wrong: Bools, message: str) -> None:
        """Raise `message` at the first row that is wrong, if any is."""
        if wrong.any():
            raise self.error(int(wrong.argmax()), message)

    def column(self, role: str) -> Column:
        """A role's cells as trimmed text. The texts are sorted, whatever the order of rows."""
        cells = self.cells[role]
        if cells.dtype.is_numeric() or cells.dtype.is_temporal():
            cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
            values = cells.drop_nulls().unique().sort()
            codes = values.search_sorted(cells).set(cells.is_null(), None)
            texts = values.cast(pl.String)
            if not cells.dtype.is_temporal():
                texts = texts.str.replace(r"\.0+$", "")
        else:
            # The categories last only as long as this series.
            cells = cells if is_encoded(cells) else cells.cast(own_categories())
            codes, texts = cells.to_physical(), _categories(cells)
        column = Column(texts, codes.fill_null(2**32 - 1).to_numpy().view(np.int32))
        # Categories outlast their rows: the header's name is among them.
        is_unused = np.ones(len(texts) + 1, dtype=bool)
        in_pieces(lambda piece: is_unused.put(column.codes[piece], False), len(column.codes))
        texts = texts.set(pl.Series(is_unused[:-1]), None)
        return column.rewritten(trimmed(texts))


def own_categories() -> pl.Categorical:
    """A type that encodes one column's texts, apart from every other's."""
    return pl.Categorical(pl.Categories.random(_NAMESPACE))


def is_encoded(cells: pl.Series) -> bool:
    dtype = cells.dtype
    return isinstance(dtype, pl.Categorical) and dtype.categories.namespace() == _NAMESPACE


def _categories(cells: pl.Series) -> pl.Series:
    """The texts of an encoded column by code, as far as its highest."""
    highest = cast(int | None, cells.to_physical().max())
    codes = pl.int_range(0 if highest is None else highest + 1, dtype=pl.UInt32, eager=True)
    return codes.cat.to(cells.dtype).cast(pl.String)


def blank_cells(cells: pl.Series) -> Bools:
    is_blank, dtype = cells.is_null(), cells.dtype
    if isinstance(dtype, pl.String | pl.Categorical):
        is_long = is_encoded(cells) and len(cells) > _FEW_CELLS
        texts = _categories(cells) if is_long else cells.unique().cast(pl.String)
        if spaces := texts.filter(trimmed(texts).is_null()).drop_nulls().to_list():
            is_blank |= cells.is_in(spaces)
    return np.asarray(is_blank.to_numpy(), dtype=np.bool_)


def total_row(ids: pl.Series, name: str) -> tuple[Bools, list[str]]:
    """Marks the last row that has an id, if that shows it to be a spreadsheet's totals."""
    marks = np.zeros(len(ids), dtype=bool)
    has_last = len(ids) and ids[-1] is not None  # which spares a search of a long log
    for row in [len(ids) - 1] if has_last else ids.is_not_null().arg_true().tail(1):
        marks[row] = str(ids[row]).casefold().strip(": ") in ("total", "totals", "grand total")
    return marks, [f"Left out the row of totals in {name}."] * bool(marks.any())


def trimmed(texts: pl.Series) -> pl.Series:
    """Texts without the spaces around them, or what an export wrapped them in."""
    bare = pl.first().str.strip_chars(SPACES).str.replace(_WRAPPED, "${1}${2}")
    bare = bare.str.replace_all("\r\n", "\n", literal=True)
    tidy = texts.to_frame().lazy().select(bare.str.normalize("NFC").replace("", None))
    return tidy.collect(engine="in-memory").to_series()
