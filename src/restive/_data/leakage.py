"""Signs that a feature was measured after the action, which is known as target leakage.

An honest feature may predict both the action and the outcome, and no test can tell that from a
weak leak. So these look only for ties that are too tight for anything known beforehand.
"""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from restive._data.log import Log
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.wording import quoted

_SAMPLED_ROWS = 10_000
_SAMPLED_UNITS = 500
_ENOUGH = 30  # rows or units, below which a tight tie could be chance
_ALMOST_NEVER = 0.01
_OFTEN = 0.3
_MOST_OF_THE_VARIANCE = 0.5
_ALL_BUT_EQUAL = 0.97  # also a share of the variance
_FEW_STATES = 8


class LeakCheck:
    """Compares features with a sample of a log's actions and outcomes."""

    def __init__(self, log: Log, starts: Ints) -> None:
        """`starts` has each unit's first row."""
        self._log, self._starts = log, starts

    def notes(self, name: str, values: Floats, is_category: bool, varies: bool) -> list[str]:
        if varies:
            sign = self._tie_to_action(values) or self._tie_to_next_state(values, is_category)
        else:
            sign = None if is_category else self._tie_to_totals(values)
        note = (
            f"Feature {quoted(name)} looks measured after the action: {sign}. If so, it distorts "
            "the effects. Leave it out, or give the value that was known before the action."
        )
        return [note] * bool(sign)

    @cached_property
    def _rows(self) -> Ints:
        """Some rows with a known action, which follow their unit's row for the period before."""
        log = self._log
        rows = _some(len(log.unit) - 1, _SAMPLED_ROWS) + 1
        return rows[self._follows(rows) & (log.action[rows] >= 0)]

    def _follows(self, rows: Ints) -> Bools:
        unit, period = self._log.unit, self._log.period
        return np.asarray((unit[rows] == unit[rows - 1]) & (period[rows] == period[rows - 1] + 1))

    def _tie_to_action(self, values: Floats) -> str | None:
        """A score that staff choose by also moves while a unit is left alone. A record does not."""
        rows = self._rows[self._log.action[self._rows - 1] == 0]
        acted = self._log.action[rows] > 0
        if min(acted.sum(), (~acted).sum()) < _ENOUGH:
            return None
        now, before = (np.nan_to_num(values[at], nan=np.inf) for at in (rows, rows - 1))
        changed = now != before
        if changed[~acted].mean() <= _ALMOST_NEVER and changed[acted].mean() >= _OFTEN:
            return "it changes on rows with an action, and hardly ever while a unit is left alone"
        is_usual = now == np.sort(now[acted])[acted.sum() // 2]
        is_mark = max((~is_usual[acted]).mean(), is_usual[~acted].mean()) <= _ALMOST_NEVER
        return "it has one value on rows with an action, and others elsewhere" if is_mark else None

    def _tie_to_next_state(self, values: Floats, is_category: bool) -> str | None:
        """A lasting trait foretells the next state just as well from the row before."""
        log = self._log
        rows = self._rows[self._rows + 1 < len(log.unit)]
        is_step = self._follows(rows + 1) & (log.state[rows] >= 0) & (log.state[rows + 1] >= 0)
        rows = rows[is_step & ~np.isnan(values[rows] + values[rows - 1])]
        states = len(log.states.names)
        start = log.action[rows].astype(np.int64) * states + log.state[rows]
        cells = _numbered(start), _numbered(start * states + log.state[rows + 1])
        if len(rows) - cells[1].max(initial=0) < 3 * _ENOUGH:
            return None

        def explained(sample: Floats) -> float:
            """The next state's partial R squared, given the state and the action."""
            coded = _numbered(sample) if is_category else pl.Series(sample).rank().to_numpy()
            without, given = (_variance_within(each, coded, is_category) for each in cells)
            return 1 - given / without if without > 1e-9 else 0.0

        share = explained(values[rows])
        if share < _MOST_OF_THE_VARIANCE or explained(values[rows - 1]) > share / 2:
            return None
        return "it all but gives away the next period's state, as its earlier values do not"

    @cached_property
    def _totals(self) -> tuple[Ints, dict[str, Floats]]:
        """Some units, and summaries [units, any] of their rows, under what a note calls them."""
        log, starts = self._log, self._starts
        units = _some(len(starts), _SAMPLED_UNITS)
        lengths = np.diff(starts, append=len(log.unit))[units]
        firsts = lengths.cumsum() - lengths
        rows = np.arange(lengths.sum()) + (starts[units] - firsts).repeat(lengths)

        def total(by_row: NDArray[Any]) -> Floats:
            return np.add.reduceat(by_row.reshape(len(rows), -1), firsts, dtype=np.float64)

        def mean(by_row: NDArray[Any], known: Bools) -> Floats:
            return total(by_row) / np.maximum(total(known), 1)

        action, state, states = log.action[rows], log.state[rows], len(log.states.names)
        # Any mean of rewards by state is a weighted sum of the shares of the states.
        outcome = state[:, np.newaxis] == np.arange(states) if states <= _FEW_STATES else state
        summaries = {
            "number of actions": total(action > 0),
            "share of periods with an action": mean(action > 0, action >= 0),
            "mean outcome": mean(np.maximum(outcome, 0), state >= 0),
        }
        if log.reward is not None:
            reward = log.reward[rows]
            summaries["mean reward"] = mean(np.nan_to_num(reward), ~np.isnan(reward))
        return units, summaries

    def _tie_to_totals(self, values: Floats) -> str | None:
        units, summaries = self._totals
        known = ~np.isnan(values[units])
        sample = values[units][known]
        # One or two odd units would fit whatever else is odd about them.
        if len(sample) < _ENOUGH or (sample != np.median(sample)).sum() < _ENOUGH / 3:
            return None
        sample = sample - sample.mean()
        for name, summary in summaries.items():
            centred = summary[known] - summary[known].mean(axis=0)
            residual = sample - centred @ np.linalg.lstsq(centred, sample, rcond=1e-9)[0]
            if residual @ residual <= (1 - _ALL_BUT_EQUAL) * (sample @ sample):
                return f"it all but equals each unit's {name} in the log"
        return None


def _some(count: int, most: int) -> Ints:
    """Sorted positions. A regular stride could meet every unit in the same period."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def _numbered(keys: NDArray[Any]) -> Ints:
    return np.unique(keys, return_inverse=True)[1]


def _variance_within(cells: Ints, values: NDArray[Any], is_category: bool) -> float:
    """The pooled variance of numbers, or the sum of those of the indicators of categories."""
    sizes = np.bincount(cells)
    if is_category:
        pairs = _numbered(cells * (values.max() + 1) + values)
        squares = (1 - np.bincount(pairs)[pairs] / sizes[cells]).sum()
    else:
        squares = np.square(values - (np.bincount(cells, values) / sizes)[cells]).sum()
    return float(squares / (len(cells) - len(sizes)))
