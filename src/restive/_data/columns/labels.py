"""The states and actions of a log: which spellings are the same, and their order."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from restive._data.formats.table import Codes, Column, Table
from restive._runtime.arrays import Ints
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_FITTED_ACTIONS, MOST_FITTED_STATES, check_size
from restive._runtime.wording import listed, quoted, suggestion

FEW_LABELS = 200
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", re.ASCII)
_FLAGS = dict.fromkeys(("0", "no", "n", "false", "f", "off"), "0") | dict.fromkeys(
    ("1", "yes", "y", "true", "t", "on"), "1"
)
_IDLE_WORDS = (
    *("0", "no", "false", "none", "idle", "passive", "nothing", "wait"),
    *("no action", "do nothing", "noop", "untreated"),
)
# Idle in some logs, but in others they are what is done: a player rests, a pest is controlled.
_MAYBE_IDLE = ("off", "rest", "skip", "control")


@dataclass(frozen=True, eq=False)
class Labels:
    """Names in order, and the position that each spelling's `key` stands for.

    An action that combines others has their positions in `parts`.
    """

    names: tuple[str, ...]
    positions: dict[str, int]
    key: Callable[[str], str]
    parts: dict[int, tuple[int, ...]] = field(default_factory=dict)

    def find(self, text: str) -> int:
        """The position of a spelling, or -1."""
        return self.positions.get(self.key(text), -1)

    def encode(self, column: Column) -> Codes:
        return column.recoded([self.find(text) for text in column.texts])


def is_numeric(text: str) -> bool:
    # The length comes first, since the pattern takes quadratic time on a long run of digits.
    return len(text) < 100 and _NUMBER.fullmatch(folded(text)) is not None


def is_plainly_idle(action: str) -> bool:
    return _value_key(action).replace("_", " ").replace("-", " ") in _IDLE_WORDS


def says_no(text: str) -> bool:
    return is_plainly_idle(text) or _FLAGS.get(_value_key(text)) == "0"


def read_states(
    table: Table,
    column: Column,
    order: Sequence[str] | None,
    rewarded: Sequence[str],
    is_open: bool,
) -> tuple[Labels, Ints | None]:
    """The states, and their places on a scale if they are ordered.

    Numbered states include any that are `rewarded` but not yet visited. While the rewards
    are still to come (`is_open`), they may yet name any value of a measurement.
    """
    declared = [*(order or ()), *rewarded]
    may_be_named = is_open and len(column.texts) <= MOST_FITTED_STATES
    _refuse_continuous(table, column, column.texts.to_list() if may_be_named else declared)
    # Look-alikes, such as Aa and AA or 1.1 and 1.10, are two states if the user names them both.
    named = set(declared).intersection(column.texts)
    is_literal = len(named) == len(column.texts) > len(set(map(_value_key, named)))
    # So are they if the log would otherwise have a single state, as with AA, Aa and aa.
    if len(column.texts) > 1 == len({*map(_value_key, [*column.texts, *declared])}):
        is_literal |= not declared and not is_numeric(column.texts[0])
    key: Callable[[str], str] = str if is_literal else _value_key
    spellings = _spellings(column, key)
    if order is not None:
        states = named_states(order, key)
        for position, text in enumerate(column.texts):
            if states.find(text) < 0:
                raise table.error(
                    column.first_row(position),
                    f"state {quoted(text)} is not in the state order."
                    f"{suggestion(text, order)} List every state there.",
                )
        return states, np.arange(len(order))
    levels = {key(level): level.strip() for level in table.orders.get("state", ())}
    if spellings.keys() <= levels.keys() and not _are_rising_numbers([*levels]):
        used = {*spellings, *map(key, rewarded)}
        states = _labels({level: name for level, name in levels.items() if level in used}, key)
        return states, np.flatnonzero([level in used for level in levels])
    if is_literal or not all(map(is_numeric, spellings)):
        return _labels(_sorted(spellings), key), None
    keys = sorted({*spellings, *map(_value_key, filter(is_numeric, rewarded))}, key=float)
    return _labels({key: key for key in keys}, _value_key), _scale([float(key) for key in keys])


def named_states(order: Sequence[str], key: Callable[[str], str] | None = None) -> Labels:
    key = key or _value_key
    states = _labels({key(name): name for name in order}, key)
    if len(states.names) < len(order):
        raise InputError(f"The state order repeats a state: {listed(order)}. Name each once.")
    return states


def read_actions(
    table: Table, column: Column, idle: str | None, priced: Sequence[str], gaps_are_idle: bool
) -> Labels:
    """The actions, idle first. A log of idling alone takes the others from those `priced`.

    If `gaps_are_idle`, a log may list only the periods with an action, as a call register does.
    """
    place = table.place("action")
    check_size(
        f"{place}: there are",
        len(column.texts),
        "different actions",
        MOST_FITTED_ACTIONS,
        "Name the column that says what was done with the action option.",
    )
    values = set(map(_value_key, column.texts))
    is_flag = values <= _FLAGS.keys()
    claims = {"0" if is_plainly_idle(value) else value for value in values} & {"0", *_MAYBE_IDLE}
    key = partial(_action_key, is_flag, claims)
    spellings = _sorted(_spellings(column, key), [*map(key, table.orders.get("action", ()))])
    idle_key = "0" if idle is None else key(idle)
    if gaps_are_idle and idle is None and idle_key not in spellings:
        is_plain = len(spellings) == 1 or all(map(is_numeric, spellings))
        if is_plain and np.mean(column.codes < 0) < 0.5:  # or else the blanks may stand for idle
            spellings = {"0": "0" if all(map(is_numeric, spellings)) else "idle"} | spellings
    if idle_key not in spellings:
        raise _no_idle(place, list(spellings.values()), idle, bool((column.codes < 0).any()))
    if len(spellings) == 1:
        other = "0" if idle_key == "1" else "1"
        named = {key(text): text for text in priced if key(text) != idle_key}
        spellings |= _sorted(named) or {other: other}
    names = {idle_key: ""} | spellings
    if is_flag:
        names |= {value: value for value in ("0", "1") if value in names}
    actions = _labels(names, key)
    if len(names) == 2 and not any(map(is_numeric, names.values())):  # 0 and 1 may stand for them
        return Labels(actions.names, {"0": 0, "1": 1} | actions.positions, key)
    return actions


def sorted_labels(column: Column, key: Callable[[str], str], order: Sequence[str] = ()) -> Labels:
    return _labels(_sorted(_spellings(column, key), [*map(key, order)]), key)


def as_flag(text: str) -> int | None:
    """1 for yes, 0 for no and None for anything else."""
    flag = _FLAGS.get(_value_key(text))
    return None if flag is None else int(flag)


def read_flags(table: Table, role: str) -> Codes:
    """1 for yes, 0 for no and -1 for a blank."""
    column = table.column(role).without_missing()
    flags = [as_flag(text) for text in column.texts]
    if None in flags:
        raise table.error(
            column.first_row(flags.index(None)),
            f"{quoted(column.texts[flags.index(None)])} in column {quoted(table.headers[role])} "
            "is neither yes nor no. Write 1 or 0, yes or no, or true or false.",
        )
    return column.recoded([int(flag == 1) for flag in flags])


def _no_idle(place: str, names: list[str], idle: str | None, has_blanks: bool) -> InputError:
    blanks = (
        ' A blank means unknown, so write 0 where nothing was done, or give the idle option as "".'
    )
    blanks *= has_blanks
    if not names:
        return InputError(f"{place}: no action is recorded.{blanks}")
    if idle is not None:
        return InputError(
            f"{place}: the idle action {quoted(idle)} is not among {listed(names)}."
            f"{suggestion(idle, names)} Give the idle option one of these."
        )
    return InputError(
        f"{place}: cannot tell which action is idle among {listed(names)}.{blanks} "
        "Name the one that means doing nothing with the idle option, or write it as 0."
    )


def _refuse_continuous(table: Table, column: Column, declared: Sequence[str]) -> None:
    """Refuse a measurement given as the state, unless the user has listed its values as states."""
    place = table.place("state")
    count, rows = len(column.texts), int(np.count_nonzero(column.codes >= 0))
    if count == 0:
        raise InputError(f"{place}: no state is recorded. Name another with the state option.")
    if count <= 2 * MOST_FITTED_STATES:  # leaves room for second spellings
        keys, known = set(map(_value_key, column.texts)), set(map(_value_key, declared))
        if len(known) > MOST_FITTED_STATES:
            raise InputError(
                f"The rewards or the state order name {len(known):,} states, and the limit is "
                f"{MOST_FITTED_STATES:,}. Cut the states into fewer bins."
            )
        count, unknown = len(keys), keys - known
        fractions = sum(is_numeric(key) and "." in key for key in unknown)
        seldom_repeats = len(unknown) > max(FEW_LABELS, rows / 10) or fractions > max(20, rows / 2)
        if count <= MOST_FITTED_STATES and fractions <= 100 and not seldom_repeats:
            return
    limit = f", and the limit is {MOST_FITTED_STATES:,}" * (count > MOST_FITTED_STATES)
    raise InputError(
        f"{place}: {count:,} different states in {rows:,} rows look like a continuous "
        f"measurement or an id{limit}. Cut it into a few bins with the bins or the edges option, "
        "or name another column with the state option."
    )


def _are_rising_numbers(keys: list[str]) -> bool:
    return all(map(is_numeric, keys)) and keys == sorted(keys, key=float)


def _scale(values: list[float]) -> Ints:
    """Places for sorted numbers: by value if they nearly fill a grid, and otherwise by rank."""
    if all(value.is_integer() for value in values):
        offsets = [int(value - values[0]) for value in values]
        spacing = math.gcd(*offsets) or 1
        if offsets[-1] // spacing < 3 * len(values):
            return np.array([offset // spacing for offset in offsets])
    return np.arange(len(values))


def folded(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(words).replace("\u2212", "-")


def _value_key(text: str) -> str:
    plain = folded(text)
    if not is_numeric(plain):
        return plain
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},000", plain):  # a thousand, not one with three decimals
        plain = plain.replace(",", "")
    return f"{float(plain.replace(',', '.')) + 0.0:.15g}"


def _action_key(is_flag: bool, claims: set[str], text: str) -> str:
    """`claims` has the log's words that could mean idle, with "0" for the plain ones."""
    value = _value_key(text)
    if is_flag and value in _FLAGS:
        return _FLAGS[value]
    is_unrivalled = value in _MAYBE_IDLE and (len(claims) < 2 or value not in claims)
    return "0" if is_plainly_idle(value) or is_unrivalled else value


def _spellings(column: Column, key: Callable[[str], str]) -> dict[str, str]:
    """The commonest spelling of each key."""
    texts = column.texts.to_list()
    keys = [key(text) for text in texts]
    order: Iterable[int] = range(len(texts))
    if len(set(keys)) < len(keys):
        order = np.argsort(np.bincount(column.codes + 1, minlength=len(texts) + 1)[1:], stable=True)
    # A number is shown in its plain form, 1 for 1.0.
    shown = [plain if is_numeric(text) else text for plain, text in zip(keys, texts, strict=True)]
    return {keys[at]: shown[at] for at in order}


def _sorted(spellings: dict[str, str], first: Sequence[str] = ()) -> dict[str, str]:
    """The keys that come `first`, and then the rest in natural order, with s2 before s10."""

    def natural(key: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), key)

    keys = [*first, *sorted(sorted(spellings), key=natural)]
    return {key: spellings[key] for key in keys if key in spellings}


def _labels(names: dict[str, str], key: Callable[[str], str]) -> Labels:
    return Labels(tuple(names.values()), {name: at for at, name in enumerate(names)}, key)
