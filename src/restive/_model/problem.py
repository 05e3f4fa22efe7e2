"""Arms together with the budget and the objective."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from restive._model.arms import Arms
from restive._model.checks import check_type, checked_choice, checked_count, checked_discount
from restive._model.errors import InputError

Spend = Literal["at-most", "exactly"]


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise the arms' total discounted reward, acting within a budget each period.

    Args:
        arms: The arms.
        budget: How many arms can be acted on in one period.
        discount: The weight of next period's reward, from 0 to 1. 1 means the long-run average.
        spend: "at-most" may leave some of the budget unused; "exactly" must use it all.
    """

    arms: Arms
    budget: int
    _: KW_ONLY
    discount: float = 0.95
    spend: Spend = "at-most"

    def __post_init__(self) -> None:
        check_type("arms", self.arms, Arms, "For a fitted model, pass model.arms.")
        object.__setattr__(self, "budget", checked_count("budget", self.budget))
        object.__setattr__(self, "discount", checked_discount(self.discount))
        checked_choice("spend", self.spend, ("at-most", "exactly"))
        if self.spend == "exactly" and self.budget > self.arms.n_arms:
            raise InputError(
                f"A budget of exactly {self.budget} cannot be spent on {self.arms.n_arms} arms. "
                'Lower the budget, or spend "at-most".'
            )
