"""Users' text in messages."""

import difflib
import re
from collections.abc import Sequence

_LONGEST_QUOTE = 60
_MOST_LISTED = 8
# Characters that a terminal obeys: controls other than tab and newline, and changes of direction.
CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
# What makes a spreadsheet run a cell, with the full-width forms.
FORMULA_SIGN = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, as in `\\x1b`."""
    return re.sub(CONTROLS, lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """Like `printable`, for a table's cell, which a line break or a tab would pull apart."""
    return printable(text).replace("\n", r"\n").replace("\t", r"\t")


def quoted(text: object) -> str:
    """Quote text on one line, with control characters spelled out."""
    whole = str(text)
    shown = "".join(
        letter if letter.isprintable() else repr(letter)[1:-1] for letter in whole[:_LONGEST_QUOTE]
    )
    return f'"{shown}..."' if len(whole) > _LONGEST_QUOTE else f'"{shown}"'


def listed(names: Sequence[str], most: int = _MOST_LISTED) -> str:
    more = len(names) - most
    return ", ".join(map(quoted, names[:most])) + (f" and {more:,} more" * (more > 0))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def suggestion(name: str, known: Sequence[str]) -> str:
    """A sentence, with a space before it, that offers the nearest known name, if one is near."""
    spelling = {candidate.casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(name.casefold(), spelling, n=1)
    return f" Did you mean {quoted(spelling[near[0]])}?" if near else ""
