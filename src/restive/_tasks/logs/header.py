"""Finding the wanted columns among a table's names."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from restive._model.errors import InputError
from restive._model.wording import listed, quoted, suggestion


class Wanted(NamedTuple):
    """A column to look for: the names it may have, best first, and the cure if it is absent.

    A column without a cure is optional.
    """

    names: tuple[str, ...]
    cure: str | None = None


def name_key(name: str) -> str:
    """A column name without its letter case, quotes and spacing."""
    words = re.split(r"[\s_]+", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(words).strip(" \"'\ufeff")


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
                f"{place}: there is no column {quoted(names[0])} among {listed(header)}."
                f"{suggestion(names[0], header)} {cure}"
            )
        alike = [index for index, key in enumerate(keys) if key == name_key(name)]
        matches = [index for index in alike if header[index] == name] or alike
        if len(matches) > 1:
            raise InputError(
                f"{place}: columns {matches[0] + 1} and {matches[1] + 1} are both named "
                f"{quoted(name)}. Rename or remove one."
            )
        positions[role] = matches[0]
    return positions
