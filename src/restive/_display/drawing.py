"""Charts in Matplotlib."""

import io
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from restive._display.charts import FEW_STATES, Bars, Chart, Lines, Moves
from restive._display.figures import percent
from restive._runtime.arrays import Floats
from restive._runtime.wording import printable

_LONGEST_LABEL, _LONGEST_TITLE = 24, 36
# About so many characters fit side by side under a chart.
_ROOM = 44


class _Shown(Figure):
    """A notebook knows how to show a plain figure only once pyplot has made one."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def draw(charts: Sequence[Chart], heading: str) -> Figure:
    """A figure of its own, so that no window opens and pyplot's state is left alone."""
    columns = min(len(charts), 2)
    rows = math.ceil(len(charts) / columns)
    figure = _Shown(figsize=(1.5 + 5 * columns, 0.8 + 3.4 * rows), layout="constrained")
    if heading:
        figure.suptitle(heading)
    for place, chart in enumerate(charts, start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(_plain(chart.title, _LONGEST_TITLE), fontsize="medium")
        if isinstance(chart, Bars):
            _bars(axes, chart)
        elif isinstance(chart, Lines):
            _lines(axes, chart)
        else:
            _moves(axes, chart)
    return figure


def _bars(axes: Axes, chart: Bars) -> None:
    series, places = chart.series, np.arange(len(chart.labels))
    axes.barh(places, _finite(series.values))
    for place in np.flatnonzero(np.isinf(series.values)):
        axes.text(0, float(place), f" {series.values[place]}", va="center")
    if series.low is not None and series.high is not None:
        axes.hlines(places, series.low, series.high, color="black")
    if chart.bound is not None:
        axes.axvline(chart.bound, color="black", linestyle="--", label="Upper bound")
        axes.legend(loc="lower right")
    axes.update_datalim([(end, 0) for end in chart.span])
    axes.autoscale_view()
    axes.set_yticks(places, [*map(_plain, chart.labels)])
    axes.set(xlabel=chart.measure, ylim=(len(places) - 0.4, -0.6))


def _lines(axes: Axes, chart: Lines) -> None:
    drawn = []
    for series in chart.series:
        [line] = axes.plot(chart.x, _finite(series.values), marker="." * (len(chart.x) < 20))
        if series.low is not None and series.high is not None:
            axes.fill_between(chart.x, series.low, series.high, color=line.get_color(), alpha=0.2)
        drawn.append(line)
    if len(drawn) > 1:
        axes.legend(drawn, [_plain(series.name) for series in chart.series])
    if chart.labels is None:  # budgets, ranks and periods are whole
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    else:
        places, names = zip(*chart.marks(FEW_STATES), strict=True)
        _name_across(axes, places, [*map(_plain, names)])
    axes.set(xlabel=chart.along, ylabel=chart.measure)


def _moves(axes: Axes, chart: Moves) -> None:
    size = len(chart.labels)
    image = axes.imshow(chart.chances, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    places = range(0, size, math.ceil(size / FEW_STATES))
    names = [_plain(chart.labels[place]) for place in places]
    _name_across(axes, places, names)
    axes.set_yticks(places, names)
    axes.set(xlabel="State next period", ylabel="State now")
    if size > FEW_STATES:
        axes.figure.colorbar(image, ax=axes)
        return
    for (row, column), chance in np.ndenumerate(chart.chances):
        colour = "white" if chance > 0.6 else "black"
        axes.text(column, row, percent(chance), ha="center", va="center", color=colour)


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


def _name_across(axes: Axes, places: Sequence[float], names: Sequence[str]) -> None:
    if len(names) * max(map(len, names)) <= _ROOM:
        axes.set_xticks(places, names)
    else:
        axes.set_xticks(places, names, rotation=30, ha="right", rotation_mode="anchor")


def _plain(text: str, longest: int = _LONGEST_LABEL) -> str:
    """Matplotlib would read what lies between two dollar signs as a formula."""
    if len(text) > longest:  # ids and titles often differ only at their ends
        text = f"{text[: longest // 2 - 1]}…{text[-longest // 2 :]}"
    return printable(text).replace("$", r"\$")
