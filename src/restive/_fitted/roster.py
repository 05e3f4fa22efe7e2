"""Bringing a model's units into line with a list of those who are enrolled now."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._data.columns.features import (
    feature_table,
    level_positions,
    read_categories,
    read_quantities,
)
from restive._data.columns.groups import CROSSING, NO_GROUP, group_labels
from restive._data.columns.ids import read_ids, refuse_near_misses
from restive._data.columns.labels import read_flags
from restive._data.formats.header import Wanted
from restive._data.formats.sources import as_text, is_table, read_table
from restive._data.formats.table import Column, Table
from restive._data.settings import column_names
from restive._data.unit_table import for_each_unit, header_for
from restive._fitted.units import Units
from restive._runtime.arrays import Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.wording import counted, listed, quoted, suggestion
from restive._solvers.bounds.relaxation import own_states

_CURE = "A roster has the column unit, and may have group and eligible."
# Each feature's name, and its levels or None for numbers.
WantedFeatures = Sequence[tuple[str, tuple[str, ...] | None]]


class Enrolment(NamedTuple):
    """The N units on a roster.

    Attributes:
        features: [N, wanted], as `roster_features` gives them.
        known: [N], each one's position among the model's units, or -1 for a newcomer.
        group: [N], each one's group.
    """

    arms: Arms
    units: Units
    notes: list[str]
    features: Floats
    known: Ints
    group: Ints


def enrol(
    arms: Arms,
    units: Units | None,
    roster: Any,
    columns: Mapping[str, Any],
    wanted: WantedFeatures = (),
) -> Enrolment:
    """`columns` has other names for the roster's unit, group and eligible columns."""
    if units is None:
        raise InputError("The model has no units to match with a roster. Fit it from a log.")
    table = _read(roster, columns, wanted)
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
            f"the roster's column group, as in {quoted(arms.group_labels[0])}.",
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
    features = roster_features(table, listing, wanted)
    return Enrolment(
        arms.with_types(type_of), enrolled, [*table.notes, note], features, known, group
    )


def roster_features(table: Table, listing: Column, wanted: WantedFeatures) -> Floats:
    """[units, wanted]: NaN for a blank or an absent column, and -1 for an unknown level."""
    values = np.full((len(listing.texts), len(wanted)), np.nan)
    for at, (name, levels) in enumerate(wanted):
        if header := header_for(name, table.other.columns):
            cells = feature_table(table, header)
            if levels is None:
                by_row = read_quantities(cells, day_first=None)
            else:
                by_row = level_positions(read_categories(cells), levels)
            values[:, at] = for_each_unit(table, listing, quoted(header), by_row)
    return values


def _read(roster: Any, columns: Mapping[str, Any], features: WantedFeatures) -> Table:
    if not is_table(roster):
        if not hasattr(roster, "__iter__"):
            raise InputError("roster must be a path, a data frame or a list of ids.")
        roster = pl.DataFrame({"unit": pl.Series([*map(as_text, roster)], dtype=pl.String)})
    groups = column_names("group", columns["group"])
    wanted = {
        "unit": Wanted((columns["unit"] or "unit", "unit"), _CURE),
        "group": Wanted((*groups, "group") if len(groups) == 1 else ("group",)),
        "eligible": Wanted((columns["eligible"] or "eligible", "eligible")),
    }
    if len(groups) > 1:
        wanted |= {f"group {at}": Wanted((name,)) for at, name in enumerate(groups, start=1)}
    table = read_table(roster, wanted, "roster", tuple(Wanted((name,)) for name, _ in features))
    crossed = [role for role in wanted if role.startswith("group ")]
    if not crossed or not table.headers.keys() >= {*crossed}:
        return table
    # A blank in one column is a level of its own, and a blank in all says nothing.
    parts = pl.DataFrame({role: table.column(role).cells() for role in crossed})
    joined = pl.concat_str(pl.all().fill_null(NO_GROUP), separator=CROSSING)
    labels = parts.select(group=pl.when(pl.any_horizontal(pl.all().is_not_null())).then(joined))
    headers = table.headers | {"group": CROSSING.join(groups)}
    return replace(table, cells=table.cells.with_columns(labels), headers=headers)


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


def _for_each_unit(table: Table, listing: Column, role: str, codes: Any) -> Ints:
    """One code for each unit, or -1."""
    values = for_each_unit(table, listing, role, np.where(codes < 0, np.nan, codes))
    return np.nan_to_num(values, nan=-1).astype(np.int64)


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
        has_left=None,
    )
