"""A table with a row for each unit, such as a roster or a table of features."""

from collections.abc import Sequence

import numpy as np

from restive._data.formats.header import name_key
from restive._data.formats.table import Column, Table
from restive._runtime.arrays import Floats


def header_for(name: str, headers: Sequence[str]) -> str | None:
    """The header that is `name`, or else one that differs only in case and spacing."""
    if name in headers:
        return name
    key = name_key(name)
    return next((header for header in headers if name_key(header) == key), None)


def for_each_unit(table: Table, listing: Column, what: str, by_row: Floats) -> Floats:
    """One value for each unit, or NaN. A unit may be listed twice if its rows agree."""
    values = np.full(len(listing.texts), np.nan)
    filled = np.flatnonzero(~np.isnan(by_row))[::-1]  # so that the first row's value stays
    values[listing.codes[filled]] = by_row[filled]
    table.refuse(
        ~np.isnan(by_row) & (by_row != values[listing.codes]),
        f"this unit is listed again with a different value of {what}. Keep one row for each unit.",
    )
    return values
