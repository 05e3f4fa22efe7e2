"""Cutting a measurement into states."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from restive._core.checks import checked_count
from restive._data.columns.labels import Labels, is_numeric, named_states
from restive._data.formats.table import Codes
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_FITTED_STATES, check_size, short_list
from restive._runtime.wording import counted, listed, quoted

# A number of bins with equal counts, or the edges between bins.
Bins = int | tuple[float, ...]


def checked_bins(bins: int | None, edges: Iterable[float] | str | float | None) -> Bins | None:
    if bins is not None and edges is not None:
        raise InputError("Both a number of bins and their edges are given. Keep one of the two.")
    if isinstance(bins, Iterable):
        raise InputError("bins is a number of bins. Give their edges with the edges option.")
    found = None if edges is None else _parsed_edges(edges)
    count = len(found) + 1 if found else bins
    if count is None:
        return None
    count = checked_count("The number of bins", count, least=2)
    check_size("There are", count, "bins", MOST_FITTED_STATES, "Use fewer.")
    return found or count


def _parsed_edges(edges: Iterable[float] | str | float) -> tuple[float, ...]:
    if isinstance(edges, str):
        # A comma is a decimal one if something else is there to separate the edges.
        texts = re.split(r";" if ";" in edges else r",?\s+" if " " in edges.strip() else ",", edges)
    else:
        given = edges if isinstance(edges, Iterable) else [edges]
        texts = short_list("edges", map(str, given), MOST_FITTED_STATES, "Use fewer bins.")
    texts = [text.strip().replace("\u2212", "-") for text in texts if text.strip()]
    for text in texts:
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
            raise InputError(
                f"The edge {quoted(text)} has two readings. Write it as {text.replace(',', '')} "
                f"or as {text.replace(',', '.')}."
            )
    values = tuple(
        float(text.replace(",", ".")) if text.isascii() and is_numeric(text) else math.nan
        for text in texts
    )
    if not (values and np.isfinite(values).all() and (np.diff(values) > 0).all()):
        raise InputError(
            f"The edges are {quoted(edges)}. Give numbers that rise, as in 10,30,60, or with "
            'decimal commas as in "0,5;1,5".'
        )
    return values


def cut(
    values: Floats, bins: Bins, names: Sequence[str] | None, place: str
) -> tuple[Labels, Codes, str]:
    """The states, each value's state or -1 for NaN, and a note. A bin includes its lower edge."""
    known = ~np.isnan(values)
    if not known.any():
        raise InputError(f"{place}: no number is recorded. Name another with the state option.")
    edges = _equal_counts(values[known], bins, place) if isinstance(bins, int) else bins
    codes = np.where(known, np.searchsorted(edges, values, side="right"), -1).astype(np.int32)
    shown = [np.format_float_positional(edge + 0.0, trim="-") for edge in edges]
    ranges = [
        f"under {shown[0]}",
        *(f"{low} to under {high}" for low, high in pairwise(shown)),
        f"{shown[-1]} or more",
    ]
    if names is not None and len(names) != len(ranges):
        raise InputError(
            f"{place}: the state order has {counted(len(names), 'name')}, but there are "
            f"{len(ranges):,} bins: {listed(ranges)}. Give a name for each, lowest first."
        )
    states = named_states(names or ranges)
    # Edges that are found from the data move from week to week, so these names are the stable ones.
    aliases = {
        states.key(alias): at
        for at, span in enumerate(ranges)
        for alias in (span, f"bin{at + 1}", f"bin {at + 1}")
    }
    ties = f" Equal values leave no room for {bins}." * (
        isinstance(bins, int) and len(ranges) < bins
    )
    note = (
        f"The states are {len(ranges):,} bins, also called bin1, bin2 and so on: {listed(ranges)}."
    )
    return replace(states, positions=aliases | states.positions), codes, note + ties


def _equal_counts(values: Floats, bins: int, place: str) -> tuple[float, ...]:
    """Edges that leave counts as even as equal values allow, each in as few digits as will do."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 1:
        raise InputError(
            f"{place}: every value is {distinct[0]:g}, so there is nothing to cut. "
            "Name another column with the state option."
        )
    below, last = counts.cumsum()[:-1], -1
    edges: list[float] = []
    # A value that most rows share fills one bin, and the other bins divide what is left.
    for left in range(bins, 1, -1):
        if last + 1 == len(below):
            break
        done = below[last] if edges else 0
        target = done + (len(values) - done) / left
        after = int(np.searchsorted(below, target))
        # Enough distinct values must remain for the bins that are still to come.
        most = max(len(below) - left + 1, last + 1)
        near = np.clip([after - 1, after], last + 1, most)
        last = int(near[np.abs(below[near] - target).argmin()])
        edges.append(_roundest(float(distinct[last]), float(distinct[last + 1])))
    return tuple(edges)


def _roundest(low: float, high: float) -> float:
    """A number with few digits that is above `low`, and at most `high`."""
    tries = (
        float(f"{near:.{digits}g}") for digits in range(1, 17) for near in (high, (low + high) / 2)
    )
    return next((edge for edge in tries if low < edge <= high), high)
