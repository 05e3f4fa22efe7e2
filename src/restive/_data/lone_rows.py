"""A few rows whose period is at odds with all the others', as a mistyped one is."""

import numpy as np

from restive._data.columns.periods import Step
from restive._data.formats.table import Table
from restive._runtime.arrays import Ints
from restive._runtime.errors import InputError
from restive._runtime.wording import quoted

_SAMPLE = 50_000
_FAR = 8  # periods
_OUTNUMBERED = 20  # times


def refuse_far_rows(
    table: Table, period: Ints, rows: Ints, *, are_dates: bool, usual_gap: float = 1
) -> None:
    """One late row would move the planned period, and leave every other unit long unseen.

    A row is not far if a unit's `usual_gap` between visits would reach it.
    """
    far = max(_FAR, usual_gap + 1)
    sample = np.sort(period[:: len(period) // _SAMPLE + 1])
    inner = min(3 + len(sample) // 500, len(sample) - 1)
    ends = [(1, period.max(), sample[-1 - inner]), (-1, period.min(), sample[inner])]
    for sign, end, edge in ends:
        if sign * (end - edge) < far:
            continue
        values, counts = np.unique(sign * period, return_counts=True)
        before = np.append(0, counts.cumsum())
        beyond, gaps, spans = len(period) - before[1:-1], np.diff(values), values[:-1] - values[0]
        # Rows in as long a stretch before each gap. Where a log thins out, there are few.
        nearby = before[1:-1] - before[np.searchsorted(values, values[:-1] - gaps)]
        needed = np.where(are_dates & (gaps > 10 * spans), _OUTNUMBERED // 4, _OUTNUMBERED)
        is_lone = (gaps >= far) & (beyond <= _few(period)) & (nearby >= needed * beyond)
        if sign < 0:  # a unit may well have joined early
            is_lone &= gaps > 2 * spans
        for at in np.flatnonzero(is_lone)[:1]:
            nearest = _written(table, rows[np.argmax(period == sign * values[at])])
            raise _mistyped(
                table,
                rows[period == sign * values[at + 1]].min(),
                f"is {gaps[at]:,} periods {'after' if sign > 0 else 'before'} the rest of the log, "
                f"which {'ends' if sign > 0 else 'starts'} at {nearest}",
            )


def refuse_off_grid(table: Table, period: Ints, rows: Ints, distances: Ints, step: Step) -> None:
    """Among 10, 20 and 30, one 31 makes the inferred step 1, and nearly every step a gap.

    The `distances` are those between units' neighbouring rows, in periods.
    """
    usual = int(np.median(distances)) if len(distances) else 1
    if usual < 2:
        return
    phase = period % usual
    odd = rows[phase != np.median(phase)]
    if 0 < len(odd) <= min(_few(period), len(period) / _OUTNUMBERED):
        raise _mistyped(
            table,
            odd.min(),
            f"is off the spacing that the others keep, and would cut each of their steps into "
            f"{usual:,} periods of {step} (the step option prevents that)",
        )


def one_period_error(table: Table, rows: Ints, step: Step) -> InputError:
    """For a step that puts all of each unit's rows, such as these two, into one period."""
    first, second = (_written(table, row) for row in rows)
    return table.error(
        rows[1],
        f"period {second} falls in the same period of {step} as {first}, and no unit is seen in "
        "two periods. Give a shorter one with the step option.",
    )


def _few(period: Ints) -> int:
    return max(3, len(period) // 1000)


def _written(table: Table, row: int) -> str:
    return quoted(table.cells["period"].gather([row]).cast(str).item())


def _mistyped(table: Table, row: int, fault: str) -> InputError:
    return table.error(
        row, f"period {_written(table, row)} {fault}. Correct it, or remove the row."
    )
