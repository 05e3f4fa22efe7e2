"""What a hidden state is worth, from a log's reward column."""

import numpy as np

from restive._data.log import Log
from restive._estimation.markov.panel import Panel
from restive._estimation.markov.panel_means import PanelMeans
from restive._estimation.markov.rewards import estimate_rewards
from restive._runtime.arrays import Floats, Ints
from restive._runtime.wording import listed

# Chance alone explains one unit of noise for each slope, and often twice that.
_NOISE_MARGIN = 3.0


def estimate_hidden_rewards(
    log: Log, reward: Floats, beliefs: Floats, signals: Floats
) -> tuple[Floats, list[str]]:
    """[K,A,S] and notes, given each row's belief [rows,S] and each state's `signals` [S,Y].

    A reward may follow the symbol or the state behind it, and means by symbol would blur the
    second kind. So it is fitted as a part for the symbol plus a part for the state. A reward's
    mean, given a belief, is linear in that belief, so the states' parts are regression slopes.
    """
    rows = np.flatnonzero(~np.isnan(reward) & (log.action >= 0))
    seen = log.state[rows] >= 0
    _, actions, symbols = log.shape
    cells = (log.group[rows].astype(np.int64) * actions + log.action[rows]) * (symbols + 1)
    cells += log.state[rows] + 1
    spread = np.stack([_centred(column, cells) for column in beliefs[rows].T], axis=1)
    usual, net = _usual_slopes(log, rows, cells, beliefs[rows], spread, reward[rows])
    left = _centred(net, cells)
    by_state = usual + _departures(log, rows[seen], spread[seen], (left - spread @ usual)[seen])

    rest = reward - (by_state[log.group, np.maximum(log.action, 0)] * beliefs).sum(axis=1)
    by_symbol, _ = estimate_rewards(log, np.where(log.state >= 0, rest, np.nan))
    rewards = by_symbol @ signals.T + by_state

    # Rows without a symbol may be all that shows an action's reward.
    blank = rows[~seen]
    taken = log.action[blank]
    excess = net[~seen] - (rewards[log.group[blank], taken] * beliefs[blank]).sum(axis=1)
    blanks, recorded = (np.bincount(log.action[each], minlength=actions) for each in (blank, rows))
    level = np.bincount(taken, excess, actions) / np.maximum(blanks, 1)
    change = level[:, np.newaxis] + _departures(log, blank, beliefs[blank], excess - level[taken])
    rewards += change * (blanks / np.maximum(recorded, 1))[:, np.newaxis]

    lacking = [log.actions.names[action] for action in np.flatnonzero(recorded == 0)]
    if not lacking:
        return rewards, []
    return rewards, [
        f"The reward column has no value for action {listed(lacking)}, so each state's reward "
        "under the other actions was used."
    ]


def _usual_slopes(
    log: Log, rows: Ints, cells: Ints, beliefs: Floats, spread: Floats, reward: Floats
) -> tuple[Floats, Floats]:
    """[S], the slopes that all `rows` share, and their rewards net of unit and period effects."""
    # One imagined row holds the slopes at zero where the beliefs hardly vary.
    imagined = np.eye(beliefs.shape[1])
    plain = np.linalg.solve(spread.T @ spread + imagined, spread.T @ _centred(reward, cells))
    plain = plain.astype(np.float64)
    if not len(rows):
        return plain, reward
    panel = Panel(log.unit[rows].astype(np.int64), log.period[rows])
    groups, actions, symbols = log.shape

    def fitted(values: Floats) -> PanelMeans:
        return PanelMeans(panel, cells, (groups, actions, symbols + 1), values)

    if not fitted(reward - beliefs @ plain).has_effects:
        return plain, reward
    # Beliefs go with the unit effect, so the slopes too come from deviations within units.
    within = np.stack([fitted(column).residuals() for column in beliefs.T], axis=1)
    instruments = panel.whole.instruments(within.T)
    moments = instruments @ (fitted(reward).residuals() - within @ plain)
    slopes = plain + np.linalg.lstsq(instruments @ within + imagined, moments, rcond=None)[0]
    rest = fitted(reward - beliefs @ slopes)
    return slopes, beliefs @ slopes + rest.means.take(cells) + _centred(rest.residuals(), cells)


def _centred(values: Floats, cells: Ints) -> Floats:
    means = np.bincount(cells, values) / np.maximum(np.bincount(cells), 1)
    return np.asarray(values - means[cells])


def _departures(log: Log, rows: Ints, beliefs: Floats, left: Floats) -> Floats:
    """[K,A,S], slopes for what is `left` on `rows`: of each action, each group, then each pair."""
    groups, actions, _ = log.shape
    group, action = np.indices((groups, actions))
    total = np.zeros((groups, actions, beliefs.shape[1]))
    for kind_of in (action, group, group * actions + action)[: 3 if groups > 1 else 1]:
        kinds = kind_of[log.group[rows], log.action[rows]]
        slopes = _shrunk_slopes(beliefs, left, kinds, kind_of.max() + 1)
        total += slopes[kind_of]
        left = left - (slopes[kinds] * beliefs).sum(axis=1)
    return total


def _shrunk_slopes(beliefs: Floats, values: Floats, kinds: Ints, count: int) -> Floats:
    """[count,S]. Random effects: each kind keeps the part of its slopes that is not noise."""

    def sums(weights: Floats) -> Floats:
        return np.stack([np.bincount(kinds, weights * each, count) for each in beliefs.T], axis=-1)

    products, moments = np.stack([sums(each) for each in beliefs.T], axis=1), sums(values)

    def slopes(imagined: float) -> Floats:
        held = products + imagined * np.eye(beliefs.shape[1])
        return np.asarray(np.linalg.solve(held, moments[..., np.newaxis])[..., 0])

    extents = np.linalg.eigvalsh(products)
    fitted, explained = (extents / (extents + 1)).sum(), (slopes(1) * moments).sum()
    noise = max(values @ values - explained, 0) / max(len(values) - fitted, 1)
    if (signal := explained - _NOISE_MARGIN * fitted * noise) <= 0:
        return np.zeros(moments.shape)
    return slopes(1 + extents.sum() * (noise / signal))
