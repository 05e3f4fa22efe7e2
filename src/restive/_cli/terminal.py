"""A table of results on a terminal. Text stays text, in headers too."""

import math

import polars as pl

from restive._runtime.wording import one_line


def print_table(table: pl.DataFrame, *, chosen: int | None = None) -> None:
    """Draw a table on the terminal, with a rule and dimmer rows after the first `chosen`."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False)
    for column in table:
        justify = "right" if column.dtype.is_numeric() else "left"
        header = Text(one_line(column.name))  # it may hold a state's or a feature's name
        drawn.add_column(header, justify=justify, overflow="fold")  # type: ignore[arg-type]
    decimals = [_decimals(column) for column in table]
    for number, row in enumerate(table.iter_rows(), start=1):
        drawn.add_row(
            *(Text(_cell(value, places)) for value, places in zip(row, decimals, strict=True)),
            style="dim" if chosen is not None and number > chosen else None,
            end_section=number == chosen,
        )
    Console().print(drawn)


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
    return "" if value is None else one_line(str(value))
