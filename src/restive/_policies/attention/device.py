"""The arms as tensors, so that sampling, Q-factors and choices stay where the network is.

A cell is a type's state, numbered `type * S + state`.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

from restive._core.problem import Problem
from restive._policies.attention.tables import Tables
from restive._policies.selection import Keys, choose, has_one_cost, quota
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._runtime.wording import quoted

# Larger tensors than this are mapped afresh each time, which costs more than the arithmetic.
_NUMBERS_AT_ONCE = 2**21


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    usable = ["cpu", *["cuda"] * bool(gpus), *gpus]
    if str(name) not in usable:
        raise InputError(
            f"device is {quoted(name)}, but PyTorch finds only {', '.join(map(quoted, usable))} "
            'here. Choose one of those, or "auto".'
        )
    return torch.device(name)


def quick_max(advantages: Tensor, most: int) -> Tensor:
    """The paper's Algorithm 1: the first `most` arms with a positive advantage, in each row."""
    wanted = advantages > 0
    return (wanted & (wanted.cumsum(-1) <= most)).long()


def expected_additions(reach: Tensor, cells: Tensor, outputs: Tensor) -> Tensor:
    """[B,N,A], the discounted mean of what the outputs add to each arm's next value."""
    own = embedding(cells, reach.flatten(1)).view(*cells.shape, *reach.shape[1:])
    return (own * outputs.unsqueeze(-2)).sum(-1)


class DeviceArms:
    """A problem and its `Tables`, with a row for each cell. Runs start as `counts [K,S]` do."""

    def __init__(
        self, problem: Problem, tables: Tables, counts: Floats, device: torch.device
    ) -> None:
        self.problem, self.device, self._counts = problem, device, counts
        self.tokens, self.basis, self._base, self._reach = (
            torch.tensor(table, dtype=torch.float32, device=device).flatten(0, 1)
            for table in (tables.tokens, tables.basis, tables.base, tables.reach)
        )
        self._tables, self._price = tables, tables.price
        self._exact_base = torch.tensor(tables.exact_base, device=device).flatten(0, 1)
        self._types = torch.tensor(problem.arms.type_of, device=device)
        self._costs = torch.tensor(problem.costs, device=device)
        self._budget = min(problem.budget, problem.arms.n_arms * max(problem.costs))

    def q_factors(self, cells: Tensor, outputs: Tensor) -> Tensor:
        """[B,N,A], net of the price, for `cells [B,N]` and the network's `outputs [B,N,F]`."""
        return embedding(cells, self._base) + self.expected_additions(cells, outputs)

    def exact_base(self, cells: Tensor) -> Tensor:
        return embedding(cells, self._exact_base)

    def expected_additions(self, cells: Tensor, outputs: Tensor) -> Tensor:
        return expected_additions(self._reach, cells, outputs)

    def additions(self, cells: Tensor, outputs: Tensor) -> Tensor:
        """[B,J], what `outputs [B,N,F]` add to the values of `cells [B,J,N]`, over all arms."""
        together = max(_NUMBERS_AT_ONCE // (cells.shape[1] * outputs[0].numel()), 1)
        sums = [
            (embedding(part, self.basis).flatten(2) * own.flatten(1).unsqueeze(1)).sum(-1)
            for part, own in zip(*(torch.split(x, together) for x in (cells, outputs)), strict=True)
        ]
        return torch.cat(sums)

    def greedy(self, q_factors: Tensor) -> Tensor:
        """The actions [...,N] with the greatest joint Q-factor that the budget allows."""
        problem, gains = self.problem, q_factors[..., 1:] - q_factors[..., :1]
        if not has_one_cost(problem):  # a knapsack, which is solved on the host
            priced = np.zeros((gains.shape[:-2].numel(), *q_factors.shape[-2:]))
            priced[..., 1:] = gains.nan_to_num().reshape(priced[..., 1:].shape).cpu().numpy()
            priced += self._price * np.array(problem.costs)
            actions = choose(problem, priced, np.arange(problem.arms.n_arms, dtype=np.uint64))
            return torch.from_numpy(actions).to(self.device).reshape(gains.shape[:-1])
        scores, best = gains.max(-1) if gains.shape[-1] > 1 else (gains[..., 0], None)
        top, arms = scores.topk(quota(problem), sorted=False)
        chosen = torch.ones_like(arms) if best is None else best.gather(-1, arms) + 1
        if problem.spend == "at-most":
            chosen *= top > -self._price * problem.costs[1]
        return torch.zeros_like(scores, dtype=torch.long).scatter_(-1, arms, chosen)

    def decided(self, cells: Tensor, additions: Tensor | None, tie_keys: Keys) -> Tensor:
        """The finished policy's actions [B,N], which `greedy` misses in ties and huge penalties."""
        known = self._tables.advantages
        advantages = known.reshape(-1, known.shape[-1]).take(cells.cpu().numpy(), axis=0)
        if additions is not None:
            advantages += self._tables.gains(additions.nan_to_num().cpu().numpy().astype(float))
        return torch.from_numpy(choose(self.problem, advantages, tie_keys)).to(self.device)

    def joint(self, q_factors: Tensor, actions: Tensor) -> Tensor:
        """[B], the joint Q-factor of `actions [B,N]`, with unspent budget lost at the price."""
        total = q_factors.gather(-1, actions.unsqueeze(-1)).sum((-2, -1))
        spent = self._costs.take(actions).sum(-1)
        return total + self._price * (spent - self._budget).to(total.dtype)

    def starts(self, runs: int, generator: torch.Generator) -> Tensor:
        """[runs,N], cells in which to begin."""
        uniforms = self.uniforms((runs, len(self._types)), generator)
        return torch.searchsorted(self._start_cumulative, self._types + uniforms, right=True)

    def moved(self, cells: Tensor, actions: Tensor, uniforms: Tensor) -> Tensor:
        """The next cells. The three arguments broadcast."""
        rows, states = cells * len(self._costs) + actions, self.problem.arms.n_states
        found = torch.searchsorted(self._move_cumulative, rows + uniforms, right=True)
        return found + (self._types - rows) * states

    def uniforms(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        # Drawn in single precision, so that adding a row's number cannot round it up to the next.
        draws = torch.rand(shape, generator=generator, device=self.device, dtype=torch.float32)
        return draws.double()

    @cached_property
    def _start_cumulative(self) -> Tensor:
        return self._cumulative(self._counts + (self._counts.sum(axis=1, keepdims=True) == 0))

    @cached_property
    def _move_cumulative(self) -> Tensor:
        return self._cumulative(self.problem.arms.transitions.swapaxes(1, 2))

    def _cumulative(self, weights: Floats) -> Tensor:
        """Row r's cumulative chances run from r to r + 1, so one search serves every row."""
        cumulative = weights.reshape(-1, weights.shape[-1]).cumsum(axis=1)
        cumulative = cumulative / cumulative[:, -1:] + np.arange(len(cumulative))[:, np.newaxis]
        return torch.from_numpy(cumulative.ravel()).to(self.device)
