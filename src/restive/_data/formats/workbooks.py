"""Reading the sheets of a workbook."""

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from functools import partial

import polars as pl

from restive._data.formats.grid import Grid, check_shape
from restive._data.formats.header import HEADER_ROWS, Wanted, likeliest_header, name_key
from restive._data.formats.isolation import run_isolated
from restive._runtime import limits
from restive._runtime.errors import InputError
from restive._runtime.reading import gigabytes
from restive._runtime.wording import listed, quoted, suggestion

# A zip archive, as xlsx and ods are, and the container of xls and of encrypted workbooks.
WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SETTINGS = "xl/workbook.xml"
# As text, a number comes in its binary expansion, cut at nine decimals.
_MAY_BE_ALTERED = r"^-?(\d{16,}|0\.000\d{4,})$"
_TINY = re.compile(rb"-(?<=[eE]-)\d+</v>")  # the exponent of a stored number, which may show as 0
_DIGITS = 15  # that a spreadsheet keeps


def read_sheets(
    content: bytes, name: str, wanted: Mapping[str, Wanted], sheet: str | None
) -> list[Grid]:
    """The sheet that is named, or else every visible one that is not empty."""
    sheets, notes = run_isolated(
        partial(_sheets, content, name, sheet),
        limits.MOST_WORKBOOK_MEMORY,
        f"{name} cannot be opened as a workbook: it may be damaged, have a password, or take more "
        f"than {gigabytes(limits.MOST_WORKBOOK_MEMORY)} to open, as a stray cell far from the "
        "table makes it do. Save it as CSV, or as xlsx without a password.",
    )
    if not sheets:
        place = name if sheet is None else f"{name}, sheet {quoted(sheet)}"
        raise InputError(f"{place} is empty. Give a table with a header row and rows below it.")
    return [replace(_grid(name, *each, wanted), notes=notes) for each in sheets.items()]


def _sheets(
    content: bytes, name: str, sheet: str | None
) -> tuple[dict[str, pl.DataFrame], tuple[str, ...]]:
    """Each sheet's cells by its title, and notes."""
    import fastexcel

    is_zip = content.startswith(WORKBOOK_MARKS[0])
    notes = _package_notes(content, name) if is_zip else ()
    has_tiny = is_zip and _has_tiny_numbers(content)
    book, sheets = fastexcel.read_excel(content), {}
    for title in book.sheet_names if sheet is None else [_named(name, book.sheet_names, sheet)]:
        # As text, since a guessed type merges the ids 007 and 7. Without skip_rows, empty
        # rows at the top are dropped, and messages would name the wrong row.
        load = partial(book.load_sheet, title, header_row=None, skip_rows=0)
        loaded = load(dtypes="string")
        if loaded.width and (sheet is not None or loaded.visible == "visible"):
            check_shape(f"{name}, sheet {quoted(title)}", loaded.height, loaded.width)
            texts = sheets[title] = loaded.to_polars()
            if has_tiny or any(cells.str.contains(_MAY_BE_ALTERED).any() for cells in texts):
                numbers, flags = load(dtypes="float"), load(dtypes="boolean")
                sheets[title] = pl.DataFrame(
                    [*map(_as_typed, texts, numbers.to_polars(), flags.to_polars())]
                )
    return sheets, notes


def _has_tiny_numbers(content: bytes) -> bool:
    from zipfile import ZipFile

    with ZipFile(io.BytesIO(content)) as book:
        sheets = (book.read(part) for part in book.namelist() if "/worksheets/" in part)
        return any(map(_TINY.search, sheets))


def _as_typed(texts: pl.Series, numbers: pl.Series, flags: pl.Series) -> pl.Series:
    """A column with its long and its tiny numbers as they were typed. Text cells have no flag."""
    is_extreme = (numbers.abs() >= 2**53) | numbers.abs().is_between(0, 1e-3, closed="none")
    rows = (is_extreme & flags.is_not_null()).arg_true()
    return texts.scatter(rows, [*map(_typed, numbers.gather(rows))]) if len(rows) else texts


def _typed(number: float) -> str:
    """In full, unless it had more digits than a cell keeps: then its form shows them lost."""
    shortest = Decimal(repr(number)).normalize()
    return f"{shortest:f}" if len(shortest.as_tuple().digits) <= _DIGITS else f"{shortest:e}"


def _package_notes(content: bytes, name: str) -> tuple[str, ...]:
    """Check the zip archive, and note formulas whose writer left their results to a spreadsheet."""
    from zipfile import ZipFile

    with ZipFile(io.BytesIO(content)) as book:
        if (size := sum(part.file_size for part in book.infolist())) > limits.MOST_WORKBOOK_MEMORY:
            raise InputError(
                f"{name} expands to {gigabytes(size)}, and the limit is "
                f"{gigabytes(limits.MOST_WORKBOOK_MEMORY)}. Save the table alone as CSV."
            )
        # The reader stops at a sheet's last cell, short of the checksum that shows damage.
        if book.testzip() is not None:
            raise InputError(f"{name} is damaged: a checksum is wrong. Restore it from a copy.")
        parts = book.namelist()
        if _SETTINGS not in parts or b'fullCalcOnLoad="1"' not in book.read(_SETTINGS):
            return ()
        if not any(b"</f>" in book.read(part) for part in parts if "/worksheets/" in part):
            return ()
    return (
        f"{name} has formulas that may never have been calculated, and then read as blank or 0. "
        "If the table uses them, recalculate it in a spreadsheet and save it.",
    )


def _named(name: str, titles: list[str], sheet: str) -> str:
    for title in sorted(titles, key=lambda title: title != sheet):
        if name_key(title) == name_key(sheet):
            return title
    raise InputError(
        f"{name} has no sheet {quoted(sheet)}.{suggestion(sheet, titles)} "
        f"Name one of {listed(titles)}."
    )


def _grid(book: str, title: str, cells: pl.DataFrame, wanted: Mapping[str, Wanted]) -> Grid:
    rows = cells.head(HEADER_ROWS).fill_null("").rows()
    at, _ = likeliest_header([[cell for cell in row if cell] for row in rows], wanted)
    name = f"{book}, sheet {quoted(title)}"
    return Grid(
        name,
        f"{name}, row {at + 1}",
        rows[at],
        cells.slice(at + 1).to_series,
        "row",
        range(at + 2, cells.height + 1),
        above=rows[at - 1] if at else (),
        book=book,
        sheet=title,
    )
