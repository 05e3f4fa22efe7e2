"""What a policy gets to know of hidden arms in a simulation."""

from typing import Any

import numpy as np

from restive._core.arms import Arms
from restive._core.beliefs import advance_beliefs, channel_of
from restive._kernels.emissions import draw_states, draw_symbols
from restive._kernels.simd.masks import Shorts
from restive._runtime.arrays import Floats


class Observer:
    """Draws the first states from `start`, then the symbols, and keeps `beliefs [runs,N,S]`."""

    def __init__(self, arms: Arms, start: Floats, runs: int, logged: int, key: Any) -> None:
        """`logged` is the number of periods to keep, which may be 0."""
        self._channel, self._key = channel_of(arms), key
        self.beliefs = np.empty((runs, arms.n_arms, arms.n_states))
        self.beliefs[:] = start
        self.belief_log = np.empty((runs, logged and logged + 1, *self.beliefs.shape[1:]))
        self.belief_log[:, :1] = self.beliefs[:, np.newaxis]
        self.symbol_log = np.empty((runs, logged, arms.n_arms), np.int32)
        self._types = np.resize(arms.type_of, runs * arms.n_arms)
        self._edges = np.arange(len(self._types) + 1)
        self.symbols = np.empty((runs, arms.n_arms), np.int64)
        self.first_states = np.empty((runs, arms.n_arms), np.int32)
        draw_states(self._key, self.beliefs, self.first_states)

    def observe(self, period: int, actions: Shorts, before: Shorts, after: Shorts) -> None:
        """Take in what `actions [runs,N]` show of the arms' move from `before` to `after`."""
        channel, symbols, taken = self._channel, self.symbols, actions.astype(np.int64)
        emitting = before if channel.emits_first else after
        draw_symbols(channel, self._key, period, self._types, taken, emitting, symbols)
        steps = (self._types, self._edges, taken.ravel(), symbols.ravel())
        advance_beliefs(channel, *steps, self.beliefs.reshape(taken.size, -1))
        if self.symbol_log.size:
            self.symbol_log[:, period], self.belief_log[:, period + 1] = symbols, self.beliefs
