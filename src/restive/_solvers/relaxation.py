"""The relaxed problem, in which the budget need only hold on average over time.

Its value is the least, over prices λ, of Σᵢ Vᵢ(sᵢ; λ) + λ·budget/(1 − β), where Vᵢ is arm i's own
optimum when spending costs λ. That function is convex and piecewise linear, and splits by type.
"""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from restive._kernels import priced
from restive._kernels.arrays import Bools, Floats, Ints, frozen
from restive._kernels.numbers import Numbers
from restive._model.arms import Arms
from restive._model.problem import Problem
from restive._solvers.per_type import solve_each

# Average reward is solved as this close to it. That also settles multichain arms.
_LEAST_LEAK = 1e-13
_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Scaled:
    """A problem's rewards brought to about 1: the true ones are `offsets + scale * rewards`."""

    problem: Problem
    rewards: Floats
    offsets: Floats
    scale: float
    costs: Floats

    @classmethod
    def of(cls, problem: Problem) -> "Scaled":
        arms = problem.arms
        best = reduce(np.maximum, arms.rewards.swapaxes(0, 1))
        offsets = best[:, 0].copy()
        rewards = arms.rewards - offsets[:, np.newaxis, np.newaxis]
        best -= offsets[:, np.newaxis]
        if arms.types_by_size[0][0] < arms.n_states:
            rewards *= own_states(arms)[:, np.newaxis]
            best *= own_states(arms)
        # Not the whole range, which a penalty that forbids an action would blow up.
        sample = abs(rewards[:: 1 + arms.n_types // 1000]).ravel()
        sample = sample[sample > 0]
        typical = np.quantile(sample, 0.25, method="lower") if len(sample) else -rewards.min()
        if (most_gain := (best - rewards[:, 0]).max()) > 0:
            typical = min(typical, most_gain)
        scale = float(max(best.max(), -best.min(), typical)) or 1.0
        rewards /= scale
        return cls(problem, frozen(rewards), offsets, scale, np.array(problem.costs, float))

    def advantages(self, next_values: Floats, discount: float) -> Floats:
        """[K,A,S] in true units: each action's worth over idling, before paying for the budget."""
        transitions = self.problem.arms.transitions
        worth = self.rewards + discount * np.einsum("kaij,kj->kai", transitions, next_values)
        gain: Floats = worth - worth[:, :1]
        # Rounding must not become a reason to act.
        noise = 2.0**-44 * (1 + abs(next_values).max(axis=1))
        gain[abs(gain) <= noise[:, np.newaxis, np.newaxis]] = 0
        return gain * self.scale


def own_states(arms: Arms) -> Floats:
    """[K,S], 1 for the states that each type has and 0 for padding."""
    return arms.has_state.astype(np.float64)


class _Line(NamedTuple):
    """Policies that are best at `price`. At any price λ they are worth reward − λ·spending."""

    price: float
    rates: Floats
    reward: float
    spending: float


class Relaxation:
    """The relaxed problem from `start [K,S]`, the number of arms in each state.

    Attributes:
        price: The price at which the budget holds on average, in scaled units.
        rate: The relaxed value times 1 − discount, in scaled units.
    """

    def __init__(self, scaled: Scaled, start: Floats, discount: float) -> None:
        self._scaled, self._start, self._leak = (
            scaled,
            frozen(start.view()),
            max(1 - discount, _LEAST_LEAK),
        )
        types, states = start.shape
        self._response = priced.Response(
            policy=np.zeros((types, states), np.int64),
            values=np.zeros((types, states)),
            rates=np.zeros((types, 2)),
            doubtful=np.zeros(types, np.int8),
        )
        problem = scaled.problem
        self._most = problem.arms.n_arms * max(problem.costs)
        self._slack = _TOLERANCE * self._most
        best = self._minimise(problem.budget)
        self.price, self._unspent = best.price, problem.budget - best.spending
        self.rate = best.reward + best.price * self._unspent

    def values(self) -> Floats:
        """[K,S] at the price, in scaled units and up to a constant for each type."""
        self._line_at(self.price)
        return self._response.values

    def shadow_price(self) -> float:
        """What the next unit of budget adds, or the last one did if no more can be spent.

        It differs from `price` where a whole range of prices spends just the budget.
        """
        problem = self._scaled.problem
        if abs(self._unspent) > self._slack:
            return self.price
        is_full = problem.spend == "exactly" and problem.budget == self._most
        return self._minimise(problem.budget + (-4 if is_full else 4) * self._slack).price

    def _minimise(self, budget: float) -> _Line:
        """Bracket the price, then cut at the crossing of the two ends' lines until it is exact."""
        problem = self._scaled.problem
        arms, slack = problem.arms.n_arms, self._slack
        low = high = self._line_at(0.0)
        while high.spending > budget + slack:
            low, high = high, self._line_at(max(4 * high.price, 1.0))
        while problem.spend == "exactly" and low.spending < budget - slack:
            low, high = self._line_at(min(4 * low.price, -1.0)), low
        while low.spending > budget + slack and high.spending < budget - slack:
            price = (low.reward - high.reward) / (low.spending - high.spending)
            price = min(max(price, low.price), high.price)
            # A type that spends the same at both ends keeps its policy in between.
            changing = low.rates[:, 1] != high.rates[:, 1]
            self._response.rates[:] = high.rates
            line = self._line_at(price, changing)
            rise = line.reward - low.reward - price * (line.spending - low.spending)
            if rise <= 1e-3 * _TOLERANCE * arms * (1 + abs(price)) or price in (
                low.price,
                high.price,
            ):
                return line
            low, high = (line, high) if line.spending > budget else (low, line)
        return low if low.spending <= budget + slack else high

    def _line_at(self, price: float, wanted: Bools | None = None) -> _Line:
        for size, members in self._scaled.problem.arms.types_by_size:
            members = members if wanted is None else members[wanted[members]]
            self._respond(price, members, size, in_wide=False)
            self._respond(price, members[self._response.doubtful[members] > 0], size, in_wide=True)
        rates = self._response.rates.copy()
        return _Line(price, rates, float(rates[:, 0].sum()), float(rates[:, 1].sum()))

    def _respond(self, price: float, members: Ints, size: int, *, in_wide: bool) -> None:
        scaled = self._scaled
        model = scaled.problem.arms.transitions, scaled.rewards, scaled.costs, self._start
        deflation, rounding = (0.0, 2.0**-102) if in_wide else (1.0, 2.0**-52)
        terms = priced.Terms(float(price), self._leak, deflation, rounding)

        def solve(part: Ints, space: Numbers, block: int | None) -> None:
            priced.respond(*model, terms, self._response, part, size, space, block)

        solve_each(solve, frozen(members), size, priced.space_shape(size), in_wide=in_wide)
