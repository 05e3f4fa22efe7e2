"""From a model to the ranked list of its units."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from restive._kernels.arrays import Floats, Ints
from restive._model.arms import Arms
from restive._model.checks import check_type, checked_count
from restive._model.errors import InputError
from restive._model.problem import Problem, Spend
from restive._model.wording import counted
from restive._policies.selection import select
from restive._solvers.indices import whittle
from restive._tasks.consistency import check_consistent
from restive._tasks.expectation import expected_scores
from restive._tasks.model import Model, Units
from restive._tasks.tables import group_column, labelled, name_types


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Every unit, best first, with the action to take on it.

    Attributes:
        table: The columns rank, unit, group (if there are groups), state, action, score and
            last_seen. `state` is the state in which the unit was last seen.
        chosen: The units to act on, best first. They head the table.
        period: The period that the plan is for. None if the model names no period.
        method: What the scores are.
        budget, discount, spend, seed: As given to `plan`.
        notes: What the user should know about the model and the plan, one sentence each.
    """

    table: pl.DataFrame
    chosen: tuple[str, ...]
    period: str | None
    method: str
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
            f"(method {self.method}, discount {self.discount})"
        )

    def __repr__(self) -> str:
        with pl.Config(tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True):
            table = str(self.table.head(max(len(self.chosen), 5)))
        return "\n".join((self.summary, table, *(f"Note: {note}" for note in self.notes)))


def plan(
    model: Model | Arms,
    budget: int = 50,
    *,
    discount: float = 0.95,
    spend: Spend = "at-most",
    seed: int = 0,
) -> Plan:
    """Rank a model's units by Whittle index, and choose those to act on.

    A unit last seen before the planned period is carried forward under the model, and scored by
    its expected index. One that was never seen gets the mean score of the others in its group.

    Args:
        model: From `fit` or `load`. It must have units, which bare `Arms` do not.
        budget: How many units can be acted on.
        discount: The weight of next period's reward, from 0 to 1. 1 means the long-run average.
        spend: "at-most" acts only where the score is positive; "exactly" uses the whole budget.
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
    problem = Problem(model.arms, budget, discount=discount, spend=spend)
    seed = checked_count("seed", seed)
    method, scores = _score(problem, units)
    comparable = np.where(np.isnan(scores), -np.inf, scores)
    order, count = select(comparable, problem.budget, spend, _tie_keys(units.ids, seed))
    table = _table(model.arms, units, scores, order, count)
    notes = _unit_notes(units, scores) + _budget_notes(problem, comparable[order], count)
    return Plan(
        table=table,
        chosen=tuple(table["unit"].head(count).to_list()),
        period=units.period,
        method=method,
        budget=problem.budget,
        discount=problem.discount,
        spend=spend,
        seed=seed,
        notes=(*model.notes, *notes),
    )


def _score(problem: Problem, units: Units) -> tuple[str, Floats]:
    """The method's name, and each unit's score: NaN where nothing is known to base one on."""
    arms = problem.arms
    indices = whittle(arms, problem.discount)
    unranked = np.unique(arms.type_of[~indices.indexable[arms.type_of]])
    if len(unranked):
        raise InputError(
            f"There is no Whittle index to rank by for {name_types(arms, unranked)}: not "
            f"indexable at discount {problem.discount}. Try a lower discount."
        )
    return "whittle", expected_scores(arms, units, indices.values)


def _tie_keys(ids: pl.Series, seed: int) -> NDArray[np.uint64]:
    """Random keys dealt to the ids in sorted order. NumPy keeps raw PCG64 streams fixed."""
    keys = np.empty(len(ids), dtype=np.uint64)
    keys[ids.arg_sort().to_numpy()] = np.random.PCG64(seed).random_raw(len(ids))
    return keys


def _table(arms: Arms, units: Units, scores: Floats, order: Ints, count: int) -> pl.DataFrame:
    rank = np.arange(1, len(order) + 1)
    return pl.DataFrame(
        {
            "rank": rank,
            "unit": units.ids.gather(order),
            **group_column(arms, arms.type_of[order]),
            "state": labelled(arms.state_labels, units.last_state[order]),
            "action": labelled(arms.action_labels, (rank <= count).astype(np.int64)),
            "score": pl.Series(scores[order] + 0.0, nan_to_null=True),  # adding 0 clears -0
            "last_seen": units.last_seen.gather(order),
        }
    )


def _unit_notes(units: Units, scores: Floats) -> list[str]:
    unscored = np.isnan(scores)
    kinds = {
        "last seen in an earlier period: carried forward under the model, and scored by the "
        "expected index": units.periods_since_seen > 0,
        "never seen in any state: given the mean score of the others in the same group": (
            units.last_state < 0
        )
        & ~unscored,
        "never seen in any state, with no others in the same group to go by: given no score, "
        "and ranked last": unscored,
    }
    return [f"{_units(int(mask.sum()))} {text}." for text, mask in kinds.items() if mask.any()]


def _budget_notes(problem: Problem, ranked: Floats, count: int) -> list[str]:
    notes = []
    if count < problem.budget:
        worth = f"Only {_units(count)} {'is' if count == 1 else 'are'}" if count else "No unit is"
        rest = "there are no more" if count == len(ranked) else "acting on more would not pay"
        notes.append(
            f"{worth} worth acting on, fewer than the budget of {problem.budget:,}: {rest}."
        )
    if forced := np.count_nonzero(ranked[:count] <= 0):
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
