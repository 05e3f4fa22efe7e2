"""Everything that the report shows, gathered for one plan."""

import contextlib
from dataclasses import dataclass

import polars as pl

from restive._core.problem import Problem
from restive._display.charts import FEW_STATES, Moves
from restive._evaluation.comparison import Comparison
from restive._fitted.charting import main_types, moves_charts
from restive._fitted.model import Model
from restive._planning.plan import Plan
from restive._policies.base import Policy
from restive._report.briefing import dynamics, listing, trial
from restive._report.briefing.coverage import Coverage, coverage
from restive._runtime.errors import InputError

_MOST_LISTED, _RUNNERS_UP = 1000, 5
_MOST_TYPES, _MOST_MAPPED_TYPES = 8, 2


@dataclass(frozen=True, eq=False)
class Briefing:
    """A plan, with the reasons and the evidence for it.

    Attributes:
        listed, runners_up: The head of the list and the first units off it.
        states: The states that the list draws on.
        comparison: None if the runs failed, and `failure` then says why.
        swept: The runs at other budgets, which may be `comparison` itself.
        forecast_method: The method that stands for the plan's in `comparison`, if any can.
        types, types_indexed, types_mapped: How many groups or clusters there are, and how many
            of them `action_values` and `moves` show.
    """

    model: Model
    problem: Problem
    plan: Plan
    listed: pl.DataFrame
    runners_up: pl.DataFrame
    states: pl.DataFrame
    comparison: Comparison | None
    failure: str | None
    swept: Comparison | None
    forecast_method: str | None
    coverage: Coverage
    action_values: dynamics.ActionValues
    moves: list[Moves]
    evidence: list[dynamics.Evidence]
    unproven_actions: list[dynamics.UnprovenAction]
    types: int
    types_indexed: int
    types_mapped: int


def gather_briefing(
    model: Model,
    plan: Plan,
    *,
    trained: Policy | None = None,
    comparison: Comparison | None = None,
) -> Briefing:
    """`trained` is the policy that made the plan, if it was an object."""
    units, problem, seed = trial.units_of(model), plan.problem, plan.seed
    simulated = trial.stand_in(model, problem, plan.method, seed)
    swept, failure, forecast_method, reached = comparison, None, None, None
    if comparison is None:
        own: list[str | Policy] = [simulated] if trained is None else [trained, simulated]
        try:
            comparison = swept = trial.against_baselines(model, problem, own, seed)
        except InputError as error:  # this period's list holds, even if a later one cannot
            failure = str(error)
    elif comparison.sweep is None:
        method = trial.speaker(comparison, plan.method, simulated) or simulated
        swept = trial.at_other_budgets(model, problem, method, comparison)
    if comparison is not None:
        forecast_method = trial.speaker(comparison, plan.method, simulated)
        with contextlib.suppress(InputError):
            reached = trial.reached(model, problem, simulated, seed)

    ranked, count = listing.with_causes(model, units, plan), len(plan.chosen)
    shown = pl.concat([ranked.head(min(count, _MOST_LISTED)), ranked.slice(count, _RUNNERS_UP)])
    shown = listing.with_action_effects(model, units, shown)
    indexed, types = main_types(model, _MOST_TYPES)
    is_small = model.arms.n_states <= FEW_STATES
    mapped = indexed if is_small else main_types(model, _MOST_MAPPED_TYPES)[0]
    return Briefing(
        model=model,
        problem=problem,
        plan=plan,
        listed=shown.filter("chosen"),
        runners_up=shown.filter(~pl.col("chosen")),
        states=listing.by_state(ranked),
        comparison=comparison,
        failure=failure,
        swept=swept,
        forecast_method=forecast_method,
        coverage=coverage(ranked, reached),
        action_values=dynamics.action_values(model, units, problem, indexed),
        moves=moves_charts(model, mapped),
        evidence=dynamics.evidence(model),
        unproven_actions=dynamics.unproven_actions(model),
        types=types,
        types_indexed=len(indexed),
        types_mapped=len(mapped),
    )
