"""What the model says of each state, and how much of the log stands behind it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from restive._core.problem import Problem
from restive._display import charts
from restive._display.charts import Bars, Chart, Series
from restive._fitted.charting import action_name, type_names
from restive._fitted.expectation import expected_counts
from restive._fitted.model import Model, why_certain, without_unit_types
from restive._fitted.units import Units
from restive._planning.index_table import index_table
from restive._policies.lagrangian import lagrangian
from restive._policies.situation import Counts
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError

FEW_STEPS = 10


class ActionValues(NamedTuple):
    """What acting is worth in each state: the index, or where there is none, the gain."""

    is_index: bool
    has_intervals: bool
    charts: list[Chart]
    notes: list[str]


class ActionSteps(NamedTuple):
    """The steps seen under an action, and the states with fewer than `FEW_STEPS` of them."""

    action: str
    steps: int
    from_gaps: int
    sparse_states: int


class UnprovenAction(NamedTuple):
    """An action that the log does not vouch for."""

    action: str
    effect: tuple[float, float, float] | None
    """The estimate and the ends of its interval. None if the action was never seen."""


def action_values(model: Model, units: Units, problem: Problem, types: Ints) -> ActionValues:
    arms, values = model.arms, None
    notes: list[str] = []
    # The long-run index of a chain of beliefs can take minutes.
    if arms.n_actions == 2 and not (arms.is_hidden and problem.discount == 1):
        try:
            values, notes = _indices(model, problem.discount)
        except InputError as error:
            notes = [str(error)]
    is_index = values is not None and not np.isnan(values[0, types]).all()
    if values is None or not is_index:
        values = _gains(model, units, problem)[np.newaxis]
    names, drawn = type_names(model.arms, types), []
    for action in range(1, arms.n_actions):
        series = [
            Series(name, *values[:, kind, action - 1])
            for kind, name in zip(types, names, strict=True)
        ]
        title = action_name(model.arms, action) if arms.n_actions > 2 else ""
        measure = "Index" if is_index else "Gain from acting"
        drawn += charts.by_state(title, measure, arms.state_labels, series)
    if bars := [chart for chart in drawn if isinstance(chart, Bars)]:
        span = charts.extent([chart.series for chart in bars])  # one scale for all the actions
        drawn = [replace(chart, span=span) for chart in bars]
    return ActionValues(is_index, len(values) > 1, drawn, notes)


def _indices(model: Model, discount: float) -> tuple[Floats, list[str]]:
    """[1 or 3,K,1,S]: the indices, then any intervals' ends, of types that are not single units."""
    table, notes = index_table(replace(model, units=None), discount)
    own = without_unit_types(model).arms.has_state
    columns = table.select("^index(_low|_high)?$")
    values = np.full((columns.width, *own.shape), np.nan)
    values[:, own] = columns.to_numpy().T
    return values[:, :, np.newaxis], notes


def _gains(model: Model, units: Units, problem: Problem) -> Floats:
    """[K,A-1,S], if states are seen and later actions cost the budget's price."""
    arms = model.arms.observed
    if units.beliefs is None:
        counts = expected_counts(arms, units)
    else:
        counts = np.zeros((arms.n_types, arms.n_states))
        np.add.at(counts, arms.type_of, units.beliefs)
    gains = lagrangian(replace(problem, arms=arms, rules=None), 0, start=Counts(counts)).advantages
    # The policy gives an action that can never be afforded the gains of one that can.
    is_valued = np.array(problem.costs[1:]) <= max(problem.budget, min(problem.costs[1:]))
    is_shown = arms.has_state[:, np.newaxis] & is_valued[:, np.newaxis]
    return np.where(is_shown, gains[:, 1:], np.nan)


def evidence(model: Model) -> list[ActionSteps]:
    if (steps := _steps(model)) is None:
        return []
    return [
        ActionSteps(
            action_name(model.arms, a),
            round(n.sum()),
            round(m.sum()),
            int((n + m < FEW_STEPS).sum()),
        )
        for a, (n, m) in enumerate(zip(*steps, strict=True))
    ]


def unproven_actions(model: Model) -> list[UnprovenAction]:
    if (steps := _steps(model)) is None:
        return []
    arms, found = model.arms, []
    effects = [] if why_certain(model) else model.effects().to_dicts()
    undetected = {row["action"]: row for row in effects if not row["detected"]}
    for action, label in enumerate(arms.action_labels):
        is_stated = any(row["action"] == label and row["detected"] for row in effects)
        if not steps[:, action].any() and not is_stated:
            found.append(UnprovenAction(label, None))
        # An action with a reward of its own need not move anyone to be worth taking.
        elif label in undetected and (arms.rewards[:, action] <= arms.rewards[:, 0]).all():
            row = undetected[label]
            found.append(
                UnprovenAction(label, (row["effect"], row["effect_low"], row["effect_high"]))
            )
    return found


def _steps(model: Model) -> Floats | None:
    """[2,A,S], the steps seen and those inferred from gaps."""
    if model.counts is None:
        return None
    groups = len(model.group_labels)  # their counts include those of their units and clusters
    seen = model.counts[:groups].sum(axis=(0, 3))
    gaps = 0 * seen if model.gap_counts is None else model.gap_counts[:groups].sum(axis=(0, 3))
    return np.stack([seen, gaps])
