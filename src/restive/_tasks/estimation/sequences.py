"""Sequences of symbols, the parameters of hidden Markov models for them, and expected counts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from restive._kernels import smoothing
from restive._kernels.arrays import Bools, Floats, Ints
from restive._kernels.lanes import WIDTH, lanes
from restive._kernels.threads import map_ranges

MOST_SPACE = 2**23
"""The most blocks of lanes, a gibibyte, that a pass over one sequence may hold."""

# The sums are split by the data alone, so that they do not depend on the number of threads.
_MOST_PARTS, _LEAST_PART_STEPS, _MOST_TALLIES = 32, 10_000, 2**19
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

    @property
    def entry(self) -> int:
        return sum(self.blends.shape)

    @cached_property
    def n_kinds(self) -> int:
        return int(self.kinds.max()) + 1

    @cached_property
    def moves(self) -> NDArray[np.uint32]:
        """[T], each step's place among the matrices of `step_matrices`, flattened over groups."""
        return (self.groups * self.n_kinds + self.kinds).astype(np.uint32)

    @cached_property
    def longest(self) -> int:
        return int(np.diff(self.edges).max())

    @cached_property
    def shifted_symbols(self) -> NDArray[np.uint32]:
        return (self.symbols + 1).astype(np.uint32)

    def only(self, kept: Bools) -> Self:
        """The steps that are `kept` [T], which must be a beginning of each sequence, or none."""
        edges = np.unique(np.append(0, kept.cumsum())[self.edges])
        steps = {name: getattr(self, name)[kept] for name in ("kinds", "groups", "symbols")}
        return replace(self, edges=edges, **steps)

    def trimmed(self) -> Self:
        """Without the steps after each sequence's last symbol, which teach nothing."""
        seen = np.append(0, (self.symbols >= 0).cumsum())
        return self.only(seen[:-1] < seen[self.edges[1:]].repeat(np.diff(self.edges)))


def normalised(rows: NDArray[Any]) -> Floats:
    return np.asarray(rows / rows.sum(axis=-1, keepdims=True))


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
    count, size = len(matrices), matrices.shape[-1]
    # Sixteen models side by side cost about as much as this many, one after another.
    together = count > 1 + size / 2 and sequences.longest * size <= MOST_SPACE / 4
    log_likelihood, slopes, shown = _passes(
        sequences, matrices.reshape(count, -1, size, size), models.emissions, together
    )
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
        shown[:, 1:].swapaxes(1, 2),
    )


def _leaps(sequences: Sequences) -> list[tuple[int, int]]:
    """Each kind of step that leaps, with the kind that goes half as far."""
    leaps = range(sequences.entry + 1, sequences.n_kinds)
    return list(zip(leaps, (0, *leaps), strict=False))


def _passes(
    sequences: Sequences, matrices: Floats, emissions: Floats, together: bool
) -> tuple[Floats, Floats, Floats]:
    """The log-likelihoods [R], and the tallies `slopes` [R,M,S,S] and `shown` [R,Y+1,S]."""
    count, _, size, _ = matrices.shape
    layout = _Layout(size, together)
    signals = np.concatenate([np.ones((count, 1, size)), emissions.swapaxes(1, 2)], axis=1)
    width = WIDTH if together else 1
    tables = [
        smoothing.Tables(*(layout.packed(part[first : first + width]) for part in parts))
        for parts in [(matrices, matrices.swapaxes(2, 3), signals)]
        for first in range(0, count, width)
    ]
    edges, steps = sequences.edges, len(sequences.kinds)
    parts = max(min(steps // _LEAST_PART_STEPS, _MOST_TALLIES // matrices[0].size, _MOST_PARTS), 1)
    cuts = np.unique(edges.searchsorted(np.arange(parts + 1) * steps // parts))
    jobs = [
        (each, edges[cuts[at] : cuts[at + 1] + 1]) for each in tables for at in range(len(cuts) - 1)
    ]
    slopes, shown = (layout.zeros(len(jobs), *part.shape[1:-1]) for part in (matrices, signals))
    logs = np.zeros((len(jobs), WIDTH))  # a cache line or more apart
    data = (sequences.moves, sequences.shifted_symbols)

    def task(start: int, stop: int) -> None:
        space = layout.space(sequences.longest)
        for job in range(start, stop):
            tallies = smoothing.Tallies(slopes[job], shown[job], logs[job])
            smoothing.tally(*jobs[job], *data, tallies, space)

    map_ranges(task, len(jobs), work_each=steps / parts * (8 + 2 * size * layout.blocks))

    def total(tallies: Any) -> Floats:
        floats = _floats(tallies)
        return layout.unpacked(floats.reshape(len(tables), -1, *floats.shape[1:]).sum(axis=1))[
            :count
        ]

    log_likelihood = logs.reshape(len(tables), -1, WIDTH).sum(axis=1)[:, :width].ravel()[:count]
    return log_likelihood, total(slopes), total(shown)


@dataclass(frozen=True)
class _Layout:
    """How vectors over `size` states lie in lanes: sixteen models `together`, or one alone."""

    size: int
    together: bool

    @property
    def blocks(self) -> int:
        return self.size if self.together else math.ceil(self.size / WIDTH)

    def zeros(self, *shape: int) -> Any:
        array = lanes.empty(*shape, self.blocks)
        _floats(array).fill(0)
        return array

    def packed(self, models: Floats) -> Any:
        """[R,...,S] as blocks. Spare lanes repeat the last model, or are states without mass."""
        array = self.zeros(*models.shape[1:-1])
        if self.together:
            _floats(array)[:] = np.moveaxis(models.take(range(WIDTH), 0, mode="clip"), 0, -1)
        else:
            self._entries(array)[..., : self.size] = models[0]
        return array

    def unpacked(self, batches: Floats) -> Floats:
        """[R,...,S], from the floats of each batch's blocks."""
        if self.together:
            return np.moveaxis(batches, -1, 1).reshape(-1, *batches.shape[1:-1])
        return batches.reshape(*batches.shape[:-2], -1)[..., : self.size]

    def space(self, steps: int) -> smoothing.Space:
        past, future = lanes.empty(steps + 1, self.blocks), lanes.empty(2, self.blocks)
        _floats(past)[0] = 0
        _floats(past)[0, 0, : WIDTH if self.together else 1] = 1
        scales = lanes.empty(steps) if self.together else np.empty(steps)
        return smoothing.Space(past, self._entries(past), scales, future, self._entries(future))

    def _entries(self, array: Any) -> Any:
        return array if self.together else _floats(array).reshape(*array.shape[:-1], -1)


def _floats(array: Any) -> Floats:
    floats: Floats = np.asarray(array)["floats"]
    return floats
