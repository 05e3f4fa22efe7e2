"""Sequences of symbols, the parameters of hidden Markov models for them, and expected counts."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from restive._estimation.hmm.forward_backward import run_passes
from restive._estimation.hmm.pairing import Paired, paired
from restive._runtime.arrays import Bools, Floats, Ints, normalised

_FORGOTTEN = 1e-12


class Parameters(NamedTuple):
    """R models for G groups: their chances, or counts of the same events."""

    initial: Floats  # [R,G,S]
    transitions: Floats  # [R,G,A,S,S]
    emissions: Floats  # [R,S,Y]

    def take(self, models: Any) -> "Parameters":
        return Parameters(*(part[models] for part in self))


@dataclass(frozen=True, eq=False)
class Sequences:
    """Ragged sequences of T steps in all. A step moves the hidden state, then may show a symbol.

    Attributes:
        edges: [N+1], where each sequence starts, and where the last ends.
        kinds: [T], each step's move. Below A, it is that action. The next U are the `blends`.
            Then comes `entry`, a sequence's first step, and `entry + j` is 2**j idle periods.
        groups: [T], whose dynamics each step follows.
        symbols: [T], or -1 for none.
        blends: [U,A], the chance of each action, in each case in which it is unknown.
    """

    edges: Ints
    kinds: Ints
    groups: Ints
    symbols: Ints
    blends: Floats
    _paired: dict[tuple[int, int], Paired] = field(default_factory=dict, init=False)

    @property
    def entry(self) -> int:
        return sum(self.blends.shape)

    @cached_property
    def n_kinds(self) -> int:
        return int(self.kinds.max()) + 1

    @property
    def moves(self) -> Ints:
        """[T], each step's place among the matrices of `step_matrices`, flattened over groups."""
        return self.groups * self.n_kinds + self.kinds

    @property
    def longest(self) -> int:
        return int(np.diff(self.edges).max())

    def paired(self, plain: int, size: int) -> Paired:
        """These sequences, shortened for `plain` matrices of `size` states."""
        if (plain, size) not in self._paired:
            self._paired[plain, size] = paired(
                self.edges, self.moves, self.symbols + 1, plain, size
            )
        return self._paired[plain, size]

    def only(self, kept: Bools) -> Self:
        """The steps that are `kept` [T], which must be a beginning of each sequence, or none."""
        edges = np.unique(np.append(0, kept.cumsum())[self.edges])
        steps = {name: getattr(self, name)[kept] for name in ("kinds", "groups", "symbols")}
        return replace(self, edges=edges, **steps)

    def trimmed(self) -> Self:
        """Without the steps after each sequence's last symbol, which teach nothing."""
        seen = np.append(0, (self.symbols >= 0).cumsum())
        return self.only(seen[:-1] < seen[self.edges[1:]].repeat(np.diff(self.edges)))


def step_matrices(sequences: Sequences, models: Parameters) -> Floats:
    """[R,G,kinds,S,S], the move of each kind of step."""
    *leading, actions, size, _ = models.transitions.shape
    matrices, entry = np.empty((*leading, sequences.n_kinds, size, size)), sequences.entry
    matrices[:, :, :actions] = models.transitions
    if entry > actions:
        blended = np.einsum("ua,rgaij->rguij", sequences.blends, models.transitions)
        matrices[:, :, actions:entry] = blended
    matrices[:, :, entry] = models.initial[:, :, np.newaxis]
    for leap, half in _leaps(sequences):
        matrices[:, :, leap] = normalised(matrices[:, :, half] @ matrices[:, :, half])
    return matrices


def expect(sequences: Sequences, models: Parameters) -> tuple[Floats, Parameters]:
    """Each model's log-likelihood [R], and how often it expects each event to have happened.

    An event's count is its chance times the log-likelihood's slope in that chance, so the chain
    rule takes counts from leaps and blends back to the actions.
    """
    matrices = step_matrices(sequences, models)
    flat = matrices.reshape(len(matrices), -1, *matrices.shape[-2:])
    steps = sequences.paired(*flat.shape[1:3])
    log_likelihood, slopes, shown = run_passes(steps, flat, models.emissions)
    slopes, actions = slopes.reshape(matrices.shape), models.transitions.shape[2]
    for leap, half in reversed(_leaps(sequences)):
        reverse = matrices[:, :, half].swapaxes(-1, -2)
        outer = slopes[:, :, leap]
        # Once a leap forgets where it began, a longer one is the same leap. Counting its further
        # periods would add nothing but the model's own opinion, and bring EM to a standstill.
        forgets = np.ptp(reverse, axis=-1, keepdims=True).max(axis=-2, keepdims=True) < _FORGOTTEN
        slopes[:, :, half] += np.where(forgets, outer, outer @ reverse + reverse @ outer)
    if sequences.entry > actions:
        unknown = slopes[:, :, actions : sequences.entry]
        slopes[:, :, :actions] += np.einsum("ua,rguij->rgaij", sequences.blends, unknown)
    return log_likelihood, Parameters(
        models.initial * slopes[:, :, sequences.entry, 0],
        models.transitions * slopes[:, :, :actions],
        shown,
    )


def _leaps(sequences: Sequences) -> list[tuple[int, int]]:
    """Each kind of step that leaps, with the kind that goes half as far."""
    leaps = range(sequences.entry + 1, sequences.n_kinds)
    return list(zip(leaps, (0, *leaps), strict=False))
