"""Reading typed columns: a Polars frame or a pandas frame."""

from typing import Any

import numpy as np
import polars as pl

from restive._data.formats.grid import Grid, check_shape, enum_orders
from restive._runtime.errors import InputError
from restive._runtime.wording import printable


def read_frame(frame: Any, name: str) -> Grid:
    if isinstance(frame, pl.LazyFrame):
        frame = _collected(frame, name)
    check_shape(name, *frame.shape)
    if isinstance(frame, pl.DataFrame):
        rows, orders = range(len(frame)), enum_orders(frame)
        return Grid(name, name, frame.columns, frame.to_series, "row", rows, orders=orders)
    names = list(frame.index.names)
    levels = [at for at, level in enumerate(names) if level and level not in frame.columns]
    frame = frame.reset_index(levels, allow_duplicates=True) if levels else frame
    # A pivot names its columns by pairs, such as ("state", 3).
    parts = [column if isinstance(column, tuple) else [column] for column in frame.columns]
    header = [" ".join(map(as_text, column)).strip() for column in parts]
    return Grid(
        name,
        name,
        header,
        lambda at: _from_pandas(frame.iloc[:, at]),
        "row",
        range(len(frame)),
        fetch_typed=lambda at: _typed_from_pandas(frame.iloc[:, at]),
        orders={
            at: [*map(as_text, dtype.categories.tolist())]
            for at, dtype in enumerate(frame.dtypes)
            if getattr(dtype, "ordered", False)
        },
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
        # A copy, since a `Log` must not change with the frame.
        return pl.Series(cells.to_numpy(native, copy=True), nan_to_null=True)
    try:
        codes, values = cells.factorize()
    except (TypeError, NotImplementedError):  # lists and the like, which the caller refuses
        return pl.Series([None] * len(cells), dtype=pl.Object)
    texts = [as_text(value) for value in values.tolist()]
    return pl.Series([*texts, None], dtype=pl.String).gather(codes)


def _typed_from_pandas(cells: Any) -> pl.Series:
    """Like `_from_pandas`, but times, categories and numbers with blanks keep their types."""
    dtype = cells.dtype
    if dtype.kind in "Mm":
        times = pl.Series(cells.to_numpy(f"{dtype.kind}8[us]", copy=True))
        if zone := getattr(dtype, "tz", None):  # Polars knows zones by name, and not as offsets
            return times.dt.convert_time_zone(getattr(zone, "key", "UTC"))
        return times
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        values = pl.Series(cells.to_numpy(dtype.numpy_dtype, na_value=0, copy=True))
        return values.set(pl.Series(cells.isna().to_numpy()), None)
    if dtype.name == "category":
        levels = dict.fromkeys(map(as_text, dtype.categories.tolist()))
        return _from_pandas(cells).cast(pl.Enum([*levels]))
    return _from_pandas(cells)


def as_text(value: object) -> str:
    """A value as a file would hold it."""
    text = str(value).encode(errors="replace").decode()
    if not isinstance(value, str) and text in ("None", "nan", "NaT", "<NA>"):
        return ""
    return text.removesuffix(".0") if isinstance(value, float) else text
