"""A model's indices as a table."""

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._fitted.model import Model, check_consistent, not_carried, without_unit_types
from restive._fitted.tables import belief_columns, group_columns, labelled, name_types
from restive._runtime.arrays import Floats, Ints
from restive._runtime.progress import doing
from restive._runtime.wording import counted
from restive._solvers.bounds.relaxation import own_states
from restive._solvers.indices.whittle import whittle
from restive._solvers.pomdp.batch import distinct
from restive._solvers.pomdp.belief_chain import belief_chain
from restive._solvers.pomdp.hidden_index import default_tol, hidden_gittins

Columns = dict[str, object]


@doing("Finding the indices")
def index_table(model: Model, discount: float, draws: int = 200) -> tuple[pl.DataFrame, list[str]]:
    """The index of each group's states, or of each hidden unit's belief; and notes.

    A fitted model's indices get intervals from so many `draws` of it, unless that is 0.
    """
    check_consistent(model)
    whole, model = model, without_unit_types(model)
    arms, units = model.arms, model.units
    types, states = np.nonzero(own_states(arms))
    doubts = not_carried(model) if draws else []
    rows: Columns = {
        **group_columns(model.arms, types),
        "state": labelled(arms.state_labels, states),
    }
    if not arms.is_hidden:
        found = whittle(arms, discount)
        columns, notes = _whittle_columns(arms, types, found.values[types, states], discount)
        if draws and not doubts:
            low, high = model.index_intervals(discount, draws=draws)
            for name, end in (("index_low", low), ("index_high", high)):
                columns[name] = pl.Series(end[types, states] + 0.0, nan_to_null=True)
        if model is not whole:
            notes.append("These indices are a typical unit's. A plan uses each unit's own model.")
        return pl.DataFrame(rows | columns), notes + doubts

    beliefs = np.eye(arms.n_states)[states]
    if units is not None and units.beliefs is not None:
        types, beliefs = arms.type_of, units.beliefs
        rows = {
            "unit": units.ids,
            **group_columns(model.arms, types),
            **belief_columns(arms, beliefs),
        }
    is_gittins = arms.is_rested and arms.n_actions == 2 and discount < 1
    columns, notes = (_bracketed if is_gittins else _on_chain)(arms, types, beliefs, discount)
    return pl.DataFrame(rows | columns), notes + doubts


def _whittle_columns(
    arms: Arms, types: Ints, values: Floats, discount: float
) -> tuple[Columns, list[str]]:
    blank = np.isnan(values)
    columns: Columns = {"index": pl.Series(values + 0.0, nan_to_null=True), "indexable": ~blank}
    if not blank.any():
        return columns, []
    named = name_types(arms, np.unique(types[blank]))
    return columns, [f"The index is blank for {named}: not indexable at discount {discount}."]


def _on_chain(
    arms: Arms, types: Ints, beliefs: Floats, discount: float
) -> tuple[Columns, list[str]]:
    chain = belief_chain(arms)
    table = whittle(chain.arms, discount).values
    values = chain.mixtures(beliefs, types).mean(table)
    columns, notes = _whittle_columns(arms, types, values, discount)
    return columns, [*chain.notes, *notes]


def _bracketed(
    arms: Arms, types: Ints, beliefs: Floats, discount: float
) -> tuple[Columns, list[str]]:
    index = hidden_gittins(arms, discount, default_tol(arms))
    batch, places = distinct(types, beliefs)
    index.close(batch, index.tol, index.max_work)
    lower, upper = batch.lower[places], batch.upper[places]
    wide = int(np.count_nonzero(upper - lower > index.tol))
    note = f"The work limit left {counted(wide, 'bracket')} wider than {index.tol:.3g}."
    return {"index": lower, "upper": upper}, [note] * bool(wide)
