"""Ranking arms by their advantage at the price that balances the budget."""

from dataclasses import replace
from typing import Any

import numpy as np

from restive._core.arms import Arms
from restive._core.merging import affordable_part
from restive._core.problem import Problem
from restive._core.rules import Constraints, Waits
from restive._kernels.constrained_top_k import Priorities
from restive._kernels.simd.masks import Shorts
from restive._policies.base import TablePolicy
from restive._policies.constrained import priorities_from
from restive._policies.situation import Appraisal, Counts, Situation, Start
from restive._runtime.arrays import Floats, frozen
from restive._solvers.bounds.augmentation import (
    Clock,
    StateDistribution,
    affordable_clock,
    augmented,
)
from restive._solvers.bounds.bound import state_counts
from restive._solvers.bounds.relaxation import Relaxation, Scaled, own_states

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
        self._cells = np.moveaxis(by_wait, 1, -1).reshape(-1, problem.arms.n_actions)
        self._ranked = priorities_from(self._cells, self.first_cells * by_wait.shape[-1])

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        if waits is None:
            return super().preferences(known, None)
        cells = self._ranked.first_cells + self._own_cells(known, waits)
        return np.asarray(self._cells.take(cells, axis=0))

    def priorities(self, states: Shorts, waits: Waits) -> Priorities:
        return self._ranked._replace(cells=self._own_cells(states, waits))

    def appraise(self, situation: Situation) -> Appraisal:
        gains = situation.expected(self.by_wait)
        return Appraisal(gains, gains)

    def _own_cells(self, states: Any, waits: Waits) -> Any:
        stages = self.by_wait.shape[-1]
        return states * stages + np.minimum(waits.waited, stages - 1)


def lagrangian(problem: Problem, seed: int, *, start: Start = None) -> TablePolicy:
    """The price is set for arms that begin in `start [N]`, by default spread over their states.

    Arms that are not eligible do not count, and an action's worth allows for the cooldown that it
    starts and the longest wait that it puts off, as far as those are affordable.
    """
    arms, constraints, counts = problem.arms, problem.constraints, start_counts(problem.arms, start)
    if constraints is None or (clock := affordable_clock(arms, constraints)).stages == 1:
        found = _advantages(problem, eligible_counts(problem, counts))
        return TablePolicy(problem, "lagrangian", seed, found)
    by_wait = _advantages_by_wait(problem, constraints, clock, counts)
    if clock.longest_wait is None:
        return TablePolicy(problem, "lagrangian", seed, by_wait[..., 0])
    return WaitingTable(problem, seed, by_wait)


def _advantages_by_wait(
    problem: Problem, constraints: Constraints, clock: Clock, counts: Floats
) -> Floats:
    """[K,A,S,free stages]. Arms that are not eligible are scored too, but left out of the price."""
    arms, everyone = problem.arms, np.ones(problem.arms.n_arms, bool)
    sizes = np.bincount(arms.type_of, minlength=arms.n_types)
    who, state = np.nonzero((counts > 0)[arms.type_of] & constraints.eligible[:, np.newaxis])
    start = StateDistribution(
        who, state, counts[arms.type_of[who], state] / sizes[arms.type_of[who]]
    )
    found = _advantages(
        *augmented(problem, replace(constraints, eligible=everyone), clock, start, everyone)
    )
    found = found.reshape(*found.shape[:2], -1, clock.stages)[..., : clock.free_stages]
    if clock.longest_wait is not None:
        found[:, 1:, :, -1] -= clock.fine(arms)
    by_wait = np.zeros((*arms.rewards.shape, clock.free_stages))
    by_wait[sizes > 0, :, : found.shape[2]] = found
    return by_wait


def _advantages(problem: Problem, counts: Floats) -> Floats:
    part, places = affordable_part(problem)
    scaled, discount = Scaled.of(part), min(problem.discount, MOST_RELAXED_DISCOUNT)
    return scaled.advantages(Relaxation(scaled, counts, discount).values(), discount)[:, places]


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
