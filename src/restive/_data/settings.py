"""The options on how to read a log, checked and parsed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from restive._core.checks import checked_choice
from restive._data.columns.bins import Bins, checked_bins
from restive._data.columns.periods import Step, parse_step
from restive._data.formats.decoding import checked_encoding
from restive._data.formats.frames import as_text
from restive._data.formats.header import Keep, Wanted, name_key
from restive._data.options import READ_OPTIONS, Events, Outcome, ReadOptions
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_COLUMNS, MOST_FITTED_STATES, short_list
from restive._runtime.wording import quoted, suggestion


@dataclass(frozen=True)
class ReadSettings:
    """How to read a log.

    Attributes:
        columns: The column for each of unit, period, state, action and, if used, group, reward
            and eligible. Further group columns have the roles "group 2", "group 3" and so on.
        finds_eligible: Whether to use a column named eligible, if there is one.
        idle: The idle action's name. "" says that a blank is idle.
        needs_actions: False if a log with no actions, or no column for them, was all idle.
    """

    columns: Mapping[str, str]
    finds_eligible: bool
    keep: Keep
    encoding: str | None
    step: Step | None
    day_first: bool | None
    idle: str | None
    outcome: Outcome | None
    missing: tuple[str, ...]
    state_order: list[str] | None
    bins: Bins | None
    events: Events | None
    needs_actions: bool = True

    @property
    def group_roles(self) -> list[str]:
        return [role for role in self.columns if role.startswith("group")]

    def wanted(self) -> dict[str, Wanted]:
        wanted = {}
        for role, name in self.columns.items():
            holds = "eligibility" if role == "eligible" else role.split()[0]
            cure = f"Name the column that holds the {holds} with the {_option_for(role)} option."
            wanted[role] = Wanted((name,), cure)
        if not self.needs_actions and self.columns["action"] == "action":
            wanted["action"] = Wanted(("action",))
        if self.finds_eligible and "eligible" not in map(name_key, self.columns.values()):
            wanted["eligible"] = Wanted(("eligible",))
        if self.events == "count" and self.columns["state"] == "state":
            wanted["state"] = Wanted(("state",))
        return wanted


def with_defaults(given: ReadOptions) -> dict[str, Any]:
    for name in given.keys() - READ_OPTIONS.keys():
        hint = suggestion(name, list(READ_OPTIONS))
        raise TypeError(f"There is an unexpected keyword argument {quoted(name)}.{hint}")
    return {name: given.get(name, option.default) for name, option in READ_OPTIONS.items()}


def checked_settings(given: ReadOptions) -> ReadSettings:
    options = with_defaults(given)
    step, idle, keep, day_first = (options[name] for name in ("step", "idle", "keep", "day_first"))
    if day_first not in (None, True, False):
        raise InputError(f"day_first is {quoted(day_first)}. Give True or False.")
    if options["events"] is not None:
        _check_events(options["events"], step)
    if options["outcome"] is not None:
        checked_choice("outcome", options["outcome"], get_args(Outcome))
    return ReadSettings(
        columns=_columns(options),
        finds_eligible=options["eligible"] is None,
        keep=_kept(keep),
        encoding=checked_encoding(options["encoding"]),
        step=None if step is None else parse_step(step),
        day_first=day_first,
        idle=None if idle is None else as_text(idle),
        outcome=options["outcome"],
        missing=_missing_codes(options["missing"]),
        state_order=_state_names(options["state_order"]),
        bins=checked_bins(options["bins"], options["edges"]),
        events=options["events"],
    )


def _kept(keep: object) -> Keep:
    if isinstance(keep, bool):
        return keep or ()
    cure = "Name another in the keep option, or leave it out."
    return tuple(Wanted((name,), cure) for name in column_names("keep", keep))


def _option_for(role: str) -> str:
    return "reward column" if role == "reward" else role.split()[0]


def _columns(options: Mapping[str, Any]) -> dict[str, str]:
    columns = {role: options[role] for role in ("unit", "period", "state", "action")}
    for count, name in enumerate(column_names("group", options["group"]), start=1):
        columns["group" if count == 1 else f"group {count}"] = name
    optional = {"reward": options["reward_column"], "eligible": options["eligible"] or None}
    columns |= {role: name for role, name in optional.items() if name is not None}
    return {role: _column_name(_option_for(role), name) for role, name in columns.items()}


def _column_name(option: str, name: object) -> str:
    if not isinstance(name, str | int):
        raise InputError(f"The {option} option must name a column, not be a {type(name).__name__}.")
    return str(name)


def column_names(option: str, given: object) -> tuple[str, ...]:
    """One name or several, each once."""
    if given is None:
        return ()
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = (_column_name(option, name) for name in several)
    return tuple(dict.fromkeys(short_list(option, names, MOST_COLUMNS, "Name fewer columns.")))


def _check_events(events: str, step: object) -> None:
    checked_choice("events", events, get_args(Events))
    if step is None:
        raise InputError('Events need the length of a period. Give the step option, as in "week".')


def _missing_codes(given: object) -> tuple[str, ...]:
    if isinstance(given, Mapping):
        raise InputError("The missing option is a mapping. Give a list of codes, as in [-99].")
    if isinstance(given, str):
        given = given.split(",")
    codes = (as_text(code).strip() for code in (given if isinstance(given, Iterable) else [given]))
    return tuple(filter(None, short_list("missing", codes, MOST_COLUMNS, "Give fewer codes.")))


def _state_names(order: Iterable[object] | None) -> list[str] | None:
    if order is None:
        return None
    if not isinstance(order, Iterable) or isinstance(order, set | frozenset):
        raise InputError(f"The state order is {quoted(order)}. Give a list of every state.")
    names = (as_text(n).strip() for n in (order.split(",") if isinstance(order, str) else order))
    return short_list("The state order", names, MOST_FITTED_STATES, "Give each state once.")
