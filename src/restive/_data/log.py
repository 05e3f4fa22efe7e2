"""A log as sorted arrays, with one row for each unit and period."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from restive._data.columns.bins import Bins, cut
from restive._data.columns.dates import Moments, read_moments
from restive._data.columns.ids import look_alike_notes, read_ids
from restive._data.columns.labels import (
    NO_GROUP,
    Labels,
    read_actions,
    read_flags,
    read_groups,
    read_states,
)
from restive._data.columns.numbers import read_numbers
from restive._data.columns.periods import Step
from restive._data.columns.screening import screen_labels, screen_periods
from restive._data.columns.stamps import with_stamps_as_dates
from restive._data.events import Events, counted_rows, into_periods
from restive._data.formats.header import Wanted, name_key
from restive._data.formats.table import Codes, Column, Table
from restive._data.panel import Facts, arranged, is_known
from restive._data.rows import read_rows
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.pieces import filled
from restive._runtime.progress import doing
from restive._runtime.wording import quoted


@dataclass(frozen=True)
class Layout:
    """How to read a log.

    Attributes:
        columns: The column for each of unit, period, state, action and, if used, group, reward
            and eligible.
        rewarded_states, priced_actions: Names that the rewards mention, seen in the log or not.
        has_symbols: Whether the state column holds symbols, which any row may lack.
        finds_eligible: Whether to use a column named eligible, if there is one.
        idle: The idle action's name. "" says that a blank is idle.
        actions: A second table, which holds the actions.
        bins: How to cut the state column, if it is a measurement.
        events: If rows are events at any time, what a period's state is. It needs a `step`.
    """

    columns: Mapping[str, str]
    step: Step | None = None
    day_first: bool | None = None
    idle: str | None = None
    state_order: Sequence[str] | None = None
    rewarded_states: Sequence[str] = ()
    priced_actions: Sequence[str] = ()
    has_symbols: bool = False
    finds_eligible: bool = False
    actions: Any = None
    bins: Bins | None = None
    events: Events | None = None


@dataclass(frozen=True, eq=False)
class Log:
    """Rows sorted by unit and then period. An unknown state or action is -1, a reward NaN.

    Attributes:
        period: [rows], counted so that neighbouring periods differ by one.
        scale: [S], each state's place if states are ordered.
        eligible: [rows], 1, 0 or -1 for a blank. None if the log does not say.
        groups: None if the log is pooled, and then every row's group is 0.
        possible: [S,S], the moves that can be made at all. None if any can.
    """

    name: str
    unit: Codes
    period: Ints
    state: Codes
    action: Codes
    group: Codes
    reward: Floats | None
    eligible: Codes | None
    moments: Moments
    step: Step
    ids: pl.Series
    states: Labels
    scale: Ints | None
    actions: Labels
    groups: Labels | None
    notes: tuple[str, ...]
    has_symbols: bool
    possible: Bools | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of groups, actions and states."""
        groups = len(self.groups.names) if self.groups else 1
        return groups, len(self.actions.names), len(self.states.names)

    def gaps(self) -> Ints:
        """[rows], the periods without a row between each row and its unit's previous one."""
        same_unit = self.unit[1:] == self.unit[:-1]
        return np.append(0, (np.diff(self.period) - 1) * same_unit)

    def cells(self) -> Ints:
        """Each row's flat position in an array of `shape`, where its state and action are known."""
        _, actions, states = self.shape

        def cells(rows: slice) -> Ints:
            moves = self.group[rows].astype(np.int64) * actions + self.action[rows]
            return np.asarray(moves * states + self.state[rows])

        return filled(cells, len(self.unit), np.int64)


@doing("Reading the log")
def read_log(source: Any, layout: Layout) -> Log:
    wanted = {role: _wanted(role, name) for role, name in layout.columns.items()}
    if layout.finds_eligible and "eligible" not in map(name_key, map(str, layout.columns.values())):
        wanted["eligible"] = Wanted(("eligible",))
    if layout.events == "count" and layout.columns["state"] == "state":
        wanted["state"] = Wanted(("state",))
    table, lists_actions = read_rows(source, wanted, layout.actions)
    is_measured = layout.bins is not None or layout.events == "count"
    screen_labels(table, table.headers.keys() - ["state"] * is_measured)
    blank_is_idle = lists_actions or layout.idle == "" or layout.events is not None
    units, measure = read_ids(table), layout.step.measure if layout.step else None
    table = with_stamps_as_dates(table, measure)
    screen_periods(table)
    moments = read_moments(table, layout.day_first, measure)

    facts: Facts = {}
    states = scale = groups = None
    if layout.events != "count":
        column = table.column("state").without_missing(
            [*(layout.state_order or ()), *layout.rewarded_states]
        )
        if layout.bins is None:
            states, scale = read_states(table, column, layout.state_order, layout.rewarded_states)
        facts["state"] = (
            states.encode(column) if states else read_numbers(table, "state", column.codes >= 0)
        )
    actions, facts["action"] = _read_actions(table, layout, blank_is_idle)
    if layout.events == "count":
        facts["state"] = counted_rows(table, facts["action"])
    if "group" in layout.columns:
        groups, facts["group"] = _read_groups(table, units)
    if "reward" in layout.columns:
        needed = None if layout.has_symbols else is_known(facts["state"])
        facts["reward"] = read_numbers(table, "reward", needed=needed)
    if "eligible" in table.headers and (flags := read_flags(table, "eligible")).max() >= 0:
        facts["eligible"] = flags

    if layout.events:
        assert layout.step is not None
        rows = into_periods(table, units.codes, moments, facts, layout.step, layout.events)
    else:
        rows = arranged(table, units.codes, moments, facts, layout.step)
    facts, unit = rows.facts, rows.unit
    notes = [*table.notes, *rows.notes, *look_alike_notes(units.texts)]
    if blank_is_idle:  # except in the latest period, which may be yet to be decided
        is_latest = rows.period == rows.period.max()
        facts["action"] = np.maximum(facts["action"], -is_latest.astype(np.int32))
    if states is None:
        states, scale, facts["state"] = _from_numbers(table, facts["state"], layout, notes)
    group = _carried_groups(facts["group"], unit) if groups else np.zeros(len(unit), dtype=np.int32)
    return Log(
        name=table.name,
        unit=unit,
        period=rows.period,
        state=facts["state"],
        action=facts["action"],
        group=group,
        reward=facts.get("reward"),
        eligible=facts.get("eligible"),
        moments=rows.moments,
        step=rows.step,
        ids=units.texts.alias("unit"),
        states=states,
        scale=scale,
        actions=actions,
        groups=groups,
        notes=tuple(notes),
        has_symbols=layout.has_symbols,
    )


def _from_numbers(
    table: Table, values: Floats, layout: Layout, notes: list[str]
) -> tuple[Labels, Ints | None, Codes]:
    """States from measurements or counts, once each unit and period has one. Adds to `notes`."""
    header = table.headers.get("state", "events")
    if layout.bins is not None:
        place = f"{table.name}, column {quoted(header)}"
        states, codes, note = cut(values, layout.bins, layout.state_order, place)
        notes.append(note)
        return states, np.arange(len(states.names)), codes
    if layout.state_order is not None:
        raise InputError("Counts are in order already. Leave out the state order, or give edges.")
    counts, positions = np.unique(values.astype(np.int64), return_inverse=True)
    column = Column(pl.Series(counts).cast(pl.String), positions.astype(np.int32))
    table = replace(table, headers={"state": header})
    states, scale = read_states(table, column, None, layout.rewarded_states)
    return states, scale, states.encode(column)


def _wanted(role: str, name: object) -> Wanted:
    option = "reward column" if role == "reward" else role
    if not isinstance(name, str | int):
        raise InputError(
            f"The {option} option must name one column, not be a {type(name).__name__}."
        )
    holds = "eligibility" if role == "eligible" else role
    return Wanted((str(name),), f"Name the column that holds the {holds} with the {option} option.")


def _read_actions(table: Table, layout: Layout, blank_is_idle: bool) -> tuple[Labels, Codes]:
    idle = layout.idle or None
    column = table.column("action").without_missing([idle] if idle else [])
    if blank_is_idle:  # so no row need name it
        column = Column(pl.concat([column.texts, pl.Series([idle or "0"])]), column.codes)
    actions = read_actions(table, column, idle, layout.priced_actions, layout.has_symbols)
    return actions, actions.encode(column)


def _read_groups(table: Table, units: Column) -> tuple[Labels, Codes]:
    """Only a blank is missing here, since NA may be North America."""
    column = table.column("group")
    if (column.codes < 0).any():
        has_group = np.zeros(len(units.texts), dtype=bool)
        has_group[units.codes[column.codes >= 0]] = True
        if not has_group.all():
            codes = np.where(has_group[units.codes], column.codes, np.int32(len(column.texts)))
            column = Column(pl.concat([column.texts, pl.Series([NO_GROUP])]), codes)
    groups = read_groups(table, column, len(units.texts))
    return groups, groups.encode(column)


def _carried_groups(group: Codes, unit: Codes) -> Codes:
    """A blank group is the unit's group on its nearest earlier row, or else its first."""
    if group.min() >= 0:
        return group
    known = pl.col("group").replace(-1, None)
    carried = known.forward_fill().backward_fill().over("unit")
    return pl.DataFrame({"group": group, "unit": unit}).select(carried).to_series().to_numpy()
