"""What the user is told of labels: which were merged, which is idle, and which may be strays."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from restive._data.columns.labels import Labels, as_flag, folded, is_numeric
from restive._data.columns.missing import looks_like_code
from restive._data.formats.table import Codes, Column, Table
from restive._runtime.wording import counted, listed, quoted, suggestion

_SURELY_IDLE = ("0", "no", "n", "false", "f", "none", "idle", "nothing", "no action", "do nothing")
_UNKNOWN_WORDS = ("unknown", "unk", "missing", "pending", "tbd", "refused", "dk", "not recorded")
_MOST_MERGES = 3
_RARE, _UNCOMMON = 0.05, 0.25  # shares of the rows with an action


def merge_notes(table: Table, role: str, column: Column, labels: Labels) -> list[str]:
    """A note on the different spellings that became one label. A final .0 is no difference."""
    spellings = defaultdict[int, set[str]](set)
    for text in column.texts:
        spellings[labels.find(text)].add(re.sub(r"(?<=\d)[.,]0{1,2}$", "", text))
    merged = [listed(sorted(texts)) for texts in spellings.values() if len(texts) > 1]
    if not merged:
        return []
    more = f" (and {len(merged) - _MOST_MERGES:,} more)" * (len(merged) > _MOST_MERGES)
    cure = "name every spelling in the rewards" if role == "state" else "rename them"
    return [
        f"{table.place(role)}: spellings were merged as one {role.split()[0]}: "
        f"{'; '.join(merged[:_MOST_MERGES])}{more}. If they differ, {cure}."
    ]


def idle_notes(table: Table, column: Column, actions: Labels) -> list[str]:
    """A note if idle was recognised by a word that could also name something that is done."""
    words = [text for text in column.texts if actions.find(text) == 0 and not is_numeric(text)]
    guessed = [word for word in words if folded(word) not in _SURELY_IDLE]
    if not guessed:
        return []
    return [
        f"{table.place('action')}: {listed(guessed)} was taken as idle. If another action means "
        "doing nothing, name it with the idle option."
    ]


def stray_notes(
    table: Table, actions: Labels, codes: Codes, priced: Sequence[str], is_open: bool
) -> list[str]:
    """Refuse an action that is out of place among the rest, and note one that is merely rare.

    An action that is `priced` is meant. While the costs are still to come (`is_open`), any may be.
    """
    names = actions.names
    if len(names) < 3:
        return []
    counts = np.bincount(codes[codes > 0], minlength=len(names))
    shares = counts / max(counts.sum(), 1)
    meant, notes = {actions.find(name) for name in priced}, []
    for at in sorted(set(np.flatnonzero(counts).tolist()) - meant):
        others = [*names[:at], *names[at + 1 :]]
        is_stray = _is_out_of_place(names[at], others, shares[at])
        is_level = len(names) > 3 and all(map(is_numeric, names))  # the highest doses are rare
        is_rare = shares[at] < _RARE and not (is_level and _is_adjacent(names[at], others))
        if not (is_stray or is_rare or folded(names[at]) in _UNKNOWN_WORDS):
            continue
        row = int(np.argmax(codes == at))
        cure = (
            f"{suggestion(names[at], others)} Correct it, name it in the missing option if it "
            "means unknown, or give it an action cost if it is a real action."
        )
        if is_stray and not is_open:
            unlike = f"action {quoted(names[at])} is unlike the others, {listed(others)}."
            raise table.error(row, unlike + cure)
        notes.append(
            f"{table.place('action')}: {quoted(names[at])} was taken as an action of its own, in "
            f"{counted(int(counts[at]), 'row')}, first on {table.row_name(row)}.{cure}"
        )
    return notes[:_MOST_MERGES]


def _is_adjacent(name: str, others: list[str]) -> bool:
    return any(abs(float(name) - float(other)) == 1 for other in others)


def _is_out_of_place(name: str, others: list[str], share: float) -> bool:
    """A code such as -99, or an uncommon value of another kind than all the others."""
    numbers = np.array([float(other) for other in others if is_numeric(other)])
    are_numbers = len(numbers) == len(others)
    are_flags = all(as_flag(other) is not None for other in others)
    if is_numeric(name):
        rest = numbers if len(numbers) > 1 else np.array([0.0, 1.0])
        is_odd = are_flags and as_flag(name) is None and float(name) != 2 and share < _RARE
        return is_odd or looks_like_code(float(name), rest)
    return (are_numbers or are_flags) and share < _UNCOMMON
