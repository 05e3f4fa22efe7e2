"""A log as sorted arrays, with one row for each unit and period."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from restive._kernels.arrays import Bools, Floats, Ints
from restive._model.errors import InputError
from restive._model.wording import counted, quoted
from restive._tasks.logs.dates import Moments, read_moments
from restive._tasks.logs.header import Wanted, name_key
from restive._tasks.logs.labels import (
    NO_GROUP,
    Labels,
    read_actions,
    read_flags,
    read_groups,
    read_states,
)
from restive._tasks.logs.numbers import read_numbers
from restive._tasks.logs.periods import Step, choose_step
from restive._tasks.logs.rows import read_rows
from restive._tasks.logs.table import Codes, Column, Table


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


@dataclass(frozen=True, eq=False)
class Log:
    """Rows sorted by unit and then period. An unknown state or action is -1, a reward NaN.

    Attributes:
        period: [rows], counted so that neighbouring periods differ by one.
        scale: [S], each state's place if states are ordered.
        eligible: [rows], 1, 0 or -1 for a blank. None if the log does not say.
        groups: None if the log is pooled, and then every row's group is 0.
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
        cells = (self.group.astype(np.int64) * actions + self.action) * states + self.state
        return np.asarray(cells, dtype=np.int64)


def read_log(source: Any, layout: Layout) -> Log:
    wanted = {role: _wanted(role, name) for role, name in layout.columns.items()}
    if layout.finds_eligible and "eligible" not in map(name_key, map(str, layout.columns.values())):
        wanted["eligible"] = Wanted(("eligible",))
    table, lists_actions = read_rows(source, wanted, layout.actions)
    blank_is_idle = lists_actions or layout.idle == ""
    units = table.column("unit")
    table.refuse(units.codes < 0, "the unit is blank. Fill it in on every row, or remove the row.")
    moments = read_moments(table, layout.day_first, layout.step.measure if layout.step else None)

    column = table.column("state").without_missing(
        [*(layout.state_order or ()), *layout.rewarded_states]
    )
    states, scale = read_states(table, column, layout.state_order, layout.rewarded_states)
    facts: dict[str, NDArray[Any]] = {"state": states.encode(column)}
    actions, facts["action"] = _read_actions(table, layout, blank_is_idle)
    groups = None
    if "group" in layout.columns:
        groups, facts["group"] = _read_groups(table, units)
    if "reward" in layout.columns:
        needed = None if layout.has_symbols else facts["state"] >= 0
        facts["reward"] = read_numbers(table, "reward", needed=needed)
    if "eligible" in table.headers and (flags := read_flags(table, "eligible")).max() >= 0:
        facts["eligible"] = flags

    rows = _sorted_rows(units.codes, moments.values)
    unit, moments = units.codes.take(rows), replace(moments, values=moments.values.take(rows))
    facts = {role: values.take(rows) for role, values in facts.items()}
    same_unit = unit[1:] == unit[:-1]
    earlier, later = moments.values[:-1], moments.values[1:]
    moved_on = same_unit & (earlier != later)
    step = choose_step(moments, earlier[moved_on], later[moved_on], layout.step)
    period = step.periods(moments.values)

    repeats = same_unit & (period[1:] == period[:-1])
    if repeats.any():
        starts = np.flatnonzero(np.append(True, ~repeats))
        facts = {
            role: _merged(table, role, values, starts, rows, step) for role, values in facts.items()
        }
        ends = np.append(starts[1:], len(unit)) - 1
        unit, period, moments = (
            unit[ends],
            period[ends],
            replace(moments, values=moments.values[ends]),
        )
    if blank_is_idle:  # except in the latest period, which may be yet to be decided
        facts["action"] = np.maximum(facts["action"], -(period == period.max()).astype(np.int32))
    notes = [*table.notes]
    if layout.step is None and (moments.style != "number" or step.length > 1):
        first, last = (moments.written(int(f(moments.values))) for f in (np.min, np.max))
        notes.append(
            f"The log runs from {first} to {last}, and one period was taken to be {step} "
            "(the step option changes that)."
        )
    if repeats.any() and table.origin is None:
        notes.append(f"Merged {counted(int(repeats.sum()), 'repeated row')}.")
    group = _filled(facts["group"], unit) if groups else np.zeros(len(unit), dtype=np.int32)
    return Log(
        name=table.name,
        unit=unit,
        period=period,
        state=facts["state"],
        action=facts["action"],
        group=group,
        reward=facts.get("reward"),
        eligible=facts.get("eligible"),
        moments=moments,
        step=step,
        ids=units.texts.alias("unit"),
        states=states,
        scale=scale,
        actions=actions,
        groups=groups,
        notes=tuple(notes),
        has_symbols=layout.has_symbols,
    )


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
    groups = read_groups(column)
    return groups, groups.encode(column)


def _sorted_rows(unit: Codes, moment: Ints) -> Ints:
    """The order of rows by unit, then time, then place in the source."""
    span = int(moment.max()) - int(moment.min()) + 1
    if span * len(unit) >= 2**63:
        return np.lexsort((moment, unit))
    keys = pl.Series(unit.astype(np.int64) * span + (moment - moment.min()))
    return keys.arg_sort().to_numpy().astype(np.int64)


def _merged(
    table: Table, role: str, values: NDArray[Any], starts: Ints, rows: Ints, step: Step
) -> NDArray[Any]:
    """One value for each run of rows with the same unit and period. A blank yields to a value."""
    merged: NDArray[Any] = np.fmax.reduceat(values, starts)
    known: Bools = ~np.isnan(values) if role == "reward" else values >= 0
    lengths = np.diff(starts, append=len(values))
    differs = np.flatnonzero(known & (values != merged.repeat(lengths)))
    if not len(differs):
        return merged
    at = differs[rows[differs].argmin()]
    run = np.searchsorted(starts, at, side="right") - 1
    other = starts[run] + np.argmax(values[starts[run] :] == merged[run])
    first, second = sorted((int(rows[at]), int(rows[other])))
    units, periods = table.column("unit"), table.column("period")
    one, another = (periods.texts[int(periods.codes[row])] for row in (first, second))
    subject = f"unit {quoted(units.texts[int(units.codes[first])])} has two rows for"
    what = "eligibility" if role == "eligible" else f"{role}s"
    cure = f"Keep one row for each unit and period (the other is {table.row_name(first)})"
    if one == another:
        when = one if one.isprintable() else quoted(one)
        raise table.error(second, f"{subject} period {when}, with different {what}. {cure}.")
    raise table.error(
        second,
        f"{subject} one period of {step}, {quoted(one)} and {quoted(another)}, with different "
        f"{what}. {cure}, or shorten the period with the step option. Number periods that are "
        "shorter than a day.",
    )


def _filled(group: Codes, unit: Codes) -> Codes:
    """A blank group is the unit's group on its nearest earlier row, or else its first."""
    if group.min() >= 0:
        return group
    known = pl.col("group").replace(-1, None)
    filled = known.forward_fill().backward_fill().over("unit")
    return pl.DataFrame({"group": group, "unit": unit}).select(filled).to_series().to_numpy()
