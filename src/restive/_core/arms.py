"""The arms of a restless bandit: their dynamics, rewards and labels."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from restive._core.checks import check_type, checked_choice
from restive._core.emissions import checked_emissions
from restive._core.hierarchy import Hierarchy
from restive._core.stacking import copy_distributions, row_fault, stack_types, whole_numbers
from restive._kernels.stochastic import MOST_REWARD
from restive._runtime.arrays import Bools, Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.wording import quoted

Labels = tuple[str, ...]
Emitter = Literal["next", "current"]


class Arms:
    """N arms of K types, each type a Markov decision process with A actions and up to S states.

    The input is validated and copied once, and the arrays are read-only afterwards.

    Args:
        transitions: [K,A,S,S]. Entry [k,a,i,j] is the chance that an arm of type k moves from
            state i to j under action a. Action 0 is idle. A single type may leave out the K axis.
            Give a list with one [A,S,S] entry per type if they differ in size. Any [S,S] matrix
            may be SciPy sparse.
        rewards: [K,A,S], earned in a period for taking an action in a state.
        type_of: [N], each arm's type. By default there is one arm of each type.
        state_labels: S names. A type with fewer states uses the first ones.
        action_labels: A names.
        type_labels: K names.
        emissions: [K,A,S,Y] hides the states. Entry [k,a,j,y] is the chance that action a brings
            symbol y to light from state j. For an action that shows nothing, give None or zeros.
            A single [S,Y] matrix serves every type and action.
        emitted_by: Whether the symbol comes from the "next" state, which the action leads to, or
            from the "current" one, in which it is taken.
        symbol_labels: Y names.
        hierarchy: That of a fitted model, for arms that are rebuilt from its arrays.
    """

    _moves: Floats
    _gains: Floats
    _type_of: Ints | None
    _emissions: Floats | None = None
    _emitted_by: Emitter = "next"
    _symbol_labels: Labels | None = None
    _hierarchy: Hierarchy | None = None

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        *,
        type_of: ArrayLike | None = None,
        state_labels: Iterable[object] | None = None,
        action_labels: Iterable[object] | None = None,
        type_labels: Iterable[object] | None = None,
        emissions: Any = None,
        emitted_by: Emitter = "next",
        symbol_labels: Iterable[object] | None = None,
        hierarchy: Hierarchy | None = None,
    ) -> None:
        moves, sizes = stack_types("transitions", transitions, ("actions", "states", "states"), 2)
        gains, reward_sizes = stack_types("rewards", rewards, ("actions", "states"), 1)
        _check_shapes_agree(moves, sizes, gains, reward_sizes)
        if moves.shape[1] < 2:
            raise InputError(
                "transitions has one action, but needs idle (action 0) and at least one more. "
                "For arms that stay put when idle, use Arms.rested."
            )
        self._hierarchy = _checked_hierarchy(hierarchy, len(moves))
        self._adopt(moves, gains, sizes, type_of, (type_labels, action_labels, state_labels))
        self._hide(emissions, emitted_by, symbol_labels)

    @classmethod
    def rested(
        cls,
        transitions: Any,
        rewards: Any,
        *,
        type_of: ArrayLike | None = None,
        state_labels: Iterable[object] | None = None,
        action_labels: Iterable[object] | None = None,
        type_labels: Iterable[object] | None = None,
        emissions: Any = None,
        emitted_by: Emitter = "next",
        symbol_labels: Iterable[object] | None = None,
    ) -> Self:
        """Arms that stay put, earn nothing and show nothing while idle.

        `transitions` [K,S,S], `rewards` [K,S] and `emissions` [K,S,Y] describe the active action.
        """
        moves, sizes = stack_types("transitions", transitions, ("states", "states"), 2)
        gains, reward_sizes = stack_types("rewards", rewards, ("states",), 1)
        _check_shapes_agree(moves, sizes, gains, reward_sizes)
        arms = cls.__new__(cls)
        labels = (type_labels, action_labels, state_labels)
        arms._adopt(moves[:, np.newaxis], gains[:, np.newaxis], sizes, type_of, labels)
        arms._hide(emissions, emitted_by, symbol_labels)
        return arms

    @property
    def stored(self) -> tuple[Floats, Floats]:
        """The transitions and rewards as kept: `Arms.rested` leaves out the idle action."""
        return self._moves, self._gains

    @property
    def transitions(self) -> Floats:
        """[K,A,S,S]. States past a type's own are unreachable and stay put."""
        return self._with_idle[0]

    @property
    def rewards(self) -> Floats:
        """[K,A,S]. States past a type's own earn nothing."""
        return self._with_idle[1]

    @property
    def is_hidden(self) -> bool:
        return self._emissions is not None

    @property
    def emissions(self) -> Floats:
        """[K,A,S,Y], zero for an action that shows nothing. Y is 0 if the states are observed."""
        if self._emissions is None:
            return np.empty((self.n_types, self.n_actions, self.n_states, 0))
        return self._emissions

    @property
    def emitted_by(self) -> Emitter:
        return self._emitted_by

    @property
    def informs(self) -> Bools:
        """[K,A], whether what an action shows of a hidden arm depends on its state."""
        differs = (self.emissions != self.emissions[:, :, :1]).any(axis=-1)
        return np.asarray((differs & self.has_state[:, np.newaxis]).any(axis=-1))

    @property
    def observed(self) -> Self:
        """The same arms with their states in plain view."""
        twin = copy.copy(self)
        twin._emissions = twin._symbol_labels = None
        vars(twin).pop("is_rested", None)
        return twin

    @property
    def type_of(self) -> Ints:
        """[N], each arm's type."""
        if self._type_of is None:
            self._type_of = frozen(np.arange(self.n_types, dtype=np.int64))
        return self._type_of

    @property
    def sizes(self) -> Ints:
        """[K], each type's own number of states."""
        return np.broadcast_to(self.n_states, self.n_types) if self._sizes is None else self._sizes

    @property
    def has_state(self) -> Bools:
        """[K,S], true for each type's own states and false for padding."""
        return np.arange(self.n_states) < self.sizes[:, np.newaxis]

    @property
    def is_padded(self) -> bool:
        """Whether some type has fewer states than `n_states`."""
        return self.types_by_size[0][0] < self.n_states

    @property
    def n_types(self) -> int:
        return int(self._gains.shape[0])

    @property
    def n_actions(self) -> int:
        return max(int(self._gains.shape[1]), 2)

    @property
    def n_states(self) -> int:
        """The most states that any type has."""
        return int(self._gains.shape[2])

    @property
    def n_symbols(self) -> int:
        return int(self.emissions.shape[-1])

    @property
    def n_arms(self) -> int:
        return self.n_types if self._type_of is None else len(self._type_of)

    @property
    def state_labels(self) -> Labels:
        return self._state_labels or _numbered(self.n_states)

    @property
    def action_labels(self) -> Labels:
        return self._action_labels or _numbered(self.n_actions)

    @property
    def type_labels(self) -> Labels:
        if self._type_labels is None and self._hierarchy is not None:
            return self._hierarchy.type_labels
        return self._type_labels or _numbered(self.n_types)

    @property
    def has_type_labels(self) -> bool:
        """Whether the types were given names, and are not named by number or by a hierarchy."""
        return self._type_labels is not None

    @property
    def hierarchy(self) -> Hierarchy | None:
        """The groups that fitted units or clusters belong to. None if every type is a group."""
        return self._hierarchy

    @property
    def group_labels(self) -> Labels:
        return self.type_labels if self._hierarchy is None else self._hierarchy.group_labels

    @property
    def group_of(self) -> Ints:
        """[N], each arm's group."""
        hierarchy = self._hierarchy
        return self.type_of if hierarchy is None else hierarchy.group_of_type[self.type_of]

    @property
    def symbol_labels(self) -> Labels:
        return self._symbol_labels or _numbered(self.n_symbols)

    @cached_property
    def is_rested(self) -> bool:
        """Whether every idle arm stays put, earns the same in any state, and shows nothing new."""
        if self._gains.shape[1] == 1:
            return True
        if self.is_hidden and self.informs[:, 0].any():
            return False
        idle, earned = self._moves[:, 0], self._gains[:, 0]
        return bool(
            idle[0, 0, 0] == 1
            and ((earned == earned[:, :1]) | ~self.has_state).all()
            and (idle.diagonal(axis1=1, axis2=2) == 1).all()
            and np.count_nonzero(idle) == self.n_types * self.n_states
        )

    @cached_property
    def types_by_size(self) -> tuple[tuple[int, Ints], ...]:
        """Each number of states that occurs, with the types that have it."""
        if self._sizes is None:
            return ((self.n_states, frozen(np.arange(self.n_types))),)
        sizes = np.flatnonzero(np.bincount(self._sizes)).tolist()
        return tuple((size, frozen(np.flatnonzero(self._sizes == size))) for size in sizes)

    def with_types(self, type_of: ArrayLike) -> Self:
        """The same types, with another list of arms."""
        twin = copy.copy(self)
        twin._type_of = _checked_type_of(type_of, self.n_types)
        return twin

    def with_dynamics(self, transitions: Floats, rewards: Floats) -> "Arms":
        """Observed arms with these units, labels and hierarchy, and other arrays of these sizes."""
        twin = Arms(transitions, rewards, type_of=self._type_of, hierarchy=self._hierarchy)
        twin._type_labels = self._type_labels
        twin._action_labels, twin._state_labels = self._action_labels, self._state_labels
        return twin

    def checked_states(self, states: ArrayLike, name: str = "states") -> Ints:
        """Return `states [..., N]` as integers, after checking that each arm has such a state."""
        array = whole_numbers(name, states)
        if array.ndim == 0 or array.shape[-1] != self.n_arms:
            raise InputError(
                f"{name} has shape {array.shape}, but there are {self.n_arms} arms. "
                "Give one state for each arm along the last axis."
            )
        if array.size and (array.min() < 0 or array.max() >= self.types_by_size[0][0]):
            sizes = self.sizes[self.type_of]
            wrong = np.argwhere((array < 0) | (array >= sizes))
            if len(wrong):
                arm = wrong[0, -1]
                raise InputError(
                    f"{name} puts arm {arm} in state {array[tuple(wrong[0])]}. "
                    f"Use a state from 0 to {sizes[arm] - 1}."
                )
        return array

    def describe(self, arm_type: int, action: int | None = None, state: int | None = None) -> str:
        """Name a type, and optionally an action and a state of it, for a message."""
        parts = (
            ("arm type", arm_type, self._type_labels or (self._hierarchy and self.type_labels)),
            ("action", action, self._action_labels),
            ("state", state, self._state_labels),
        )
        return ", ".join(
            f"{kind} {quoted(labels[index])}" if labels else f"{kind} {index}"
            for kind, index, labels in parts
            if index is not None
        )

    def __repr__(self) -> str:
        return (
            f"Arms(n_arms={self.n_arms}, n_types={self.n_types}, "
            f"n_actions={self.n_actions}, n_states={self.n_states}"
            f"{f', n_symbols={self.n_symbols}' * self.is_hidden})"
        )

    @cached_property
    def _with_idle(self) -> tuple[Floats, Floats]:
        if self._gains.shape[1] > 1:
            return self.stored
        stay = np.broadcast_to(np.eye(self.n_states), self._moves.shape)
        moves = np.concatenate([stay, self._moves], axis=1)
        return frozen(moves), frozen(
            np.concatenate([np.zeros_like(self._gains), self._gains], axis=1)
        )

    def _adopt(
        self,
        moves: Floats,
        gains: Floats,
        sizes: Ints | None,
        type_of: ArrayLike | None,
        labels: tuple[Iterable[object] | None, ...],
    ) -> None:
        self._moves, self._gains = np.empty(moves.shape), np.empty(gains.shape)
        self._sizes = None if sizes is None else frozen(sizes)
        self._type_of = None if type_of is None else _checked_type_of(type_of, self.n_types)
        self._type_labels = _checked_labels("type", labels[0], self.n_types)
        self._action_labels = _checked_labels("action", labels[1], self.n_actions)
        self._state_labels = _checked_labels("state", labels[2], self.n_states)
        if sizes is not None:  # padded, so `moves` is ours to write
            padded_type, pad = np.nonzero(~self.has_state)
            moves[padded_type, :, pad, pad] = 1

        row = copy_distributions(moves, gains, self._moves, self._gains)
        if row >= 0:
            arm_type, action, state = where = np.unravel_index(row, gains.shape)
            place = self.describe(int(arm_type), int(action) + (gains.shape[1] == 1), int(state))
            if not abs(gains[where]) <= MOST_REWARD:
                raise InputError(
                    f"rewards, {place}: the reward is {gains[where]}. "
                    f"Give a finite number, within ±{MOST_REWARD:g}."
                )
            fault = row_fault(moves[where], "moving to state", "the next state")
            raise InputError(f"transitions, {place}: {fault}")
        frozen(self._moves)
        frozen(self._gains)

    def _hide(self, emissions: Any, emitted_by: Emitter, labels: Iterable[object] | None) -> None:
        checked_choice("emitted_by", emitted_by, ("next", "current"))
        if emissions is None:
            if labels is not None or emitted_by != "next":
                raise InputError("symbol_labels and emitted_by go with emissions. Give those too.")
            return
        actions = self.n_actions if self._gains.shape[1] > 1 else None
        self._emissions = checked_emissions(emissions, self.sizes, actions, self.describe)
        self._emitted_by = emitted_by
        self._symbol_labels = _checked_labels("symbol", labels, self.n_symbols)


def _check_shapes_agree(
    moves: Floats, sizes: Ints | None, gains: Floats, reward_sizes: Ints | None
) -> None:
    if gains.shape != moves.shape[:-1]:
        raise InputError(
            f"rewards has shape {gains.shape}, but transitions has shape {moves.shape}, counting "
            f"the axis of types. Give rewards the shape {moves.shape[:-1]}."
        )
    if sizes is None and reward_sizes is None:
        return
    states, rewarded = np.broadcast_arrays(
        *(gains.shape[-1] if counts is None else counts for counts in (sizes, reward_sizes))
    )
    for index in np.flatnonzero(states != rewarded)[:1]:
        raise InputError(
            f"rewards[{index}] has {rewarded[index]} states, but transitions[{index}] has "
            f"{states[index]}. Give one reward for each state."
        )


def _checked_type_of(given: ArrayLike, types: int) -> Ints:
    type_of = whole_numbers("type_of", given).copy()
    if type_of.ndim != 1 or type_of.size == 0:
        raise InputError(f"type_of has shape {type_of.shape}. Give a list of one type per arm.")
    for arm in np.flatnonzero((type_of < 0) | (type_of >= types))[:1]:
        raise InputError(f"type_of[{arm}] is {type_of[arm]}. Use a type from 0 to {types - 1}.")
    return frozen(type_of)


def _checked_hierarchy(given: Hierarchy | None, types: int) -> Hierarchy | None:
    if given is not None:
        check_type("hierarchy", given, Hierarchy, "Pass a fitted model's hierarchy.")
        if len(given.group_of_type) != types:
            raise InputError(
                f"hierarchy has {len(given.group_of_type):,} types, but transitions has "
                f"{types:,}. Give the hierarchy of these arms, or leave it out."
            )
    return given


def _checked_labels(kind: str, given: Iterable[object] | None, count: int) -> Labels | None:
    if given is None:
        return None
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    labels: Sequence[str] = [*map(str, given)] if is_list else []
    if len(labels) != count:
        raise InputError(f"{kind}_labels must be a list of {count} names, one for each {kind}.")
    if len(set(labels)) < count:
        [(label, _)] = Counter(labels).most_common(1)
        raise InputError(f"{kind}_labels repeats {quoted(label)}. Give each {kind} its own name.")
    return tuple(labels)


def _numbered(count: int) -> Labels:
    return tuple(map(str, range(count)))
