"""The relaxed problem, in which the budget need only hold on average over time.

Its value is the least, over prices λ, of Σᵢ Vᵢ(sᵢ; λ) + λ·budget/(1 − β), where Vᵢ is arm i's own
optimum when spending costs λ. That function is convex and piecewise linear, and splits by type.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from restive._core.arms import Arms
from restive._core.problem import Problem
from restive._core.quasi_random import golden_sample
from restive._kernels.parametric import WIDE_RANGE
from restive._kernels.policy_iteration import Response, Terms, centre, respond, space_shape
from restive._kernels.simd.generic import Numbers
from restive._runtime.arrays import Bools, Floats, Ints, frozen
from restive._runtime.pieces import in_pieces
from restive._solvers.penalties import gaps_from, nearest_zero, ordinary_gap
from restive._solvers.per_type import solve_each

# Average reward is solved as this close to it. That also settles multichain arms.
_LEAST_LEAK = 1e-13
_TOLERANCE = 1e-12
# With this many types, a sample of them first shows roughly where the price lies.
_LEAST_SAMPLED_TYPES = 10_000
# A penalty's price drowns the other rewards, so the search goes there only if nothing nearer does.
# Steps from a price near zero would be lost in rounding.
_LEAST_GUESS, _MOST_GUESS = 1e-9, 16


@dataclass(frozen=True, eq=False)
class Scaled:
    """A problem's rewards brought to about 1: the true ones are `offsets + scale * rewards`."""

    problem: Problem
    rewards: Floats
    offsets: Floats
    scale: float
    costs: Floats
    penalty: float
    """The size, once scaled, of a penalty on every action of a state. 0 if there is none."""

    @classmethod
    def of(cls, problem: Problem) -> "Scaled":
        arms = problem.arms
        rewards, offsets = np.zeros(arms.rewards.shape), np.empty(arms.n_types)

        def centre_all(size: int, members: Ints) -> list[tuple[float, float]]:
            return in_pieces(
                lambda part: centre(arms.rewards, members[part], size, rewards, offsets),
                len(members),
                work_each=2 * rewards[0].size,
            )

        reach, most_gain = np.concatenate([centre_all(*each) for each in arms.types_by_size]).max(0)
        # Not the whole range, which a penalty that forbids an action would blow up.
        sample = abs(rewards[:: 1 + arms.n_types // 1000]).ravel()
        sample = sample[sample > 0]
        typical = np.quantile(sample, 0.25, method="lower") if len(sample) else -rewards.min()
        if most_gain > 0:
            typical = min(typical, most_gain)
        scale = float(max(reach, typical)) or 1.0
        if ordinary := _scale_without_penalties(arms, reach):
            offsets, rewards = _centred(arms.rewards, arms.has_state)
            scale = max(ordinary, float(rewards.max()))
        rewards /= scale
        penalty = reach / scale if ordinary and reach > WIDE_RANGE * scale else 0.0
        return cls(
            problem, frozen(rewards), offsets, scale, np.array(problem.costs, float), penalty
        )

    def at_penalty_scale(self) -> "Scaled":
        """The same rewards, with the penalty brought to about 1."""
        rewards = frozen(self.rewards / self.penalty)
        return replace(self, rewards=rewards, scale=self.scale * self.penalty, penalty=0.0)

    def advantages(self, next_values: Floats, discount: float) -> Floats:
        """[K,A,S] in true units: each action's worth over idling, before paying for the budget."""
        transitions = self.problem.arms.transitions
        worth = self.rewards + discount * np.einsum("kaij,kj->kai", transitions, next_values)
        gain: Floats = worth - worth[:, :1]
        # Rounding must not become a reason to act.
        sizes = abs(next_values).max(axis=1)[:, np.newaxis, np.newaxis]
        if self.penalty:  # its rounding counts only for the moves that can lead to it
            sizes = np.einsum("kaij,kj->kai", transitions, abs(next_values))
            sizes += sizes[:, :1]
        gain[abs(gain) <= 2.0**-44 * (1 + sizes)] = 0
        return gain * self.scale


def _centred(rewards: Floats, has_state: Bools) -> tuple[Floats, Floats]:
    """Of each type, the states' best reward that is nearest zero [K], and the rewards less it."""
    offsets = nearest_zero(np.where(has_state, rewards.max(axis=1), np.inf))
    return offsets[:, 0], (rewards - offsets[..., np.newaxis]) * has_state[:, np.newaxis]


def _scale_without_penalties(arms: Arms, reach: float) -> float | None:
    """The size of ordinary rewards, if the `reach` of the states' best ones is a penalty's."""
    sample = slice(None, None, 1 + arms.n_types // 200)
    rewards, has_state = (
        arms.rewards[sample],
        np.arange(arms.n_states) < arms.sizes[sample, np.newaxis],
    )
    offsets = _centred(rewards, has_state)[0][:, np.newaxis, np.newaxis]
    gaps = gaps_from(offsets, rewards) * has_state[:, np.newaxis]
    ordinary = float(ordinary_gap(np.append(gaps, reach)))
    return ordinary if reach > WIDE_RANGE * ordinary else None


def own_states(arms: Arms) -> Floats:
    """[K,S], 1 for the states that each type has and 0 for padding."""
    return arms.has_state.astype(np.float64)


class _Line(NamedTuple):
    """Policies that are best at `price`. At any price λ they are worth reward − λ·spending."""

    price: float
    reward: float
    spending: float


class Relaxation:
    """The relaxed problem from `start [K,S]`, the number of arms in each state.

    Attributes:
        price: The price at which the budget holds on average, in scaled units.
        rate: The relaxed value times 1 − discount, in scaled units.
    """

    def __init__(
        self, scaled: Scaled, start: Floats, discount: float, least_leak: float = _LEAST_LEAK
    ) -> None:
        self._scaled, self._start = scaled, frozen(start.view())
        self._leak = max(1 - discount, least_leak)
        types, states = start.shape
        self._response = Response(
            policy=np.zeros((types, states), np.int64),
            values=np.zeros((types, states)),
            rates=np.zeros((2, types)),
            holds=np.full((2, types), np.nan),
            doubtful=np.zeros(types, np.int8),
        )
        problem = scaled.problem
        self._most = problem.arms.n_arms * max(problem.costs)
        self._slack = _TOLERANCE * self._most
        best = self._minimise(problem.budget, None, *self._first_guess())
        self.price, self._unspent = best.price, problem.budget - best.spending
        self.rate = best.reward + best.price * self._unspent

    def values(self) -> Floats:
        """[K,S] at the price, in scaled units and up to a constant for each type."""
        self._respond(self.price, np.arange(len(self._start)))
        return self._response.values

    def shadow_price(self) -> float:
        """What the next unit of budget adds, or the last one did if no more can be spent.

        It differs from `price` where a whole range of prices spends just the budget.
        """
        problem = self._scaled.problem
        if abs(self._unspent) > self._slack:
            return self.price
        is_full = problem.spend == "exactly" and problem.budget == self._most
        budget = problem.budget + (-4 if is_full else 4) * self._slack
        return self._minimise(budget, None, self.price, 0.01).price

    def _first_guess(self) -> tuple[float, float]:
        """A price, and how far off it may be."""
        if (types := len(self._start)) < _LEAST_SAMPLED_TYPES:
            return 0.0, 1.0
        sample = golden_sample(types, int(types ** (2 / 3)))
        arms = self._start[sample].sum()
        share = self._scaled.problem.budget / max(self._start.sum(), 1)
        price = self._minimise(arms * min(share, self._scaled.costs.max()), sample, 0.0, 1.0).price
        return (price, 0.03 * abs(price)) if _LEAST_GUESS < abs(price) < _MOST_GUESS else (0.0, 1.0)

    def _minimise(self, budget: float, types: Ints | None, guess: float, reach: float) -> _Line:
        """Bracket the price, then cut at the crossing of the two ends' lines until it is exact.

        Only `types` count, or for None, all.
        """
        problem = self._scaled.problem
        arms, slack, settled = problem.arms.n_arms, self._slack, np.zeros(2)
        floor = -math.inf if problem.spend == "exactly" else 0.0

        def line_at(price: float) -> _Line:
            self._respond(price, _among(types, ~self._holds(types, price, price)))
            reward, spending = settled + _columns(self._response.rates, types).sum(axis=1)
            return _Line(price, float(reward), float(spending))

        low = high = line_at(guess)
        while high.spending > budget + slack:
            low, high, reach = high, line_at(guess + reach), 4 * reach
        while low.spending < budget - slack and low.price > floor:
            low, high, reach = line_at(max(guess - reach, floor)), low, 4 * reach
        while low.spending > budget + slack and high.spending < budget - slack:
            is_settled = self._holds(types, low.price, high.price)
            settled += [(row * is_settled).sum() for row in _columns(self._response.rates, types)]
            types = _among(types, ~is_settled)
            price = (low.reward - high.reward) / (low.spending - high.spending)
            line = line_at(price := min(max(price, low.price), high.price))
            rise = line.reward - low.reward - price * (line.spending - low.spending)
            is_least = rise <= 1e-3 * _TOLERANCE * arms * (1 + abs(price))
            if is_least or price in (low.price, high.price):
                return line
            low, high = (line, high) if line.spending > budget else (low, line)
        return low if low.spending <= budget + slack else high

    def _holds(self, types: Ints | None, low: float, high: float) -> Bools:
        """Whether each type's last policy is best at all prices from `low` to `high`."""
        least, most = _columns(self._response.holds, types)
        return np.asarray((least <= low) & (most >= high))

    def _respond(self, price: float, types: Ints) -> None:
        arms, doubtful = self._scaled.problem.arms, self._response.doubtful
        for size, _ in arms.types_by_size:
            members = types[arms.sizes[types] == size] if arms.is_padded else types
            self._respond_in(price, members, size, in_double_double=False)
            if doubtful.any():
                self._respond_in(price, members[doubtful[members] > 0], size, in_double_double=True)

    def _respond_in(
        self, price: float, members: Ints, size: int, *, in_double_double: bool
    ) -> None:
        scaled = self._scaled
        model = scaled.problem.arms.transitions, scaled.rewards, scaled.costs, self._start
        deflation, rounding = (0.0, 2.0**-102) if in_double_double else (1.0, 2.0**-52)
        terms = Terms(float(price), self._leak, deflation, rounding)

        def solve(part: Ints, space: Numbers, block: int | None) -> None:
            respond(*model, terms, self._response, part, size, space, block)

        shape = space_shape(len(scaled.costs), size)
        solve_each(solve, frozen(members), size, shape, in_double_double=in_double_double)


def _columns(table: Floats, types: Ints | None) -> Floats:
    return table if types is None else table.take(types, axis=1)


def _among(types: Ints | None, wanted: Bools) -> Ints:
    return np.flatnonzero(wanted) if types is None else types[wanted]
