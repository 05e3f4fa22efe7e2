"""Gaps between two observations of a unit, and the steps that they are expected to hide."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from restive._data.log import Log
from restive._estimation.units import last_of_each
from restive._kernels.markov_bridge import bridge
from restive._runtime.arrays import Bools, Floats, Ints

# A long gap tells little, but would bury the steps that were seen under those that it implies.
MOST_STEPS_PER_GAP = 32
_USUAL_GAPS = 4
# No move is impossible, so that a gap which the model cannot yet explain still corrects it.
_FLOOR = 1e-12


@dataclass(frozen=True, eq=False)
class Gaps:
    """G distinct gaps, each a list of legs. A leg is 2**level periods of one kind.

    Attributes:
        ends: [G,2], the states before and after.
        weights: [G], how many such gaps there are, with long ones counting for less.
        edges: [G+1], where each gap's legs begin.
        groups, actions, levels: Of each leg. Action A is an unknown one.
        rates: [A], the chance that an unknown action was each of the known.
    """

    ends: Ints
    weights: Floats
    edges: Ints
    groups: Ints
    actions: Ints
    levels: Ints
    rates: Floats

    @cached_property
    def lengths(self) -> Floats:
        """[G], in periods."""
        return np.add.reduceat(2.0**self.levels, self.edges[:-1])

    def pooled(self) -> "Gaps":
        return _tallied(replace(self, groups=np.zeros_like(self.groups)))

    def work(self, states: int) -> float:
        """About how many multiplications `expect` takes."""
        squarings = sum(map(len, self._squarings[1]))
        return 3.0 * states**2 * (len(self.levels) + squarings * states / 8)

    def expect(self, transitions: Floats) -> tuple[Floats, float]:
        """The expected steps [K,A,S,S] inside the gaps, and the gaps' log-likelihood."""
        states = transitions.shape[-1]
        moves = (transitions + _FLOOR) / (1 + states * _FLOOR)
        unknown = np.einsum("a,kast->kst", self.rates, moves)
        singles = np.concatenate([moves, unknown[:, None]], axis=1)
        kinds, roots, legs = self._squarings
        powers = [singles.reshape(-1, states, states)[kinds]]
        for root in roots:
            square = powers[-1][root] @ powers[-1][root]
            powers.append(square / square.sum(axis=-1, keepdims=True))
        matrices = np.concatenate(powers)
        slopes = np.zeros(matrices.shape)
        scratch = np.empty((np.diff(self.edges).max() + 1, states)), np.empty((2, states))
        log_likelihood = bridge(
            matrices, self.edges, legs, self.ends, self.weights, *scratch, slopes
        )

        # By the product rule, each square hands its slope down to both of its factors.
        by_level = np.split(slopes, np.cumsum([len(power) for power in powers[:-1]]))
        for level, root in reversed(list(enumerate(roots))):
            factor, above = powers[level][root].swapaxes(1, 2), by_level[level + 1]
            by_level[level][root] += above @ factor + factor @ above
        slope = np.zeros(singles.shape)
        slope.reshape(-1, states, states)[kinds] = by_level[0]
        return moves * (slope[:, :-1] + self.rates[:, None, None] * slope[:, -1:]), log_likelihood

    @cached_property
    def _squarings(self) -> tuple[Ints, list[Ints], Ints]:
        """The kinds that occur, which matrices of each level to square, and each leg's matrix."""
        kinds, legs = np.unique(
            self.groups * (len(self.rates) + 1) + self.actions, return_inverse=True
        )
        highest = np.zeros(len(kinds), dtype=np.int64)
        np.maximum.at(highest, legs, self.levels)
        roots, first = [], len(kinds)
        for level in range(1, int(highest.max()) + 1):
            roots.append(np.flatnonzero(highest[highest >= level - 1] >= level))
            here = self.levels == level
            legs[here] = first + (np.cumsum(highest >= level) - 1)[legs[here]]
            first += len(roots[-1])
        return kinds, roots, legs


def read_gaps(log: Log, before: Ints, after: Ints, *, is_sparse: bool) -> Gaps:
    """The gaps from each row `before` to the row `after`. A period without a row is idle."""
    actions = log.shape[1]
    gap_of = np.repeat(np.arange(len(before)), after - before)
    rows = np.arange(len(gap_of)) + (after - np.cumsum(after - before))[gap_of]
    # Each row stands for a period under its action, and then for the idle ones up to the next.
    taken, periods = np.zeros((len(rows), 2), np.int64), np.ones((len(rows), 2), np.int64)
    taken[:, 0] = np.where(log.action[rows] < 0, actions, log.action[rows])
    periods[:, 1] = log.period[rows + 1] - log.period[rows] - 1
    kept = np.flatnonzero(periods)
    gap_of, groups, action = gap_of[kept // 2], log.group[rows[kept // 2]], taken.ravel()[kept]

    runs = np.flatnonzero(_changes(gap_of) | _changes(groups) | _changes(action))
    lengths = np.add.reduceat(periods.ravel()[kept], runs)
    digits = [np.flatnonzero(lengths >> at & 1) for at in range(int(lengths.max()).bit_length())]
    run_of = np.concatenate(digits)
    order = np.argsort(run_of, kind="stable")
    legs = runs[run_of[order]]
    spans = log.period[after] - log.period[before]
    most = float(MOST_STEPS_PER_GAP)
    if is_sparse:  # the single steps say little, so only a gap of unusual length counts for less
        most = _USUAL_GAPS * float(np.median(spans[spans > most]))
    each = Gaps(
        ends=np.stack([log.state[before], log.state[after]], axis=1, dtype=np.int64),
        weights=np.minimum(1, most / spans),
        edges=np.append(np.flatnonzero(_changes(gap_of[legs])), len(legs)),
        groups=groups[legs].astype(np.int64),
        actions=action[legs],
        levels=np.repeat(np.arange(len(digits)), list(map(len, digits)))[order],
        rates=action_rates(log),
    )
    return _tallied(each)


def action_rates(log: Log) -> Floats:
    """[A], how often each action is recorded.

    One that no observation ever followed gets none, or blanks alone would give it an effect.
    """
    actions, rows = log.shape[1], np.arange(len(log.unit))
    recorded = np.bincount(log.action + 1, minlength=actions + 1)[1:].astype(np.float64)
    seen = np.flatnonzero(log.state >= 0)
    seen = seen[last_of_each(log.unit[seen])]
    last_seen = np.zeros(len(log.ids), dtype=np.int64)
    last_seen[log.unit[seen]] = seen
    followed = log.action[rows < last_seen[log.unit]]
    recorded[1:] *= np.bincount(followed + 1, minlength=actions + 1)[2:] > 0
    recorded[0] += not recorded.any()
    return np.asarray(recorded / recorded.sum())


def _changes(values: NDArray[np.integer]) -> Bools:
    return np.append(True, values[1:] != values[:-1])


def _tallied(gaps: Gaps) -> Gaps:
    """Merge equal gaps, found by a 64-bit hash that also orders them whatever the units' order."""
    sizes, firsts = np.diff(gaps.edges), gaps.edges[:-1]
    places = np.arange(len(gaps.levels)) - firsts.repeat(sizes)
    kinds = (gaps.groups * (len(gaps.rates) + 1) + gaps.actions) * 64 + gaps.levels
    paths = np.add.reduceat(_scrambled(_scrambled(places) + kinds.astype(np.uint64)), firsts)
    keys = paths + _scrambled(gaps.ends[:, 0] << 32 | gaps.ends[:, 1])
    distinct, which = np.unique(keys, return_inverse=True)
    examples = np.empty(len(distinct), dtype=np.int64)
    examples[which] = np.arange(len(which))
    edges = np.append(0, sizes[examples].cumsum())
    legs = np.arange(edges[-1]) + (firsts[examples] - edges[:-1]).repeat(sizes[examples])
    by_leg = (gaps.groups[legs], gaps.actions[legs], gaps.levels[legs])
    weights = np.bincount(which, gaps.weights).astype(np.float64)
    return Gaps(gaps.ends[examples], weights, edges, *by_leg, gaps.rates)


def _scrambled(values: NDArray[np.integer]) -> NDArray[np.uint64]:
    bits = values.astype(np.uint64) + np.uint64(1)
    for _ in range(3):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return bits
