"""Counter-based random numbers: each is a function of the stream, run, period and arm.

A draw is SplitMix64's output at the arm's position, from a seed hashed out of the other three.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from restive._kernels.compiling import kernel, step
from restive._runtime.arrays import Floats

Word = Any
"""An unsigned 64-bit integer."""

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class Purpose(IntEnum):
    ENVIRONMENT = 0
    POLICY = 1
    TRAINING = 2
    OBSERVATION = 3


def stream(seed: int, purpose: Purpose, first_run: int = 0) -> np.uint64:
    """The key of a stream. Streams for different purposes are unrelated, even with one seed.

    The key's run 0 is the stream's `first_run`, since `word_at` only adds the position to it.
    """
    words = np.random.SeedSequence(seed, spawn_key=(int(purpose),)).generate_state(1, np.uint64)
    return np.uint64((int(words[0]) + first_run * int(_GOLDEN)) % 2**64)


@step
def word_at(key: Word, position: int) -> Word:
    word = key + np.uint64(position) * _GOLDEN
    word = (word ^ (word >> np.uint64(30))) * _FIRST
    word = (word ^ (word >> np.uint64(27))) * _SECOND
    return word ^ (word >> np.uint64(31))


@step
def period_key(key: Word, run: int, period: int) -> Word:
    return word_at(word_at(key, run), period)


@step
def uniform(word: Word) -> float:
    """The top 53 bits, as a number from 0 up to but not including 1."""
    return float(np.int64(word >> np.uint64(11)) * 2.0**-53)


@kernel
def fill_uniform(key: Word, first_run: int, period: int, draws: Floats) -> None:
    """Fill `draws [runs,n]` with one period's numbers."""
    for run in range(len(draws)):
        own, row = period_key(key, first_run + run, period), draws[run]
        for position in range(len(row)):
            row[position] = uniform(word_at(own, position))
