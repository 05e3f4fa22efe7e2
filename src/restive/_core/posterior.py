"""The one interface to a model's uncertainty."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from restive._core.arms import Arms


@runtime_checkable
class Posterior(Protocol):
    """A distribution over the arms that a log could have come from."""

    @property
    def arms(self) -> Arms:
        """The estimate that the draws lie around."""

    def draw(self, seed: int, number: int) -> Arms:
        """Transitions and rewards that depend only on the seed and the draw's number.

        The types, units and labels are those of `arms`.
        """


def posterior_for(arms: Arms, posterior: Posterior) -> Posterior:
    """`posterior`, for arms that have its transitions but perhaps other rewards or units."""
    return posterior if arms is posterior.arms else _Recentred(arms, posterior)


@dataclass(frozen=True, eq=False)
class _Recentred:
    arms: Arms
    source: Posterior

    def draw(self, seed: int, number: int) -> Arms:
        drawn = self.source.draw(seed, number)
        errors = drawn.rewards - self.source.arms.rewards
        return self.arms.with_dynamics(drawn.transitions, self.arms.rewards + errors)
