"""A log's groups, from one column or from several that are crossed."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from restive._data.columns.doubts import merge_notes
from restive._data.columns.labels import FEW_LABELS, Labels, folded, sorted_labels
from restive._data.formats.table import Codes, Column, Table
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_GROUPS, check_size
from restive._runtime.wording import counted, quoted

NO_GROUP = "(no group)"
CROSSING = " / "


def read_groups(table: Table, role: str, units: Column, notes: list[str]) -> tuple[Labels, Codes]:
    """One column's groups. Only a blank is missing, as NA may be North America. Adds to `notes`."""
    column = table.column(role)
    if (column.codes < 0).any():
        has_group = np.zeros(len(units.texts), dtype=bool)
        has_group[units.codes[column.codes >= 0]] = True
        if not has_group.all():
            codes = np.where(has_group[units.codes], column.codes, np.int32(len(column.texts)))
            column = Column(pl.concat([column.texts, pl.Series([NO_GROUP])]), codes)
    # Each unit may be a group, but more than that which seldom repeat are a mistake.
    count, rows = len(column.texts), len(column.codes)
    if count > min(MOST_GROUPS, max(FEW_LABELS, len(units.texts), rows / 10)):
        limit = f", and the limit is {MOST_GROUPS:,}" * (count > MOST_GROUPS)
        raise InputError(
            f"{table.place(role)}: {count:,} different groups for "
            f"{counted(len(units.texts), 'unit')} look like a measurement, a time or an id{limit}. "
            "Name a column with a few values with the group option, or leave it out."
        )
    groups = sorted_labels(column, group_key, table.orders.get(role, ()))
    if len(groups.names) < count:
        notes += merge_notes(table, role, column, groups)
    return groups, groups.encode(column)


def crossed_groups(
    table: Table, factors: Mapping[str, Labels], codes: Mapping[str, Codes], unit: Codes
) -> tuple[Labels | None, Codes]:
    """The combinations of each role's groups that occur in the sorted rows, and each row's."""
    groups, group = None, np.zeros(len(unit), dtype=np.int32)
    for role, labels in factors.items():
        own = _carried(codes[role], unit)
        if groups is None:
            groups, group = labels, own
            continue
        size, place = len(labels.names), table.place(role)
        pairs = pl.Series(group.astype(np.int64) * size + own)
        seen = pairs.unique().sort()
        cure = "Cross fewer columns."
        check_size(f"{place}: crossing it makes", len(seen), "groups", MOST_GROUPS, cure)
        names = [groups.names[pair // size] + CROSSING + labels.names[pair % size] for pair in seen]
        groups, group = group_labels(names), seen.search_sorted(pairs).cast(pl.Int32).to_numpy()
        if len(groups.positions) < len(names):
            [(name, _)] = Counter(map(group_key, names)).most_common(1)
            raise InputError(
                f"{place}: two combinations of groups would both be called {quoted(name)}. "
                f"Rename the groups that hold {quoted(CROSSING)}."
            )
    return groups, group


def group_labels(names: Sequence[str]) -> Labels:
    """A model's groups, to be found under any spelling."""
    positions = {group_key(name): position for position, name in enumerate(names)}
    return Labels(tuple(names), positions, group_key)


def group_key(text: str) -> str:
    # Groups are codes like ids, so leading zeros count.
    parts = (re.sub(r"^(\d+)[.,]0+$", r"\1", part) for part in folded(text).split(CROSSING))
    return CROSSING.join(part.removesuffix(".") for part in parts)


def _carried(group: Codes, unit: Codes) -> Codes:
    """A blank group is the unit's group on its nearest earlier row, or else its first."""
    if group.min() >= 0:
        return group
    known = pl.col("group").replace(-1, None)
    carried = known.forward_fill().backward_fill().over("unit")
    return pl.DataFrame({"group": group, "unit": unit}).select(carried).to_series().to_numpy()
