"""A log as one sequence of steps for each unit, through its gaps to the planned period."""

from dataclasses import dataclass

import numpy as np

from restive._core.beliefs import advance_beliefs
from restive._data.log import Log
from restive._estimation.hmm.missingness import Missingness
from restive._estimation.hmm.sequences import Parameters, Sequences, step_matrices
from restive._estimation.units import last_of_each
from restive._kernels.filtering import Channel
from restive._runtime.arrays import Floats, Ints, frozen, normalised


@dataclass(frozen=True, eq=False)
class Timeline:
    """The units' sequences, and the step of them that arrives at each row of the log."""

    sequences: Sequences
    arrivals: Ints

    def beliefs(self, model: Parameters, *, by_row: bool = False) -> Floats:
        """Each unit's belief [N,S] in the planned period, or each row's once its symbol is seen."""
        sequences = self.sequences
        matrices, size = step_matrices(sequences, model)[0], model.initial.shape[-1]
        # To the filter, each group's kinds of step are the actions of a single type.
        moves = matrices.reshape(1, -1, size, size)
        signals = np.broadcast_to(model.emissions, (*moves.shape[:2], *model.emissions.shape[1:]))
        shows = frozen(np.ones(moves.shape[:2], dtype=bool))
        channel = Channel(frozen(moves), frozen(signals.copy()), frozen(~shows), shows, False)
        beliefs = np.full((len(sequences.edges) - 1, size), 1 / size)
        history = np.empty((len(sequences.kinds), size)) if by_row else None
        steps = (sequences.edges, sequences.moves, sequences.symbols)
        advance_beliefs(channel, np.zeros(len(beliefs), np.int64), *steps, beliefs, history)
        return beliefs if history is None else history[self.arrivals]


def read_timeline(log: Log, missingness: Missingness, planned: int) -> Timeline:
    """Each row leads on by its action, then by a leap for each binary digit of the gap after it."""
    actions = log.shape[1]
    entry, last = actions + 2, last_of_each(log.unit)
    is_first = np.append(True, log.unit[1:] != log.unit[:-1])
    gaps = np.roll(log.gaps(), -1)
    gaps[last] = np.maximum(planned - log.period[last] - 1, 0)
    leads_on = log.period < planned

    # An unknown action is one of two blends, by whether the symbol that it could bring was seen.
    seen = log.state >= 0
    if missingness.emitted_by == "next":
        seen = np.roll(seen & ~is_first, -1) & (gaps == 0)
    taken = np.where(log.action >= 0, log.action, actions + seen)
    taken[(log.action < 0) & (log.period == log.period.max())] = 0

    lengths = is_first + leads_on.astype(np.int64) + np.bitwise_count(gaps)
    firsts = lengths.cumsum() - lengths
    departures = firsts + is_first
    kinds = np.full(lengths.sum(), entry)
    kinds[departures[leads_on]] = taken[leads_on]
    gapped = np.flatnonzero(gaps)
    places, digits = departures[gapped] + 1, gaps[gapped]
    for level in range(int(gaps.max()).bit_length()):
        has = (digits >> level) & 1 == 1
        kinds[places[has]] = entry + level if level else 0
        places += has
    symbols = np.full(len(kinds), -1)
    symbols[departures - 1] = log.state
    edges = np.append(firsts[is_first], len(kinds))
    groups = log.group.astype(np.int64).repeat(lengths)
    blends = _blends(log, missingness)
    return Timeline(Sequences(edges, kinds, groups, symbols, blends), departures - 1)


def _blends(log: Log, missingness: Missingness) -> Floats:
    """[2,A], each action's chance if no symbol came of it, and if one did."""
    usual = normalised(np.bincount(log.action + 1, minlength=log.shape[1] + 1)[1:] + 0.0)
    blends = usual * np.stack([1 - missingness.rates, missingness.rates])
    return normalised(np.where(blends.any(axis=1, keepdims=True), blends, usual))
