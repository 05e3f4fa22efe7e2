"""Placing the marks of charts in a Matplotlib figure."""

import io
import math
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure

from restive._display.charts import Bars, Chart, Lines, Moves
from restive._display.scales import BAND_OPACITY, INK, SHADE_EDGES, SHADES, shortened
from restive._runtime.wording import printable

_LONGEST_LABEL, _LONGEST_TITLE = 24, 36
# About so many characters fit side by side under a chart.
_ROOM = 44


class _NotebookFigure(Figure):
    """A notebook knows how to show a plain figure only once pyplot has made one."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def plot(charts: Sequence[Chart], heading: str) -> Figure:
    """A figure of its own, so that no window opens and pyplot's state is left alone."""
    columns = min(len(charts), 2)
    rows = math.ceil(len(charts) / columns)
    figure = _NotebookFigure(figsize=(1.5 + 5 * columns, 0.8 + 3.4 * rows), layout="constrained")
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
    marks, across = chart.marks, chart.x_axis
    for place, bar in enumerate(marks):
        axes.barh(place, bar.end, color=bar.colour)
        if bar.interval:
            axes.hlines(place, *bar.interval, color=INK)
    if chart.bound is not None:
        axes.axvline(chart.bound, color=INK, linestyle="--", label="Upper bound", clip_on=False)
        axes.legend(loc="lower right")
    _set_ticks(axes, across.ticks, {place: bar.label for place, bar in enumerate(marks)})
    values = axes.secondary_yaxis("right", frame_on=False)
    values.set_ticks(range(len(marks)), [bar.text for bar in marks])
    values.tick_params(length=0)
    values.spines["right"].set_visible(False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(xlabel=chart.measure, xlim=(across.start, across.stop), ylim=(len(marks) - 0.4, -0.6))


def _lines(axes: Axes, chart: Lines) -> None:
    across, up, traces = chart.x_axis, chart.y_axis, chart.traces
    for trace in traces:
        [line] = axes.plot(chart.x, trace.values, color=trace.colour, dashes=trace.dashes)
        line.set(marker="o" * trace.has_dots, markersize=4, clip_on=False)
        if trace.band:
            axes.fill_between(chart.x, *trace.band, color=trace.colour, alpha=BAND_OPACITY)
    if len(traces) > 1:
        axes.legend(axes.lines, [_plain(trace.name) for trace in traces])
    _set_ticks(axes, across.ticks, up.ticks)
    axes.set(xlabel=chart.along, xlim=(across.start, across.stop))
    axes.set(ylabel=chart.measure, ylim=(up.start, up.stop))


def _moves(axes: Axes, chart: Moves) -> None:
    shades, edges = ListedColormap(SHADES), BoundaryNorm(SHADE_EDGES, len(SHADES))
    image = axes.imshow(chart.chances, cmap=shades, norm=edges, aspect="auto")
    _set_ticks(axes, chart.ticks, chart.ticks)
    axes.set(xlabel=chart.along, ylabel=chart.down)
    if not chart.is_table:
        axes.figure.colorbar(image, ax=axes)
        return
    for row, cells in enumerate(chart.cells):
        for column, cell in enumerate(cells):
            axes.text(column, row, cell.text, ha="center", va="center", color=cell.ink)


def _set_ticks(axes: Axes, across: Mapping[float, str], up: Mapping[float, str]) -> None:
    axes.set_yticks([*up], [*map(_plain, up.values())])
    names = [*map(_plain, across.values())]
    if len(names) * max(map(len, names)) <= _ROOM:
        axes.set_xticks([*across], names)
    else:
        axes.set_xticks([*across], names, rotation=30, ha="right", rotation_mode="anchor")


def _plain(text: str, longest: int = _LONGEST_LABEL) -> str:
    """Matplotlib would read what lies between two dollar signs as a formula."""
    return printable(shortened(text, longest)).replace("$", r"\$")
