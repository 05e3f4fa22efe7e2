"""Several actions on one unit in one period, which together are an action of their own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from restive._data.columns.labels import Labels
from restive._data.formats.table import Codes
from restive._runtime.arrays import Ints
from restive._runtime.limits import MOST_FITTED_ACTIONS, check_size
from restive._runtime.wording import counted, listed


class Taken(NamedTuple):
    """The `slots` that have an action, and each one's position among the `actions`."""

    slots: Ints
    codes: Codes
    actions: Labels
    notes: list[str]


def combined(name: str, actions: Labels, slot: Ints, action: Codes) -> Taken:
    """One action for each `slot`, which numbers the unit and period of each `action`."""
    rows = pl.DataFrame({"slot": slot, "action": action}).filter(pl.col("action") > 0)
    distinct = rows.unique().sort(pl.all())
    notes = []
    if repeats := rows.height - distinct.height:
        notes.append(
            f"An action was repeated within a period {counted(repeats, 'time')}, and counts as "
            "taken once there. A shorter step keeps them apart."
        )
    taken = distinct.group_by("slot", maintain_order=True).agg("action")
    slots, codes = taken["slot"].to_numpy(), taken["action"].list.first().to_numpy(writable=True)
    several = np.flatnonzero(taken["action"].list.len() > 1)
    if not len(several):
        return Taken(slots, codes, actions, notes)

    found = [*map(tuple, taken["action"].gather(several).to_list())]
    places = {parts: at for at, parts in enumerate(sorted(set(found)), len(actions.names))}
    size, cure = len(actions.names) + len(places), "Use a shorter step."
    check_size(f"{name}: with combinations, there are", size, "actions", MOST_FITTED_ACTIONS, cure)
    codes[several] = [places[parts] for parts in found]
    names = {at: " + ".join(actions.names[part] for part in parts) for parts, at in places.items()}
    notes.append(
        f"A unit had different actions in {counted(len(several), 'period')}. Together they are an "
        f"action of their own, {listed([*names.values()])}. A shorter step keeps them apart."
    )
    actions = replace(
        actions,
        names=(*actions.names, *names.values()),
        positions={actions.key(name): at for at, name in names.items()} | actions.positions,
        parts={at: parts for parts, at in places.items()},
    )
    return Taken(slots, codes, actions, notes)
