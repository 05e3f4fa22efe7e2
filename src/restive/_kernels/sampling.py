"""Drawing the next state by inverting its distribution function, sixteen states at a time.

A row's cumulative sums are cut to their top 32 bits. These settle all but about S in 2**32 draws,
and the rest go to the probabilities themselves, so that nothing rare is rounded away.
"""

from typing import NamedTuple

import numpy as np

from restive._kernels.compiling import kernel, step
from restive._kernels.simd.lanes import WIDTH
from restive._kernels.simd.masks import Shorts, at_least, equal_to, first_bit
from restive._kernels.streams import Word
from restive._runtime.arrays import Floats, frozen
from restive._runtime.threads import map_ranges

_HALF = 2**31  # subtracted from 32-bit fractions, since AVX2 compares only signed integers
_BITS = 62  # sums are in fixed point, which is exact and quicker than floats to add in turn
_CERTAIN = 2.0**_BITS
_STATES_PER_GUIDE = 8


class Sampler(NamedTuple):
    chances: Floats  # [rows,S]
    edges: Shorts  # [rows*S + WIDTH], the cumulative sums
    guides: Shorts  # [rows << guide_bits], the first state that a draw's top bits allow
    guide_bits: int  # 0, with no guides, where one comparison covers a row


def new_sampler(transitions: Floats) -> Sampler:
    size = transitions.shape[-1]
    chances = frozen(transitions.reshape(-1, size))
    bits = 0 if size <= WIDTH else (size // _STATES_PER_GUIDE).bit_length()
    guides = np.empty(len(chances) << bits if bits else 0, np.int32)
    edges = np.empty(chances.size + WIDTH, np.int32)
    edges[chances.size :] = 0
    sampler = Sampler(chances, edges, guides, bits)
    map_ranges(lambda start, stop: _tabulate(sampler, start, stop), len(chances), work_each=size)
    return sampler


@kernel
def _tabulate(sampler: Sampler, start: int, stop: int) -> None:
    chances, edges, guides, bits = sampler
    size = chances.shape[1]
    for row in range(start, stop):
        total, own, row_edges = 0, chances[row], edges[row * size :]
        for state in range(size):
            total += int(own[state] * _CERTAIN)
            row_edges[state] = min(total >> (_BITS - 32), 2 * _HALF - 1) - _HALF
        row_edges[size - 1] = _HALF - 1
        if bits:
            # The first state that reaches a slice of the draws comes after all that end below it.
            row_guides, below = guides[row << bits : (row + 1) << bits], 0
            for guide in range(len(row_guides)):
                row_guides[guide] = 0
            for state in range(size):
                row_guides[_slice_of(row_edges[state], bits)] = state + 1
            for guide in range(len(row_guides)):
                row_guides[guide], below = below, max(below, row_guides[guide])


@step
def _slice_of(draw: int, bits: int) -> Word:
    return np.uint64((draw + _HALF) >> (32 - bits))


@step
def coarse(word: Word) -> int:
    """A draw on the scale of the edges."""
    return int(np.int64(word >> np.uint64(32))) - _HALF


@step
def guide_of(sampler: Sampler, row: int, draw: int) -> Word:
    return np.uint64(row << sampler.guide_bits) + _slice_of(draw, sampler.guide_bits)


@step
def guess(sampler: Sampler, row: int, draw: int) -> int:
    """A state at most fifteen before the first whose edge reaches `draw`, in a row with guides."""
    chances, edges, guides, _ = sampler
    size, state = chances.shape[1], np.int64(guides[guide_of(sampler, row, draw)])
    while state + WIDTH < size and edges[np.uint64(row * size + state + WIDTH - 1)] < draw:
        state = state + WIDTH
    return int(state)


@step
def search(edges: Shorts, start: int, draw: int) -> tuple[int, int]:
    """Among sixteen edges, how many come before `draw`, and which of them it meets."""
    return first_bit(at_least(edges, start, draw)), equal_to(edges, start, draw)


@step
def settle(chances: Floats, word: Word) -> int:
    """The state for a draw that met an edge. Rounding cannot take it past the last possible one."""
    draw, total, last = np.int64(word >> np.uint64(64 - _BITS)), 0, 0
    for state in range(len(chances)):
        share = int(chances[state] * _CERTAIN)
        if share:
            total, last = total + share, state
            if total > draw:
                break
    return last
