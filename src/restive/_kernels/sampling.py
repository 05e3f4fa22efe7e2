"""Drawing the next state by inverting its distribution function, sixteen states at a time.

A row's cumulative sums are cut to their top 32 bits. These settle all but about S in 2**32 draws,
and the rest go to the probabilities themselves, so that nothing rare is rounded away.
"""

from typing import NamedTuple

import numpy as np

from restive._kernels.arrays import Floats, frozen
from restive._kernels.compiling import kernel, step
from restive._kernels.lanes import WIDTH
from restive._kernels.masks import Shorts, at_least, first_bit
from restive._kernels.streams import Word
from restive._kernels.threads import map_ranges

_HALF = 2**31  # subtracted from 32-bit fractions, since AVX2 compares only signed integers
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
        total, own, row_edges = 0.0, chances[row], edges[row * size :]
        for state in range(size):
            total += own[state]
            row_edges[state] = min(int(total * 2.0**32), 2 * _HALF - 1) - _HALF
        row_edges[size - 1] = _HALF - 1
        state = 0
        for guide in range(1 << bits if bits else 0):
            while row_edges[state] < (guide << (32 - bits)) - _HALF:
                state += 1
            guides[(row << bits) + guide] = state


@step
def coarse(word: Word) -> int:
    """A draw on the scale of the edges."""
    return int(np.int64(word >> np.uint64(32))) - _HALF


@step
def search_short(edges: Shorts, start: int, draw: int) -> int:
    """The first state whose edge reaches `draw`, if it is among the sixteen from `start`."""
    return first_bit(at_least(edges, start, draw))


@step
def search_long(sampler: Sampler, row: int, draw: int) -> int:
    """The first state whose edge reaches `draw`, in a row that has guides."""
    chances, edges, guides, bits = sampler
    start = row * chances.shape[1]
    entry = start + guides[np.uint64((row << bits) + ((draw + _HALF) >> (32 - bits)))]
    while edges[np.uint64(entry + WIDTH - 1)] < draw and entry + WIDTH < start + chances.shape[1]:
        entry += WIDTH
    return int(entry - start + search_short(edges, entry, draw))


@step
def settle(chances: Floats, draw: float) -> int:
    """The state for a draw that met an edge. Rounding cannot take it past the last possible one."""
    total, last = 0.0, 0
    for state in range(len(chances)):
        if chances[state] > 0:
            total, last = total + chances[state], state
            if total > draw:
                break
    return last
