"""A table of results as CSV, as JSON and on a terminal. Users' text stays text in each."""

import json
import math
from collections.abc import Mapping

import polars as pl

from restive._model.wording import CONTROLS, printable

_FORMULA = r"^[\t\n]|^\s*[=+\-@\uff1d\uff0b\uff0d\uff20]"  # with the full-width forms
_SIGNED_NUMBER = r"^[+-]([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def as_csv(table: pl.DataFrame) -> bytes:
    texts = (column for column in table if column.dtype == pl.String)
    return table.with_columns(map(_inert, texts)).write_csv().encode()


def as_json(facts: Mapping[str, object], name: str, table: pl.DataFrame) -> bytes:
    """`facts`, then the rows under `name`. JSON has no infinite numbers, so those are text."""
    rows = table.to_dicts()
    for column in table:
        if column.dtype.is_float():
            for row in column.is_infinite().arg_true():
                rows[row][column.name] = "Infinity" if column[row] > 0 else "-Infinity"
    return json.dumps({**facts, name: rows}, allow_nan=False).encode() + b"\n"


def print_table(table: pl.DataFrame, *, chosen: int | None = None) -> None:
    """Draw a table on the terminal, with a rule and dimmer rows after the first `chosen`."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False)
    for column in table:
        justify = "right" if column.dtype.is_numeric() else "left"
        drawn.add_column(column.name, justify=justify, overflow="fold")  # type: ignore[arg-type]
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
