"""A table of results as CSV, a workbook, JSON or on a terminal. Text stays text in each."""

import io
import json
import math
from collections.abc import Mapping

import polars as pl

from restive._data.formats.table import FORMULA_SIGN
from restive._runtime.errors import InputError
from restive._runtime.wording import CONTROLS, printable

_SHEET_ROWS = 1_048_575
_FORMULA = rf"^[\t\n]|^\s*{FORMULA_SIGN}"
# Ids that a spreadsheet rewrites on opening a CSV file: 007, +44123, 1E5, 3-4 and long numbers.
_REWRITTEN = r"^([0+][0-9]+|[0-9]+[eE][0-9]+|[0-9]{1,2}[-/][0-9]{1,2}|[0-9]{12,})$"
_SIGNED_NUMBER = r"^[+-]([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def as_csv(table: pl.DataFrame) -> bytes:
    texts = [_inert(column) for column in table if column.dtype == pl.String]
    header = _inert(pl.Series(table.columns))
    # A spreadsheet may also split at these, and then run what follows one.
    splits = any(column.str.contains("[;\t]").any() for column in (header, *texts))
    table = table.with_columns(texts).rename(dict(zip(table.columns, header, strict=True)))
    return table.write_csv(quote_style="non_numeric" if splits else "necessary").encode()


def rewritten_id(table: pl.DataFrame) -> str | None:
    """An id that a spreadsheet would change on opening the table as CSV."""
    ids = table.get_column("unit", default=pl.Series([], dtype=pl.String))
    return next(iter(ids.filter(ids.str.contains(_REWRITTEN))), None)


def as_xlsx(name: str, table: pl.DataFrame) -> bytes:
    """One sheet whose cells have types, so that no text is run or taken for a number."""
    from xlsxwriter import Workbook

    if len(table) > _SHEET_ROWS:
        raise InputError(
            f"There are {len(table):,} rows, and a sheet holds {_SHEET_ROWS:,}. Write a .csv file."
        )
    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet(name)
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, table.width - 1, 14)
        for row, cells in enumerate([table.columns, *table.iter_rows()]):
            for at, cell in enumerate(cells):
                if isinstance(cell, str) or (cell is not None and not math.isfinite(cell)):
                    sheet.write_string(row, at, _as_plain_text(str(cell)))
                else:
                    sheet.write(row, at, cell)
    return content.getvalue()


def _as_plain_text(text: str) -> str:
    # XlsxWriter copies <r>...</r> into the file as markup. A space is dropped on reading back.
    return f"{text} " if text.startswith("<r>") else text


def as_json(facts: Mapping[str, object], name: str, table: pl.DataFrame) -> bytes:
    """`facts`, then the rows under `name`. JSON has no infinite numbers, so those are text."""
    # In slices, as one call of the encoder would keep Ctrl-C and the progress line waiting.
    rows = ", ".join(_json_rows(part) for part in table.iter_slices() if len(part))
    opening = json.dumps({**facts, name: []}, allow_nan=False).removesuffix("]}")
    return f"{opening}{rows}]}}\n".encode()


def _json_rows(table: pl.DataFrame) -> str:
    rows = table.to_dicts()
    for column in table:
        if column.dtype.is_float():
            for row in column.is_infinite().arg_true():
                rows[row][column.name] = "Infinity" if column[row] > 0 else "-Infinity"
    return json.dumps(rows, allow_nan=False)[1:-1]


def print_table(table: pl.DataFrame, *, chosen: int | None = None) -> None:
    """Draw a table on the terminal, with a rule and dimmer rows after the first `chosen`."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False)
    for column in table:
        justify = "right" if column.dtype.is_numeric() else "left"
        header = Text(printable(column.name))  # it may be a feature's name
        drawn.add_column(header, justify=justify, overflow="fold")  # type: ignore[arg-type]
    decimals = [_decimals(column) for column in table]
    for number, row in enumerate(table.iter_rows(), start=1):
        drawn.add_row(
            *(Text(_cell(value, places)) for value, places in zip(row, decimals, strict=True)),
            style="dim" if chosen is not None and number > chosen else None,
            end_section=number == chosen,
        )
    Console().print(drawn)


def _inert(texts: pl.Series) -> pl.Series:
    """Spell out control characters, and put a quote before what a spreadsheet would run."""
    controlling = texts.filter(texts.str.contains(CONTROLS)).unique().to_list()
    if controlling:
        texts = texts.replace({text: printable(text) for text in controlling})
    formula = texts.str.contains(_FORMULA) & ~texts.str.contains(_SIGNED_NUMBER)
    return ("'" + texts).zip_with(formula, texts).alias(texts.name) if formula.any() else texts


def _decimals(column: pl.Series) -> int:
    """Enough places to give a column's largest number five digits, so that the points line up."""
    if not column.dtype.is_float():
        return 0
    largest = max(column.filter(column.is_finite()).abs(), default=0) or 1
    return 4 - math.floor(math.log10(largest))


def _cell(value: object, decimals: int) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        fits = 0 <= decimals <= 9 and (value == 0 or abs(value) >= 10**-decimals)
        return f"{value:.{decimals}f}" if fits else f"{value:.5g}"
    text = "" if value is None else str(value)
    return printable(text).replace("\n", r"\n").replace("\t", r"\t")
