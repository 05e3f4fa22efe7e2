"""Finding the wanted columns among a table's names."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from restive._runtime.errors import InputError
from restive._runtime.wording import listed, quoted, suggestion

HEADER_ROWS = 100


class Wanted(NamedTuple):
    """A column to look for: the names it may have, best first, and the cure if it is absent.

    A column without a cure is optional.
    """

    names: tuple[str, ...]
    cure: str | None = None


# The columns to keep besides those with a role, or True for all.
Keep = tuple[Wanted, ...] | Literal[True]


def kept_columns(keep: Keep, every: Iterable[str]) -> dict[str, Wanted]:
    columns = [Wanted((name,)) for name in every] if keep is True else keep
    return {column.names[0]: column for column in columns}


def name_key(name: str) -> str:
    """A column name without its letter case, quotes, spacing and closing mark."""
    words = re.split(r"[\s_]+", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(words).strip(" \"'\ufeff").rstrip(" ?:*")


def likeliest_header(
    rows: Sequence[Sequence[str]], wanted: Mapping[str, Wanted]
) -> tuple[int, list[int]]:
    """The first row that names most of the wanted columns, and where in it they are."""
    keys = {name_key(name) for column in wanted.values() for name in column.names}
    named = {cell for cell in set().union(*rows) if name_key(cell) in keys}
    hits = [[at for at, cell in enumerate(row) if cell in named] for row in rows]
    best = max(range(len(rows)), key=lambda at: (len(hits[at]), min(len(rows[at]), 2)))
    if len(hits[best]) == 1 and absent([*named], dict([next(iter(wanted.items()))])):
        # The word may be data, such as the mark of a row of states, under a header of other names.
        widths = [sum(any(map(str.isalnum, cell)) for cell in row) for row in rows]
        best = next(at for at, width in enumerate(widths) if width >= widths[best])
    return best, hits[best]


def absent(header: Sequence[str], wanted: Mapping[str, Wanted]) -> list[str]:
    """The roles that must have a column, and have none."""
    keys = set(map(name_key, header))
    return [
        role
        for role, (names, cure) in wanted.items()
        if cure is not None and keys.isdisjoint(map(name_key, names))
    ]


def named_columns(header: Sequence[str], wanted: Mapping[str, Wanted]) -> set[int]:
    """The positions of the columns that have a wanted name."""
    keys = {name_key(name) for column in wanted.values() for name in column.names}
    return {at for at, name in enumerate(header) if name_key(name) in keys}


def holds_labels(role: str) -> bool:
    """Whether a role's texts repeat, so that they are worth encoding."""
    return role != "reward"


def label_columns(header: Sequence[str], wanted: Mapping[str, Wanted]) -> set[int]:
    """The positions of the columns to encode. None if the table is not long."""
    labels = {role: column for role, column in wanted.items() if holds_labels(role)}
    return set() if absent(header, wanted) else named_columns(header, labels)


def locate(place: str, header: Sequence[str], wanted: Mapping[str, Wanted]) -> dict[str, int]:
    """The position in `header` of each role's column."""
    keys = [name_key(name) for name in header]
    positions = {}
    for role, (names, cure) in wanted.items():
        name = next((name for name in names if name_key(name) in keys), None)
        if name is None:
            if cure is None:
                continue
            raise InputError(
                f"{place}: there is no column {quoted(names[0])} among "
                f"{listed([name for name in header if name])}."
                f"{suggestion(names[0], header)} {cure}"
            )
        sought = name_key(name)
        alike = [index for index, key in enumerate(keys) if key == sought]
        matches = [index for index in alike if header[index] == name] or alike
        if len(matches) > 1:
            raise InputError(
                f"{place}: columns {matches[0] + 1} and {matches[1] + 1} are both named "
                f"{quoted(name)}. Rename or remove one."
            )
        positions[role] = matches[0]
    return positions
