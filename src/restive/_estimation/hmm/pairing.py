"""Shortening sequences by joining the steps that often come together.

Two moves with a symbol between them act as one move, whose matrix is a product. Logs repeat a few
such pairs many times, so it pays to form each product once, and then to pair the pairs.
"""

from typing import NamedTuple

import numpy as np

from restive._kernels.forward_backward import Places
from restive._runtime.arrays import Ints

# Products are not rescaled, and one of eight steps cannot underflow.
_ROUNDS = 3
# A pair's product costs about as much as this many steps, for each of its rows, with cache misses.
_ROW_COST = 10


class Paired(NamedTuple):
    """Sequences whose moves may be products. Symbols count from 1, and 0 is none.

    Product p is the move after the plain ones and the earlier products. It is the two steps
    `pair_moves[p]` and `pair_symbols[p]`, the second of which shows nothing.
    """

    edges: Ints
    moves: Places
    symbols: Places
    pair_moves: Places
    pair_symbols: Places


def paired(edges: Ints, moves: Ints, symbols: Ints, plain: int, size: int) -> Paired:
    """Join neighbouring steps for as long as that saves work, given `plain` moves of `size`."""
    pairs, known, width = [np.empty((4, 0), dtype=np.int64)], plain, int(symbols.max()) + 1
    for _ in range(_ROUNDS):
        lengths = np.diff(edges)
        is_second = (np.arange(len(moves)) - edges[:-1].repeat(lengths)) & 1 == 1
        seconds = np.flatnonzero(is_second)
        keys = (moves[seconds - 1] * known + moves[seconds]) * width + symbols[seconds - 1]
        distinct, numbers = _numbered(keys, known**2 * width)
        if _ROW_COST * size * len(distinct) >= len(seconds):
            break
        pairs.append(np.stack([*np.unravel_index(distinct, (known, known, width)), 0 * distinct]))
        moves, symbols = moves.copy(), symbols.copy()
        moves[seconds - 1], symbols[seconds - 1] = known + numbers, symbols[seconds]
        kept = np.flatnonzero(~is_second)
        moves, symbols, known = moves[kept], symbols[kept], known + len(distinct)
        edges = np.append(0, ((lengths + 1) // 2).cumsum())
    table = np.concatenate(pairs, axis=1).T
    parts = (moves, symbols, table[:, :2], table[:, 2:])
    return Paired(edges, *(part.astype(np.uint32, order="C") for part in parts))


def _numbered(keys: Ints, limit: int) -> tuple[Ints, Ints]:
    """The distinct keys, and each key's place among them. Counting beats sorting if few can be."""
    if limit > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.bincount(keys) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[keys]
