"""Reading a delimited text file."""

import csv
import io
import re
from array import array
from collections.abc import Mapping

import numpy as np
import polars as pl

from restive._data.formats.decoding import as_lines, as_utf8, garbled, unknown_encoding
from restive._data.formats.grid import Grid, check_shape
from restive._data.formats.header import (
    HEADER_ROWS,
    Wanted,
    absent,
    label_columns,
    likeliest_header,
    locate,
)
from restive._data.formats.table import own_categories
from restive._runtime import limits
from restive._runtime.arrays import Ints
from restive._runtime.errors import InputError
from restive._runtime.wording import quoted

_SEPARATORS = ",;\t|"
_HEADER_BYTES = 1 << 20
_BATCH_CELLS = 1 << 18


def read_delimited(
    content: bytes, name: str, wanted: Mapping[str, Wanted], encoding: str | None
) -> Grid:
    content, is_guessed = as_utf8(content, name, encoding)
    content, length = as_lines(content)
    line, above, header, separator = _find_header(name, content, wanted)
    place, lacking = f"{name}, line {line}", absent(header, wanted)
    if is_guessed and lacking and (text := garbled(pl.Series(header, dtype=pl.String))):
        raise InputError(f"{place}: {unknown_encoding(text)}")
    check_shape(name, length - line, len(header))
    # Polars fills short rows, so a small file with a long header could fill the memory.
    limits.check_size(
        f"{place}: the header has {len(header):,} columns, so the rows below leave out at least",
        (length - line) * len(header) - len(content),
        "cells",
        limits.MOST_OMITTED_CELLS,
        "Remove the empty rows, and the columns that are not used.",
    )
    labels = label_columns(header, wanted)
    parsed = _parse_regular(content, separator, range(line, length), len(header), labels)
    if parsed is None:
        # Without even the first column, the header is more likely at fault than a row.
        locate(place, header, dict([next(iter(wanted.items()))]))
        parsed = _parse_irregular(name, content, separator, line, len(header))
    cells, lines = parsed
    guess = f"{name} was read as Windows-1252. If its names look wrong, give the encoding option."
    return Grid(
        name,
        place,
        header,
        cells.to_series,
        "line",
        lines,
        above=above,
        foreign_numbers=separator == ";",
        encoding_is_guessed=is_guessed,
        notes=(guess,) if is_guessed else (),
    )


def _find_header(
    name: str, content: bytes, wanted: Mapping[str, Wanted]
) -> tuple[int, list[str], list[str], str]:
    """The header's line number, the cells above it, its names and its separator."""
    lines = content[:_HEADER_BYTES].decode("utf-8-sig", "ignore").split("\n", HEADER_ROWS)
    lines = [line.removesuffix("\r") for line in lines[:HEADER_ROWS]]
    if not any(line.strip() for line in lines):
        raise InputError(f"{name} is empty. Give a table with a header line and rows below it.")
    pieces = [re.split(f"([{_SEPARATORS}])", line) if line else [] for line in lines]
    best, hits = likeliest_header(pieces, wanted)
    # Other columns' names may hold commas, so the sniffer sees only the stretch with ours.
    ours = pieces[best][hits[0] : hits[-1] + 1] if len(hits) > 1 else pieces[best]
    if len(hits) == 1:
        ours = ours[max(hits[0] - 1, 0) : hits[0] + 2]
    try:
        is_one_column = len(pieces[best]) == 1 and hits
        sample = "".join(ours)[:1000]
        separator = "," if is_one_column else csv.Sniffer().sniff(sample, _SEPARATORS).delimiter
        above, header = (
            next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            for line in (lines[best - 1] if best else "", lines[best])
        )
    except csv.Error:
        raise InputError(
            f"{name}, line {best + 1}: {quoted(lines[best])} is not a row of column names. "
            "Save the table as CSV, with commas, semicolons or tabs between its columns."
        ) from None
    return best + 1, above, header, separator


def _parse_regular(
    content: bytes, separator: str, span: range, width: int, labels: set[int]
) -> tuple[pl.DataFrame, "range | Ints"] | None:
    """Parse the rows of standard CSV at full speed, and number them by line. None if in doubt.

    `span` runs from the header's line to the last. The columns of `labels` are encoded as they
    stream in, so their text is never all in memory.
    """
    # Every column is read, since Polars otherwise overlooks rows with too many cells.
    texts = pl.scan_csv(
        content,
        separator=separator,
        skip_lines=span.start - 1,
        has_header=False,
        schema={str(index): pl.String for index in range(width)},
    )
    encoded = texts.with_columns(pl.nth(at).cast(own_categories()) for at in labels)
    try:
        cells = encoded.collect(engine="streaming").slice(1)
    except (pl.exceptions.PolarsError, OSError):  # it takes text that starts with x^ for zlib
        return None
    lines = range(span.start + 1, span.start + 1 + cells.height)
    if cells.height == len(span):
        return cells, lines
    breaks, separators = (
        pl.all().cast(pl.String).str.count_matches(mark, literal=True) for mark in ("\n", separator)
    )
    # Polars overlooks some stray quotes, and then a cell holds the rows that lie between them.
    if cells.select(pl.any_horizontal((breaks > 0) & (separators >= width - 1)).any()).item():
        return None
    extra = cells.select(pl.sum_horizontal(breaks)).to_series().to_numpy().astype(np.int64)
    return cells, np.arange(lines.start, lines.stop) + extra.cumsum() - extra


def _parse_irregular(
    name: str, content: bytes, separator: str, header_line: int, width: int
) -> tuple[pl.DataFrame, Ints]:
    """Parse rows with stray quotes or spare separators, or name the line that cannot be."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8", "replace")
    for _ in range(header_line):
        text.readline()
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    schema = {str(index): pl.String for index in range(width)}
    batches, rows, lines = [], [], array("q", [header_line + 1])
    try:
        for row in reader:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{name}, line {lines[-1]}: the row has {len(row)} cells, but the header has "
                    f"{width}. Put quotes around any value that holds {quoted(separator)}."
                )
            rows.append(row[:width] + [""] * (width - len(row)))
            lines.append(header_line + reader.line_num + 1)
            if len(rows) * width > _BATCH_CELLS:  # as lists, they take ten times the memory
                batches.append(pl.DataFrame(rows, schema=schema, orient="row"))
                rows.clear()
    except csv.Error:
        raise InputError(
            f"{name}, line {lines[-1]}: a quoted value does not end where its cell does. "
            "Close the quote just before the separator, and double any quote inside the value."
        ) from None
    batches.append(pl.DataFrame(rows, schema=schema, orient="row"))
    return pl.concat(batches), np.array(lines[:-1], dtype=np.int64)
