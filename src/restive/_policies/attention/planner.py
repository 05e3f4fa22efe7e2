"""A trained network as a policy."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from torch import Tensor

from restive._core.problem import Problem
from restive._core.rules import Waits
from restive._policies.attention.device import expected_additions, quick_max
from restive._policies.attention.networks import Network
from restive._policies.attention.runtime import plain_modes, threads_for
from restive._policies.attention.settings import Settings
from restive._policies.attention.tables import Tables, free_values, grounded_tables, paper_tables
from restive._policies.base import Policy
from restive._policies.constrained import preferring
from restive._policies.selection import quota
from restive._policies.situation import Appraisal, Situation
from restive._runtime.arrays import Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.workers import even_ranges
from restive._solvers.bounds.relaxation import own_states

# Smaller batches would repeat too much of the work.
_LEAST_BLOCK_RUNS, _LEAST_BLOCK_ARMS = 32, 32_768


@dataclass(frozen=True, eq=False)
class Outcome:
    """How training went.

    Attributes:
        residuals: [steps], the mean squared Bellman residual of each step's batch.
        kept_step: The step whose network was kept, or None if the untrained start did best.
        gain, gain_error: Its return over the untrained start's in paired simulation, and the
            standard error. None for the paper's variant, which keeps its last step untested.
    """

    residuals: Floats
    kept_step: int | None
    gain: float | None
    gain_error: float | None


@dataclass(frozen=True, eq=False)
class Inspection:
    """What the network makes of one joint state. States that an arm lacks are NaN.

    Attributes:
        weights: [N,S], the share of each state's optimal value, with no limit on acting, that
            the arm is expected to keep.
        values: [N,S], the values themselves, with rewards shifted so that none is negative.
        advantages: [N,A], each action's gain over idling under those values. NaN for an action
            that costs more than the budget.
        attention: [N], the share of the attention that goes to each arm. None in the ablations
            that have none.
    """

    weights: Floats
    values: Floats
    advantages: Floats
    attention: Floats | None


def tables_for(problem: Problem, settings: Settings, counts: Floats) -> Tables:
    is_paper = settings.variant == "paper"
    return paper_tables(problem) if is_paper else grounded_tables(problem, counts)


class Planner(Policy):
    """Acts greedily on the values that its network gives each arm in the light of the others.

    Attributes:
        settings: The variant and its settings.
        outcome: How training went.
        counts: [K,S], the start for which the budget's price was set.
        network: The PyTorch module.
    """

    def __init__(
        self,
        problem: Problem,
        seed: int,
        settings: Settings,
        counts: Floats,
        network: Network,
        outcome: Outcome,
        tables: Tables,
    ) -> None:
        unhelpful = (
            "The network did no better than its untrained start in paired simulation, so the "
            'policy acts as "lagrangian" does.'
        )
        super().__init__(problem, "attention", seed, [unhelpful] * (outcome.kept_step is None))
        self.settings, self.counts, self.outcome, self._tables = settings, counts, outcome, tables
        self.network = network.requires_grad_(False)
        self._precision = torch.float32 if settings.variant == "paper" else torch.float64
        self._deciding = copy.deepcopy(network).to(self._precision).eval()
        self._rows = [
            table.reshape(-1, *table.shape[2:])
            for table in (tables.tokens, tables.reach, tables.advantages)
        ]
        self._tokens, self._reach = map(self._tensor, self._rows[:2])

    def blocks(self, runs: int, wanted: int) -> list[range]:
        """The same everywhere, as rounding depends on the batch and settles ties of equal arms."""
        least = max(_LEAST_BLOCK_RUNS, _LEAST_BLOCK_ARMS // self.problem.arms.n_arms)
        return even_ranges(runs, runs // least)

    @plain_modes()
    def inspect(self, states: ArrayLike) -> Inspection:
        """The weights and values that lie behind the decision in `states [N]`."""
        arms, tables = self.problem.arms, self._tables
        if (checked := arms.checked_states(states)).ndim != 1:
            raise InputError(f"states has shape {checked.shape}. Give one state for each arm.")
        cells = self._cells(checked[np.newaxis])
        on_device = torch.tensor(cells, device=self._tokens.device)
        outputs = self._deciding(self._tokens, on_device)[0].cpu().numpy()
        attention = self._deciding.attention(self._tokens, on_device)
        added = np.empty((arms.n_arms, arms.n_states))
        for state in range(arms.n_states):
            added[:, state] = (tables.basis[arms.type_of, state] * outputs).sum(axis=1)
        added[own_states(arms)[arms.type_of] == 0] = np.nan
        if self.settings.variant == "grounded":  # it learns values only up to a constant
            added -= np.nanmean(added, axis=1, keepdims=True)
        values = tables.start[arms.type_of] + tables.unit * added
        free = free_values(self.problem)[arms.type_of]
        advantages = self._advantages(self._tokens, self._reach, self._rows[2], cells)[0]
        advantages[:, np.array(self.problem.costs) > self.problem.budget] = np.nan
        return Inspection(
            weights=frozen(np.divide(values, free, out=0 * values + 1, where=free > 0)),
            values=frozen(values),
            advantages=frozen(advantages),
            attention=None if attention is None else frozen(attention[0].double().cpu().numpy()),
        )

    def appraise(self, situation: Situation) -> Appraisal:
        """The network sees each arm's expected token."""
        arms, where = self.problem.arms, situation.distribution()
        places = (where.arms, arms.type_of[where.arms] * arms.n_states + where.states)
        beliefs = csr_array((where.chances, places), shape=(arms.n_arms, self.counts.size))
        tokens, reach, known = (
            np.asarray(beliefs @ rows.reshape(len(rows), -1)).reshape(-1, *rows.shape[1:])
            for rows in self._rows
        )
        cells = np.arange(len(known))[np.newaxis]
        [gains] = self._advantages(self._tensor(tokens), self._tensor(reach), known, cells)
        gains[np.isnan(situation.mean(np.zeros(self.counts.shape))), 1:] = np.nan
        if self.settings.variant != "paper" or self.problem.constraints:
            return Appraisal(gains, gains)
        [actions] = self._choose(np.where(np.isnan(gains), -np.inf, gains)[np.newaxis])
        return Appraisal(preferring(actions, 2), gains)

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        return self._advantages(self._tokens, self._reach, self._rows[2], self._cells(known))

    def _choose(self, advantages: Floats) -> Ints:
        if self.settings.variant == "paper":
            return quick_max(torch.from_numpy(advantages[..., 1]), quota(self.problem)).numpy()
        return super()._choose(advantages)

    def _advantages(self, tokens: Tensor, reach: Tensor, known: Floats, cells: Ints) -> Floats:
        """[B,N,A], for `cells [B,N]` that are rows of the other three."""
        with plain_modes(), torch.no_grad(), threads_for(cells.size * self.settings.width):
            parts = self._deciding.in_parts(tokens, torch.tensor(cells, device=tokens.device))
            added = torch.cat([expected_additions(reach, *p) for p in parts]).double().cpu().numpy()
        advantages: Floats = known[cells]
        advantages += self._tables.gains(added)
        return advantages

    def _cells(self, states: Ints) -> Ints:
        return self.problem.arms.type_of * self.problem.arms.n_states + states

    def _tensor(self, table: Floats) -> Tensor:
        return torch.tensor(table, dtype=self._precision, device=self.network.centre.device)
