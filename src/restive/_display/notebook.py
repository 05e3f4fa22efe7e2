"""A result as a notebook's cell."""

from collections.abc import Sequence
from html import escape

import polars as pl

from restive._display.rounding import amount, with_range
from restive._runtime.wording import printable

_MOST_ROWS = 20


def as_html(caption: str, table: pl.DataFrame, notes: Sequence[str]) -> str:
    shown = _with_intervals(table.head(_MOST_ROWS))
    header = "".join(_tag("th", name) for name in shown)
    rows = (
        f"<tr>{''.join(_tag('td', cell) for cell in row)}</tr>"
        for row in zip(*shown.values(), strict=True)
    )
    notes = [f"Note: {note}" for note in notes]
    if len(table) > _MOST_ROWS:
        notes.insert(0, f"The first {_MOST_ROWS} of {len(table):,} rows. to_polars() has them all.")
    # These classes keep MathJax from reading the text between two dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{_tag("p", caption)}'
        f"<table><thead><tr>{header}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
        f"{''.join(_tag('p', note) for note in notes)}</div>"
    )


def _with_intervals(table: pl.DataFrame) -> dict[str, list[str]]:
    """The columns as text, with `x_low` and `x_high` folded into `x`."""
    texts = {column.name: [*map(_text, column)] for column in table}
    for name in table.columns:
        if {f"{name}_low", f"{name}_high"} <= texts.keys():
            ends = zip(
                texts[name], texts.pop(f"{name}_low"), texts.pop(f"{name}_high"), strict=True
            )
            texts[name] = [with_range(*each) for each in ends]
    return texts


def _text(value: object) -> str:
    return amount(value) if value is None or isinstance(value, float) else str(value)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(printable(text))}</{name}>"
