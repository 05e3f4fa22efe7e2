"""Ranking arms by their advantage at the price that balances the budget."""

from functools import cached_property
from typing import Any

import numpy as np

from restive._core.arms import Arms
from restive._core.merging import affordable_part
from restive._core.problem import Problem
from restive._core.rules import Waits
from restive._kernels.constrained_top_k import Priorities
from restive._kernels.simd.masks import Shorts
from restive._policies.base import TablePolicy
from restive._policies.constrained import priorities_from
from restive._policies.situation import Appraisal, Counts, Situation, Start
from restive._runtime.arrays import Floats, frozen
from restive._solvers.bounds.bound import state_counts
from restive._solvers.bounds.relaxation import Relaxation, Scaled, own_states
from restive._solvers.bounds.renewal import advantages_by_wait, solvable_clock

# Closer to 1, the values of multichain arms would grow until they drown the rewards.
MOST_RELAXED_DISCOUNT = 1 - 1e-6


class WaitingTable(TablePolicy):
    """Ranks by an arm's wait as well as its state. `advantages` are those at a wait of 0.

    Attributes:
        by_wait: [K,A,S,longest wait + 1].
    """

    def __init__(self, problem: Problem, seed: int, by_wait: Floats) -> None:
        super().__init__(problem, "lagrangian", seed, by_wait[..., 0])
        self.by_wait = frozen(by_wait)

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        if waits is None:
            return super().preferences(known, None)
        cells = self.first_cells * self.by_wait.shape[-1] + self._own_cells(known, waits)
        return np.asarray(self._cells.take(cells, axis=0))

    def priorities(self, states: Shorts, waits: Waits) -> Priorities:
        return self._ranked._replace(cells=self._own_cells(states, waits))

    def appraise(self, situation: Situation) -> Appraisal:
        gains = situation.expected(self.by_wait)
        return Appraisal(gains, gains)

    @cached_property
    def _cells(self) -> Floats:
        return np.moveaxis(self.by_wait, 1, -1).reshape(-1, self.problem.arms.n_actions)

    @cached_property
    def _ranked(self) -> Priorities:
        return priorities_from(self._cells, self.first_cells * self.by_wait.shape[-1])

    def _own_cells(self, states: Any, waits: Waits) -> Any:
        stages = self.by_wait.shape[-1]
        return states * stages + np.minimum(waits.waited, stages - 1)


def lagrangian(problem: Problem, seed: int, *, start: Start = None) -> TablePolicy:
    """The price is set for arms that begin in `start [N]`, by default spread over their states.

    Arms that are not eligible do not count, and an action's worth allows for the cooldown that it
    starts and the longest wait that it puts off.
    """
    arms, constraints, counts = problem.arms, problem.constraints, start_counts(problem.arms, start)
    part, places = affordable_part(problem)
    scaled, discount = Scaled.of(part), min(problem.discount, MOST_RELAXED_DISCOUNT)
    notes = _wait_notes(problem)
    if constraints is None or (clock := solvable_clock(arms, constraints)).stages == 1:
        values = Relaxation(scaled, eligible_counts(problem, counts), discount).values()
        found = scaled.advantages(values, discount)[:, places]
        return TablePolicy(problem, "lagrangian", seed, found, notes)
    by_wait = advantages_by_wait(scaled, constraints, clock, counts, discount)[:, places]
    if clock.longest_wait is None:
        return TablePolicy(problem, "lagrangian", seed, by_wait[..., 0], notes)
    return WaitingTable(problem, seed, by_wait)


def _wait_notes(problem: Problem) -> list[str]:
    if (constraints := problem.constraints) is None or constraints.longest_wait is None:
        return []
    return [
        f"The longest wait of {constraints.longest_wait:,} is kept to, but it is too long for the "
        "scores of so large a model to allow for it. A shorter wait would be planned for."
    ] * (solvable_clock(problem.arms, constraints).longest_wait is None)


def start_counts(arms: Arms, start: Start) -> Floats:
    """[K,S], the arms in each state of `start`, or spread evenly if it is None."""
    if isinstance(start, Counts):
        return start.arms
    if start is not None:
        return state_counts(arms, start)
    each = np.bincount(arms.type_of, minlength=arms.n_types) / arms.sizes
    spread: Floats = own_states(arms) * each[:, np.newaxis]
    return spread


def eligible_counts(problem: Problem, counts: Floats) -> Floats:
    """`counts [K,S]`, less each type's share of arms that are not eligible."""
    if problem.constraints is None:
        return counts
    types, size = problem.arms.type_of, problem.arms.n_types
    eligible, sizes = (
        np.bincount(types, problem.constraints.eligible, size),
        np.bincount(types, None, size),
    )
    return np.asarray(counts * (eligible / np.maximum(sizes, 1))[:, np.newaxis])
