"""Grounded training: the values given to next states must match what is found on arrival."""

import copy
import math

import torch
from torch import Tensor

from restive._policies.attention.device import DeviceArms
from restive._policies.attention.networks import Network
from restive._policies.selection import Keys

_EXPLORATION = 0.4
# Decisions rest on differences between successors, and only later targets on their level.
_DIFFERENCE_WEIGHT = 30
_TARGET_PACE = 0.1
_WARM_UP_STEPS = 20
_MOST_PAIRS, _ARMS_IN_ALL_PAIRS = 4, 65_536
_LONGEST_TRIAL = 200


class Grounded:
    """Follows `batch_size` runs, and learns from the successors of the states that they visit.

    Attributes:
        result: The target network, a running mean of the one that is trained.
        cells: [B,N], where the runs are.
    """

    def __init__(
        self, arms: DeviceArms, network: Network, batch_size: int, generator: torch.Generator
    ) -> None:
        self._arms, self._network = arms, network
        self.result = copy.deepcopy(network).requires_grad_(False)
        self.cells = arms.starts(batch_size, generator)
        self._pairs = min(max(_ARMS_IN_ALL_PAIRS // self.cells.shape[1], 1), _MOST_PAIRS)
        self.tokens_per_step = 2 * self._pairs * self.cells.numel()

    @staticmethod
    def pace(step: int, steps: int) -> float:
        """The share of the learning rate to use."""
        return min((step + 1) / _WARM_UP_STEPS, 1, 1.5 * (1 - step / steps))

    def loss(self, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """What to minimise, and the mean squared residual. The runs move on by a period."""
        arms, cells = self._arms, self.cells
        outputs = self._network(arms.tokens, cells)
        with torch.no_grad():
            successors = self._successors(arms.q_factors(cells, outputs), generator)
            arrivals = self.result.in_parts(arms.tokens, successors.flatten(0, 1))
            q_factors = torch.cat([arms.q_factors(*part) for part in arrivals])
            targets = arms.joint(q_factors, arms.greedy(q_factors)).view(len(cells), -1)
            chance = max(2 * (1 - arms.problem.discount), 0.02)
            restarting = arms.uniforms((len(cells), 1), generator) < chance
            self.cells = arms.starts(len(cells), generator).where(restarting, successors[:, 0])
        # Less the batch mean, as in relative value iteration: the level decides nothing.
        errors = arms.additions(successors, outputs) - (targets - targets.mean())
        residual = errors.square().mean()
        differences = (errors[:, ::2] - errors[:, 1::2]).square().mean()
        return residual + _DIFFERENCE_WEIGHT * differences, residual

    @torch.no_grad()
    def after_update(self) -> None:
        for slow, fast in zip(self.result.parameters(), self._network.parameters(), strict=True):
            slow.lerp_(fast, _TARGET_PACE)

    def _successors(self, q_factors: Tensor, generator: torch.Generator) -> Tensor:
        """[B,2P,N], in pairs: after a nearly greedy action, and after an exploratory one.

        A pair has common random numbers, so only the arms whose actions differ move differently.
        """
        arms, (runs, width, actions) = self._arms, q_factors.shape
        tried = q_factors[:, None, None].repeat(1, self._pairs, 2, 1, 1)
        noise = torch.empty_like(tried[..., 1:], memory_format=torch.contiguous_format)
        noise.normal_(0, _EXPLORATION, generator=generator)[:, :, 0] /= 5
        tried[..., 1:actions] += noise
        uniforms = arms.uniforms((runs, self._pairs, 1, width), generator)
        return arms.moved(self.cells[:, None, None], arms.greedy(tried), uniforms).flatten(1, 2)


@torch.no_grad()
def trial(
    arms: DeviceArms,
    network: Network,
    effort: int,
    generator: torch.Generator,
    tie_keys: Keys,
    *,
    acting: bool,
) -> Tensor:
    """Each run's return less the relaxed value of its start, over about `effort` decisions.

    Unless `acting`, the policy is the untrained one. Either way the network cancels most of the
    noise: what it adds to the next state's value, less the mean of that, is zero on average.
    """
    discount = arms.problem.discount
    horizon = min(math.ceil(3 / max(1 - discount, 1e-9)), _LONGEST_TRIAL)
    cells = arms.starts(max(effort // horizon, 4), generator)
    returns = torch.zeros(len(cells), dtype=torch.float64, device=arms.device)
    for period in range(horizon):
        outputs = network(arms.tokens, cells)
        additions = arms.expected_additions(cells, outputs)
        q_factors = arms.exact_base(cells) + additions
        actions = arms.decided(cells, additions if acting else None, tie_keys)
        cells = arms.moved(cells, actions, arms.uniforms(cells.shape, generator))
        found = discount * arms.additions(cells.unsqueeze(1), outputs)[:, 0]
        returns += discount**period * (arms.joint(q_factors, actions) - found)
    return returns if discount < 1 else returns / horizon
