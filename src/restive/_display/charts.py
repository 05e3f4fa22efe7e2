"""Charts, with their axes, marks, colours and labels. Matplotlib and the report only place them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import numpy as np

from restive._display.rounding import amount, percent
from restive._display.scales import BLUE, DARK_SHADES, LINE_STYLES, ORANGE, Axis, axis, shade
from restive._runtime.arrays import Floats

# Up to this many states get a bar or a cell each. More get a line or a map.
FEW_STATES = 8
_MOST_CELLS_ACROSS, _MOST_DOTS, _NAMED_TICKS = 100, 20, 5


class Bar(NamedTuple):
    label: str
    text: str
    end: float
    colour: str
    interval: tuple[float, float] | None


class Trace(NamedTuple):
    name: str
    values: Floats
    band: tuple[Floats, Floats] | None
    colour: str
    dashes: tuple[int, ...]
    has_dots: bool


class Cell(NamedTuple):
    text: str
    shade: str
    ink: str


@dataclass(frozen=True, eq=False)
class Series:
    """Values, with the ends of their intervals if they have any. NaN is a missing value."""

    name: str
    values: Floats
    low: Floats | None = None
    high: Floats | None = None

    @property
    def band(self) -> tuple[Floats, Floats] | None:
        return None if self.low is None or self.high is None else (self.low, self.high)

    @property
    def extent(self) -> tuple[float, float]:
        """The least and the most that an axis must reach, from zero."""
        drawn = np.concatenate([self.values, *(self.band or ())])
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

    @cached_property
    def x_axis(self) -> Axis:
        return axis(*self.span)

    @property
    def marks(self) -> list[Bar]:
        marks, clip = [], self.x_axis.clip
        for at, (label, value) in enumerate(zip(self.labels, self.series.values, strict=True)):
            ends = [side[at] for side in self.series.band or () if not np.isnan(side[at])]
            interval = (clip(ends[0]), clip(ends[1])) if len(ends) == 2 else None
            end = 0 if np.isnan(value) else clip(value)
            marks.append(Bar(label, amount(value), end, ORANGE if value < 0 else BLUE, interval))
        return marks


@dataclass(frozen=True, eq=False)
class Lines:
    """Series over the points `x`. Points that count up from 0 may go by `labels`."""

    title: str
    measure: str
    along: str
    x: Floats
    series: Sequence[Series]
    labels: Sequence[str] | None = None

    @cached_property
    def x_axis(self) -> Axis:
        across = axis(self.x[0], self.x[-1], whole=True)  # budgets, ranks and periods are whole
        return across._replace(ticks=_spaced(self.labels, _NAMED_TICKS)) if self.labels else across

    @cached_property
    def y_axis(self) -> Axis:
        return axis(*extent(self.series), widen=True)

    @property
    def traces(self) -> list[Trace]:
        start, stop, _ = self.y_axis
        has_dots = len(self.x) <= _MOST_DOTS
        return [
            Trace(each.name, each.values.clip(start, stop), each.band, colour, dashes, has_dots)
            for each, (colour, dashes) in zip(self.series, cycle(LINE_STYLES))
        ]


@dataclass(frozen=True, eq=False)
class Moves:
    """`chances [S,S]` of going from each state to each. A label may stand for `merged` states."""

    title: str
    labels: Sequence[str]
    chances: Floats
    merged: int = 1
    along: str = "State next period"
    down: str = "State now"

    @property
    def is_table(self) -> bool:
        """Whether each cell has room for its text."""
        return len(self.labels) <= FEW_STATES

    @property
    def ticks(self) -> dict[float, str]:
        return _spaced(self.labels, FEW_STATES)

    @property
    def cells(self) -> list[list[Cell]]:
        return [[*map(_cell, row)] for row in self.chances.tolist()]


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
    charts: list[Chart] = []
    for each in series:
        own = np.flatnonzero(~np.isnan(each.values))  # a type need not have every state
        shown = Series(each.name, *(part[own] for part in (each.values, *(each.band or ()))))
        names = [labels[state] for state in own.tolist()]
        charts.append(Bars(titled(each.name, title), measure, names, shown, extent(series)))
    return charts


def moves(title: str, labels: Sequence[str], chances: Floats) -> Moves:
    """Neighbouring states are merged where there are too many to see."""
    merged = math.ceil(len(labels) / _MOST_CELLS_ACROSS)
    starts = np.arange(0, len(labels), merged)
    blocks = np.add.reduceat(np.add.reduceat(chances, starts, axis=0), starts, axis=1)
    return Moves(title, labels[::merged], blocks / blocks.sum(axis=1, keepdims=True), merged)


def titled(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def _cell(chance: float) -> Cell:
    fill = shade(chance)
    return Cell(percent(chance), fill, "white" if fill in DARK_SHADES else "black")


def _spaced(labels: Sequence[str], most: int) -> dict[float, str]:
    """Evenly chosen labels by their positions, the first and the last among them."""
    places = np.linspace(0, len(labels) - 1, most).round().astype(int)
    return {place: labels[place] for place in places.tolist()}
