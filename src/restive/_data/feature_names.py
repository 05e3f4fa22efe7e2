"""Which columns are named as features, and which are not."""

from collections.abc import Sequence
from typing import Any

from restive._data.formats.header import Wanted, name_key
from restive._data.formats.table import Table
from restive._data.log import Log
from restive._data.settings import ReadSettings, column_names
from restive._data.unit_table import header_for
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_FEATURES, check_size
from restive._runtime.wording import listed, quoted, suggestion

_REASONS = {
    "unit": "an id says nothing of other units",
    "period": "the fit knows each row's period already",
    "state": "the fit knows each row's state already",
    "action": "a feature must be known before the action is chosen",
    "reward": "a reward is known only after the action",
}


def checked_names(features: Any, settings: ReadSettings) -> tuple[str, ...]:
    """The names as given. Only the tables can tell whether one with commas is several."""
    names = column_names("features", features)
    for name in names:
        _refuse_role(name, settings)
    return names


def columns_to_keep(names: Sequence[str]) -> tuple[Wanted, ...]:
    """Every column that `names` could mean. Any of them may be absent."""
    possible = dict.fromkeys(each for name in names for each in (name, *_parts(name)) if each)
    return tuple(Wanted((name,)) for name in possible)


def found_names(given: Sequence[str], log: Log, units: Table | None) -> list[str]:
    """The features, each once and under its header."""
    groups = log.group_columns if len(log.group_columns) == 1 else ()
    at_hand = [*log.other.columns, *groups, *(units.other.columns if units else ())]
    not_kept = [
        name
        for name in (*log.unused, *log.group_columns)
        if name not in (*log.other.columns, *groups)
    ]
    headers = []
    for text in given:
        for name in [text] if header_for(text, [*at_hand, *not_kept]) else _parts(text) or [text]:
            _refuse_role(name, log._settings)
            if header_for(name, not_kept):
                raise InputError(
                    f"{log.name} was read without keeping its column {quoted(name)}, so that "
                    "cannot be a feature. Name it in the keep option of read_log, or give True."
                )
            if (header := header_for(name, at_hand)) is None:
                raise _unknown(name, log, units)
            headers.append(header)
    names = list(dict.fromkeys(headers))
    check_size("There are", len(names), "features", MOST_FEATURES, "Name those that matter most.")
    return names


def unused_notes(features: Sequence[str], log: Log, units: Table | None) -> list[str]:
    used = {*map(name_key, [*features, *log._settings.columns.values(), "eligible"])}
    spare = [name for name in _spare_columns(log, units) if name_key(name) not in used]
    note = (
        f"Columns that were not used: {listed(spare, most=5)}. Name any that is known before the "
        "action with the features option, to learn who responds."
    )
    return [note] * bool(spare)


def _parts(name: str) -> list[str]:
    return [part.strip() for part in name.split(",") if part.strip()]


def _spare_columns(log: Log, units: Table | None) -> list[str]:
    listing = (*units.other.columns, *units.unused) if units else ()
    return list(dict.fromkeys((*log.other.columns, *log.unused, *listing)))


def _refuse_role(name: str, settings: ReadSettings) -> None:
    for role, column in settings.columns.items():
        if role in _REASONS and name_key(name) == name_key(column):
            raise InputError(
                f"Column {quoted(name)} holds the {role}, so it cannot be a feature: "
                f"{_REASONS[role]}. Leave it out of the features."
            )


def _unknown(name: str, log: Log, units: Table | None) -> InputError:
    spare = [*_spare_columns(log, units), *log.group_columns]
    where = f"{log.name} or {units.name}" if units else log.name
    choice = f" The columns that could be features are {listed(spare)}." * bool(spare)
    table = " If it is in a table of units, give that with the units option." * (units is None)
    return InputError(
        f"There is no column {quoted(name)} in {where} to use as a feature."
        f"{suggestion(name, spare)}{choice}{table}"
    )
