"""Where a chart's marks go, in percent, so that it stretches to any page and its text does not."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from restive._display.charts import Bars, Lines, Moves, Series, extent
from restive._runtime.arrays import Floats

_SHADES = 10
_FAINTEST = 0.005
_MOST_POINTS, _MOST_DOTS = 400, 20


class Scale(NamedTuple):
    start: float
    stop: float

    def at(self, value: float) -> float:
        """An infinite value goes to the edge."""
        share = (value - self.start) / ((self.stop - self.start) or 1)
        return round(100 * min(max(float(share), 0), 1), 2)


class Bar(NamedTuple):
    label: str
    value: float
    left: float
    width: float
    interval: tuple[float, float] | None


class Trace(NamedTuple):
    name: str
    line: str
    band: str
    dots: list[tuple[float, float]]


class Plot(NamedTuple):
    traces: list[Trace]
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]
    zero: float


def scale(chart: Bars) -> Scale:
    return Scale(*chart.span)


def bars(chart: Bars) -> Iterator[Bar]:
    axis, series = scale(chart), chart.series
    for at, (label, value) in enumerate(zip(chart.labels, series.values.tolist(), strict=True)):
        if not math.isnan(value):
            left, right = sorted((axis.at(0), axis.at(value)))
            interval = None
            if series.low is not None and series.high is not None:
                ends = axis.at(series.low[at]), axis.at(series.high[at])
                interval = None if np.isnan(ends).any() else ends
            yield Bar(label, value, left, round(right - left, 2), interval)


def plot(chart: Lines) -> Plot:
    ticks = _ticks(*extent(chart.series))
    across, down = Scale(chart.x[0], chart.x[-1]), Scale(ticks[-1], ticks[0])
    return Plot(
        [_trace(series, chart.x, across, down) for series in chart.series],
        [(across.at(x), name) for x, name in chart.marks(5)],
        [(down.at(tick), f"{tick:z,.10g}") for tick in ticks],
        down.at(0),
    )


def _ticks(least: float, most: float) -> list[float]:
    """Round numbers that take in both ends."""
    rough = max((most - least) / 5 or 1, 1e-300)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next((power * factor for factor in (1, 2, 5) if power * factor >= rough), power * 10)
    first = math.floor(least / step)
    return [step * at for at in range(first, max(math.ceil(most / step), first + 1) + 1)]


def _trace(series: Series, x: Floats, across: Scale, down: Scale) -> Trace:
    known = np.flatnonzero(~np.isnan(series.values))
    known = known[:: max(len(known) // _MOST_POINTS, 1)]

    def points(values: Floats) -> list[tuple[float, float]]:
        return [(across.at(x[at]), down.at(values[at])) for at in known[~np.isnan(values[known])]]

    def joined(corners: list[tuple[float, float]]) -> str:
        return " ".join(f"{left:g},{top:g}" for left, top in corners)

    line, band = points(series.values), []
    if series.low is not None and series.high is not None:
        band = points(series.low) + points(series.high)[::-1]
    return Trace(
        series.name, joined(line), joined(band), line if band and len(line) <= _MOST_DOTS else []
    )


def shades(chart: Moves) -> Iterator[tuple[float, str]]:
    """An opacity and a path for each shade, which is far shorter than a rectangle for each cell."""
    # The root lets a small chance show.
    levels = np.ceil(np.sqrt(chart.chances.clip(0, 1)) * _SHADES) * (chart.chances >= _FAINTEST)
    for level in np.unique(levels[levels > 0]).tolist():
        cells = np.argwhere(levels == level).tolist()
        yield level / _SHADES, "".join(f"M{column} {row}.5h1" for row, column in cells)
