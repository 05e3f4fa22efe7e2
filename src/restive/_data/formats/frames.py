"""Reading typed columns: a Polars frame or a pandas frame."""

from typing import Any

import numpy as np
import polars as pl

from restive._data.formats.grid import Grid, check_shape
from restive._runtime.errors import InputError
from restive._runtime.wording import printable


def read_frame(frame: Any, name: str) -> Grid:
    if isinstance(frame, pl.LazyFrame):
        frame = _collected(frame, name)
    check_shape(name, *frame.shape)
    if isinstance(frame, pl.DataFrame):
        return Grid(name, name, frame.columns, frame.to_series, "row", range(len(frame)))
    names = list(frame.index.names)
    levels = [at for at, level in enumerate(names) if level and level not in frame.columns]
    frame = frame.reset_index(levels, allow_duplicates=True) if levels else frame
    # A pivot names its columns by pairs, such as ("state", 3).
    parts = [column if isinstance(column, tuple) else [column] for column in frame.columns]
    header = [" ".join(map(as_text, column)).strip() for column in parts]
    return Grid(
        name, name, header, lambda at: _from_pandas(frame.iloc[:, at]), "row", range(len(frame))
    )


def _collected(frame: pl.LazyFrame, name: str) -> pl.DataFrame:
    try:
        return frame.collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        cause = printable(str(error).partition("\n")[0])
        raise InputError(f"{name} cannot be collected: {cause}. Correct its query.") from error


def _from_pandas(cells: Any) -> pl.Series:
    """Convert a column without PyArrow, which `pl.from_pandas` needs for text."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        native = np.float64 if cells.dtype.itemsize > 8 else cells.dtype.newbyteorder("=")
        return pl.Series(cells.to_numpy(native), nan_to_null=True)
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
