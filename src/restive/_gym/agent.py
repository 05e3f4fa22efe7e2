"""An environment's agent, as a policy."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from restive._core.rules import Waits
from restive._gym.environment import Env
from restive._gym.interface import row_of
from restive._policies.base import Policy
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError


class Agent(Policy):
    """Lets `simulate` and `compare` run an agent, which sees and sends what it would in `env`.

    Args:
        env: An `Env`, under any wrappers that leave its spaces as they are.
        predict: Turns an observation into a point of the action space. It must keep no memory, as
            it is asked about all of the runs in each period.
        batched: Whether `predict` takes those runs at once, stacked as by a vector environment.
        name: Its label in a comparison.
        seed: Settles ties, as the seed of an episode does.
    """

    runs_user_code, scores_are_gains = True, False

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        predict: Callable[[Any], Any],
        *,
        batched: bool = False,
        name: str = "agent",
        seed: int = 0,
    ) -> None:
        inner = getattr(env, "unwrapped", None)
        if not isinstance(inner, Env):
            raise InputError(
                f"env must be one restive.gym.Env, not {type(env).__name__}. "
                "Build it with restive.gym.Env(problem, start)."
            )
        for space in ("observation_space", "action_space"):
            if getattr(env, space) != getattr(inner, space):
                raise InputError(
                    f"A wrapper has changed env's {space}, and wrappers are not run here. "
                    "Pass env.unwrapped, and make the same change inside predict."
                )
        if not callable(predict):
            raise InputError(
                f"predict must be a function of an observation, not {type(predict).__name__}."
            )
        super().__init__(inner.problem, name, seed)
        self._interface, self._predict, self._is_batched = inner.interface, predict, batched

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        interface, runs = self._interface, len(known)
        seen = interface.observations(known, waits)
        if self._is_batched:
            return interface.advantages(self._predict(seen), runs)
        actions = (self._predict(row_of(seen, run)) for run in range(runs))
        return np.concatenate([interface.advantages(action) for action in actions])
