"""The last few periods as one state."""

from dataclasses import replace
from itertools import product

import numpy as np

from restive._data.columns.labels import Labels
from restive._data.log import Log
from restive._runtime.arrays import Bools
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_FITTED_STATES


def with_history(log: Log, length: int) -> tuple[Log, Bools]:
    """The log with histories as its states, and the rows [rows] whose history is a guess.

    History h has the plain states of h's digits in base S, oldest first. A period with no state is
    guessed to be like the last one that had one, or like the unit's first.
    """
    plain = len(log.states.names)
    if length > MOST_FITTED_STATES.bit_length() or plain**length > MOST_FITTED_STATES:
        most = max(
            n
            for n in range(1, MOST_FITTED_STATES.bit_length() + 1)
            if plain**n <= MOST_FITTED_STATES
        )
        raise InputError(
            f"{log.name}: a history of {length:,} periods is too long for {plain:,} states, since "
            f"a model has at most {MOST_FITTED_STATES:,}. Use at most {most}, or fewer states."
        )
    seen = np.flatnonzero(log.state >= 0)
    unit, state = log.unit[seen], log.state[seen]
    # A clock that runs on through the units, and takes no gap as longer than a history.
    ticks = np.where(unit[1:] == unit[:-1], np.minimum(np.diff(log.period[seen]), length), length)
    clock, first = np.append(0, ticks.cumsum()), np.searchsorted(unit, unit)
    history, is_guess = state.copy(), np.zeros(len(log.state), dtype=bool)
    for back in range(1, length):
        earlier = np.maximum(np.searchsorted(clock, clock - back, side="right") - 1, first)
        history += state[earlier] * plain**back
        is_guess[seen] |= clock[earlier] != clock - back
    states = log.state.copy()
    states[seen] = history

    names = tuple(map(" then ".join, product(log.states.names, repeat=length)))
    every = np.arange(len(names))
    remembered = replace(
        log,
        state=states,
        states=Labels(names, {name: at for at, name in enumerate(names)}, str),
        scale=None,
        possible=every // plain == every[:, np.newaxis] % plain ** (length - 1),
    )
    return remembered, is_guess
