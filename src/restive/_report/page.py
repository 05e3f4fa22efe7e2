"""Filling in the page's templates."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from restive._display.charts import FEW_STATES
from restive._display.figures import amount, percent
from restive._evaluation.comparison import budgets_chart, policies_chart
from restive._evaluation.intervals import LEVEL
from restive._fitted import charting, evidence
from restive._report import answers, geometry, sentences
from restive._report.briefing.briefing import Briefing
from restive._report.briefing.dynamics import THIN
from restive._report.briefing.trial import FOLLOWED_PERIODS
from restive._runtime.wording import counted, printable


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
    templates.globals.update(
        answers=answers,
        budgets_chart=budgets_chart,
        charting=charting,
        policies_chart=policies_chart,
        geometry=geometry,
        say=sentences,
        FEW_STATES=FEW_STATES,
        FOLLOWED_PERIODS=FOLLOWED_PERIODS,
        INDEX_LEVEL=evidence.LEVEL,
        LEVEL=LEVEL,
        THIN=THIN,
    )
    return templates


def _as_text(value: object) -> object:
    """Escaping leaves control characters, and one in a name could reverse the words after it."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
