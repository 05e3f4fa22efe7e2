"""Arms whose states are uncertain, as arms whose states are known.

A belief becomes a state of its own, which earns and moves as the mean over that belief, and which
is never entered again. A plan then cannot act on an arm in only some of the states it may be in.
"""

import math

import numpy as np

from restive._core.arms import Arms
from restive._core.merging import arms_from_padded
from restive._runtime.arrays import Ints
from restive._solvers.bounds.augmentation import StateDistribution

_FEW_BELIEFS = 32
_MOST_ENTRIES, _MOST_GROWTH = 2**23, 16


def with_belief_states(arms: Arms, where: StateDistribution) -> tuple[Arms, Ints] | None:
    """The arms with a state for each distinct belief, and [N], the state that each is in.

    None if the beliefs are so many that those arms would be too large.
    """
    who, state, chance = where
    states, type_of = np.zeros(arms.n_arms, np.int64), arms.type_of.copy()
    states[who] = state
    unsure = np.flatnonzero(np.bincount(who, minlength=arms.n_arms) > 1)
    if not len(unsure):
        return arms, states
    # Beliefs are told apart by a random blend of their chances, which is quick to sort.
    blends = np.bincount(who, chance * np.random.default_rng(0).random(arms.n_states)[state])
    keys = type_of[unsure] + 1j * blends[unsure]
    _, firsts, belief_of = np.unique(keys, return_index=True, return_inverse=True)
    holders = unsure[firsts]
    types = arms.type_of[holders]

    # Work grows with the square of the states, so a type with many beliefs is dealt into copies.
    room = min(math.ceil(2 * len(types) / arms.n_types), max(arms.n_states, _FEW_BELIEFS))
    copy, slot = np.divmod(np.arange(len(types)) - types.searchsorted(types), room)
    opens_copy = (copy > 0) & (slot == 0)
    homes = np.where(copy > 0, arms.n_types + opens_copy.cumsum() - 1, types)
    originals = np.append(np.arange(arms.n_types), types[opens_copy])
    sizes = arms.sizes[originals] + np.bincount(homes, minlength=len(originals))
    size, old = max(int(sizes.max()), arms.n_states), arms.n_states
    shape = (len(originals), arms.n_actions, size, size)
    if math.prod(shape) > max(_MOST_ENTRIES, _MOST_GROWTH * arms.transitions.size):
        return None

    moves, rewards = np.zeros(shape), np.zeros(shape[:3])
    moves[:, :, :old, :old], rewards[..., :old] = (
        arms.transitions[originals],
        arms.rewards[originals],
    )
    row_of, places = np.full(arms.n_arms, -1), arms.sizes[types] + slot
    row_of[holders] = np.arange(len(holders))
    held, beliefs = row_of[who] >= 0, np.zeros((len(originals), room, old))
    rows = row_of[who[held]]
    np.add.at(beliefs, (homes[rows], slot[rows], state[held]), chance[held])
    mean_moves = beliefs[:, np.newaxis] @ moves[:, :, :old]
    mean_rewards = np.einsum("khs,kas->kah", beliefs, rewards[..., :old])
    moves[homes, :, places] = mean_moves[homes, :, slot]
    rewards[homes, :, places] = mean_rewards[homes, :, slot]
    type_of[unsure], states[unsure] = homes[belief_of], places[belief_of]
    return arms_from_padded(moves, rewards, sizes, type_of=type_of), states
