"""Running the forward-backward kernel: models into lanes, and sequences among threads."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from restive._estimation.hmm.pairing import Paired
from restive._kernels import forward_backward
from restive._kernels.simd.lanes import WIDTH, lanes
from restive._runtime.arrays import Floats
from restive._runtime.threads import map_ranges

MOST_SPACE = 2**23
"""The most blocks of lanes, a gibibyte, that a pass over one sequence may hold."""

# The sums are split by the data alone, so that they do not depend on the number of threads.
_MOST_PARTS, _LEAST_PART_STEPS = 32, 10_000
# Each part has tallies of its own to clear and add up, which must stay a small share of its work.
_STEPS_PER_TALLY = 16


def run_passes(steps: Paired, matrices: Floats, emissions: Floats) -> tuple[Floats, Floats, Floats]:
    """For R models, the log-likelihood [R], its slopes by `matrices` [R,M,S,S], and how often each
    state showed each symbol [R,S,Y].
    """
    count, plain, size, _ = matrices.shape
    longest = max(int(np.diff(steps.edges).max()), 2)
    # Sixteen models side by side cost about as much as 1 + S/2 of them, one after another.
    layout = _Layout(size, count > 1 + size / 2 and longest * size <= MOST_SPACE / 4)
    width = WIDTH if layout.together else 1

    def task(start: int, stop: int) -> list[tuple[Floats, Floats, Floats]]:
        found = []
        for first in range(start, stop, width):
            models = slice(first, first + width)
            tables = layout.tables(matrices[models], emissions[models], len(steps.pair_moves))
            slopes, shown, logs = _tally(steps, tables, layout, longest)
            found.append(
                (logs[:width], layout.unpacked(slopes[:plain]), layout.unpacked(shown[1:]))
            )
        return found

    work = len(steps.moves) * layout.step_work / width
    batches = [
        one for some in map_ranges(task, count, work_each=work, multiple=width) for one in some
    ]
    logs, slopes, shown = (np.concatenate(parts)[:count] for parts in zip(*batches, strict=True))
    return logs, slopes, shown.swapaxes(1, 2)


def _tally(
    steps: Paired, tables: forward_backward.Tables, layout: "_Layout", longest: int
) -> forward_backward.Tallies:
    length, edges = len(steps.moves), steps.edges
    part_steps = max(_LEAST_PART_STEPS, _STEPS_PER_TALLY * len(tables.onward))
    parts = min(max(length // part_steps, 1), _MOST_PARTS)
    cuts = np.unique(edges.searchsorted(np.arange(parts + 1) * length // parts))
    tallies = [
        forward_backward.Tallies(
            layout.zeros(*tables.onward.shape[:2]),
            layout.zeros(len(tables.signals)),
            np.zeros(WIDTH),
        )
        for _ in cuts[1:]
    ]

    def task(start: int, stop: int) -> None:
        space = layout.space(longest)
        for part in range(start, stop):
            own = edges[cuts[part] : cuts[part + 1] + 1]
            forward_backward.tally(tables, own, steps.moves, steps.symbols, tallies[part], space)

    total, pairs, space = tallies[0], (steps.pair_moves, steps.pair_symbols), layout.space(2)
    forward_backward.multiply(tables, *pairs, False, total, space)
    map_ranges(task, len(tallies), work_each=length / len(tallies) * layout.step_work)
    for other in tallies[1:]:
        _floats(total.slopes)[:] += _floats(other.slopes)
        _floats(total.shown)[:] += _floats(other.shown)
        total.log_likelihood[:] += other.log_likelihood
    forward_backward.multiply(tables, *pairs, True, total, space)
    return total


@dataclass(frozen=True)
class _Layout:
    """How vectors over `size` states lie in lanes: sixteen models `together`, or one alone."""

    size: int
    together: bool

    @property
    def blocks(self) -> int:
        return self.size if self.together else math.ceil(self.size / WIDTH)

    @property
    def step_work(self) -> int:
        return 10 + 2 * self.size * self.blocks

    def zeros(self, *shape: int) -> Any:
        array = lanes.empty(*shape, self.blocks)
        _floats(array).fill(0)
        return array

    def packed(self, models: Floats, spare_rows: int = 0) -> Any:
        """[R,...,S] as blocks. Spare lanes repeat the last model, or are states without mass."""
        rows = models.shape[1]
        array = self.zeros(rows + spare_rows, *models.shape[2:-1])
        if self.together:
            _floats(array)[:rows] = np.moveaxis(models.take(range(WIDTH), 0, mode="clip"), 0, -1)
        else:
            self._entries(array)[:rows, ..., : self.size] = models[0]
        return array

    def unpacked(self, array: Any) -> Floats:
        """[R,...,S], with the spare lanes' models."""
        if self.together:
            return np.moveaxis(_floats(array), -1, 0)
        entries: Floats = self._entries(array)
        return entries[np.newaxis, ..., : self.size]

    def tables(self, matrices: Floats, emissions: Floats, products: int) -> forward_backward.Tables:
        onward, backward = (self.packed(m, products) for m in (matrices, matrices.swapaxes(2, 3)))
        signals = np.insert(emissions.swapaxes(1, 2), 0, 1.0, axis=1)
        return forward_backward.Tables(
            onward, backward, self._entries(backward), self.packed(signals)
        )

    def space(self, steps: int) -> forward_backward.Space:
        past, future = lanes.empty(steps + 1, self.blocks), lanes.empty(2, self.blocks)
        scales = lanes.empty(steps) if self.together else np.empty(steps)
        return forward_backward.Space(
            past, self._entries(past), scales, future, self._entries(future)
        )

    def _entries(self, array: Any) -> Any:
        return array if self.together else _floats(array).reshape(*array.shape[:-1], -1)


def _floats(array: Any) -> Floats:
    floats: Floats = np.asarray(array)["floats"]
    return floats
