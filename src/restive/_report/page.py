"""Filling in the page's templates."""

from collections import defaultdict
from functools import cache

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from restive._display.charts import FEW_STATES, Lines, Moves
from restive._display.rounding import amount, percent
from restive._display.scales import BAND_OPACITY, SHADES, Axis, shortened
from restive._evaluation.comparison import budgets_chart, policies_chart
from restive._evaluation.intervals import LEVEL
from restive._fitted import charting, posterior
from restive._report import answers, sentences
from restive._report.briefing.briefing import Briefing
from restive._report.briefing.dynamics import FEW_STEPS
from restive._report.briefing.responses import PER_ACTIONS
from restive._report.briefing.trial import FOLLOWED_PERIODS
from restive._runtime.arrays import Floats
from restive._runtime.wording import counted, printable

_MOST_POINTS = 400


def render(briefing: Briefing) -> str:
    return _templates().get_template("page.html").render(vars(briefing), briefing=briefing)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("restive._report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(amount=amount, percent=percent, counted=counted, whole="{:,}".format)
    templates.filters.update(
        left=_left, top=_top, points=_points, paths=_paths, shortened=shortened
    )
    templates.globals.update(
        answers=answers,
        budgets_chart=budgets_chart,
        charting=charting,
        policies_chart=policies_chart,
        say=sentences,
        BAND_OPACITY=BAND_OPACITY,
        FEW_STATES=FEW_STATES,
        FOLLOWED_PERIODS=FOLLOWED_PERIODS,
        INDEX_LEVEL=posterior.LEVEL,
        LEVEL=LEVEL,
        FEW_STEPS=FEW_STEPS,
        PER_ACTIONS=PER_ACTIONS,
    )
    return templates


def _as_text(value: object) -> object:
    """Escaping leaves control characters, and one in a name could reverse the words after it."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _left(axis: Axis, value: float) -> float:
    return round(100 * float(axis.share(value)), 2)


def _top(axis: Axis, value: float) -> float:
    return round(100 - _left(axis, value), 2)


def _points(chart: Lines, values: Floats) -> list[tuple[float, float]]:
    """A line's corners in percent, thinned to keep the page small."""
    known = np.flatnonzero(~np.isnan(values))
    known = known[:: max(len(known) // _MOST_POINTS, 1)]
    return [(_left(chart.x_axis, chart.x[at]), _top(chart.y_axis, values[at])) for at in known]


def _paths(chart: Moves) -> dict[str, str]:
    """A path for each shade but white, which is far shorter than a rectangle for each cell."""
    paths: dict[str, str] = defaultdict(str)
    for row, cells in enumerate(chart.cells):
        for column, cell in enumerate(cells):
            if cell.shade != SHADES[0]:
                paths[cell.shade] += f"M{column} {row}.5h1"
    return paths
