"""Beliefs of several types of hidden arm, with the bounds known at each."""

from typing import NamedTuple

import numpy as np

from restive._runtime.arrays import Floats, Ints


class Batch(NamedTuple):
    """Valid `beliefs [B,S]`, sorted by type. The bounds start infinite, and narrow in place."""

    types: Ints
    beliefs: Floats
    lower: Floats
    upper: Floats

    def by_type(self, rows: Ints) -> list[tuple[int, Ints]]:
        """Each type among the sorted `rows`, with its own."""
        types = self.types[rows]
        parts = np.split(rows, np.flatnonzero(types[1:] != types[:-1]) + 1) if len(rows) else []
        return [(int(self.types[part[0]]), part) for part in parts]


def new_batch(types: Ints, beliefs: Floats) -> Batch:
    return Batch(types, beliefs, np.full(len(types), -np.inf), np.full(len(types), np.inf))


def distinct(types: Ints, beliefs: Floats) -> tuple[Batch, Ints]:
    """The different pairs of type and belief, and which of them each row has."""
    beliefs = np.add(beliefs, 0.0, order="C")  # no negative zeros
    bits = beliefs.view(np.uint64)
    salts = np.random.PCG64(0).random_raw(bits.shape[1]) | np.uint64(1)
    order = np.lexsort(((bits ^ (bits >> np.uint64(32))) @ salts, types))
    types, beliefs, is_new = types[order], beliefs[order], np.ones(len(order), bool)
    is_new[1:] = (types[1:] != types[:-1]) | (beliefs[1:] != beliefs[:-1]).any(axis=1)
    places = np.empty(len(order), np.int64)
    places[order] = is_new.cumsum() - 1
    return new_batch(types[is_new], beliefs[is_new]), places
