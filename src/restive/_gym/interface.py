"""What an agent sees and sends, in Gymnasium's spaces and in a policy's terms."""

from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from restive._core.checks import checked_choice
from restive._core.problem import Problem
from restive._core.rules import Constraints, Waits
from restive._core.stacking import dense, whole_numbers
from restive._kernels.simd.masks import Shorts
from restive._policies.constrained import preferring
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError

Form = Literal["choices", "scores"]


class Interface:
    """Translates for one problem. Its methods take and give a leading axis of runs."""

    def __init__(self, problem: Problem, form: Form) -> None:
        checked_choice("actions", form, ("choices", "scores"))
        self.problem, self.form = problem, form
        arms = problem.arms
        self._known_as = "beliefs" if arms.is_hidden else "states"
        self._action_size = arms.n_arms * (arms.n_actions - 1 if form == "scores" else 1)

    def observation_space(self) -> spaces.Space[Any]:
        arms, constraints = self.problem.arms, self.problem.constraints
        known: spaces.Space[Any] = spaces.MultiDiscrete(arms.sizes[arms.type_of])
        if arms.is_hidden:
            known = spaces.Box(0, 1, (arms.n_arms, arms.n_states), np.float64)
        if constraints is None:
            return known
        waited = spaces.Box(0, _longest_shown(constraints), (arms.n_arms,), np.int64)
        return spaces.Dict(
            {self._known_as: known, "allowed": spaces.MultiBinary(arms.n_arms), "waited": waited}
        )

    def action_space(self) -> spaces.Space[Any]:
        if self.form == "scores":
            return spaces.Box(-1, 1, (self._action_size,), np.float32)
        return spaces.MultiDiscrete(np.full(self._action_size, self.problem.arms.n_actions))

    def observations(self, known: Ints | Floats, waits: Waits | None) -> Any:
        """New arrays, from states [B,N] or beliefs [B,N,S]."""
        # The filter's rounding can leave a certain belief a hair above 1.
        seen = np.minimum(known, 1) if self.problem.arms.is_hidden else known.astype(np.int64)
        if (constraints := self.problem.constraints) is None:
            return seen
        assert waits is not None
        waits = Waits(*(np.broadcast_to(each, known.shape[:2]) for each in waits))
        return {
            self._known_as: seen,
            "allowed": constraints.allowed(waits).astype(np.int8),
            "waited": np.minimum(waits.waited, _longest_shown(constraints)).astype(np.int64),
        }

    def advantages(self, action: ArrayLike | None, runs: int | None = None) -> Floats:
        """[B,N,A] for one point of the action space, or for a row of it for each of `runs`."""
        arms = self.problem.arms
        shape = (self._action_size,) if runs is None else (runs, self._action_size)
        if action is None:
            raise InputError(f"The action is None. Give an array of shape {shape}.")
        given = (dense if self.form == "scores" else whole_numbers)("The action", action)
        if given.shape != shape:
            raise InputError(f"The action has shape {given.shape}. Give it the shape {shape}.")
        if self.form == "scores":
            scores = given.reshape(-1, arms.n_arms, arms.n_actions - 1)
            for _, arm, _ in np.argwhere(~np.isfinite(scores))[:1]:
                raise InputError(f"The action's score for arm {arm} is not finite. Give a number.")
            return np.concatenate([np.zeros_like(scores[..., :1]), scores], axis=-1)
        choices: Any = given.reshape(-1, arms.n_arms)
        for run, arm in np.argwhere((choices < 0) | (choices >= arms.n_actions))[:1]:
            raise InputError(
                f"The action for arm {arm} is {choices[run, arm]}. "
                f"Use an action from 0 to {arms.n_actions - 1}."
            )
        return preferring(choices, arms.n_actions)

    def asking_for(self, actions: Ints | Shorts) -> Any:
        """The points of the action space that ask for just `actions [B,N]`."""
        if self.form == "choices":
            return actions.astype(np.int64)
        scores = preferring(actions, self.problem.arms.n_actions)[..., 1:]
        return scores.reshape(len(actions), -1).astype(np.float32)


def row_of(observations: Any, run: int) -> Any:
    if isinstance(observations, dict):
        return {name: each[run] for name, each in observations.items()}
    return observations[run]


def _longest_shown(constraints: Constraints) -> int:
    """No rule tells longer waits apart."""
    return max(constraints.cooldown, constraints.longest_wait or 0, 1)
