"""Reading typed columns: a Polars frame, a pandas frame or a Parquet file."""

import io
from typing import Any

import numpy as np
import polars as pl

from restive._model.errors import InputError
from restive._tasks.logs.grid import Grid

PARQUET_MARK = b"PAR1"


def read_frame(frame: Any, name: str) -> Grid:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        return Grid(name, name, frame.columns, frame.to_series, "row", range(len(frame)))
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    # A pivot names its columns by pairs, such as ("state", 3).
    parts = [column if isinstance(column, tuple) else [column] for column in frame.columns]
    header = [" ".join(map(as_text, column)).strip() for column in parts]
    return Grid(
        name, name, header, lambda at: _from_pandas(frame.iloc[:, at]), "row", range(len(frame))
    )


def read_parquet(content: bytes, name: str) -> Grid:
    def read(part: pl.Expr, rows: int | None = None) -> pl.DataFrame:
        try:
            return pl.scan_parquet(io.BytesIO(content), n_rows=rows).select(part).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise InputError(
                f"{name} cannot be read as Parquet: it may be cut short. Export it again."
            ) from None

    header, rows = read(pl.all(), 0).columns, range(1, read(pl.len()).item() + 1)
    return Grid(name, name, header, lambda at: read(pl.nth(at)).to_series(), "row", rows)


def _from_pandas(cells: Any) -> pl.Series:
    """Convert a column without PyArrow, which `pl.from_pandas` needs for text."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return pl.Series(cells.to_numpy(), nan_to_null=True)
    try:
        codes, values = cells.factorize()
    except (TypeError, NotImplementedError):  # lists and the like, which the caller refuses
        return pl.Series([None] * len(cells), dtype=pl.Object)
    texts = [as_text(value) for value in values.tolist()]
    return pl.Series([*texts, None], dtype=pl.String).gather(codes)


def as_text(value: object) -> str:
    """A value as a file would hold it."""
    text = str(value).encode(errors="replace").decode()
    if not isinstance(value, str) and text in ("None", "nan", "NaT", "<NA>"):
        return ""
    return text.removesuffix(".0") if isinstance(value, float) else text
