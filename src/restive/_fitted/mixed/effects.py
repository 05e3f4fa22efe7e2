"""What each action did to the next period's reward, where the log took it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from restive._runtime.arrays import Bools, Floats


class Strata(NamedTuple):
    """Sums [bins,A-1] over the steps in each bin of a feature.

    Attributes:
        steps: The actions taken.
        effects: Their effects under the model.
        scores, information: Those of an effect that is the bin's own, in the rewards' units.
    """

    steps: Floats
    effects: Floats
    scores: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class Effects:
    """For each action but idle.

    Attributes:
        steps, means, errors: How often it was taken, and its effect's posterior mean and deviation.
        moves: Whether it clearly changes where units go, if only in ways that cancel.
        chances_of_none: That it does nothing at all to any unit.
        span: The most that the rewards allow an effect to be, either way.
        slopes: The effect's change with the log odds of the response.
        strata: By feature. That of the shocks is by period, with these `periods` as labels.
    """

    steps: Floats
    means: Floats
    errors: Floats
    moves: Bools
    chances_of_none: Floats
    span: float
    slopes: Floats
    strata: dict[int, Strata] = field(default_factory=dict)
    periods: tuple[str, ...] = ()
