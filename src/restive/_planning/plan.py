"""From a model to the ranked list of its units."""

import logging
import os
import zlib
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from restive._core.arms import Arms
from restive._core.beliefs import checked_beliefs, checked_start
from restive._core.checks import DEFAULT_BUDGET, check_type, checked_count
from restive._core.problem import Problem, Spend
from restive._core.rules import Rules
from restive._display.charts import Bars, Chart, Lines, Series
from restive._display.displayed import Displayed, View
from restive._display.formats import encoded
from restive._fitted.expectation import expected_counts, state_distribution
from restive._fitted.model import Model, check_consistent, not_carried
from restive._fitted.problems import Costs, rules_for
from restive._fitted.tables import belief_columns, group_columns, labelled
from restive._fitted.units import Units
from restive._planning import notes
from restive._planning.chances import chances
from restive._planning.decision import Decision, decide
from restive._policies.base import Actor
from restive._policies.selection import Keys, tie_ranks_of
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.child_process import fork_safe
from restive._runtime.errors import InputError
from restive._runtime.executors import AnyExecutor, takes_executor
from restive._runtime.progress import doing
from restive._runtime.wording import counted, printable
from restive._runtime.writing import write_whole
from restive._solvers.bounds.bound import Bound, bound, bound_from, bound_from_counts

_MOST_BARS = 20
_FACTS = ("period", "method", "budget", "discount", "spend", "seed", "chosen", "notes")


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Displayed):
    """Every unit that has not left, best first, with the action to take on it.

    Attributes:
        table: The columns rank, unit, group and cluster (if any), state, action, score and
            last_seen. `state` is the state in which the unit was last seen. For hidden arms
            it is the last symbol, and a column P(state) for each state holds the belief.
            On request, chance follows score.
        chosen: The units to act on, best first. They head the table.
        period: The period that the plan is for. None if the model names no period.
        method: The method that chose them.
        bound: The most that any policy can expect to earn from here, and the budget's price.
        budget, discount, spend, seed: As given to `plan`.
        notes: What the user should know about the model and the plan, one sentence each.
        problem: What was solved, with its costs and rules, ready for `compare` or `simulate`.
        scores_are_gains: Whether the list follows scores in units of reward. It does not for
            idle, random, round-robin or your own policy.
        budget_is_default: Whether `plan` was given no budget.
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
    problem: Problem
    scores_are_gains: bool = True
    budget_is_default: bool = False

    @property
    def summary(self) -> str:
        """The plan in one line."""
        when = "" if self.period is None else f" for period {self.period}"
        assumed = f"the budget of {self.budget} is only the default; " * self.budget_is_default
        return (
            f"Plan{when}: act on {len(self.chosen):,} of {counted(len(self.table), 'unit')} "
            f"({assumed}method {self.method}, discount {self.discount}). No policy can expect "
            f"more than {self.bound.value:,.7g} {'a period' if self.discount == 1 else 'in all'}, "
            f"and the budget's price is {self.bound.price:.3g}"
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write every unit to a .csv, .xlsx or .json file, exactly as `restive plan -o` does.

        Ids and labels stay text in a spreadsheet, and any earlier file is replaced in one step.
        """
        content, warnings = encoded(os.fspath(path), "plan", self.table, plan_facts(self))
        write_whole(path, content)
        for warning in warnings:
            logging.getLogger("restive").warning(printable(warning))

    def _view(self) -> View:
        return View(f"{self.summary}.", self.table.clone, lambda: [_scores(self)], self.notes)

    def __repr__(self) -> str:
        with pl.Config(tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True):
            table = str(self.table.head(max(len(self.chosen), 5)))
        return printable(
            "\n".join((self.summary, table, *(f"Note: {note}" for note in self.notes)))
        )


def plan_facts(made: Plan) -> dict[str, object]:
    """What goes with the table in JSON."""
    facts = {name: getattr(made, name) for name in _FACTS}
    return facts | {"bound": made.bound.value, "price": made.bound.price}


@fork_safe
@takes_executor
@doing("Ranking the units")
def plan(
    model: Model | Arms,
    budget: int | None = None,
    *,
    states: ArrayLike | None = None,
    method: str | Actor = "auto",
    discount: float = 0.95,
    spend: Spend = "at-most",
    costs: Costs = None,
    rules: Rules | None = None,
    seed: int = 0,
    chance: bool = False,
    executor: AnyExecutor | None = None,
) -> Plan:
    """Rank a model's units, and choose those to act on.

    A unit last seen before the planned period is carried forward under the model, and scored by
    expectation. One that was never seen gets the mean score of the others in its group, or if it
    has a model of its own, its own mean score over their states.

    Args:
        model: From `fit` or `load`; or `Arms`, together with `states`.
        budget: How many units can be acted on, or how much can be spent if actions have costs.
            By default 50, and the summary then says so.
        states: [N], each arm's state, or beliefs [N,S] for hidden arms. Only for a model that has
            no units. They are then named by position: "0", "1" and so on.
        method: A policy's name, a result of `restive.policy`, or any object with `act`.
        discount: The weight of next period's reward, from 0 to 1. 1 means the long-run average.
        spend: "at-most" acts only where that pays; "exactly" uses the whole budget.
        costs: The budget that each action uses, by label, as in {"visit": 3}. The default is 1.
        rules: A cooldown, a longest wait or budgets for groups. Who is eligible, and how long each
            unit has waited, come from the model unless they are given.
        seed: Settles ties, anew in each period, and whatever the order of the units.
        chance: Add the column chance: how likely each unit would be to be chosen if the true
            model were known. It takes a choice under each of 100 draws of the model.
        executor: Shares out those draws, and the indices of hidden types. A
            `concurrent.futures` executor or a Dask `Client`.
    """
    model = Model(model) if isinstance(model, Arms) else model
    check_type("model", model, Model, "Get one from restive.fit(log) or restive.load(path).")
    check_consistent(model)
    model = model if states is None else _with_units(model, states)
    if (units := model.units) is None:
        raise InputError(
            "The model has no units, so there is nothing to rank. "
            'Fit it from a log, give a JSON model "units", or in Python pass states.'
        )
    allowed = DEFAULT_BUDGET if budget is None else budget
    problem = model.problem(allowed, discount=discount, spend=spend, costs=costs, rules=rules)
    seed = checked_count("seed", seed)
    tie_keys, listing_keys = _tie_keys(problem, units, seed)
    if units.beliefs is None:
        where = expected_counts(model.arms, units)
    else:
        where = checked_beliefs(model.arms, units.beliefs)
    decision = decide(problem, units, where, method, seed, tie_keys)
    merits = np.where(np.isnan(decision.merits), -np.inf, decision.merits)
    ruled = notes.deciding_rules(problem, decision)
    is_idle = decision.actions == 0
    lost_draw = is_idle & (merits >= merits.min(initial=np.inf, where=~is_idle))
    keys = np.where(lost_draw, tie_keys, listing_keys)  # they are next in line for a freed place
    order = _ranking((is_idle, ruled >= notes.RESTING), merits, keys)
    has_rules = problem.constraints is not None
    if units.has_left is not None:
        order, ruled = order[~units.has_left[order]], np.where(units.has_left, notes.NO_RULE, ruled)
        own_rules = rules_for(replace(units, has_left=None), rules)
        has_rules = replace(problem, rules=own_rules).constraints is not None
    table = _table(model, units, decision, order, ruled if has_rules else None)
    doubts = not_carried(model) if chance else []
    if chance and not doubts:
        found = chances(model, units, problem, decision.policy.method, seed, tie_keys)
        table.insert_column(table.columns.index("score") + 1, pl.Series("chance", found[order]))
    said = [
        *decision.policy.notes,
        *doubts,
        *(notes.unit_notes(model.arms, units, decision) if units.beliefs is None else ()),
        *notes.rule_notes(ruled),
        *notes.absence_notes(problem, units, ruled),
        *notes.budget_notes(problem, decision, merits[order], ruled[order]),
    ]
    return Plan(
        table=table,
        chosen=tuple(table["unit"].head(int(np.count_nonzero(decision.actions))).to_list()),
        period=units.period,
        method=decision.policy.name,
        bound=_bound(problem, units, where),
        budget=problem.budget,
        discount=problem.discount,
        spend=spend,
        seed=seed,
        notes=(*model.notes, *said),
        problem=problem,
        scores_are_gains=decision.policy.scores_are_gains,
        budget_is_default=budget is None,
    )


def _with_units(model: Model, states: ArrayLike) -> Model:
    if model.units is not None:
        raise InputError("The model's units have states of their own. Leave out states.")
    arms, known = model.arms, checked_start(model.arms, states, "states")
    if known.ndim > 1 + arms.is_hidden:
        raise InputError(f"states has shape {known.shape}. Give one for each arm.")
    units = Units(
        ids=pl.int_range(arms.n_arms, eager=True).cast(pl.String),
        last_state=np.full(arms.n_arms, -1) if arms.is_hidden else np.asarray(known, np.int64),
        periods_since_seen=np.zeros(arms.n_arms, np.int64),
        last_seen=pl.repeat(None, arms.n_arms, dtype=pl.String, eager=True),
        actions_since_seen=np.zeros((0, 3), np.int64),
        period=None,
        beliefs=np.asarray(known, float) if arms.is_hidden else None,
    )
    return replace(model, units=units)


def _ranking(demotions: tuple[Bools, Bools], scores: Floats, tie_keys: Keys) -> Ints:
    """By the two flags, the score and the tie key. Plain sorts are far quicker than a `lexsort`."""
    order = np.argsort(-scores)
    if (is_tied := (ranked := scores[order])[1:] == ranked[:-1]).any():
        places = np.append(0, (~is_tied).cumsum()) << 32
        order = order[np.argsort(places - tie_ranks_of(tie_keys)[order])]
    classes = (2 * demotions[0].view(np.int8) + demotions[1])[order]
    return order[np.argsort(classes, kind="stable")]


def _bound(problem: Problem, units: Units, where: Floats) -> Bound:
    if problem.arms.is_hidden:
        return bound(problem, where)
    if problem.constraints is None:
        return bound_from_counts(problem, where)
    return bound_from(problem, state_distribution(problem.arms, units, where))


def _tie_keys(problem: Problem, units: Units, seed: int) -> tuple[Keys, Keys]:
    """Random keys dealt to the ids in sorted order. NumPy keeps raw PCG64 streams fixed.

    The first choose among equals, and are drawn anew in each period. Where none is named, the
    states and the waits tell one from the next. The second keep the rest of the list steady.
    """
    order = units.ids.arg_sort().to_numpy()
    if units.period is not None:
        occasion = units.period.encode()
    else:
        known: list[ArrayLike] = [units.last_state if units.beliefs is None else units.beliefs]
        known += [problem.constraints.first_waits.waited] if problem.constraints else []
        occasion = np.column_stack(known)[order].astype("<f4").tobytes()
    drawn, steady = np.empty((2, len(order)), dtype=np.uint64)
    drawn[order] = np.random.PCG64([seed, zlib.crc32(occasion)]).random_raw(len(order))
    steady[order] = np.random.PCG64(seed).random_raw(len(order))
    return drawn, steady


def _table(
    model: Model, units: Units, decision: Decision, order: Ints, ruled: Ints | None
) -> pl.DataFrame:
    arms = model.arms
    seen_as = arms.symbol_labels if arms.is_hidden else arms.state_labels
    return pl.DataFrame(
        {
            "rank": np.arange(1, len(order) + 1),
            "unit": units.ids.gather(order),
            **group_columns(model.arms, arms.type_of[order]),
            "state": labelled(seen_as, units.last_state[order]),
            "action": labelled(arms.action_labels, decision.actions[order]),
            "score": pl.Series(decision.scores[order] + 0.0, nan_to_null=True),  # no -0
            "last_seen": units.last_seen.gather(order),
            **({} if ruled is None else {"rule": labelled(notes.RULES, ruled[order])}),
            **({} if units.beliefs is None else belief_columns(arms, units.beliefs[order])),
        }
    )


def _scores(plan: Plan) -> Chart:
    scores, count = plan.table["score"].to_numpy(), len(plan.chosen)
    title = f"{count:,} of {counted(len(scores), 'unit')} chosen"
    if count <= _MOST_BARS:
        top, ids = Series("", scores[:_MOST_BARS]), plan.table["unit"].head(_MOST_BARS)
        labels = [f"{unit} ✓" if place < count else unit for place, unit in enumerate(ids)]
        return Bars(title, "Score", labels, top, top.extent)
    ranks = np.arange(1.0, len(scores) + 1)
    series = [
        Series("Chosen", np.where(ranks <= count, scores, np.nan)),
        Series("Not chosen", np.where(ranks > count, scores, np.nan)),
    ]
    return Lines(title, "Score", "Rank", ranks, series)
