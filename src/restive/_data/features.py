"""What is known of the units, from a log's own columns and from a table of units."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from restive._data.columns.features import (
    feature_table,
    level_positions,
    read_categories,
    read_feature,
    shared_levels,
)
from restive._data.columns.ids import read_ids, refuse_near_misses
from restive._data.columns.missing import with_codes_blank
from restive._data.feature_names import (
    checked_names,
    columns_to_keep,
    found_names,
    unused_notes,
)
from restive._data.formats.header import Wanted
from restive._data.formats.paths import opened_with
from restive._data.formats.sources import read_table
from restive._data.formats.table import Column, Table
from restive._data.leakage import LeakCheck
from restive._data.log import Log
from restive._data.unit_table import for_each_unit, header_for
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.threads import map_ranges
from restive._runtime.wording import counted, listed, quoted

_FEW_LEVELS = 20


class FeatureColumn(NamedTuple):
    """One feature.

    Attributes:
        values: Numbers, or positions in `levels`. NaN is a blank.
        levels: None for numbers. They are sorted, so that the order of rows cannot matter.
        varies: Whether `values` has an entry for each row of the log, or else for each unit.
    """

    name: str
    values: Floats
    levels: tuple[str, ...] | None
    varies: bool


class Features(NamedTuple):
    """The features of a fit.

    Attributes:
        other_ids: The ids in the units table that the log lacks. A later roster may list them.
        other_values: [len(other_ids), len(columns)], NaN where unknown.
    """

    columns: tuple[FeatureColumn, ...]
    other_ids: pl.Series
    other_values: Floats
    notes: tuple[str, ...]


class _Listing(NamedTuple):
    """A units table. `place` has each of the log's units' position in `ids.texts`, or -1."""

    table: Table
    ids: Column
    place: Ints
    is_other: Bools


def read_features(log: Log, names: Any, units: Any) -> Features:
    """The features with these `names`, from the log's kept columns and the table `units`."""
    given = checked_names(names, log._settings)
    table = None if units is None else _read_units(units, log, given)
    found = found_names(given, log, table)
    notes = unused_notes(found, log, table)
    no_ids = log.ids.clear()
    if not found:
        return Features((), no_ids, np.empty((0, 0)), tuple(notes))

    listing = None
    if table is not None and any(header_for(name, table.other.columns) for name in found):
        listing = _matched(table, log)
        notes = [*table.notes, *_lacking_notes(listing), *notes]
    logged = _as_table(log)
    starts = np.searchsorted(log.unit, np.arange(len(log.ids), dtype=log.unit.dtype))

    def read(first: int, end: int) -> list[tuple[FeatureColumn, Floats]]:
        return [_read_one(name, log, logged, starts, listing) for name in found[first:end]]

    parts = map_ranges(read, len(found), work_each=10 * len(log.unit))
    every = [each for part in parts for each in part]
    useful = [(column, others) for column, others in every if _tells_apart(column.values)]
    columns = tuple(column for column, _ in useful)
    if idle := [name for name in found if name not in {column.name for column in columns}]:
        notes.append(
            f"Features that are blank or the same throughout were left out: {listed(idle)}."
        )
    check = LeakCheck(log, starts)
    for name, values, levels, varies in columns:
        notes += check.notes(name, values, levels is not None, varies)
    ids = no_ids if listing is None else listing.ids.texts.filter(listing.is_other).alias("unit")
    values = np.array([others for _, others in useful]).reshape(len(useful), len(ids))
    return Features(columns, ids, np.ascontiguousarray(values.T), tuple(notes))


def _read_units(source: Any, log: Log, names: Sequence[str]) -> Table:
    settings = log._settings
    cure = "A table of units needs their ids, in a column named as in the log, or unit."
    wanted = {"unit": Wanted((settings.columns["unit"], "unit"), cure)}
    table = read_table(
        opened_with(source, settings.encoding), wanted, "units", columns_to_keep(names)
    )
    if not names:
        raise InputError(
            f"{table.name} is given as the units table, but no features are named, and they are "
            f"never guessed. Name some with the features option. Its other columns are "
            f"{listed(table.unused) or 'none'}."
        )
    return with_codes_blank(table, settings.missing)


def _matched(table: Table, log: Log) -> _Listing:
    ids = read_ids(table)
    refuse_near_misses(table, ids, log.ids, "units table")
    place = log.ids.replace_strict(ids.texts, range(len(ids.texts)), default=-1).to_numpy()
    if place.max() < 0:
        raise InputError(
            f"{table.place('unit')}: none of these ids, such as {quoted(ids.texts[0])}, is in the "
            f"log, whose ids are like {quoted(log.ids[0])}. Write them alike in both."
        )
    is_other = np.ones(len(ids.texts), dtype=bool)
    is_other[place[place >= 0]] = False
    return _Listing(table, ids, place, is_other)


def _lacking_notes(listing: _Listing) -> list[str]:
    lacking = int((listing.place < 0).sum())
    note = (
        f"{listing.table.name} lacks {lacking:,} of the log's "
        f"{counted(len(listing.place), 'unit')}, so its features are blank for them."
    )
    return [note] * bool(lacking)


def _as_table(log: Log) -> Table:
    """The log's kept columns. Its rows have been sorted and merged, so they go by their keys."""

    def origin(row: int) -> tuple[str, str]:
        period = log.moments.written(int(log.moments.values[row]))
        return log.name, f"unit {quoted(log.ids[int(log.unit[row])])}, period {period}"

    other, rows = log.other, range(len(log.unit))
    if log.groups and len(log.group_columns) == 1 and log.group_columns[0] not in other.columns:
        groups = Column(pl.Series(log.groups.names), log.group).cells()
        other = pl.DataFrame([*other, groups.alias(log.group_columns[0])])
    return Table(
        log.name, pl.DataFrame(), {}, "row", rows, log.foreign_numbers, origin=origin, other=other
    )


def _read_one(
    name: str, log: Log, logged: Table, starts: Ints, listing: _Listing | None
) -> tuple[FeatureColumn, Floats]:
    """A feature, and its values for the units that the log lacks."""
    holders = {"log": logged} | ({"units": listing.table} if listing else {})
    tables = {
        source: feature_table(table, header)
        for source, table in holders.items()
        if (header := header_for(name, table.other.columns))
    }
    read, levels = _in_one_kind(tables, name in log.group_columns, log._settings.day_first)
    values, varies = np.full(len(log.ids), np.nan), False
    if "log" in read:
        values, varies = _carried(read["log"], starts)
    others = np.full(0 if listing is None else listing.is_other.sum(), np.nan)
    if listing and "units" in read:
        stated = for_each_unit(listing.table, listing.ids, quoted(name), read["units"])
        others, own = stated[listing.is_other], np.append(stated, np.nan)[listing.place]
        values = np.where(np.isnan(values), own[log.unit] if varies else own, values)
    column = FeatureColumn(name, values, levels, varies)
    _refuse_id(column, log, next(iter(tables.values())))
    return column, others


def _in_one_kind(
    tables: dict[str, Table], is_group: bool, day_first: bool | None
) -> tuple[dict[str, Floats], tuple[str, ...] | None]:
    """Each table's values, and their levels if any of the tables holds categories."""
    read = {
        source: read_categories(table) if is_group else read_feature(table, day_first)
        for source, table in tables.items()
    }
    numbers = {source: each for source, each in read.items() if not isinstance(each, Column)}
    if len(numbers) == len(read):
        return numbers, None
    columns = {
        source: each if isinstance(each, Column) else read_categories(tables[source])
        for source, each in read.items()
    }
    levels = shared_levels([*columns.values()])
    for source in numbers:  # they may be codes, of which only the other table's have leading zeros
        texts = [column.texts for column in columns.values()]
        if len(columns[source].texts) and len(levels) == sum(map(len, texts)):
            [other] = tables.keys() - {source}
            raise InputError(
                f"{tables[source].place('feature')} holds numbers, but in {tables[other].name} it "
                f"holds categories such as {quoted(columns[other].texts[0])}. Write them alike in "
                "both, or rename one."
            )
    return {source: level_positions(each, levels) for source, each in columns.items()}, levels


def _carried(values: Floats, starts: Ints) -> tuple[Floats, bool]:
    """Each unit's value if none has two, or else each row's; and whether they are the rows'."""
    if np.isnan(values.min()):
        low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        if not (low < high).any():
            return low, False
        # A later value may have been caused by the actions, so only a lasting one is carried back.
        firsts = values[starts]
        source = np.arange(len(values)) * ~np.isnan(values)
        source[starts] = starts
        filled = values.copy()
        filled[starts] = np.where(low == high, low, firsts)
        return filled.take(np.maximum.accumulate(source)), True
    changes = values[1:] != values[:-1]
    changes[starts[1:] - 1] = False
    return (values, True) if changes.any() else (values[starts], False)


def _tells_apart(values: Floats) -> bool:
    head = values[:1000]
    return any(np.fmin.reduce(some) < np.fmax.reduce(some) for some in (head, values))


def _refuse_id(column: FeatureColumn, log: Log, table: Table) -> None:
    """Nothing can be learnt from levels that units do not share."""
    if column.levels is None or len(column.levels) <= _FEW_LEVELS:
        return
    if column.varies and len(column.levels) < 0.01 * len(log.ids):
        return
    unit = log.unit if column.varies else np.arange(len(log.ids))
    pairs = pl.DataFrame({"unit": unit, "level": column.values}).drop_nans().unique()
    count = pairs["level"].n_unique()
    if count > max(_FEW_LEVELS, 0.9 * pairs.height):
        raise InputError(
            f"{table.place('feature')}: {count:,} different values for "
            f"{counted(pairs['unit'].n_unique(), 'unit')} look like an id or free text, which "
            "says nothing of other units. Leave it out of the features."
        )
