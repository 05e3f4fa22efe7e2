"""A model's arrays as labelled tables."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._runtime.arrays import Floats, Ints
from restive._runtime.wording import listed

# What the one type is called in bare arms, and in a pooled fit.
_UNGROUPED = (("0",), ("all",))


def moves_table(arms: Arms, counts: Floats | None, gap_counts: Floats | None) -> pl.DataFrame:
    """Each possible move, with its probability and the number of times that it was seen."""
    arms = groups_alone(arms)
    types, states, actions, after = np.nonzero(arms.transitions.swapaxes(1, 2))
    own = states < arms.sizes[types]
    types, states, actions, after = types[own], states[own], actions[own], after[own]
    columns = {
        **group_columns(arms, types),
        "state": labelled(arms.state_labels, states),
        "action": labelled(arms.action_labels, actions),
        "reward": pl.Series(arms.rewards[types, actions, states] + 0.0),
        "next_state": labelled(arms.state_labels, after),
        "probability": pl.Series(arms.transitions[types, actions, states, after]),
    }
    if counts is not None:
        seen = counts[types, actions, states, after]
        seen = seen.round(1) if arms.is_hidden else seen  # an expectation
        columns["seen"] = pl.Series(seen.astype(np.int64) if (seen % 1 == 0).all() else seen)
    if gap_counts is not None:
        worth = gap_counts[types, actions, states, after]
        columns["from_gaps"] = pl.Series(worth.astype(np.int64))
    return pl.DataFrame(columns)


def emissions_table(arms: Arms) -> pl.DataFrame:
    """Each symbol's chance in a fitted model, whose groups all show the same."""
    states, actions, symbols = np.nonzero(arms.emissions[0].swapaxes(0, 1))
    return pl.DataFrame(
        {
            "state": labelled(arms.state_labels, states),
            "action": labelled(arms.action_labels, actions),
            "symbol": labelled(arms.symbol_labels, symbols),
            "probability": arms.emissions[0, actions, states, symbols],
        }
    )


def labelled(labels: Sequence[str], positions: Ints) -> pl.Series:
    """The label at each position, and null at -1."""
    return pl.Series([*labels, None], dtype=pl.String).gather(positions)


def groups_alone(arms: Arms) -> Arms:
    """Just the groups, if units have types of their own: those are too many to list."""
    if arms.hierarchy is None or arms.hierarchy.kind == "clusters":
        return arms
    count = len(arms.group_labels)
    return Arms(
        arms.transitions[:count],
        arms.rewards[:count],
        state_labels=arms.state_labels,
        action_labels=arms.action_labels,
        type_labels=arms.group_labels,
    )


def group_columns(arms: Arms, types: Ints) -> dict[str, pl.Series]:
    """The group and the cluster of `types`, as far as the model has those."""
    columns, hierarchy = {}, arms.hierarchy
    if hierarchy is None and arms.n_types > 1 and not arms.has_type_labels:
        columns["group"] = pl.Series(types).cast(pl.String)  # far quicker than making the labels
    elif (labels := arms.group_labels) not in _UNGROUPED:
        columns["group"] = labelled(
            labels, types if hierarchy is None else hierarchy.group_of_type[types]
        )
    if hierarchy is not None and hierarchy.cluster_of_type is not None:
        columns["cluster"] = pl.Series(hierarchy.cluster_of_type[types]).replace(0, None)
    return columns


def belief_columns(arms: Arms, beliefs: Floats) -> dict[str, pl.Series]:
    return {f"P({name})": pl.Series(beliefs[:, at]) for at, name in enumerate(arms.state_labels)}


def name_types(arms: Arms, types: Ints) -> str:
    """Name some types for a message."""
    if (labels := arms.type_labels) in _UNGROUPED:
        return "this model"
    return f"group{'s' if len(types) > 1 else ''} {listed([labels[kind] for kind in types])}"
