"""Why each unit is on the list or off it."""

import numpy as np
import polars as pl

from restive._fitted.expectation import expected_counts, has_own_type, state_distribution
from restive._fitted.model import Model, why_certain
from restive._fitted.reasons import Cause, Choices, causes, typical_next_states
from restive._fitted.tables import labelled
from restive._fitted.units import Units
from restive._planning.plan import Plan
from restive._runtime.arrays import Floats, Ints

VISIBLE_CHANGE = 0.005
_CAUSES = pl.List(pl.Struct(dict.fromkeys(Cause._fields, pl.String)))


def with_causes(model: Model, units: Units, plan: Plan) -> pl.DataFrame:
    """The plan's table, with each unit's `arm`, its wait, and the `cause` that settled it.

    A cause is a rule, or for a chosen unit "pays" or "filler", or for another "unknown",
    "tied", "budget" or "no gain". Where scores are not gains, it is a rule or just "method".
    `state` is the likeliest one, where states are hidden.
    """
    table, count = plan.table, len(plan.chosen)
    arm = table["unit"].replace_strict(units.ids, np.arange(len(units.ids))).to_numpy()
    rule = pl.col("rule") if "rule" in table.columns else pl.lit(None, pl.String)
    score, chosen = pl.col("score"), pl.col("rank") <= count
    edge = score.filter(chosen & rule.is_null()).min()
    cause = (
        pl.when(rule.is_not_null())
        .then(rule)
        .when(not plan.scores_are_gains)
        .then(pl.lit("method"))
        .when(chosen)
        .then(pl.when(score > 0).then(pl.lit("pays")).otherwise(pl.lit("filler")))
        .when(score.is_null())
        .then(pl.lit("unknown"))
        .when((score == edge) | (chosen & rule.is_null()).any().over("equivalence_class"))
        .then(pl.lit("tied"))
        .when(score > 0)
        .then(pl.lit("budget"))
        .otherwise(pl.lit("no gain"))
    )
    state = table["state"]
    if units.beliefs is not None:
        state = labelled(model.arms.state_labels, units.beliefs.argmax(axis=1)[arm])
    lost = pl.col("cause") == "tied"
    drawn = ((score == edge) & lost.any()) | lost.any().over("equivalence_class")
    if "group" in table.columns and plan.scores_are_gains:
        drawn |= (pl.col("cause") == "group budget").any().over("group", "score")
    acted = None if model.counts is None else units.acted_before  # a typed model has no log
    is_new = None if acted is None else pl.Series(~acted[arm])
    table = table.with_columns(equivalence_class=_equivalence_classes(model, units)[arm])
    return table.with_columns(
        arm=arm,
        chosen=chosen,
        cause=cause,
        state=state,
        stale=units.periods_since_seen[arm] > 0,
        waited=pl.lit(None, pl.Int64) if units.waited is None else units.waited[arm],
        never_acted=pl.lit(is_new, pl.Boolean),
    ).with_columns(by_lot=chosen & drawn)


def _equivalence_classes(model: Model, units: Units) -> Ints:
    """[N], a number shared by units that the model cannot tell apart.

    Their scores need not match: one off the list is scored by its best action, whatever it costs.
    """
    alone = np.arange(model.arms.n_arms)
    if units.beliefs is not None:
        return alone
    own_history = np.where(np.isin(alone, units.actions_since_seen[:, 0]), alone, -1)
    facts = model.arms.type_of, units.last_state, units.periods_since_seen, own_history
    return np.unique(np.column_stack(facts), axis=0, return_inverse=True)[1].ravel()


def with_action_effects(
    model: Model, units: Units, rows: pl.DataFrame, *, groups_differ: bool
) -> pl.DataFrame:
    """`rows` of `with_causes`, with what acting changes for each.

    `toward` is the state whose chance next period rises most, from `if_idle` to `if_acted`. A
    state that is worth less than idling leads to is no reason to act, so it is the last resort.
    `earns` is the change in this period's reward.
    `state_chance` is the chance of the likeliest state.
    Where a fit's units differ, `typical_idle` and `typical_acted` are a typical unit's chances,
    and `apart` has the causes of a larger effect.
    """
    arms, arm = model.arms, rows["arm"].to_numpy()
    beliefs, types = _beliefs(model, units, arm), arms.type_of[arm]
    positions = range(arms.n_actions)
    actions = rows["action"].replace_strict(arms.action_labels, positions).to_numpy().clip(1)
    choices = Choices(types, actions, beliefs)
    idle, acted = choices.next_states(arms.transitions)
    rise, worth = acted - idle, arms.rewards[types, 0]
    is_welcome = (worth >= (idle * worth).sum(axis=1, keepdims=True)) & (rise >= VISIBLE_CHANGE)
    toward, each = (rise + is_welcome).argmax(axis=1), np.arange(len(rows))
    typical = np.full((2, len(rows)), np.nan)
    apart: list[list[Cause]] = [[] for _ in each]
    if model.mixed is not None and not why_certain(model) and arms.n_types > 1:
        typical = typical_next_states(arms, choices)[:, each, toward]
        apart = causes(arms, model.mixed, choices, groups_differ=groups_differ)
    return rows.with_columns(
        typical_idle=pl.Series(typical[0], nan_to_null=True),
        typical_acted=pl.Series(typical[1], nan_to_null=True),
        apart=pl.Series([[cause._asdict() for cause in some] for some in apart], dtype=_CAUSES),
        has_own_type=has_own_type(arms, units)[arm],
        toward=labelled(arms.state_labels, toward),
        if_idle=idle[each, toward],
        if_acted=acted[each, toward],
        earns=(beliefs * (arms.rewards[types, actions] - arms.rewards[types, 0])).sum(axis=1),
        state_chance=beliefs.max(axis=1),
    )


def _beliefs(model: Model, units: Units, wanted: Ints) -> Floats:
    """[len(wanted),S], those units' chances of each state in the planned period."""
    if units.beliefs is not None:
        return units.beliefs[wanted]
    arms = model.arms
    arm, state, chance = state_distribution(arms, units, expected_counts(arms, units))
    row = np.full(arms.n_arms, -1)
    row[wanted] = np.arange(len(wanted))
    kept, beliefs = row[arm] >= 0, np.zeros((len(wanted), arms.n_states))
    beliefs[row[arm[kept]], state[kept]] = chance[kept]
    return beliefs


def by_state(ranked: pl.DataFrame) -> pl.DataFrame:
    """The states that the list draws on, the most used first."""
    chosen = pl.col("chosen")
    return (
        ranked.group_by("state", maintain_order=True)
        .agg(units=pl.len(), listed=chosen.sum(), score=pl.col("score").filter(chosen).mean())
        .filter(pl.col("listed") > 0)
        .sort("listed", descending=True, maintain_order=True)
    )
