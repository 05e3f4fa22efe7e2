"""What every policy has in common."""

import copy
import inspect
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from restive._core.arms import Arms
from restive._core.beliefs import checked_start
from restive._core.checks import checked_count
from restive._core.problem import Problem, check_problem
from restive._core.rules import Waits
from restive._kernels.constrained_top_k import Priorities
from restive._kernels.simd.masks import Shorts
from restive._policies.constrained import choose_within, priorities_from
from restive._policies.selection import Keys, choose, new_tie_keys
from restive._policies.situation import Appraisal, Situation, Start
from restive._runtime.arrays import Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.wording import listed, quoted, suggestion
from restive._runtime.workers import even_ranges


class Actor(Protocol):
    """Anything that turns states [B,N], or beliefs [B,N,S], into actions [B,N].

    It may also have `scores`, `reset` and `observe`, as `Policy` does.
    """

    def act(self, states: Any, /) -> ArrayLike: ...


class Policy:
    """A rule that turns the arms' states into actions within the budget.

    Attributes:
        problem: The problem that it was made for.
        name: The method.
        seed: Settles ties, and any other chance in the method.
        notes: What the user should know about it, one sentence each.
        tie_keys: [N]. Of two arms with equal scores, the one with the lower key goes first.
    """

    # A built-in method defines `preferences`, and overrides whatever else is special about it.
    has_memory = False  # acting changes it, and `reset` undoes that
    learns = False  # it is to be fed through `observe`
    scores_are_gains = True  # its scores are in units of reward, and explain its choice
    runs_user_code = False  # then BLAS is left alone, and the runs are taken in order...
    independent_runs = False  # ...unless that code treats each row alone

    def __init__(self, problem: Problem, name: str, seed: int, notes: Iterable[str] = ()) -> None:
        check_problem(problem)
        self.problem = problem
        self.name = name
        self.seed = checked_count("seed", seed)
        self.notes = tuple(notes)
        self.tie_keys = new_tie_keys(problem, self.seed)

    def act(self, states: ArrayLike) -> Ints:
        """The actions [B,N] for `states [B,N]`, or [N] for [N]. Action 0 is idle.

        Hidden arms take beliefs in place of states: [B,N,S], or [N,S]. The problem's rules are
        applied as they stand in its first period.
        """
        batch, shape = self._batch(states)
        if batch.size == 0:
            return np.zeros(shape, np.int64)
        if (constraints := self.problem.constraints) is None:
            return self._decide(batch).reshape(shape)
        preferences = self.preferences(batch, constraints.first_waits)
        return choose_within(self.problem, preferences, self.tie_keys)[0].reshape(shape)

    def scores(self, states: ArrayLike) -> Floats:
        """[B,N,A] or [N,A], how much it prefers each action to idling. This uses up no period."""
        (batch, shape), constraints = self._batch(states), self.problem.constraints
        shape = (*shape, self.problem.arms.n_actions)
        if batch.size == 0:
            return np.zeros(shape)
        waits = constraints.first_waits if constraints else None
        return copy.copy(self).preferences(batch, waits).reshape(shape)

    def observe(self, states: Any, actions: Ints, rewards: Floats, outcomes: Ints) -> None:
        """Learn from a period: what `act` saw, and then [B,N] each of the actions taken, the
        rewards, and the next states or the symbols that hidden arms showed."""

    def reset(self) -> None:
        """Go back to how it was before it first acted."""

    def fresh(self) -> Self:
        """This policy as it was before it first acted. One that remembers returns a copy."""
        if not self.has_memory:
            return self
        twin = copy.copy(self)
        twin.reset()
        return twin

    def for_problem(self, problem: Problem, start: Start = None) -> "Policy":
        """What `plan` and `compare` run on `problem`. A trained policy adapts to it, or refuses."""
        return self

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        """Advantages [B,N,A] that rank every arm. `waits` is None where there are no rules.

        `known` has valid states [B,N], or beliefs [B,N,S], and must be left unchanged.
        """
        raise NotImplementedError(f"{type(self).__name__} must define act.")

    def priorities(self, states: Shorts, waits: Waits) -> Priorities | None:
        """The order of `preferences` as ranks, if there is a quicker way to it than sorting."""
        return None

    def appraise(self, situation: Situation) -> Appraisal:
        """For a plan of observed arms. By default the likeliest states stand in."""
        found = self.appraise_at(situation.likeliest(), situation.waits, situation.tie_keys)
        return found._replace(is_guess=True)

    def appraise_at(self, known: Any, waits: Waits, tie_keys: Keys) -> Appraisal:
        """For a plan from states [N], or from beliefs [N,S]."""
        [preferences] = self.preferences(known[np.newaxis], waits)
        return Appraisal(preferences, preferences if self.scores_are_gains else None)

    def binding(self, problem: Problem) -> Problem:
        """The budget and rules that it must keep to in `problem`."""
        return problem

    def has_states_of(self, arms: Arms) -> bool:
        """Whether it can look up any state of these arms unchecked."""
        own = self.problem.arms
        return np.array_equal(own.sizes[own.type_of], arms.sizes[arms.type_of])

    @property
    def method(self) -> str | None:
        """The name of the built-in method, or None for a user's own."""
        return None if self.runs_user_code else self.name

    @property
    def is_sequential(self) -> bool:
        """Whether one run, or one simulation, could affect what it does in another."""
        return self.runs_user_code and not self.independent_runs

    def blocks(self, runs: int, wanted: int) -> list[range]:
        """Runs that a simulation keeps together. The actions must not depend on `wanted`."""
        return even_ranges(runs, 1 if self.is_sequential else wanted)

    def for_block(self, block: range, runs: int) -> Self:
        """A fresh policy that acts in one of the `blocks` as this one would among all runs."""
        return self.fresh()

    def with_ties(self, tie_keys: Keys) -> Self:
        """This policy as it stands, but settling ties by other keys."""
        twin = copy.copy(self)
        twin.tie_keys = tie_keys
        return twin

    def for_draw(self, seed: int) -> Self:
        """What runs under one draw of a model. A random policy must not repeat itself in each."""
        return self

    def _batch(self, states: ArrayLike) -> tuple[Any, tuple[int, ...]]:
        """Checked states [B,N] or beliefs [B,N,S], and the shape that their actions take."""
        arms = self.problem.arms
        known = checked_start(arms, states, "beliefs" if arms.is_hidden else "states")
        shape = known.shape[: known.ndim - arms.is_hidden]
        if len(shape) > 2:
            raise InputError(
                f"states has shape {known.shape}. Give one state for each arm, or rows of them."
            )
        return known if len(shape) == 2 else known[np.newaxis], shape

    def _decide(self, known: Any) -> Ints:
        """The actions [B,N] where there are no rules."""
        return self._choose(self.preferences(known, None))

    def _choose(self, advantages: Floats) -> Ints:
        return choose(self.problem, advantages, self.tie_keys)

    def __repr__(self) -> str:
        return f"Policy({self.name!r}, seed={self.seed})"


class TablePolicy(Policy):
    """Ranks by a fixed table, which lets `simulate` run it without returning to Python.

    Attributes:
        advantages: [K,A,S], each action's gain over idling. Zero in states that a type lacks.
    """

    def __init__(
        self, problem: Problem, name: str, seed: int, advantages: Floats, notes: Iterable[str] = ()
    ) -> None:
        super().__init__(problem, name, seed, notes)
        arms = problem.arms
        shape = (arms.n_types, arms.n_actions, arms.n_states)
        if advantages.shape != shape:
            raise InputError(f"advantages has shape {advantages.shape}. Give it the shape {shape}.")
        by_state = np.array(advantages.transpose(0, 2, 1), float, order="C")
        if arms.is_padded:
            by_state[~arms.has_state] = 0
        if np.isnan(by_state.min()):
            arm_type, state, action = np.argwhere(np.isnan(by_state))[0].tolist()
            place = arms.describe(arm_type, action, state)
            raise InputError(f"advantages, {place}: the advantage is NaN. Give a number.")
        self.advantages = frozen(by_state).transpose(0, 2, 1)
        self.cells = by_state.reshape(-1, arms.n_actions)
        """[K*S,A]. An arm's row is its entry in `first_cells` plus its state."""
        self.first_cells = frozen((arms.type_of * arms.n_states).astype(np.int32))

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        return np.asarray(self.cells.take(self.first_cells + known, axis=0))

    def priorities(self, states: Shorts, waits: Waits) -> Priorities:
        return self._priorities._replace(cells=states)

    def appraise(self, situation: Situation) -> Appraisal:
        gains = situation.expected(self.advantages)
        return Appraisal(gains, gains)

    @cached_property
    def _priorities(self) -> Priorities:
        return priorities_from(self.cells, self.first_cells)


def check_options(name: str, factory: Callable[..., object], options: dict[str, Any]) -> None:
    parameters = list(inspect.signature(factory).parameters.values())[2:]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return
    known = [parameter.name for parameter in parameters]
    for option in options:
        if option not in known:
            cure = f"It takes {listed(known)}." if known else "It takes none."
            raise InputError(
                f"The policy {quoted(name)} has no option {quoted(option)}."
                f"{suggestion(option, known)} {cure}"
            )
