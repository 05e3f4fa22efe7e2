"""Charts of a model and of a comparison."""

import numpy as np
import polars as pl

from restive._display import charts
from restive._display.charts import Bars, Lines, Moves, Series
from restive._kernels.arrays import Ints
from restive._tasks.comparing.comparison import Comparison
from restive._tasks.model import Model
from restive._tasks.tables import group_columns, without_unit_types

GAIN = "Gain over doing nothing"


def main_types(model: Model, most: int) -> tuple[Ints, int]:
    """The groups or clusters that have the most units, in order; and how many there are in all."""
    types = model.arms.type_of
    if model.group_of_type is not None and without_unit_types(model) is not model:
        types = model.group_of_type[types]
    present, sizes = np.unique(types, return_counts=True)
    return np.sort(present[np.argsort(-sizes, kind="stable")[:most]]), len(present)


def left_off(model: Model, shown: int, types: int) -> str:
    kind = "groups" if model.cluster_of_type is None else "clusters"
    return f"These are the {shown} largest of {types:,} {kind}." if shown < types else ""


def type_names(model: Model, types: Ints) -> list[str]:
    """Each type's group and cluster, or nothing where the model has neither."""
    columns = group_columns(model, types)
    groups = columns.get("group", [""] * len(types))
    clusters = columns.get("cluster", [None] * len(types))
    return [
        charts.titled(group, f"cluster {cluster}" if cluster else "")
        for group, cluster in zip(groups, clusters, strict=True)
    ]


def action_name(model: Model, action: int) -> str:
    """A label such as 1 or yes says little on its own."""
    label = model.arms.action_labels[action]
    return f"No action ({label})" if action == 0 else f"Action ({label})"


def moves_charts(model: Model, types: Ints) -> list[Moves]:
    arms = model.arms
    return [
        charts.moves(
            charts.titled(name, action_name(model, action)),
            arms.state_labels[:size],
            arms.transitions[kind, action, :size, :size],
        )
        for kind, size, name in zip(types, arms.sizes[types], type_names(model, types), strict=True)
        for action in range(arms.n_actions)
    ]


def policies_chart(comparison: Comparison) -> Bars:
    gains, bound = _gains(comparison.table), comparison.bound - comparison.idle
    least, most = charts.extent([gains, Series("", np.array([bound]))])
    span = max(least, -most) if most else least, most  # a huge loss would flatten the gains
    return Bars("Policies", GAIN, comparison.table["policy"].to_list(), gains, span, bound)


def budgets_chart(comparison: Comparison) -> Lines | None:
    if (sweep := comparison.sweep) is None:
        return None
    bound = Series("Upper bound", sweep["bound"].to_numpy() - comparison.idle)
    budgets = sweep["budget"].to_numpy().astype(float)
    return Lines("Budgets", GAIN, "Budget", budgets, [_gains(sweep), bound])


def _gains(table: pl.DataFrame) -> Series:
    ends = (table[name].to_numpy() for name in ("gain", "gain_low", "gain_high"))
    return Series("Simulated", *ends)
