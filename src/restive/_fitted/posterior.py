"""Arms that the log could as well have come from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restive._core.arms import Arms
from restive._fitted.mixed.model import MixedModel
from restive._fitted.reward_errors import RewardErrors
from restive._kernels.blas import one_blas_thread
from restive._runtime.arrays import Floats

LEVEL = 0.9


@dataclass(frozen=True, eq=False)
class FittedPosterior:
    """The `Posterior` of a fit of observed states, with its parts as in a `Model`."""

    arms: Arms
    mixed: MixedModel
    reward_precisions: Floats | None

    @one_blas_thread()
    def draw(self, seed: int, number: int) -> Arms:
        rng, rewards = np.random.default_rng([seed, 2, number]), self.arms.rewards
        if self._reward_errors is not None:
            rewards = rewards + self._reward_errors.draw(np.random.default_rng([seed, 5, number]))
        return self.arms.with_dynamics(self.mixed.drawn_around(self.arms.transitions, rng), rewards)

    @cached_property
    def _reward_errors(self) -> RewardErrors | None:
        precisions = self.reward_precisions
        return None if precisions is None else RewardErrors(self.arms, precisions)
