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
from restive._policies.base import Actor
from restive._policies.own import copied
from restive._policies.registry import resolve
from restive._report.briefing import dynamics, listing, trial
from restive._report.briefing.coverage import Coverage, coverage
from restive._report.briefing.responses import Responses, responses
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
        own_label: The row of `comparison` that stands for the list, if any can.
        is_stand_in: Whether the list's own policy was not simulated.
        responses: Who responds. None if the model has no record of that.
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
    own_label: str | None
    is_stand_in: bool
    coverage: Coverage
    responses: Responses | None
    action_values: dynamics.ActionValues
    moves: list[Moves]
    evidence: list[dynamics.ActionSteps]
    unproven_actions: list[dynamics.UnprovenAction]
    types: int
    types_indexed: int
    types_mapped: int


def gather_briefing(
    model: Model,
    plan: Plan,
    *,
    given: Actor | None = None,
    comparison: Comparison | None = None,
) -> Briefing:
    """`given` is the policy that made the plan, if it was an object."""
    units, problem, seed = trial.units_of(model), plan.problem, plan.seed
    method: str | None = plan.method
    if given is not None:
        policy = resolve(given, problem, seed)
        # A simulation resets a user's object, which must not lose what it has learned.
        is_reset = policy.runs_user_code and policy.has_memory
        method, given = policy.method, copied(given) if is_reset else given
    simulated = method and trial.stand_in(model, problem, method, seed)
    own: list[str | Actor] = [] if given is None else [given]
    if simulated and (given is None or simulated != method):
        own.append(simulated)
    is_given = comparison is not None
    swept, failure, own_label, is_stand_in, reached = comparison, None, None, True, None
    if comparison is None:
        try:
            comparison = swept = trial.against_baselines(model, problem, own, seed)
        except InputError as error:  # this period's list holds, even if a later one cannot
            failure = str(error)
    if comparison is not None:
        own_label = trial.label_for(comparison, method, simulated) if method else plan.method
        compared = comparison.methods[own_label] if own_label else None
        is_stand_in = compared != method
        if is_given and comparison.sweep is None:
            swept = trial.at_other_budgets(model, problem, compared or str(simulated), comparison)
        with contextlib.suppress(InputError):
            reached = trial.reached(model, problem, own[-1], seed)

    ranked, count = listing.with_causes(model, units, plan), len(plan.chosen)
    shown = pl.concat([ranked.head(min(count, _MOST_LISTED)), ranked.slice(count, _RUNNERS_UP)])
    who = responses(model)
    groups_differ = who is not None and who.groups_differ
    shown = listing.with_action_effects(model, units, shown, groups_differ=groups_differ)
    indexed, types = main_types(model.arms, _MOST_TYPES)
    is_small = model.arms.n_states <= FEW_STATES
    mapped = indexed if is_small else main_types(model.arms, _MOST_MAPPED_TYPES)[0]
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
        own_label=own_label,
        is_stand_in=is_stand_in,
        coverage=coverage(ranked, reached),
        responses=who,
        action_values=dynamics.action_values(model, units, problem, indexed),
        moves=moves_charts(model.arms, mapped),
        evidence=dynamics.evidence(model),
        unproven_actions=dynamics.unproven_actions(model),
        types=types,
        types_indexed=len(indexed),
        types_mapped=len(mapped),
    )
