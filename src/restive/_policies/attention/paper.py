"""Training as published: the squared Bellman residual of equation 8, on uniformly drawn states."""

import torch
from torch import Tensor

from restive._policies.attention.device import DeviceArms, quick_max
from restive._policies.attention.networks import Network
from restive._policies.selection import quota


class Paper:
    """Has the interface of `Grounded`, but neither a target network nor a schedule."""

    def __init__(
        self, arms: DeviceArms, network: Network, batch_size: int, generator: torch.Generator
    ) -> None:
        self._arms, self.result = arms, network
        self.cells = arms.starts(batch_size, generator)
        self.tokens_per_step = self.cells.numel()

    @staticmethod
    def pace(step: int, steps: int) -> float:
        return 1

    def loss(self, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        arms = self._arms
        self.cells = arms.starts(len(self.cells), generator)
        weights = self.result(arms.tokens, self.cells)
        q_factors = arms.q_factors(self.cells, weights)
        actions = quick_max(q_factors[..., 1] - q_factors[..., 0], quota(arms.problem))
        values = arms.additions(self.cells.unsqueeze(1), weights)[:, 0]
        residual = (values - arms.joint(q_factors, actions)).square().mean()
        return residual, residual

    def after_update(self) -> None:
        pass
