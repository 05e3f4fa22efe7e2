"""What every policy has in common."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from restive._core.beliefs import checked_start
from restive._core.checks import checked_count
from restive._core.problem import Problem, check_problem
from restive._core.rules import Waits
from restive._kernels.constrained_top_k import Priorities
from restive._kernels.simd.masks import Shorts
from restive._policies.constrained import choose_within, preferring, priorities_from
from restive._policies.selection import choose, new_tie_keys
from restive._runtime.arrays import Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.workers import even_ranges

if TYPE_CHECKING:
    from restive._policies.lagrangian import Start


class Actor(Protocol):
    """Anything that turns states [B,N], or beliefs [B,N,S], into actions [B,N]."""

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
        arms = self.problem.arms
        known = checked_start(arms, states, "beliefs" if arms.is_hidden else "states")
        shape = known.shape[: known.ndim - arms.is_hidden]
        if len(shape) > 2:
            raise InputError(
                f"states has shape {known.shape}. Give one state for each arm, or rows of them."
            )
        if known.size == 0:
            return np.zeros(shape, np.int64)
        batch: Any = known if len(shape) == 2 else known[np.newaxis]
        if (constraints := self.problem.constraints) is None:
            return self._unruled(batch).reshape(shape)
        preferences = self.preferences(batch, constraints.first_waits)
        return choose_within(self.problem, preferences, self.tie_keys)[0].reshape(shape)

    def preferences(self, known: Any, waits: Waits) -> Floats:
        """Advantages [B,N,A] that rank every arm, for rules to choose by.

        `known` has valid states [B,N], or beliefs [B,N,S].
        """
        return preferring(self._unruled(known), self.problem.arms.n_actions)

    def priorities(self, states: Shorts, waits: Waits) -> Priorities | None:
        """The order of `preferences` as ranks, if there is a quicker way to it than sorting."""
        return None

    def fresh(self) -> Self:
        """This policy as it was before it first acted. One that remembers returns a copy."""
        return self

    def blocks(self, runs: int, wanted: int) -> list[range]:
        """Runs that a simulation keeps together. The actions must not depend on `wanted`."""
        return even_ranges(runs, wanted)

    def for_block(self, block: range, runs: int) -> Self:
        """A fresh policy that acts in one of the `blocks` as this one would among all runs."""
        return self.fresh()

    def for_problem(self, problem: Problem, start: "Start" = None) -> "Policy":
        """What `plan` and `compare` run on `problem`. A trained policy adapts to it, or refuses."""
        return self

    def _unruled(self, known: Any) -> Ints:
        return self._decide_on_beliefs(known) if known.ndim == 3 else self._decide(known)

    def _decide(self, states: Ints) -> Ints:
        """The actions [B,N] for valid `states [B,N]`, which must be left unchanged."""
        raise NotImplementedError(f"{type(self).__name__} must define act or _decide.")

    def _decide_on_beliefs(self, beliefs: Floats) -> Ints:
        """Like `_decide`, for valid `beliefs [B,N,S]`. By default the likeliest states stand in."""
        return self._decide(beliefs.argmax(axis=-1))

    def _choose(self, advantages: Floats) -> Ints:
        return choose(self.problem, advantages, self.tie_keys)

    def __repr__(self) -> str:
        return f"Policy({self.name!r}, seed={self.seed})"


class BeliefPolicy(Policy):
    """Ranks each hidden arm by its own belief."""

    def advantages_at(self, beliefs: Floats) -> Floats:
        """[B,N,A], each action's gain over idling, for valid `beliefs [B,N,S]`."""
        raise NotImplementedError

    def preferences(self, known: Any, waits: Waits) -> Floats:
        return self.advantages_at(known)

    def _decide_on_beliefs(self, beliefs: Floats) -> Ints:
        return self._choose(self.advantages_at(beliefs))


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

    def preferences(self, known: Any, waits: Waits | None = None) -> Floats:
        return np.asarray(self.cells.take(self.first_cells + known, axis=0))

    def priorities(self, states: Shorts, waits: Waits) -> Priorities:
        return self._priorities._replace(cells=states)

    @cached_property
    def _priorities(self) -> Priorities:
        return priorities_from(self.cells, self.first_cells)

    def _decide(self, states: Ints) -> Ints:
        return self._choose(self.preferences(states))
