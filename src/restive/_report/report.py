"""From a model to its report."""

import os
from dataclasses import dataclass
from html import escape

from restive._core.problem import Spend
from restive._core.rules import Rules
from restive._evaluation.comparison import Comparison
from restive._fitted.model import Model
from restive._fitted.problems import Costs
from restive._planning.plan import Plan, plan
from restive._policies.base import Actor
from restive._report.briefing.briefing import gather_briefing
from restive._report.page import render
from restive._runtime.child_process import fork_safe
from restive._runtime.executors import AnyExecutor, takes_executor
from restive._runtime.progress import doing
from restive._runtime.wording import printable
from restive._runtime.writing import write_whole


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """One self-contained page.

    Attributes:
        html: The page.
        plan: The plan that it explains, with every unit.
        comparison: The runs behind its forecasts. None if the rules could not be kept in them.
    """

    html: str
    plan: Plan
    comparison: Comparison | None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, replacing any earlier file in one step."""
        write_whole(path, self.html.encode())

    def __repr__(self) -> str:
        return f"Report({printable(self.plan.summary)})"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe title="Report" sandbox srcdoc="{escape(self.html)}" '
            'style="width:100%;height:45rem;border:0"></iframe>'
        )


@fork_safe
@takes_executor
def report(
    model: Model,
    budget: int | None = None,
    *,
    method: str | Actor = "auto",
    discount: float = 0.95,
    spend: Spend = "at-most",
    costs: Costs = None,
    rules: Rules | None = None,
    seed: int = 0,
    chance: bool = False,
    executor: AnyExecutor | None = None,
) -> Report:
    """Make a plan, and a page that says why these units are on it and what it should achieve.

    The arguments are those of `plan`. Keep the page with `.save("report.html")`.
    """
    made = plan(
        model,
        budget,
        method=method,
        discount=discount,
        spend=spend,
        costs=costs,
        rules=rules,
        seed=seed,
        chance=chance,
    )
    return report_on(model, made, method=method)


@doing("Writing the report")
def report_on(
    model: Model,
    made: Plan,
    *,
    method: str | Actor = "auto",
    comparison: Comparison | None = None,
) -> Report:
    """The report on a plan that `method` has made. Without a comparison, one is run."""
    given = None if isinstance(method, str) else method
    briefing = gather_briefing(model, made, given=given, comparison=comparison)
    return Report(render(briefing), made, briefing.comparison)
