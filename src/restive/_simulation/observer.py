"""What a policy gets to know of hidden arms in a simulation."""

import numpy as np

from restive._kernels.arrays import Floats, Ints
from restive._kernels.filtering import NOTHING
from restive._kernels.masks import Shorts
from restive._kernels.streams import Purpose, fill_uniform, stream
from restive._model.arms import Arms
from restive._model.beliefs import advance_beliefs, channel_of


class Observer:
    """Draws the first states from `start`, then the symbols, and keeps `beliefs [runs,N,S]`."""

    def __init__(
        self, arms: Arms, start: Floats, runs: int, horizon: int, seed: int, trajectories: bool
    ) -> None:
        self._channel, self._key = channel_of(arms), stream(seed, Purpose.OBSERVATION)
        self.beliefs = np.empty((runs, arms.n_arms, arms.n_states))
        self.beliefs[:] = start
        kept = (horizon + 1, horizon) if trajectories else (0, 0)
        self.belief_log = np.empty((runs, kept[0], *self.beliefs.shape[1:]))
        self.belief_log[:, :1] = self.beliefs[:, np.newaxis]
        self.symbol_log = np.empty((runs, kept[1], arms.n_arms), np.int32)
        self._types = np.resize(arms.type_of, runs * arms.n_arms)
        self._edges = np.arange(len(self._types) + 1)
        flat = self.beliefs.reshape(-1, arms.n_states)
        self.first_states = _drawn(flat, self._luck(0)).reshape(runs, -1)

    def observe(self, period: int, actions: Shorts, before: Shorts, after: Shorts) -> None:
        """Take in what `actions [runs,N]` show of the arms' move from `before` to `after`."""
        channel, taken = self._channel, actions.ravel()
        emitting = (before if channel.emits_first else after).ravel()
        shown = np.flatnonzero(channel.shows[self._types, taken])
        symbols = np.full(len(taken), NOTHING)
        chances = channel.emissions[self._types[shown], taken[shown], emitting[shown]]
        symbols[shown] = _drawn(chances, self._luck(period + 1)[shown])
        flat = self.beliefs.reshape(len(taken), -1)
        advance_beliefs(channel, self._types, self._edges, taken.astype(np.int64), symbols, flat)
        if self.symbol_log.size:
            self.symbol_log[:, period] = symbols.reshape(actions.shape)
            self.belief_log[:, period + 1] = self.beliefs

    def _luck(self, period: int) -> Floats:
        draws = np.empty(self.beliefs.shape[:2])
        fill_uniform(self._key, 0, period, draws)
        return draws.ravel()


def _drawn(chances: Floats, luck: Floats) -> Ints:
    """One outcome for each row. Rounding cannot pick one that has no chance."""
    ladder = chances.cumsum(axis=1)
    return np.asarray((ladder[:, :-1] <= (luck * ladder[:, -1])[:, np.newaxis]).sum(axis=1))
