"""From a model to the ranked list of its units."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from restive._kernels.arrays import Floats, Ints
from restive._model.arms import Arms
from restive._model.beliefs import checked_beliefs
from restive._model.checks import check_type, checked_count
from restive._model.errors import InputError
from restive._model.problem import Problem, Spend
from restive._model.wording import counted
from restive._policies.base import Policy
from restive._solvers.bound import Bound, bound, bound_from_counts
from restive._tasks.consistency import check_consistent
from restive._tasks.deciding import Decision, decide, decide_on_beliefs
from restive._tasks.expectation import expected_counts
from restive._tasks.model import Model, Units
from restive._tasks.problems import Costs, problem_for
from restive._tasks.tables import belief_columns, group_column, labelled


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Every unit, best first, with the action to take on it.

    Attributes:
        table: The columns rank, unit, group (if there are groups), state, action, score and
            last_seen. `state` is the state in which the unit was last seen. For hidden arms
            it is the last symbol, and a column P(state) for each state holds the belief.
        chosen: The units to act on, best first. They head the table.
        period: The period that the plan is for. None if the model names no period.
        method: The method that chose them.
        bound: The most that any policy can expect to earn from here, and the budget's price.
        budget, discount, spend, seed: As given to `plan`.
        notes: What the user should know about the model and the plan, one sentence each.
    """

    table: pl.DataFrame
    chosen: tuple[str, ...]
    period: str | None
    method: str
    bound: Bound
    budget: int
    discount: float
    spend: Spend
    seed: int
    notes: tuple[str, ...]

    @property
    def summary(self) -> str:
        """The plan in one line."""
        when = "" if self.period is None else f" for period {self.period}"
        return (
            f"Plan{when}: act on {len(self.chosen):,} of {_units(len(self.table))} "
            f"(method {self.method}, discount {self.discount}). No policy can expect more than "
            f"{self.bound.value:,.7g} {'a period' if self.discount == 1 else 'in all'}, and the "
            f"budget's price is {self.bound.price:.3g}"
        )

    def __repr__(self) -> str:
        with pl.Config(tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True):
            table = str(self.table.head(max(len(self.chosen), 5)))
        return "\n".join((self.summary, table, *(f"Note: {note}" for note in self.notes)))


def plan(
    model: Model | Arms,
    budget: int = 50,
    *,
    method: str | Policy = "auto",
    discount: float = 0.95,
    spend: Spend = "at-most",
    costs: Costs = None,
    seed: int = 0,
) -> Plan:
    """Rank a model's units, and choose those to act on.

    A unit last seen before the planned period is carried forward under the model, and scored by
    expectation. One that was never seen gets the mean score of the others in its group.

    Args:
        model: From `fit` or `load`. It must have units, which bare `Arms` do not.
        budget: How many units can be acted on, or how much can be spent if actions have costs.
        method: "auto", the name of any other policy that gives scores, or a trained attention
            policy.
        discount: The weight of next period's reward, from 0 to 1. 1 means the long-run average.
        spend: "at-most" acts only where that pays; "exactly" uses the whole budget.
        costs: The budget that each action uses, by label, as in {"visit": 3}. The default is 1.
        seed: Settles ties, in a way that does not depend on the order of the units.
    """
    model = Model(model) if isinstance(model, Arms) else model
    check_type("model", model, Model, "Get one from restive.fit(log) or restive.load(path).")
    check_consistent(model)
    if (units := model.units) is None:
        raise InputError(
            "The model has no units, so there is nothing to rank. "
            'Fit it from a log, or give a JSON model "units" with their states.'
        )
    problem = problem_for(model, budget, discount=discount, spend=spend, costs=costs)
    seed = checked_count("seed", seed)
    tie_keys = _tie_keys(units.ids, seed)
    if units.beliefs is None:
        counts = expected_counts(model.arms, units)
        decision = decide(problem, units, counts, method, seed, tie_keys)
        ceiling, unit_notes = (
            bound_from_counts(problem, counts),
            _unit_notes(units, decision.scores),
        )
    else:
        beliefs = checked_beliefs(model.arms, units.beliefs)
        decision = decide_on_beliefs(problem, beliefs, method, seed, tie_keys)
        ceiling, unit_notes = bound(problem, beliefs), []
    comparable = np.where(np.isnan(decision.scores), -np.inf, decision.scores)
    order = np.lexsort((tie_keys, -comparable, decision.actions == 0))
    table = _table(model.arms, units, decision, order)
    notes = [
        *decision.notes,
        *unit_notes,
        *_budget_notes(problem, comparable[order], decision.actions[order]),
    ]
    return Plan(
        table=table,
        chosen=tuple(table["unit"].head(int(np.count_nonzero(decision.actions))).to_list()),
        period=units.period,
        method=decision.method,
        bound=ceiling,
        budget=problem.budget,
        discount=problem.discount,
        spend=spend,
        seed=seed,
        notes=(*model.notes, *notes),
    )


def _tie_keys(ids: pl.Series, seed: int) -> NDArray[np.uint64]:
    """Random keys dealt to the ids in sorted order. NumPy keeps raw PCG64 streams fixed."""
    keys = np.empty(len(ids), dtype=np.uint64)
    keys[ids.arg_sort().to_numpy()] = np.random.PCG64(seed).random_raw(len(ids))
    return keys


def _table(arms: Arms, units: Units, decision: Decision, order: Ints) -> pl.DataFrame:
    seen_as = arms.symbol_labels if arms.is_hidden else arms.state_labels
    return pl.DataFrame(
        {
            "rank": np.arange(1, len(order) + 1),
            "unit": units.ids.gather(order),
            **group_column(arms, arms.type_of[order]),
            "state": labelled(seen_as, units.last_state[order]),
            "action": labelled(arms.action_labels, decision.actions[order]),
            "score": pl.Series(decision.scores[order] + 0.0, nan_to_null=True),  # no -0
            "last_seen": units.last_seen.gather(order),
            **({} if units.beliefs is None else belief_columns(arms, units.beliefs[order])),
        }
    )


def _unit_notes(units: Units, scores: Floats) -> list[str]:
    unscored = np.isnan(scores)
    kinds = {
        "last seen in an earlier period: carried forward under the model, and scored by "
        "expectation": units.periods_since_seen > 0,
        "never seen in any state: given the mean score of the others in the same group": (
            units.last_state < 0
        )
        & ~unscored,
        "never seen in any state, with no others in the same group to go by: given no score, "
        "and ranked last": unscored,
    }
    return [f"{_units(int(mask.sum()))} {text}." for text, mask in kinds.items() if mask.any()]


def _budget_notes(problem: Problem, ranked: Floats, actions: Ints) -> list[str]:
    count, spent = int(np.count_nonzero(actions)), int(np.take(problem.costs, actions).sum())
    notes = []
    if spent + min(problem.costs[1:]) <= problem.budget:
        worth = f"Only {_units(count)} {'is' if count == 1 else 'are'}" if count else "No unit is"
        using = "fewer than" if spent == count else f"using {spent:,} of"
        rest = "there are no more" if count == len(ranked) else "acting on more would not pay"
        notes.append(f"{worth} worth acting on, {using} the budget of {problem.budget:,}: {rest}.")
    if problem.spend == "exactly" and (forced := np.count_nonzero(ranked[:count] <= 0)):
        notes.append(
            f"Spending exactly {problem.budget:,} takes in {_units(int(forced))} without a "
            "positive score, where acting is not expected to pay."
        )
    if 0 < count < len(ranked) and ranked[count] == ranked[count - 1]:
        tied = ranked == ranked[count]
        notes.append(
            f"{_units(int(tied.sum()))} tie at the edge of the budget, and the seed chose "
            f"{tied[:count].sum():,} of them."
        )
    return notes


def _units(count: int) -> str:
    return counted(count, "unit")
