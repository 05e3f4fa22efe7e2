"""The view of a model, and its charts."""

from collections.abc import Callable

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._display import charts
from restive._display.charts import Moves
from restive._display.displayed import View
from restive._fitted.tables import group_columns
from restive._fitted.units import Units
from restive._runtime.arrays import Ints
from restive._runtime.wording import counted

_MOST_TYPES = 4


def model_view(
    arms: Arms, units: Units | None, notes: tuple[str, ...], table: Callable[[], pl.DataFrame]
) -> View:
    sizes = [
        counted(len(arms.group_labels), "group"),
        counted(arms.n_states, "hidden state" if arms.is_hidden else "state"),
        counted(arms.n_actions, "action"),
        counted(0 if units is None else len(units.ids), "unit"),
    ]
    shown, types = main_types(arms, _MOST_TYPES)
    return View(
        f"A model with {', '.join(sizes)}.",
        table,
        lambda: moves_charts(arms, shown),
        notes,
        left_off(arms, len(shown), types),
    )


def main_types(arms: Arms, most: int) -> tuple[Ints, int]:
    """The groups or clusters that have the most units, in order; and how many there are in all."""
    types = arms.type_of if _has_clusters(arms) else arms.group_of
    present, sizes = np.unique(types, return_counts=True)
    return np.sort(present[np.argsort(-sizes, kind="stable")[:most]]), len(present)


def left_off(arms: Arms, shown: int, types: int) -> str:
    kind = "clusters" if _has_clusters(arms) else "groups"
    return f"These are the {shown} largest of {types:,} {kind}." if shown < types else ""


def type_names(arms: Arms, types: Ints) -> list[str]:
    """Each type's group and cluster, or nothing where the model has neither."""
    columns = group_columns(arms, types)
    groups = columns.get("group", [""] * len(types))
    clusters = columns.get("cluster", [None] * len(types))
    return [
        charts.titled(group, f"cluster {cluster}" if cluster else "")
        for group, cluster in zip(groups, clusters, strict=True)
    ]


def action_name(arms: Arms, action: int) -> str:
    """A label such as 1 or yes says little on its own."""
    label = arms.action_labels[action]
    return f"No action ({label})" if action == 0 else f"Action ({label})"


def moves_charts(arms: Arms, types: Ints) -> list[Moves]:
    return [
        charts.moves(
            charts.titled(name, action_name(arms, action)),
            arms.state_labels[:size],
            arms.transitions[kind, action, :size, :size],
        )
        for kind, size, name in zip(types, arms.sizes[types], type_names(arms, types), strict=True)
        for action in range(arms.n_actions)
    ]


def _has_clusters(arms: Arms) -> bool:
    return arms.hierarchy is not None and arms.hierarchy.kind == "clusters"
