"""The environment."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike

from restive._core.beliefs import checked_start
from restive._core.checks import checked_count
from restive._core.problem import Problem, check_problem
from restive._evaluation.starts import starts_of, with_start
from restive._fitted.model import Model
from restive._fitted.units import Units
from restive._gym.episode import Episode
from restive._gym.interface import Form, Interface, row_of
from restive._policies import registry
from restive._policies.base import Actor
from restive._runtime.errors import InputError
from restive._runtime.wording import quoted

ID = "restive/Restless-v0"
gymnasium.register(ID, entry_point="restive.gym:Env")


class Env(gymnasium.Env[Any, Any]):
    """A problem as a Gymnasium environment. An episode is one run of `simulate`.

    Any point of the action space may be sent. The arms take as much of it as the budget and the
    rules allow, and `info["action"]` says what that was.

    Args:
        problem: The arms, the budget and the rules.
        start: [N] states, or beliefs [N,S] for hidden arms; or rows of them, which the runs take in
            turn; or a model or its `units`, whose fit is then taken as true.
        horizon: The number of periods after which an episode is truncated.
        actions: "choices" for one action for each arm, or "scores" for a number for each arm and
            action other than idle, of which the best are taken.
        render_mode: Ignored, as nothing is drawn.

    Attributes:
        problem: The problem, with the eligibility and the waits of any units in its rules.
    """

    def __init__(
        self,
        problem: Problem,
        start: ArrayLike | Units | Model,
        horizon: int = 52,
        *,
        actions: Form = "choices",
        render_mode: str | None = None,
    ) -> None:
        check_problem(problem)
        given = {"problem": problem, "start": start, "horizon": horizon, "actions": actions}
        self.spec = replace(gymnasium.spec(ID), kwargs=given)
        problem, start = with_start(problem, start)
        first, _ = starts_of(problem.arms, start, 1, 0)
        self.problem, self.horizon = problem, checked_count("horizon", horizon, least=1)
        self._start = start if isinstance(start, Units) else self._rows(first)
        self.interface = Interface(problem, actions)
        self.observation_space = self.interface.observation_space()
        self.action_space = self.interface.action_space()
        self._episode: Episode | None = None
        self._named: dict[str, Actor] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin run 0 of `seed`, or without a seed the next run.

        `options` may name another "run", or give this episode its own "start".
        """
        options = _checked_options(options)
        seed = None if seed is None else checked_count("seed", seed)
        super().reset(seed=seed)
        last, run = self._episode, 0
        if seed is None and last is not None:
            seed, run = last.seed, last.run + 1
        elif seed is None:
            seed = int(self.np_random.integers(2**63))
        if last is None or last.seed != seed:
            self._named = {}
        run = checked_count("run", options.get("run", run))
        start = self._rows(options["start"]) if "start" in options else self._start
        if isinstance(start, Units):
            own_seed = int(np.random.SeedSequence([seed, run]).generate_state(1, np.uint64)[0])
            start = self._rows(starts_of(self.problem.arms, start, 1, own_seed)[0])
        self._episode = Episode(self.problem, start[run % len(start)], self.horizon, seed, run)
        return self._observation(self._episode), {"period": 0}

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Play one period. The reward is the total over the arms, and is not discounted."""
        episode = self._under_way()
        taken, reward = episode.step(self.interface.advantages(action))
        info = {"period": episode.period, "action": taken[0].astype(np.int64)}
        return self._observation(episode), reward, False, episode.is_over, info

    def action_of(self, policy: str | Actor) -> Any:
        """What a policy, or a policy's name, does now, as a point of the action space.

        Ask once in each period. A name is made into a policy with the episode's seed.
        """
        episode = self._under_way()
        if isinstance(policy, str):
            if policy not in self._named:
                self._named[policy] = registry.policy(policy, self.problem, episode.seed)
            policy = self._named[policy]
        return self.interface.asking_for(episode.actions_of(policy))[0]

    def _rows(self, start: ArrayLike) -> Any:
        """A copy of one start or several, as [R,N] or [R,N,S]."""
        arms = self.problem.arms
        known = checked_start(arms, start)
        rows = np.array(known, ndmin=2 + arms.is_hidden)
        if rows.ndim > 2 + arms.is_hidden or not len(rows):
            raise InputError(
                f"start has shape {known.shape}. Give one state for each arm, or rows of them."
            )
        return rows

    def _under_way(self) -> Episode:
        if self._episode is None or self._episode.is_over:
            raise ResetNeeded("No episode is under way. Call reset first.")
        return self._episode

    def _observation(self, episode: Episode) -> Any:
        simulator = episode.simulator
        return row_of(self.interface.observations(simulator.known(), simulator.waits), 0)


def _checked_options(options: dict[str, Any] | None) -> dict[str, Any]:
    if not isinstance(options, dict | None):
        raise InputError('options must be a dict, as in {"run": 3}.')
    for name in (options or {}).keys() - {"run", "start"}:
        raise InputError(f'reset has no option {quoted(name)}. It takes "run" and "start".')
    return options or {}
