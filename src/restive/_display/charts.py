"""What a chart shows, apart from how it is drawn. The report and Matplotlib both draw these."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from restive._runtime.arrays import Floats

# Up to this many states get a bar or a cell each. More get a line or a map.
FEW_STATES = 8
_MOST_CELLS_ACROSS = 100


@dataclass(frozen=True, eq=False)
class Series:
    """Values, with the ends of their intervals if they have any. NaN is a missing value."""

    name: str
    values: Floats
    low: Floats | None = None
    high: Floats | None = None

    @property
    def extent(self) -> tuple[float, float]:
        """The least and the most that an axis must reach, from zero."""
        parts = [part for part in (self.values, self.low, self.high) if part is not None]
        drawn = np.concatenate(parts)
        drawn = drawn[np.isfinite(drawn)]
        return float(drawn.min(initial=0)), float(drawn.max(initial=0))


@dataclass(frozen=True, eq=False)
class Bars:
    """A bar for each label. The axis reaches over `span`, and `bound` is marked on it."""

    title: str
    measure: str
    labels: Sequence[str]
    series: Series
    span: tuple[float, float]
    bound: float | None = None


@dataclass(frozen=True, eq=False)
class Lines:
    """Series over the points `x`, which go by `labels` if those are given."""

    title: str
    measure: str
    along: str
    x: Floats
    series: Sequence[Series]
    labels: Sequence[str] | None = None

    def marks(self, most: int) -> list[tuple[float, str]]:
        """Evenly chosen points, with their names."""
        places = np.unique(np.linspace(0, len(self.x) - 1, most).round().astype(int)).tolist()
        return [
            (float(self.x[at]), self.labels[at] if self.labels else f"{self.x[at]:,.0f}")
            for at in places
        ]


@dataclass(frozen=True, eq=False)
class Moves:
    """`chances [S,S]` of going from each state to each. A label may stand for `merged` states."""

    title: str
    labels: Sequence[str]
    chances: Floats
    merged: int = 1


Chart = Bars | Lines | Moves


def extent(series: Sequence[Series]) -> tuple[float, float]:
    lows, highs = zip(*(each.extent for each in series), strict=True)
    return min(lows), max(highs)


def by_state(
    title: str, measure: str, labels: Sequence[str], series: Sequence[Series]
) -> list[Chart]:
    """Each series over the states: bars on one scale if they are few, and otherwise lines."""
    if len(labels) > FEW_STATES:
        return [Lines(title, measure, "State", np.arange(len(labels), dtype=float), series, labels)]
    return [
        Bars(titled(each.name, title), measure, labels, each, extent(series)) for each in series
    ]


def moves(title: str, labels: Sequence[str], chances: Floats) -> Moves:
    """Neighbouring states are merged where there are too many to see."""
    merged = math.ceil(len(labels) / _MOST_CELLS_ACROSS)
    starts = np.arange(0, len(labels), merged)
    blocks = np.add.reduceat(np.add.reduceat(chances, starts, axis=0), starts, axis=1)
    return Moves(title, labels[::merged], blocks / blocks.sum(axis=1, keepdims=True), merged)


def titled(*parts: str) -> str:
    return " · ".join(filter(None, parts))
