"""When a log's symbols are seen: always, with an action, after one, or now and then."""

from dataclasses import dataclass

import numpy as np

from restive._core.arms import Emitter
from restive._data.log import Log
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.wording import quoted

NOTHING_SEEN = "(nothing seen)"
# A gap this many times the usual spacing is an absence, and says little of how often one looks.
_LONGEST_GAP = 50
_CONVINCING = 3.0  # as a log of odds


@dataclass(frozen=True, eq=False)
class Missingness:
    """`rates` [A] is each action's chance of a symbol, in its own period or in the next."""

    emitted_by: Emitter
    rates: Floats

    @property
    def is_intermittent(self) -> bool:
        return bool(((self.rates > 0) & (self.rates < 1)).any())

    def emissions(self, signals: Floats) -> Floats:
        """[A,S,Y], from each state's `signals` [S,Y]. Any extra symbol is for a blank."""
        rates = self.rates[:, np.newaxis, np.newaxis]
        if not self.is_intermittent:
            return rates * signals
        nothing = np.where(rates > 0, 1 - rates, 0).repeat(len(signals), axis=1)
        return np.concatenate([rates * signals, nothing], axis=-1)

    def notes(self, actions: tuple[str, ...]) -> list[str]:
        if (self.rates == 1).all():
            return []
        when = "of" if self.emitted_by == "current" else "after"
        shares = ", ".join(
            f"{_how_often(rate)} for {quoted(name)}"
            for name, rate in zip(actions, self.rates, strict=True)
        )
        pattern = f"in the period {when} an action: {shares}"
        if np.ptp(self.rates) == 0:
            pattern = _how_often(self.rates[0])
        blank = f" A blank is the symbol {quoted(NOTHING_SEEN)}, as likely in every state."
        return [f"Symbols are seen {pattern}.{blank * self.is_intermittent}"]


def read_missingness(log: Log) -> Missingness:
    """Tie the symbols to the action that better predicts which are blank.

    A unit's first row is left out, since a symbol there may come from its enrolment.
    """
    seen, gaps, latest = log.state >= 0, log.gaps(), log.period == log.period.max()
    follows = np.append(False, log.unit[1:] == log.unit[:-1])
    counted = follows & ~(latest & ~seen[latest].any())  # the latest may be yet to be filled in
    absent = np.minimum(gaps, _LONGEST_GAP * (1 + np.median(gaps[follows]))).sum()

    # A gap is idle and blank. Its first period follows a row's action, and a row follows its last.
    own = log.action.astype(np.int64)
    before, into_gap = np.where(gaps > 0, 0, np.roll(own, 1)), np.roll(own, 1)[gaps > 0]

    def tallies(rows: Bools) -> tuple[Floats, Floats]:
        now, after = (_tally(taken[rows], seen[rows], log) for taken in (own, before))
        now[0, 0] += absent
        after[0, 0] += absent - len(into_gap)
        after += _tally(into_gap, np.zeros(len(into_gap), dtype=bool), log)
        return now, after

    now, after = tallies(counted & (own >= 0) & (before >= 0))
    # If idle units are often seen too, it may be the symbol that prompts the action.
    on_request = _rates(now)[0] < _rates(now).max() / 3
    is_current = on_request and _log_loss(now) < _log_loss(after)
    now, after = tallies(counted)
    return Missingness("current", _rates(now)) if is_current else Missingness("next", _rates(after))


def _tally(actions: Ints, seen: Bools, log: Log) -> Floats:
    """[A,2], the periods without and with a symbol, for each known action."""
    cells = np.bincount(2 * (actions + 1) + seen, minlength=2 * log.shape[1] + 2)
    return cells[2:].reshape(-1, 2).astype(np.float64)


def _rates(tally: Floats) -> Floats:
    """Actions share idling's rate unless they clearly differ, so that noise is not worth buying."""
    pairs = [tally[[0, action]] for action in range(len(tally))]
    evidence = [_log_loss(pair.sum(axis=0, keepdims=True)) - _log_loss(pair) for pair in pairs]
    alike = np.array(evidence) < _CONVINCING
    shared = np.where(alike[:, np.newaxis], tally[alike].sum(axis=0), tally)
    return np.asarray(shared[:, 1] / np.maximum(shared.sum(axis=1), 1))


def _log_loss(tally: Floats) -> float:
    """Minus the log-likelihood of the blanks, if each action has its own rate."""
    shares = np.maximum(tally, 1) / np.maximum(tally.sum(axis=1, keepdims=True), 1)
    return float(-(tally * np.log(shares)).sum())


def _how_often(rate: float) -> str:
    if rate in (0, 1):
        return "always" if rate else "never"
    return f"{min(max(100 * rate, 0.1), 99.9):.3g}% of the time"
