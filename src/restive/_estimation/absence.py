"""Why units' rows stop: a state that is an end, or having left."""

from dataclasses import replace

import numpy as np

from restive._data.log import Log
from restive._estimation.units import last_of_each
from restive._fitted.units import Units
from restive._runtime.arrays import Bools, Floats, Ints, frozen
from restive._runtime.wording import counted, listed

# Evidence, as a log of odds, that settles a question about one state: about 20 to 1.
_CONVINCING = 3.0
_IMAGINED_STOPS, _FEW_SIGHTINGS = 0.05, 5
# An absence is long if it is this many times the usual longest gap, and over a minimum.
_PATIENCE, _USUAL_SHARE, _LEAST_ABSENCE = 1.5, 0.98, 3
_FEW_REMAIN = 0.1


def find_ends(log: Log, stated: Bools) -> tuple[Bools, list[str]]:
    """[S], the further states that no unit left, and at which rows stop more often than by chance.

    The last state of a unit that is still being followed is no evidence, so each sighting is set
    against those of its period.
    """
    seen = slice(None) if log.state.min() >= 0 else np.flatnonzero(log.state >= 0)
    unit, state, period = log.unit[seen], log.state[seen], log.period[seen]
    goes_on = unit[1:] == unit[:-1]
    is_left = np.zeros(len(stated), bool)
    is_left[state[:-1][goes_on & (state[1:] != state[:-1])]] = True
    ends, doubtful = np.zeros((2, len(stated)), bool)
    if not is_left.any() or (is_left | stated).all():
        return ends, []

    stops, is_early = np.append(~goes_on, True), period < period.max()
    chances = _chances_of_stopping(period, stops, is_left[state] & is_early)
    for at in np.flatnonzero(~is_left & ~stated):
        rows = np.flatnonzero(state == at)
        early = rows[is_early[rows]]
        ends[at] = _excess(stops[early], chances[early]) > _CONVINCING + np.log(len(stated))
        doubtful[at] = len(rows) >= _FEW_SIGHTINGS and stops[rows].all() and not ends[at]
    texts = {
        "Units' rows stop at state {}, so that is taken as an end, which no unit leaves by "
        "itself. The absorbing option states the ends.": ends,
        "No unit was seen after state {}, so its moves are borrowed from the other states. If it "
        "is an end, say so with the absorbing option.": doubtful,
    }
    names = np.array(log.states.names, object)
    return ends, [text.format(listed([*names[at]])) for text, at in texts.items() if at.any()]


def _chances_of_stopping(period: Ints, stops: Bools, is_usual: Bools) -> Floats:
    """[rows], the share of the usual rows that are last, in that period or overall if higher."""
    overall = (stops[is_usual].sum() + _IMAGINED_STOPS) / (is_usual.sum() + 1)
    which = np.unique(period, return_inverse=True)[1]
    then = np.bincount(which, stops & is_usual) / (np.bincount(which, is_usual) + 1)
    return np.asarray(np.maximum(then, overall)[which])


def _excess(stops: Bools, chances: Floats) -> float:
    """The log of the likelihood ratio for a higher rate of stopping than `chances`."""
    if stops.sum() <= chances.sum():
        return 0.0
    rate = stops.mean()
    return float(np.log(np.where(stops, rate / chances, (1 - rate) / (1 - chances))).sum())


def with_leavers(units: Units, log: Log, ends: Bools, final: Bools) -> tuple[Units, list[str]]:
    """Mark those whose rows stopped long ago, and those in an end that is `final` [S].

    A unit in another of the `ends` [S], such as a failed machine, is known to be waiting there.
    """
    # A history's latest state is its last digit.
    is_seen, state = units.last_state >= 0, units.last_state % len(ends)
    has_ended, is_running = is_seen & final[state], ~(is_seen & ends[state])
    is_gone, notes = _long_absent(log, is_running)
    has_ended &= not (is_gone | has_ended).all()  # a plan needs a row, if only to say idle
    if has_ended.any():
        notes.append(
            f"Plans leave out {counted(int(has_ended.sum()), 'unit')} that reached an end."
        )
    has_left = is_gone | has_ended
    return replace(units, has_left=frozen(has_left) if has_left.any() else None), notes


def _long_absent(log: Log, among: Bools) -> tuple[Bools, list[str]]:
    lasts = last_of_each(log.unit)
    absence, nobody = log.period.max() - log.period[lasts], np.zeros(len(lasts), bool)
    # A register of actions has no row for a unit that is merely left alone.
    if absence[among].max(initial=0) <= _LEAST_ABSENCE or not (log.action == 0).any():
        return nobody, []
    firsts = np.append(0, lasts[:-1] + 1)
    seen = np.flatnonzero(log.state >= 0)
    unit, longest = log.unit[seen], np.zeros(len(lasts), np.int64)
    np.maximum.at(longest, unit[1:], np.diff(log.period[seen]) * (unit[1:] == unit[:-1]))
    usual = np.quantile(longest[longest > 0], _USUAL_SHARE, method="higher")
    limit = max(int(_PATIENCE * usual), _LEAST_ABSENCE)
    is_gone = among & (absence > np.maximum(limit, _PATIENCE * longest))
    if not is_gone.any():
        return nobody, []
    absent = f"{counted(int(is_gone.sum()), 'unit')} had no row for over {limit:,} periods"
    began_together = np.mean(log.period[firsts] == log.period.min()) > 1 - _FEW_REMAIN
    if began_together and is_gone[among].mean() > 1 - _FEW_REMAIN:
        return nobody, [
            f"{absent}. That is nearly all, as when periods count each unit's own age, so they "
            "are kept in plans. Give a roster to say who is present."
        ]
    return is_gone, [
        f"{absent}, which is long for this log. Plans take that as having left, and leave them "
        "out. A roster overrides this."
    ]
