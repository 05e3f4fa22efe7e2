"""What a policy is told about where the arms are, and what it says of them in a plan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from restive._core.rules import Waits
from restive._policies.selection import Keys
from restive._runtime.arrays import Floats, Ints
from restive._solvers.bounds.augmentation import StateDistribution


class Counts(NamedTuple):
    """A start that may be uncertain: the expected number of arms in each state, [K,S]."""

    arms: Floats


Start = ArrayLike | Counts | None


@dataclass(frozen=True, eq=False)
class Situation:
    """Observed arms in the planned period, some of which may not have been seen lately.

    Attributes:
        states: [N], or None unless all are known.
        counts: [K,S], the expected number of arms in each state.
        mean: Each arm's expectation [N] of a table [K,S], or of [K,S,waits] at the arm's wait.
            NaN for an arm with nothing to go by.
        distribution: Gives each arm's chance of each state.
        waits: [N], how long each arm has waited and must still rest.
        tie_keys: [N], the plan's own, which do not depend on the order of the arms.
    """

    states: Ints | None
    counts: Floats
    mean: Callable[[Floats], Floats]
    distribution: Callable[[], StateDistribution]
    waits: Waits
    tie_keys: Keys

    def likeliest(self) -> Ints:
        """[N], each arm's likeliest state."""
        if self.states is not None:
            return self.states
        arms, states, chances = self.distribution()
        order = np.lexsort((-chances, arms))
        return states[order[np.unique(arms[order], return_index=True)[1]]].astype(np.int64)

    def expected(self, advantages: Floats) -> Floats:
        """[N,A], each arm's expectation of `advantages [K,A,S]` or [K,A,S,waits]."""
        gains = np.zeros((len(self.tie_keys), advantages.shape[1]))
        for action in range(1, advantages.shape[1]):
            gains[:, action] = self.mean(advantages[:, action])
        return gains


class Appraisal(NamedTuple):
    """A policy's view of one period.

    Attributes:
        preferences: [N,A], by which the actions are chosen. NaN comes last.
        scores: [N,A], to show beside them. None if the policy has none.
        is_guess: Whether likeliest states stood in for uncertain ones.
    """

    preferences: Floats
    scores: Floats | None
    is_guess: bool = False
