"""Passes over a log's rows: counting each unit's steps, and summing up its recent past."""

import math
from typing import Any

from numpy.typing import NDArray

from restive._kernels.compiling import kernel
from restive._runtime.arrays import Bools, Floats, Ints

Array = NDArray[Any]


@kernel
def count_cells(
    starts: Ints,
    is_step: Bools,
    states: Array,
    actions: Array,
    cell_table: Ints,
    drifts: Array,
    counts: Array,
    sums: Array,
    start: int,
    stop: int,
) -> None:
    """Add the steps of these spells to `counts` [spells,S,A,M], and their `drifts` to `sums`."""
    for spell in range(start, stop):
        for row in range(starts[spell], starts[spell + 1]):
            cell = cell_table[states[row], states[row + 1]] if is_step[row] else -1
            if cell >= 0:
                counts[spell, states[row], actions[row], cell] += 1
                for channel in range(sums.shape[-1]):
                    sums[spell, states[row], actions[row], channel] += drifts[row, channel]


@kernel
def summarise_pasts(
    edges: Ints,
    periods: Ints,
    states: Array,
    actions: Array,
    worth: Floats,
    keep: float,
    planned: int,
    pasts: Floats,
    start: int,
    stop: int,
) -> None:
    """`pasts` [2,rows+N] gets what is known before each row, then each unit's planned period.

    That is the periods since an action, NaN if there was none; and how far the `worth` of the
    earlier states lately lay above their mean, with each counting `keep` of the next.
    """
    for unit in range(start, stop):
        acted, has_acted = 0, False
        total = count = recent = weight = 0.0
        for row in range(edges[unit], edges[unit + 1] + 1):
            is_last = row == edges[unit + 1] or periods[row] == planned
            place = edges[-1] + unit if is_last else row
            since = (planned if is_last else periods[row]) - acted
            pasts[0, place] = since if has_acted else math.nan
            pasts[1, place] = recent / weight - total / count if count else 0.0
            if is_last:
                for later in range(row, edges[unit + 1]):
                    pasts[0, later], pasts[1, later] = pasts[0, place], pasts[1, place]
                break
            if actions[row] > 0:
                acted, has_acted = periods[row], True
            if states[row] >= 0:
                total, count = total + worth[states[row]], count + 1
                recent, weight = keep * recent + worth[states[row]], keep * weight + 1
