"""Which visit speaks for a period in which a unit was seen more than once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from restive._data.formats.table import Codes
from restive._runtime.arrays import Bools, Ints
from restive._runtime.wording import counted

# For each role, codes with -1 for a blank, or numbers with NaN.
Facts = dict[str, NDArray[Any]]


def is_known(values: NDArray[Any]) -> Bools:
    return ~np.isnan(values) if values.dtype.kind == "f" else values >= 0


def run_starts(unit: Codes, time: Ints) -> Ints:
    """Where each run of rows with the same unit and time begins."""
    return np.flatnonzero(np.append(True, (unit[1:] != unit[:-1]) | (time[1:] != time[:-1])))


def merged_runs(values: NDArray[Any], starts: Ints) -> tuple[NDArray[Any], Bools]:
    """One value for each run, in which a blank yields, and the rows that differ from theirs."""
    merged: NDArray[Any] = np.fmax.reduceat(values, starts)
    lengths = np.diff(starts, append=len(values))
    return merged, is_known(values) & (values != merged.repeat(lengths))


def reconciled(
    unit: Codes, period: Ints, facts: Facts, *, states_follow: bool
) -> tuple[Bools, Facts, list[str]]:
    """Which visits count for the next period, and the facts with those overruled left blank.

    Where a period's visits disagree, the latest state up to its first action counts. A later state
    is the outcome, and stands for the next period if that has no visit. If `states_follow` their
    actions, the latest counts.
    """
    starts = run_starts(unit, period)
    lengths, places = np.diff(starts, append=len(unit)), np.arange(len(unit))
    differs = np.any([merged_runs(values, starts)[1] for values in facts.values()], axis=0)
    disagrees = np.logical_or.reduceat(differs, starts)
    is_disputed = disagrees.repeat(lengths)
    if not disagrees.any():
        return is_disputed, facts, []

    def latest(among: Bools) -> Ints:
        return np.maximum.reduceat(np.where(among, places, -1), starts).repeat(lengths)

    acts = facts["action"] > 0
    first_action = np.minimum.reduceat(np.where(acts, places, len(unit)), starts).repeat(lengths)
    is_after = is_disputed & (places > first_action) & (not states_follow)
    is_followed = np.append((unit[1:] == unit[:-1]) & (np.diff(period) == 1), False)
    is_followed = np.logical_or.reduceat(is_followed, starts).repeat(lengths)
    outcome = latest(is_after & is_known(facts["state"]))
    is_moved = (outcome >= 0) & (places >= outcome) & ~is_followed

    kept = {}
    for role, values in facts.items():
        is_usable = is_known(values) & ~is_moved
        if role in ("state", "action", "reward"):
            is_usable &= ~is_after
        counts = ~is_disputed | (places == latest(is_usable))
        counts |= places == latest(is_moved & is_known(values))
        kept[role] = np.where(counts, values, np.nan if values.dtype.kind == "f" else -1)
    # Nothing has been decided yet for a period that only an outcome has opened.
    kept["action"][is_moved & (period == period.max()) & ~acts] = -1
    note = (
        f"Visits that differ share a period {counted(int(disagrees.sum()), 'time')}. The latest "
        f"state{' before any action' * (not states_follow)} counts there. A shorter step keeps "
        "more visits apart."
    )
    return is_moved, kept, [note]
