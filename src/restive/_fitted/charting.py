"""Charts of a model."""

import numpy as np

from restive._display import charts
from restive._display.charts import Moves
from restive._fitted.model import Model
from restive._fitted.tables import group_columns, without_unit_types
from restive._runtime.arrays import Ints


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
