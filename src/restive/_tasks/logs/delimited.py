"""Reading a delimited text file."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path

import charset_normalizer
import numpy as np
import polars as pl

from restive._kernels.arrays import Ints
from restive._model.errors import InputError
from restive._model.wording import quoted
from restive._tasks.logs.header import Wanted, locate, name_key
from restive._tasks.logs.table import Table

_SEPARATORS = ",;\t|"
# Short tables give too little evidence to tell one legacy code page from another.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_OTHER_FORMATS = (".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".gz", ".zip", ".json")
_HEADER_LINES, _HEADER_BYTES = 100, 1 << 20


def read_delimited(path: Path, wanted: Mapping[str, Wanted]) -> Table:
    name = str(path) if str(path).isprintable() else quoted(path)
    content, encoding = _read_as_utf8(path, name)
    line, header, separator = _find_header(name, content, wanted)
    positions = locate(f"{name}, line {line}", header, wanted)
    lines: range | Ints
    try:
        cells, lines = _parse_regular(content, separator, line, len(header))
    except pl.exceptions.PolarsError:
        cells, lines = _parse_irregular(name, content, separator, line, len(header))
    guess = f"{name} was read as Windows-1252. If its names look wrong, save it as UTF-8."
    return Table(
        name,
        cells.select(pl.nth(index).alias(role) for role, index in positions.items()),
        {role: header[index].strip() for role, index in positions.items()},
        "line",
        lines,
        foreign_numbers=separator == ";",
        notes=(guess,) if encoding == "cp1252" else (),
    )


def _read_as_utf8(path: Path, name: str) -> tuple[bytes, str]:
    """The file as UTF-8 with Unix line ends, and the encoding that it had."""
    try:
        content = path.expanduser().read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{name} cannot be read: {reason}. Check the path.") from None
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=np.inf, preemptive_behaviour=False
    )
    match = min(matches, key=_implausibility, default=None)
    if match is None or path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{name} is not a table in plain text. Save it as CSV, in UTF-8.")
    if match.encoding != "utf_8":
        content = str(match).encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content, match.encoding


def _implausibility(match: charset_normalizer.CharsetMatch) -> tuple[bool, bool, bool]:
    """The library ranks by likeness to prose, which puts mojibake above valid UTF-8 in tables."""
    opening = match.raw[:4].decode(match.encoding, "ignore")
    return "\0" in opening, match.encoding != "utf_8", match.encoding != "cp1252"


def _find_header(
    name: str, content: bytes, wanted: Mapping[str, Wanted]
) -> tuple[int, list[str], str]:
    """The number, names and separator of the early line that names most of the wanted columns."""
    keys = {name_key(name) for column in wanted.values() for name in column.names}
    lines = content[:_HEADER_BYTES].decode("utf-8-sig", "ignore").split("\n", _HEADER_LINES)
    lines = lines[:_HEADER_LINES]
    if not any(line.strip() for line in lines):
        raise InputError(f"{name} is empty. Give a table with a header line and rows below it.")
    pieces = [re.split(f"([{_SEPARATORS}])", line) for line in lines]
    named = {piece for piece in set().union(*pieces) if name_key(piece) in keys}
    hits = [[at for at, piece in enumerate(line) if piece in named] for line in pieces]
    best = max(range(len(lines)), key=lambda at: (len(hits[at]), len(pieces[at]) > 1))
    # Other columns' names may hold commas, so the sniffer sees only the stretch with ours.
    ours = pieces[best][hits[best][0] : hits[best][-1] + 1] if len(hits[best]) > 1 else pieces[best]
    try:
        is_one_column = len(pieces[best]) == 1 and hits[best]
        sample = "".join(ours)[:1000]
        separator = "," if is_one_column else csv.Sniffer().sniff(sample, _SEPARATORS).delimiter
        header = next(csv.reader([lines[best]], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise InputError(
            f"{name}, line {best + 1}: {quoted(lines[best])} is not a row of column names. "
            "Save the table as CSV, with commas, semicolons or tabs between its columns."
        ) from None
    return best + 1, header, separator


def _parse_regular(
    content: bytes, separator: str, header_line: int, width: int
) -> tuple[pl.DataFrame, "range | Ints"]:
    """Parse the rows of standard CSV at full speed, and number them by line."""
    # Every column is read, since Polars otherwise overlooks rows with too many cells.
    cells = pl.read_csv(
        content,
        separator=separator,
        skip_lines=header_line - 1,
        has_header=False,
        schema={str(index): pl.String for index in range(width)},
    ).slice(1)
    lines = range(header_line + 1, header_line + 1 + cells.height)
    if b'"' not in content or content.count(b"\n", 0, -1) + 2 == lines.stop:
        return cells, lines
    breaks = pl.all().str.count_matches("\n", literal=True)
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
    rows, lines = [], [header_line + 1]
    try:
        for row in reader:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{name}, line {lines[-1]}: the row has {len(row)} cells, but the header has "
                    f"{width}. Put quotes around any value that holds {quoted(separator)}."
                )
            rows.append(row[:width] + [""] * (width - len(row)))
            lines.append(header_line + reader.line_num + 1)
    except csv.Error:
        raise InputError(
            f"{name}, line {lines[-1]}: a quoted value does not end where its cell does. "
            "Close the quote just before the separator, and double any quote inside the value."
        ) from None
    schema = {str(index): pl.String for index in range(width)}
    return pl.DataFrame(rows, schema=schema, orient="row"), np.array(lines[:-1], dtype=np.int64)
