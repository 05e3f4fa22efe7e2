"""What a log shows of how units move: single steps, and gaps between observations."""

from dataclasses import dataclass, replace

import numpy as np

from restive._data.log import Log
from restive._estimation.markov.gaps import MOST_STEPS_PER_GAP, Gaps, read_gaps
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.pieces import filled
from restive._runtime.wording import counted

_ENOUGH_STEPS = 30
_FEW_LONG_GAPS = 0.1


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps from one period to the very next, with both states and the action known.

    Attributes:
        counts: [K,A,S,S].
        is_step: [rows], whether one of those begins there.
        gaps: The longer stretches between two sightings, if there are any to use.
        gap_rows: [n,2], the rows before and after each.
        is_sparse: Whether long gaps hold so much of the evidence that the rest is no fair sample.
    """

    counts: Floats
    is_step: Bools
    gaps: Gaps | None
    gap_rows: Ints
    is_sparse: bool
    notes: list[str]


def read_steps(log: Log, *, use_gaps: bool) -> Steps:
    same_unit, earlier, later = log.unit[1:] == log.unit[:-1], log.period[:-1], log.period[1:]
    is_next = same_unit & filled(lambda rows: later[rows] - earlier[rows] == 1, len(later), bool)
    with_states = is_next & (log.state[:-1] >= 0) & (log.state[1:] >= 0)
    with_action = with_states & (log.action[:-1] >= 0)
    before, after = _gap_rows(log, same_unit & ~with_states)
    usable, crossed = _comparable(log, with_action, before, after)
    crossed &= use_gaps
    pairs, complete, used = (
        int(np.count_nonzero(mask)) for mask in (same_unit, with_action, usable)
    )
    causes = {
        "across a gap": int((~crossed).sum()) * (not use_gaps),
        "with an unknown action": int(with_states.sum()) - complete,
        "while not eligible": complete - used + int((~crossed).sum()) * use_gaps,
    }
    left_out = ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
    advice = _step_advice(log, same_unit, is_next)
    if not used and not crossed.any():
        lack = "no unit has a state on two rows" if pairs else "each unit has only one row"
        cause = f"left out {left_out}" if left_out else lack
        raise InputError(
            f"{log.name}: there is no step from one period to the next to learn from ({cause})."
            + (advice or " Give each unit's state and action in consecutive periods.")
        )
    states = log.shape[2]
    cells = log.cells()[:-1]
    cells *= states
    cells += log.state[1:]
    cells = cells[usable]
    counts = np.bincount(cells, minlength=int(np.prod(log.shape)) * states).astype(np.float64)
    before, after = before[crossed], after[crossed]
    counts = counts.reshape(*log.shape, states)
    is_sparse = _is_sparse(log, counts, before, after)
    gaps = read_gaps(log, before, after, is_sparse=is_sparse) if len(before) else None
    notes = []
    if gaps or left_out:
        across = f" and {len(before):,} across a gap" * bool(gaps)
        omitted = f", and left out {left_out}" * bool(left_out)
        notes.append(f"Counted {counted(used, 'single step')}{across}{omitted}.{advice}")
    if gaps:
        notes += _gap_notes(log, before, after, gaps, used)
    gap_rows = np.column_stack([before, after])
    return Steps(counts, np.append(usable, False), gaps, gap_rows, is_sparse, notes)


def _is_sparse(log: Log, counts: Floats, before: Ints, after: Ints) -> bool:
    is_long = log.period[after] - log.period[before] > MOST_STEPS_PER_GAP
    has_moved, singles = log.state[before] != log.state[after], counts.sum()
    other_moves = singles - np.einsum("kass->", counts) + (has_moved & ~is_long).sum()
    are_common = len(before) > singles and is_long.sum() > _FEW_LONG_GAPS * (len(before) + singles)
    return bool(are_common or (has_moved & is_long).sum() > other_moves)


def _gap_rows(log: Log, broken: Bools) -> tuple[Ints, Ints]:
    """The rows of each two successive observations of a unit that are not one period apart."""
    seen = np.flatnonzero(log.state >= 0) if broken.any() else np.empty(0, dtype=np.int64)
    before, after = seen[:-1], seen[1:]
    is_gap = broken[before] & (log.unit[before] == log.unit[after])
    return before[is_gap], after[is_gap]


def _comparable(log: Log, steps: Bools, before: Ints, after: Ints) -> tuple[Bools, Bools]:
    """Ineligible units may fare differently, and would make idling look unlike acting for that.

    So their idle steps are left out, and gaps that hold one, from each state in which eligible
    units have enough.
    """
    if log.eligible is None:
        return steps, np.ones(len(before), dtype=bool)
    idle = log.action[:-1] == 0
    barred = idle & (log.eligible[:-1] == 0)
    so_far = np.append(0, barred.cumsum())
    is_clear = so_far[after] == so_far[before]
    others = steps & idle & ~barred
    others[before[is_clear & idle[before]]] = True
    enough = np.bincount(log.state[:-1][others], minlength=log.shape[2]) >= _ENOUGH_STEPS
    return steps & ~(barred & enough[log.state[:-1]]), is_clear | ~enough[log.state[before]]


def _step_advice(log: Log, same_unit: Bools, is_next: Bools) -> str:
    if np.count_nonzero(is_next) >= np.count_nonzero(same_unit) / 4:
        return ""
    spacing = np.diff(log.period)[same_unit]
    usual = replace(log.step, length=int(np.sort(spacing)[len(spacing) // 2]) * log.step.length)
    return (
        f" One period is {log.step}, but a unit's rows are typically {usual} apart: "
        "if that is one period, say so with the step option."
    )


def _gap_notes(log: Log, before: Ints, after: Ints, gaps: Gaps, single_steps: int) -> list[str]:
    lengths = log.period[after] - log.period[before]
    shortest, longest = int(lengths.min()), int(lengths.max())
    span = f"{shortest:,} to " * (shortest < longest) + f"{longest:,} periods"
    taken = ["a period without a row as idle"] * bool((lengths > after - before).any())
    if (gaps.actions == log.shape[1]).any():
        taken.append("a blank action as any, as often as it is recorded elsewhere")
    taking = f", taking {' and '.join(taken)}" * bool(taken)
    notes = [f"The states inside gaps of {span} were inferred{taking}."]
    if not single_steps:
        notes.append(
            "No unit was seen in two periods in a row, so the moves of a single period are not "
            "identified: other models explain the gaps as well, such as one in which units leave "
            "and come back unseen. The fit leans toward staying put."
        )
    return notes
