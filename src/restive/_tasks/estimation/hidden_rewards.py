"""What a hidden state is worth, from a log's reward column."""

import numpy as np

from restive._kernels.arrays import Floats, Ints
from restive._tasks.estimation.rewards import estimate_rewards
from restive._tasks.logs.log import Log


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
    left = _centred(reward[rows], cells)
    # One imagined row holds the slopes at zero where the beliefs hardly vary.
    by_state = np.linalg.solve(spread.T @ spread + np.eye(len(signals)), spread.T @ left)

    rest = reward - beliefs @ by_state
    by_symbol, notes = estimate_rewards(log, np.where(log.state >= 0, rest, np.nan))
    rewards = by_symbol @ signals.T + by_state
    # Rows without a symbol may be all that shows the level of an action's reward.
    blank = rows[~seen]
    expected = (rewards[log.group[blank], log.action[blank]] * beliefs[blank]).sum(axis=1)
    excess = np.bincount(log.action[blank], reward[blank] - expected, actions)
    level = excess / np.maximum(np.bincount(log.action[rows], minlength=actions), 1)
    return rewards + level[:, np.newaxis], notes


def _centred(values: Floats, cells: Ints) -> Floats:
    means = np.bincount(cells, values) / np.maximum(np.bincount(cells), 1)
    return np.asarray(values - means[cells])
