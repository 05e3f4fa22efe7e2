"""Ranking arms by their advantage at the price that balances the budget."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from restive._kernels.arrays import Floats
from restive._model.arms import Arms
from restive._model.merging import affordable_part
from restive._model.problem import Problem
from restive._policies.base import TablePolicy
from restive._solvers.bound import state_counts
from restive._solvers.relaxation import Relaxation, Scaled, own_states

# Closer to 1, the values of multichain arms would grow until they drown the rewards.
MOST_RELAXED_DISCOUNT = 1 - 1e-6


class Counts(NamedTuple):
    """A start that may be uncertain: the expected number of arms in each state, [K,S]."""

    arms: Floats


Start = ArrayLike | Counts | None


def lagrangian(problem: Problem, seed: int, *, start: Start = None) -> TablePolicy:
    """The price is set for arms that begin in `start [N]`, by default spread over their states."""
    part, places = affordable_part(problem)
    scaled, discount = Scaled.of(part), min(problem.discount, MOST_RELAXED_DISCOUNT)
    values = Relaxation(scaled, start_counts(problem.arms, start), discount).values()
    return TablePolicy(problem, "lagrangian", seed, scaled.advantages(values, discount)[:, places])


def start_counts(arms: Arms, start: Start) -> Floats:
    """[K,S], the arms in each state of `start`, or spread evenly if it is None."""
    if isinstance(start, Counts):
        return start.arms
    if start is not None:
        return state_counts(arms, start)
    each = np.bincount(arms.type_of, minlength=arms.n_types) / arms.sizes
    spread: Floats = own_states(arms) * each[:, np.newaxis]
    return spread
