"""What the network is told about each state of each type, and what its outputs weigh.

Saved networks depend on these definitions, so changing one changes the file format.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from restive._core.merging import affordable_part
from restive._core.problem import Problem
from restive._policies.lagrangian import MOST_RELAXED_DISCOUNT, start_counts
from restive._runtime.arrays import Floats
from restive._solvers.bounds.relaxation import Relaxation, Scaled

# Prices around the relaxed one, in typical margins.
_PRICE_LEVELS = np.array([-4, -1.5, -0.6, -0.2, 0, 0.2, 0.6, 1.5, 4])
_NEAR_PERIODS, _FAR_PERIODS = 3, 12
_WORST_REGRET = 1e6
# Far coarser than rounding, so that equal arms tie wherever they stand and the seed decides.
_DIGITS = 9


class Tables(NamedTuple):
    """An arm's Q-factor is `base + reach · outputs + price * cost`, in multiples of `unit`."""

    tokens: Floats
    """[K,S,T], the network's input."""
    start: Floats
    """[K,S], the values when the outputs are zero, in true units."""
    basis: Floats
    """[K,S,F], what each output adds to them, in multiples of `unit`."""
    base: Floats
    """[K,S,A], with prohibitive penalties cut down to a size that training can bear."""
    exact_base: Floats
    """[K,S,A], with those penalties whole."""
    reach: Floats
    """[K,S,A,F], the basis's discounted expectation after each action."""
    advantages: Floats
    """[K,S,A], the gains over idling when the outputs are zero, in true units."""
    price: float
    unit: float

    def gains(self, additions: Floats) -> Floats:
        """What `additions [...,A]` to the Q-factors add to the advantages, in true units."""
        return np.asarray(self.unit * np.round(additions - additions[..., :1], _DIGITS))


def paper_tables(problem: Problem) -> Tables:
    """The optimal Q-factors go in, and output j is the weight on the optimal value of state j."""
    rewards = problem.arms.rewards.swapaxes(1, 2) + reward_shifts(problem)[:, None, None]
    values = free_values(problem)
    unit = float(values.max()) or 1.0
    basis = values[:, :, np.newaxis] * np.eye(values.shape[1]) / unit
    reach = problem.discount * problem.arms.transitions.swapaxes(1, 2) * values[:, None, None]
    return Tables(
        tokens=(rewards + reach.sum(axis=-1)) / unit,
        start=np.zeros(values.shape),
        basis=basis,
        base=rewards / unit,
        exact_base=rewards / unit,
        reach=reach / unit,
        advantages=rewards - rewards[..., :1],
        price=0.0,
        unit=unit,
    )


def grounded_tables(problem: Problem, counts: Floats) -> Tables:
    """Start from the relaxed values, and let the outputs re-price the coming periods.

    By the envelope theorem, a change in one period's price changes an arm's value by the change
    times the arm's expected spending then. So the basis is that spending, at several prices.
    """
    part, places = affordable_part(problem)
    scaled, discount = Scaled.of(part), min(problem.discount, MOST_RELAXED_DISCOUNT)
    relaxed = Relaxation(scaled, counts, discount)
    values, price = relaxed.values(), relaxed.price * scaled.scale
    advantages = scaled.advantages(values, discount).swapaxes(1, 2)
    net = advantages - price * scaled.costs
    margins = (net[..., 1:] / scaled.costs[1:]).max(axis=-1)
    regrets = net - net.max(axis=-1, keepdims=True)
    unit = _typical_margin(part, counts, abs(margins), regrets, scaled.scale)
    exact = regrets / unit
    regrets = np.maximum(exact, -_WORST_REGRET)

    surplus = (regrets[..., np.newaxis] - np.outer(scaled.costs, _PRICE_LEVELS)).max(axis=2)
    spending = -np.diff(surplus) / np.diff(_PRICE_LEVELS) / scaled.costs.max()
    basis = _future_spending(spending, discount * _moves_under(part, softmax(4 * regrets, -1)))
    reach = (part.arms.transitions @ basis[:, np.newaxis]).swapaxes(1, 2)
    advantages, net, regrets, reach = (
        table.take(places, axis=2) for table in (advantages, net, regrets, reach)
    )
    effects = (reach[:, :, 1:] - reach[:, :, :1]).reshape(*values.shape, -1)
    tokens = [np.arcsinh(net[..., 1:] / unit), spending, reach[:, :, 0], effects]
    return Tables(
        tokens=np.concatenate(tokens, axis=-1),
        start=_true_values(scaled, values, relaxed.price, discount, reward_shifts(problem)),
        basis=basis,
        base=regrets,
        exact_base=exact.take(places, axis=2),
        reach=discount * reach,
        advantages=advantages,
        price=price / unit,
        unit=unit,
    )


def reward_shifts(problem: Problem) -> Floats:
    """[K], what the paper adds to a type's rewards so that none is negative."""
    return np.asarray(np.maximum(-problem.arms.rewards.min(axis=(1, 2)), 0))


def free_values(problem: Problem) -> Floats:
    """[K,S], each type's optimal values with shifted rewards and no limit on acting."""
    free = replace(
        problem, budget=problem.arms.n_arms * max(problem.costs), spend="at-most", rules=None
    )
    scaled, discount = Scaled.of(free), min(problem.discount, MOST_RELAXED_DISCOUNT)
    values = Relaxation(scaled, start_counts(problem.arms, None), discount).values()
    return _true_values(scaled, values, 0, discount, reward_shifts(problem))


def _true_values(
    scaled: Scaled, values: Floats, price: float, discount: float, shifts: Floats
) -> Floats:
    """Relaxed values lack a constant for each type, which Bellman's equation gives back."""
    ahead = np.einsum("kaj,kj->ka", scaled.problem.arms.transitions[:, :, 0], values)
    worth = scaled.rewards[:, :, 0] - price * scaled.costs + discount * ahead
    rate = scaled.scale * (worth.max(axis=1) - values[:, 0])
    rate += scaled.offsets + shifts
    return np.asarray(scaled.scale * values + rate[:, np.newaxis] / (1 - discount))


def _moves_under(problem: Problem, chances: Floats) -> Floats:
    """[K,S,S] when actions are taken with `chances [K,S,A]`."""
    return np.asarray(np.einsum("kia,kaij->kij", chances, problem.arms.transitions))


def _typical_margin(
    problem: Problem, counts: Floats, margins: Floats, regrets: Floats, scale: float
) -> float:
    """The median distance from indifference, over the states that the arms soon visit."""
    best = regrets == 0
    moves = problem.discount * _moves_under(problem, best / best.sum(axis=-1, keepdims=True))
    visits = present = counts
    for _ in range(_FAR_PERIODS):
        present = (present[:, np.newaxis] @ moves)[:, 0]
        visits = visits + present
    usable = (margins > 1e-9 * scale) & (visits > 0)
    if not usable.any():
        return scale
    return float(np.quantile(margins[usable], 0.5, weights=visits[usable], method="inverted_cdf"))


def _future_spending(spending: Floats, moves: Floats) -> Floats:
    """[K,S,F]: each near period's spending, the far periods' at coarser prices, and a constant."""
    near = [spending]
    for _ in range(_NEAR_PERIODS - 1):
        near.append(moves @ near[-1])
    later, far = (near[-1][..., ::2] + near[-1][..., 1::2]) / 2, np.zeros(())
    for _ in range(_FAR_PERIODS):
        later = moves @ later
        far = far + later
    far = (far - far[:, :1]) / 2
    return np.concatenate([*near, far, np.ones((*spending.shape[:2], 1))], axis=-1)
