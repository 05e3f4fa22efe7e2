"""A table of results as CSV, a workbook or JSON. Text stays text in each."""

import io
import json
import math
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from restive._runtime.child_process import fork_safe
from restive._runtime.errors import InputError
from restive._runtime.wording import CONTROLS, FORMULA_SIGN, printable
from restive._runtime.writing import OTHER_FORMATS

_SHEET_ROWS = 1_048_575
_FORMULA = rf"^[\t\n]|^\s*{FORMULA_SIGN}"
# Ids that a spreadsheet rewrites on opening a CSV file: 007, +44123, 1E5, 3-4 and long numbers.
_REWRITTEN = r"^([0+][0-9]+|[0-9]+[eE][0-9]+|[0-9]{1,2}[-/][0-9]{1,2}|[0-9]{12,})$"
_SIGNED_NUMBER = r"^[+-]([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


@fork_safe
def encoded(
    path: str,
    name: str,
    table: pl.DataFrame,
    facts: Mapping[str, object],
    *,
    wants_json: bool = False,
) -> tuple[bytes, list[str]]:
    """A table in the format that the end of `path` asks for, by default CSV; and any warnings.

    In JSON and in a workbook the table is called `name`. In JSON, `facts` go with it.
    """
    suffix = Path(path).suffix.lower()
    if suffix in OTHER_FORMATS or (wants_json and suffix == ".xlsx"):
        wanted_as = "JSON" if wants_json else "CSV, xlsx or JSON"
        endings = ".json" if wants_json else ".csv, .xlsx or .json"
        raise InputError(
            f"{path}: results are written as {wanted_as}, not as {suffix}. "
            f"End the name with {endings}."
        )
    if wants_json or suffix == ".json":
        return as_json(facts, name, table), []
    if suffix == ".xlsx":
        return as_xlsx(name, table), []
    if not Path(path).name or (unit := _rewritten_id(table)) is None:
        return as_csv(table), []
    return as_csv(table), [
        f"A spreadsheet changes ids such as {unit} when it opens a CSV file. "
        f"To keep them, write to {Path(path).with_suffix('.xlsx')}"
    ]


def as_csv(table: pl.DataFrame) -> bytes:
    texts = [_inert(column) for column in table if column.dtype == pl.String]
    header = _inert(pl.Series(table.columns))
    # A spreadsheet may also split at these, and then run what follows one.
    splits = any(column.str.contains("[;\t]").any() for column in (header, *texts))
    table = table.with_columns(texts).rename(dict(zip(table.columns, header, strict=True)))
    return table.write_csv(quote_style="non_numeric" if splits else "necessary").encode()


def _rewritten_id(table: pl.DataFrame) -> str | None:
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


def _inert(texts: pl.Series) -> pl.Series:
    """Spell out control characters, and put a quote before what a spreadsheet would run."""
    controlling = texts.filter(texts.str.contains(CONTROLS)).unique().to_list()
    if controlling:
        texts = texts.replace({text: printable(text) for text in controlling})
    formula = texts.str.contains(_FORMULA) & ~texts.str.contains(_SIGNED_NUMBER)
    return ("'" + texts).zip_with(formula, texts).alias(texts.name) if formula.any() else texts
