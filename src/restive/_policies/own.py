"""A user's own object as a `Policy`. Nothing else looks at what such an object can do."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from restive._core.problem import Problem
from restive._core.rules import Waits
from restive._core.stacking import dense
from restive._kernels.constrained_top_k import Priorities
from restive._kernels.simd.masks import Shorts
from restive._policies.base import Actor, Policy
from restive._policies.constrained import preferring, priorities_as_ranked, within_one
from restive._policies.selection import Keys, checked_actions
from restive._policies.situation import Appraisal
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError


def adapted(given: Actor, problem: Problem, seed: int) -> Policy:
    """A built-in policy as it is, and any other object with `act` in an adapter."""
    if isinstance(given, OwnPolicy) or (isinstance(given, Policy) and not is_own(given)):
        return given
    return OwnPolicy(given, problem, seed)


def is_own(policy: Policy) -> bool:
    """Whether it is of a user's subclass, which need have nothing but `act`."""
    return _defines(policy, "act")


def copied(own: Actor) -> Actor:
    """A copy that can learn, or be reset, while the user's object stays as it is."""
    try:
        return copy.deepcopy(own)
    except (TypeError, RuntimeError) as error:  # as for a lock, or a tensor with a gradient
        raise InputError(
            f"The policy {type(own).__name__} is run on a copy, so that it keeps what it has "
            f"learned, but it cannot be copied: {error}. Give its class a __deepcopy__ method."
        ) from None


def _defines(given: object, name: str) -> bool:
    """Whether it has such a method, other than the default that `Policy` hands down."""
    method = getattr(given, name, None)
    return callable(method) and getattr(method, "__func__", None) is not getattr(Policy, name)


def _takes_part(own: object, name: str, *arguments: str) -> bool:
    """Whether it has this optional method, which must then take the protocol's arguments."""
    if not _defines(own, name):
        return False
    try:
        _signature(getattr(own, name)).bind(*arguments)
    except TypeError:
        raise InputError(
            f"{type(own).__name__}.{name} cannot be called as {name}({', '.join(arguments)}). "
            "Give it those parameters, or rename it if it means something else."
        ) from None
    return True


def _signature(method: Callable[..., object]) -> inspect.Signature:
    try:
        return inspect.signature(method)
    except ValueError:  # compiled code may have none, and is then taken on trust
        return inspect.signature(lambda *arguments: None)


class OwnPolicy(Policy):
    """`act` says which actions are wanted, and `scores`, if there is one, in what order."""

    runs_user_code, scores_are_gains = True, False

    def __init__(self, own: Any, problem: Problem, seed: int) -> None:
        name = getattr(own, "name", None)
        super().__init__(problem, name if isinstance(name, str) else type(own).__name__, seed)
        if isinstance(own, Policy):
            self.seed, self.notes = getattr(own, "seed", seed), getattr(own, "notes", ())
        self._own, self._has_scores = own, _takes_part(own, "scores", "states")
        self.has_memory = _takes_part(own, "reset")
        self.learns = _takes_part(own, "observe", "states", "actions", "rewards", "outcomes")
        self.independent_runs = bool(getattr(own, "independent_runs", False))
        self._takes_allowed = "allowed" in _signature(own.act).parameters
        # Rules top up an exact budget, and mend whatever else breaks them.
        is_ruled = problem.constraints is not None
        self._limits = replace(problem, spend="at-most", rules=None) if is_ruled else problem
        self._period = self._first_run = 0

    def fresh(self) -> Self:
        return self  # it is for each simulation to reset the user's object

    def for_block(self, block: range, runs: int) -> Self:
        twin = copy.copy(self)
        twin._first_run = block.start
        if isinstance(self._own, Policy):
            twin._own = self._own.fresh()
        # A copy keeps runs apart where `reset` cannot: there is none, or blocks run side by side.
        if (self.learns and not self.has_memory) or (self.has_memory and self.independent_runs):
            twin._own = copied(twin._own)
        if self.has_memory:
            twin._own.reset()
        return twin

    def observe(self, states: Any, actions: Any, rewards: Floats, outcomes: Any) -> None:
        self._own.observe(states, actions, rewards, outcomes)

    def act(self, states: Any) -> Any:
        return self._asked(states, None)

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        return self._ranked(known, waits)[0]

    def priorities(self, states: Shorts, waits: Waits) -> Priorities | None:
        if self._has_scores or self.problem.arms.n_actions > 2:
            return None
        ranks = np.ascontiguousarray(self._wanted(states.astype(np.int64), waits) + 1)
        return priorities_as_ranked(ranks, top_rank=2, worthless=1)

    def appraise_at(self, known: Any, waits: Waits, tie_keys: Keys) -> Appraisal:
        preferences, scores = self._ranked(known[np.newaxis].copy(), waits.for_runs(1))
        return Appraisal(preferences[0], None if scores is None else scores[0])

    def _ranked(self, known: Any, waits: Waits | None) -> tuple[Floats, Floats | None]:
        scores = self._scores(known.copy()) if self._has_scores else None
        preferences = preferring(self._wanted(known, waits), self.problem.arms.n_actions)
        if scores is not None:
            preferences[..., 1:] += within_one(scores[..., 1:]) / 2
        return preferences, scores

    def _asked(self, known: Any, waits: Waits | None) -> Any:
        if not self._takes_allowed:
            return self._own.act(known)
        if waits is None or (constraints := self.problem.constraints) is None:
            return self._own.act(known, allowed=np.ones(known.shape[:2], bool))
        return self._own.act(known, allowed=constraints.allowed(waits))

    def _wanted(self, known: Any, waits: Waits | None) -> Shorts:
        period, self._period = self._period, self._period + 1
        given = self._asked(known, waits)
        return checked_actions(self._limits, given, len(known), period, self._first_run)

    def _scores(self, known: Any) -> Floats:
        """[B,N,A], each action's score less that of idling."""
        scores = dense("The result of scores", self._own.scores(known))
        shape = (*known.shape[:2], self.problem.arms.n_actions)
        if scores.shape == shape[:2]:
            scores = scores[..., np.newaxis].repeat(shape[2], axis=-1)
            scores[..., 0] = 0
        if scores.shape != shape:
            raise InputError(
                f"scores returned shape {scores.shape}. Return one for each run and arm, "
                f"{shape[:2]}, or for each action too, {shape}."
            )
        if np.isnan(scores).any() or not np.isfinite(scores[..., 0]).all():
            raise InputError("scores returned NaN, or an infinity for idling. Return numbers.")
        return np.asarray(scores - scores[..., :1])
