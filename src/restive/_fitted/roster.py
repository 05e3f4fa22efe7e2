"""Bringing a model's units into line with a list of those who are enrolled now."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._data.columns.groups import group_labels
from restive._data.columns.ids import read_ids, refuse_near_misses
from restive._data.columns.labels import read_flags
from restive._data.formats.header import Wanted
from restive._data.formats.sources import as_text, is_table, read_table
from restive._data.formats.table import Column, Table
from restive._fitted.units import Units
from restive._runtime.arrays import Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.wording import counted, listed, quoted, suggestion
from restive._solvers.bounds.relaxation import own_states

_CURE = "A roster has the column unit, and may have group and eligible."


def enrol(
    arms: Arms, units: Units | None, roster: Any, columns: dict[str, str | None]
) -> tuple[Arms, Units, list[str]]:
    """The roster's arms and units, and notes. `columns` has other names for its columns."""
    if units is None:
        raise InputError("The model has no units to match with a roster. Fit it from a log.")
    table = _read(roster, columns)
    listing = read_ids(table)
    ids = listing.texts.alias("unit")
    known = ids.replace_strict(units.ids, range(len(units.ids)), default=-1).to_numpy()
    is_new = known < 0
    refuse_near_misses(table, listing, units.ids, "roster")

    has_groups, logged = len(arms.group_labels) > 1, units.groups_in(arms)[known]
    group = np.where(is_new, -1 if has_groups else 0, logged)
    if "group" in table.headers and has_groups:
        given = _for_each_unit(table, listing, "group", _group_codes(table, arms))
        group = np.where(given < 0, group, given)
    for unit in np.flatnonzero(group < 0)[:1].tolist():
        raise table.error(
            listing.first_row(unit),
            f"unit {quoted(ids[unit])} is not in the log, so its group is not known. Give it in "
            "the roster's column group.",
        )
    # A unit's own model belongs to its group, so one that moves starts again from the new group's.
    type_of = np.where(is_new | (group != logged), group, arms.type_of[known])
    enrolled = _gathered(arms, units, ids, known, type_of)
    if units.group is not None:
        enrolled = replace(enrolled, group=frozen(group))
    if "eligible" in table.headers:
        flags = _for_each_unit(table, listing, "eligible", read_flags(table, "eligible"))
        table.refuse(flags[listing.codes] < 0, "eligible is blank. Write yes or no.")
        enrolled = replace(enrolled, eligible=frozen(flags > 0))
    new, gone = int(is_new.sum()), len(units.ids) - int((~is_new).sum())
    note = (
        f"The roster has {counted(len(ids), 'unit')}: {new:,} with no history, and {gone:,} of "
        "the model's left out."
    )
    return arms.with_types(type_of), enrolled, [*table.notes, note]


def _read(roster: Any, columns: dict[str, str | None]) -> Table:
    if not is_table(roster):
        if not hasattr(roster, "__iter__"):
            raise InputError("roster must be a path, a data frame or a list of ids.")
        roster = pl.DataFrame({"unit": pl.Series([*map(as_text, roster)], dtype=pl.String)})
    wanted = {
        role: Wanted((name or role, role), _CURE if role == "unit" else None)
        for role, name in columns.items()
    }
    return read_table(roster, wanted, "roster")


def _group_codes(table: Table, arms: Arms) -> Ints:
    column, groups = table.column("group"), group_labels(arms.group_labels)
    for position, text in enumerate(column.texts):
        if groups.find(text) < 0:
            raise table.error(
                column.first_row(position),
                f"the model has no group {quoted(text)}.{suggestion(text, groups.names)} "
                f"Its groups are {listed(groups.names)}.",
            )
    return groups.encode(column).astype(np.int64)


def _for_each_unit(table: Table, listing: Column, role: str, by_row: Any) -> Ints:
    """One value for each unit, or -1. A unit may be listed twice if its rows agree."""
    values = np.full(len(listing.texts), -1)
    np.maximum.at(values, listing.codes, by_row)
    table.refuse(
        (by_row >= 0) & (by_row != values[listing.codes]),
        f"this unit is listed again with a different value of {role}. Keep one row for each unit.",
    )
    return values


def _gathered(arms: Arms, units: Units, ids: pl.Series, known: Ints, type_of: Ints) -> Units:
    """The units at `known`, where -1 is a newcomer with no history."""

    def kept(values: Any, new: int) -> Any:
        return None if values is None else frozen(np.where(known < 0, new, values[known]))

    place = np.full(len(units.ids), -1)
    place[known[known >= 0]] = np.flatnonzero(known >= 0)
    actions = units.actions_since_seen.reshape(-1, 3).copy()
    actions[:, 0] = place[actions[:, 0]]
    beliefs = None
    if units.beliefs is not None:
        usual = np.zeros((arms.n_types, arms.n_states))
        np.add.at(usual, arms.type_of, units.beliefs)
        usual = np.where(usual.any(axis=1, keepdims=True), usual, own_states(arms))
        usual /= usual.sum(axis=1, keepdims=True)
        beliefs = frozen(np.where(known[:, np.newaxis] < 0, usual[type_of], units.beliefs[known]))
    return replace(
        units,
        ids=ids,
        last_state=kept(units.last_state, -1),
        periods_since_seen=kept(units.periods_since_seen, 0),
        last_seen=units.last_seen.clone().extend_constant(None, 1).gather(known),
        actions_since_seen=frozen(actions[actions[:, 0] >= 0]),
        beliefs=beliefs,
        eligible=kept(units.eligible, True),
        waited=kept(units.waited, 0),
        acted_before=kept(units.acted_before, False),
    )
