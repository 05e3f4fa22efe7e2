"""The steps behind a model, from which its uncertainty follows."""

from dataclasses import dataclass
from functools import cached_property

from restive._core.arms import Arms
from restive._fitted.population import Population
from restive._runtime.arrays import Floats

LEVEL = 0.9


@dataclass(frozen=True, eq=False)
class Evidence:
    """The parts of a fit of observed states, as in a `Model`."""

    arms: Arms
    counts: Floats
    weights: Floats
    gap_counts: Floats | None = None
    reward_precisions: Floats | None = None
    population: Population | None = None

    @cached_property
    def steps(self) -> Floats:
        """[K,A,S,S], seen or inferred from gaps."""
        return self.counts if self.gap_counts is None else self.counts + self.gap_counts


def moments(rows: Floats, worth: Floats) -> tuple[Floats, Floats]:
    """The mean and variance [K,A,S] of the next state's `worth` [K,S], under `rows` [K,A,S,S]."""
    centre = worth.mean(axis=1, keepdims=True)  # or the squares of large rewards would cancel
    offsets = (worth - centre)[:, None, :, None]
    mean = (rows @ offsets)[..., 0]
    return mean + centre[..., None], ((rows @ offsets**2)[..., 0] - mean**2).clip(0)
