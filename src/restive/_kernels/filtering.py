"""The belief filter: Bayes' rule for the hidden state, one action and symbol at a time."""

from typing import NamedTuple

from restive._kernels.compiling import kernel, step
from restive._runtime.arrays import Bools, Floats, Ints

NOTHING = -1
"""The symbol for a period in which nothing was seen."""

# A state that is possible never rounds to impossible, however long the evidence runs against it.
_LEAST_BELIEF = 1e-200


class Channel(NamedTuple):
    transitions: Floats  # [K,A,S,S]
    emissions: Floats  # [K,A,S,Y]
    stays: Bools  # [K,A], where the action moves nothing
    shows: Bools  # [K,A], where it gives a symbol
    emits_first: bool  # whether the symbol comes from the state before the move


@step
def update(
    channel: Channel, arm_type: int, action: int, symbol: int, belief: Floats, after: Floats
) -> float:
    """Put the next belief in `after`, and return the symbol's chance. At 0, `after` is void."""
    moves, signals = channel.transitions[arm_type, action], channel.emissions[arm_type, action]
    size, total = len(belief), 0.0
    for target in range(size):
        after[target] = 0
    for state in range(size):
        mass = belief[state]
        if symbol >= 0 and channel.emits_first:
            mass *= signals[state, symbol]
        if mass > 0:
            for target in range(size):
                after[target] += mass * moves[state, target]
    for target in range(size):
        if symbol >= 0 and not channel.emits_first:
            after[target] *= signals[target, symbol]
        total += after[target]
    for target in range(size):
        if after[target] > 0:
            after[target] = max(after[target] / total, _LEAST_BELIEF)
    return total


@kernel
def run_filter(
    channel: Channel,
    types: Ints,
    edges: Ints,
    actions: Ints,
    symbols: Ints,
    beliefs: Floats,
    history: Floats,
    after: Floats,
) -> int:
    """Take `beliefs[m]` through the steps from `edges[m]` to `edges[m + 1]`, in place.

    `history` has no rows, or gets the belief after each step. Returns the first step whose symbol
    is impossible, or -1.
    """
    for member in range(len(beliefs)):
        arm_type, belief = types[member], beliefs[member]
        for row in range(edges[member], edges[member + 1]):
            if symbols[row] >= 0 or not channel.stays[arm_type, actions[row]]:
                if not update(channel, arm_type, actions[row], symbols[row], belief, after) > 0:
                    return row
                for state in range(len(belief)):
                    belief[state] = after[state]
            for state in range(len(belief) if len(history) else 0):
                history[row, state] = belief[state]
    return -1
