"""From a source to a `Log`: first its cells, and then what they mean."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from restive._data.columns.bins import cut
from restive._data.columns.doubts import idle_notes, merge_notes, stray_notes
from restive._data.columns.groups import crossed_groups, read_groups
from restive._data.columns.ids import look_alike_notes, read_ids
from restive._data.columns.labels import Labels, read_actions, read_flags, read_states
from restive._data.columns.missing import code_notes, with_codes_blank, without_markers
from restive._data.columns.numbers import read_numbers
from restive._data.columns.screening import screen_labels
from restive._data.columns.stamps import with_stamps_as_dates
from restive._data.columns.times import read_times
from restive._data.events import counted_rows, into_periods
from restive._data.formats.paths import opened_with
from restive._data.formats.table import Codes, Column, Table
from restive._data.log import Log
from restive._data.options import ReadOptions, lists_read_options
from restive._data.outcomes import outcome_notes, with_states_a_period_later
from restive._data.panel import as_panel
from restive._data.rows import read_rows
from restive._data.settings import ReadSettings, checked_settings, with_defaults
from restive._data.visits import Facts, is_known
from restive._runtime.arrays import Floats, Ints
from restive._runtime.child_process import fork_safe
from restive._runtime.errors import InputError
from restive._runtime.progress import doing
from restive._runtime.wording import listed, quoted


@dataclass(frozen=True)
class Declared:
    """What a fit adds to the meaning of a log's cells.

    Attributes:
        states, actions: Names that the rewards and the costs mention, seen in the log or not.
        has_symbols: Whether the state column holds symbols, which any row may lack.
        is_open: Whether no fit has spoken yet, so that nothing is refused that one could accept.
    """

    states: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    has_symbols: bool = False
    is_open: bool = False


@fork_safe
@lists_read_options
@doing("Reading the log")
def read_log(source: Any, **options: Unpack[ReadOptions]) -> Log:
    """Read a log once, to look at it or to fit it in several ways.

    A row's state is known before its action, and the outcome is the next period's state.

    Args:
        source: The path of a CSV, xlsx or Parquet file, or a Polars or pandas data frame. It may
            also be wide, with a row for each unit and columns for each period.
    """
    settings = checked_settings(options)
    table = _read_cells(source, options, settings)
    log = _as_log(table, settings, Declared(is_open=True))
    object.__setattr__(log, "_table", table)
    return log


def settings_for(source: Any, options: ReadOptions) -> ReadSettings:
    """How a source is to be read, or how a `Log` was."""
    if not isinstance(source, Log):
        return checked_settings(options)
    values = with_defaults(options)
    if given := [name for name in options if values[name] is not None]:
        raise InputError(
            "The log has been read already, so options on how to read it do not apply. Give "
            f"{listed(given)} to read_log instead."
        )
    return source._settings


@doing("Reading the log")
def log_for(source: Any, options: ReadOptions, settings: ReadSettings, declared: Declared) -> Log:
    """A source or a `Log`, as a fit sees it."""
    if not isinstance(source, Log):
        return _as_log(_read_cells(source, options, settings), settings, declared)
    if source._table is None:  # it was derived from another, and its labels are settled
        return replace(source, has_symbols=declared.has_symbols)
    return _as_log(source._table, settings, declared)


def _read_cells(source: Any, options: ReadOptions, settings: ReadSettings) -> Table:
    sheet = options.get("sheet")
    source = opened_with(source, settings.encoding, None if sheet is None else str(sheet))
    actions = opened_with(options.get("actions"), settings.encoding)
    table = read_rows(source, settings.wanted(), actions, settings.keep)
    table = with_codes_blank(table, settings.missing, _blank_is_idle(table, settings))
    is_measured = settings.bins is not None or settings.events == "count"
    screen_labels(table, table.headers.keys() - ["state"] * is_measured)
    return table


def _blank_is_idle(table: Table, settings: ReadSettings) -> bool:
    return table.lists_actions or settings.idle == "" or settings.events is not None


def _as_log(table: Table, settings: ReadSettings, declared: Declared) -> Log:
    blank_is_idle = _blank_is_idle(table, settings)
    units, measure = read_ids(table), settings.step.measure if settings.step else None
    table = with_stamps_as_dates(table, measure)
    moments, step = read_times(table, settings.day_first, settings.step)

    facts: Facts = {}
    doubts: list[str] = []
    states = scale = None
    if settings.events != "count":
        states, scale, facts["state"] = _read_states(table, settings, declared, doubts)
    actions, facts["action"] = _read_actions(table, settings, declared, blank_is_idle, doubts)
    if settings.events == "count":
        facts["state"] = counted_rows(table, facts["action"])
    factors = {}
    for role in settings.group_roles:
        factors[role], facts[role] = read_groups(table, role, units, doubts)
    states_follow = settings.outcome == "same-row"
    if "reward" in settings.columns:
        needs_all = declared.has_symbols or states_follow or settings.events
        needed = None if needs_all else is_known(facts["state"])
        facts["reward"] = read_numbers(table, "reward", needed=needed)
        doubts += code_notes(table, "reward", facts["reward"])
    if "eligible" in table.headers and (flags := read_flags(table, "eligible")).max() >= 0:
        facts["eligible"] = flags

    if settings.events:
        assert step is not None
        rows = into_periods(
            table,
            units.codes,
            moments,
            facts,
            actions,
            step,
            settings.events,
            states_follow=states_follow,
        )
    else:
        rows = as_panel(
            table, units.codes, moments, facts, actions, step, states_follow=states_follow
        )
        rows = with_states_a_period_later(rows) if states_follow else rows
    facts = rows.facts
    if "reward" in facts and (states_follow or settings.events) and not declared.has_symbols:
        facts["reward"] = np.where(is_known(facts["state"]), facts["reward"], np.nan)
    notes = [*table.notes, *rows.notes, *look_alike_notes(units.texts), *doubts]
    if blank_is_idle:  # except in the latest period, which may be yet to be decided
        is_latest = rows.period == rows.period.max()
        facts["action"] = np.maximum(facts["action"], -is_latest.astype(np.int32))
    if states is None:
        states, scale, facts["state"] = _from_numbers(
            table, facts["state"], settings, declared, notes
        )
    groups, group = crossed_groups(table, factors, facts, rows.unit)
    log = Log(
        name=table.name,
        unit=rows.unit,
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
        actions=rows.actions,
        groups=groups,
        group_columns=tuple(table.headers[role] for role in factors),
        other=rows.other,
        unused=table.unused,
        foreign_numbers=table.foreign_numbers,
        notes=tuple(notes),
        has_symbols=declared.has_symbols,
        _settings=settings,
    )
    is_settled = settings.outcome or settings.events == "count"
    return log if is_settled else replace(log, notes=(*notes, *outcome_notes(log)))


def _from_numbers(
    table: Table, values: Floats, settings: ReadSettings, declared: Declared, notes: list[str]
) -> tuple[Labels, Ints | None, Codes]:
    """States from measurements or counts, once each unit and period has one. Adds to `notes`."""
    header = table.headers.get("state", "events")
    if settings.bins is not None:
        place = f"{table.name}, column {quoted(header)}"
        states, codes, note = cut(values, settings.bins, settings.state_order, place)
        notes.append(note)
        return states, np.arange(len(states.names)), codes
    if settings.state_order is not None:
        raise InputError("Counts are in order already. Leave out the state order, or give edges.")
    counts = np.unique(values[is_known(values)])
    positions = np.where(is_known(values), np.searchsorted(counts, values), -1)
    column = Column(pl.Series(counts.astype(np.int64)).cast(pl.String), positions.astype(np.int32))
    table = replace(table, headers={"state": header})
    states, scale = read_states(table, column, None, declared.states, declared.is_open)
    return states, scale, states.encode(column)


def _read_states(
    table: Table, settings: ReadSettings, declared: Declared, notes: list[str]
) -> tuple[Labels | None, Ints | None, Codes | Floats]:
    """The states, their scale and each row's, or only numbers to be cut. Adds to `notes`."""
    named = [*(settings.state_order or ()), *declared.states]
    column, marked = without_markers(table, "state", named)
    notes += marked
    if settings.bins is not None:
        values = read_numbers(table, "state", column.codes >= 0)
        notes += code_notes(table, "state", values)
        return None, None, values
    order = settings.state_order
    states, scale = read_states(table, column, order, declared.states, declared.is_open)
    notes += merge_notes(table, "state", column, states)
    if not named:
        numbers = pl.Series(states.names).cast(pl.Float64, strict=False)
        notes += code_notes(table, "state", numbers.to_numpy())
    return states, scale, states.encode(column)


def _read_actions(
    table: Table, settings: ReadSettings, declared: Declared, blank_is_idle: bool, notes: list[str]
) -> tuple[Labels, Codes]:
    """The actions, and each row's. Adds to `notes`."""
    idle = settings.idle or None
    meaning = "a blank, and so as idle" if blank_is_idle else "missing"
    written, marked = without_markers(table, "action", [idle] if idle else [], meaning)
    column = written
    if blank_is_idle:  # so no row need name it
        column = Column(pl.concat([column.texts, pl.Series([idle or "0"])]), column.codes)
    gaps_are_idle = declared.has_symbols or declared.is_open
    actions = read_actions(table, column, idle, declared.actions, gaps_are_idle)
    codes = actions.encode(column)
    notes += marked + merge_notes(table, "action", written, actions)
    notes += [] if idle else idle_notes(table, written, actions)
    notes += stray_notes(table, actions, codes, declared.actions, declared.is_open)
    return actions, codes
