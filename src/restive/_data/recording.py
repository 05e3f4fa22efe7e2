"""The span of periods in which events were recorded. Outside it, silence shows nothing."""

import numpy as np

from restive._data.columns.dates import Moments
from restive._data.columns.periods import Step
from restive._runtime.arrays import Bools, Ints

_TELLING = 10  # so many events, where they are expected, do not fail to happen by chance


def recorded_span(
    moments: Moments, is_record: Bools, step: Step, *, are_counted: bool
) -> tuple[int, int, list[str]]:
    """The first and last such period, and notes. The rows that are no record hold only actions."""
    every = step.periods(moments.values)
    earliest, latest = int(every.min()), int(every.max())
    if not is_record.any():
        return earliest, latest + 1, []
    times, period = moments.values[is_record], every[is_record]
    first, last = int(period.min()), int(period.max())
    notes = []
    if are_counted:
        phase = times - step.starts(period)
        left = step.starts(period + 1) - 1 - times
        ends = (("starts", first, phase, times.min()), ("ends", last, left, times.max()))
        is_short = [_is_cut_short(period, at, margin) for _, at, margin, _ in ends]
        notes = [
            f"The record of events {verb} on {moments.written(int(time))}, partway through a "
            "period, so that period has no counts."
            for (verb, _, _, time), short in zip(ends, is_short, strict=True)
            if short
        ]
        if not is_short[1] and moments.style in ("day", "number") and left[times.argmax()]:
            notes.append(
                f"The last event is on {moments.written(int(times.max()))}, before its period "
                "ends. If the log stops there, that period's counts are too low: export whole "
                "periods."
            )
    elif len(times) * (latest - last) < _TELLING * (last - first + 1):
        return earliest, latest + 1, []  # a value may well go unchanged for a while
    else:
        is_short = [False, False]
    if earliest < first or last < latest:
        start, end = (moments.written(int(time)) for time in (times.min(), times.max()))
        notes.append(
            f"The first event is on {start} and the last on {end}. Periods outside that span "
            "have only actions, and no state."
        )
    return first + is_short[0], last - is_short[1], notes


def _is_cut_short(period: Ints, at: int, margin: Ints) -> bool:
    """Whether other periods have many events nearer their edge than any of this one's."""
    nearer = np.count_nonzero(margin < margin[period == at].min())
    others = int(np.ptp(period))
    return bool(others > 1 and nearer >= _TELLING * others)
