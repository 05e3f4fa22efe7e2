"""Arms together with the budget and the objective."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from restive._core.arms import Arms
from restive._core.checks import check_type, checked_choice, checked_count, checked_discount
from restive._core.conflicts import compatible
from restive._core.posterior import Posterior
from restive._core.rules import Constraints, Rules, checked_constraints
from restive._runtime.arrays import Floats, frozen
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_COST

Spend = Literal["at-most", "exactly"]


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise the arms' total discounted reward, acting within a budget each period.

    Args:
        arms: The arms.
        budget: How much can be spent in one period. By default, how many arms can be acted on.
        discount: The weight of next period's reward, from 0 to 1. 1 means the long-run average.
        spend: "at-most" may leave some of the budget unused; "exactly" must use it all.
        costs: [A] whole numbers, the budget that each action uses. Idle uses 0, and by default
            every other action uses 1.
        rules: Who may be acted on, and when.
        posterior: The uncertainty of `arms`, for policies to use. It is kept only while its own
            `arms` are the problem's, and is left out when the problem is pickled.
    """

    arms: Arms
    budget: int
    _: KW_ONLY
    discount: float = 0.95
    spend: Spend = "at-most"
    costs: Sequence[int] = ()
    rules: Rules | None = None
    posterior: Posterior | None = field(repr=False, default=None)
    constraints: Constraints | None = field(init=False, repr=False, default=None)

    def __post_init__(self) -> None:
        check_type("arms", self.arms, Arms, "For a fitted model, pass model.arms.")
        if self.posterior is not None:
            if not isinstance(self.posterior, Posterior):
                raise InputError("posterior must have arms and draw. Pass model.posterior.")
            if self.posterior.arms is not self.arms:
                object.__setattr__(self, "posterior", None)
        object.__setattr__(self, "budget", checked_count("budget", self.budget))
        object.__setattr__(self, "discount", checked_discount(self.discount))
        checked_choice("spend", self.spend, ("at-most", "exactly"))
        object.__setattr__(self, "costs", _checked_costs(self.costs, self.arms.n_actions))
        if self.spend == "exactly" and not _can_spend(self.budget, self.costs, self.arms.n_arms):
            priced = "" if max(self.costs) == 1 else f" with actions that cost {self.costs[1:]}"
            raise InputError(
                f"A budget of exactly {self.budget} cannot be spent on {self.arms.n_arms} arms"
                f'{priced}. Change the budget, or spend "at-most".'
            )
        if self.rules is not None:
            check_type("rules", self.rules, Rules, "Build them with restive.Rules(cooldown=2).")
            if constraints := checked_constraints(self.rules, self.arms):
                constraints = compatible(
                    constraints, self.budget, self.costs, exactly=self.spend == "exactly"
                )
            object.__setattr__(self, "constraints", constraints)

    def __getstate__(self) -> dict[str, Any]:
        # A posterior is several times the size of its arms. Work that draws takes it along itself.
        return vars(self) | {"posterior": None}

    def without_rules(self) -> "Problem":
        return self if self.rules is None else replace(self, rules=None)


def _checked_costs(given: Iterable[int] | None, actions: int) -> tuple[int, ...]:
    costs = list(given) if isinstance(given, Iterable) else [] if given is None else [given]
    if not costs:
        return (0,) + (1,) * (actions - 1)
    if len(costs) != actions or costs[0] != 0:
        raise InputError(f"costs must list all {actions} actions, starting with 0 for idle.")
    whole = [checked_count(f"costs[{a}]", costs[a], least=1) for a in range(1, actions)]
    if max(whole) > MOST_COST:
        raise InputError(
            f"An action costs {max(whole):,}, and the limit is {MOST_COST:,}. "
            "Count the costs and the budget in larger units."
        )
    return (0, *whole)


def _can_spend(budget: int, costs: Sequence[int], arms: int) -> bool:
    dearest = max(costs)
    # Among any `dearest` cheaper actions some can be swapped for fewer of the dearest.
    bulk = max(budget // dearest - dearest, 0)
    return bool(bulk + fewest_actions(tuple(costs), budget - bulk * dearest)[-1] <= arms)


@lru_cache(maxsize=4)
def fewest_actions(costs: tuple[int, ...], most: int) -> Floats:
    """The fewest actions whose costs sum to each amount up to `most`, or infinity if none do."""
    fewest = np.full(most + 1, np.inf)
    fewest[0] = 0
    for cost in set(costs[1:]):
        grid = np.pad(fewest, (0, -len(fewest) % cost)).reshape(-1, cost)
        uses = np.arange(len(grid))[:, np.newaxis]
        fewest = (np.minimum.accumulate(grid - uses) + uses).ravel()[: most + 1]
    return frozen(fewest)


def check_problem(problem: Problem) -> None:
    check_type("problem", problem, Problem, "Build one with restive.Problem(arms, budget).")
