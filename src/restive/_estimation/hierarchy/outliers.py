"""Periods whose moves are unlike those on either side, as when every state is reset at once.

A term of time tilts the usual rows. It cannot reach moves that are all but forced, and in trying it
would take a shock at the log's end for a trend. So the steps of such a period are left out.
"""

from dataclasses import replace

import numpy as np

from restive._estimation.hierarchy.panel import Panel
from restive._fitted.mixed.population import Population
from restive._kernels.mixed.points import RESPONSE
from restive._runtime.arrays import Bools, Floats, Ints, normalised

# An outlier jumps by this much of one step's standard deviation, and by this many times both its
# standard error and the usual change between periods.
_LEAST_JUMP, _TIMES_USUAL = 0.5, 5.0
_FEWEST_PERIODS, _FEWEST_STEPS = 5, 30


def outlying_periods(panel: Panel, alike: Population) -> Ints:
    """Those in which the moves' level or stickiness leaps, and then returns if the log goes on."""
    rows = np.flatnonzero(panel.is_step)
    cell = alike.cells[panel.state[rows], panel.state[rows + 1]]
    rows, cell = rows[cell >= 0], cell[cell >= 0]
    periods, when = np.unique(panel.period[rows], return_inverse=True)
    if len(periods) < _FEWEST_PERIODS:
        return periods[:0]
    state, action, patterns = panel.state[rows], panel.action[rows], alike.patterns[..., :RESPONSE]
    expected = np.einsum("gsam,samp->gsap", alike.base, patterns)
    surprises = patterns[state, action, cell] - expected[panel.group[rows], state, action]
    is_outlying = _passing_leaps(surprises, when)

    # A period that holds most of what is known of an action cannot be spared.
    taken = np.zeros((len(periods), alike.base.shape[2]))
    np.add.at(taken, (when, action), 1)
    is_needed = 2 * taken[is_outlying].sum(axis=0) > taken.sum(axis=0)
    return np.asarray(periods[is_outlying & ~taken[:, is_needed].any(axis=1)])


def _passing_leaps(surprises: Floats, when: Ints) -> Bools:
    """[periods], from the steps' `surprises` [n,2].

    The first period has none, since units may start from anywhere and then settle.
    """
    steps = np.bincount(when)
    means, squares = (
        np.array([np.bincount(when, each) / steps for each in values.T])
        for values in (surprises, surprises**2)
    )
    overall = surprises.var(axis=0)[:, None]
    noise = np.maximum(squares - means**2, overall) / steps
    usual = np.median(np.abs(np.diff(means)), axis=1, keepdims=True)

    def differ(lag: int) -> Bools:
        errors = np.sqrt(noise[:, lag:] + noise[:, :-lag])
        least = np.maximum(_LEAST_JUMP * overall**0.5, _TIMES_USUAL * np.maximum(errors, usual))
        return np.asarray((np.abs(means[:, lag:] - means[:, :-lag]) > least + 1e-9).any(axis=0))

    leaps = differ(1)
    # Nothing follows the last period, so it must break a calm.
    passes = np.append(leaps[1:] & ~differ(2), not leaps[-2])
    return np.asarray(np.append(False, leaps & passes) & (steps >= _FEWEST_STEPS))


def without_periods(panel: Panel, alike: Population, periods: Ints) -> tuple[Panel, Population]:
    """The panel less the moves that span these `periods`, and the groups' rows less their steps."""
    first, last = periods.searchsorted(panel.period[panel.stretches]).T
    kept = replace(
        panel,
        is_step=panel.is_step & ~np.isin(panel.period, periods),
        stretches=panel.stretches[first == last],
    )
    # Half a step keeps a move possible that only those periods showed.
    before, after = (each.evidence(alike).counts.sum(0, float) + 0.5 for each in (panel, kept))
    return kept, replace(alike, base=normalised(alike.base * after / before))
