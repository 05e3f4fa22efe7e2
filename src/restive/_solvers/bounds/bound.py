"""An upper bound on what any policy can earn."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from restive._core.arms import Arms
from restive._core.beliefs import checked_start
from restive._core.checks import checked_count
from restive._core.problem import Problem, check_problem
from restive._runtime.arrays import Floats, frozen
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_HORIZON
from restive._runtime.progress import doing
from restive._solvers.bounds.augmentation import StateDistribution, rule_relaxations
from restive._solvers.bounds.fluid import Fluid, pass_seconds
from restive._solvers.bounds.relaxation import Relaxation, Scaled

_MOST_DESCENT_PERIODS = 400
# A pass keeps a policy for each period, so a longer horizon is solved a stretch at a time.
_STRETCH = 2000
_MOST_DESCENT_SECONDS = 20
_CALL_SECONDS = 1e-4
# The long run is taken at a discount of 1 less this, with penalties capped in scaled units.
_LONG_RUN_LEAK, _PENALTY_CAP = 1e-18, 1e8
_MOST_PASSING_PERIODS = 1e4


@dataclass(frozen=True)
class Bound:
    """No policy earns more than `value` in expectation, over all arms.

    Attributes:
        value: The discounted total. At discount 1 it is the plain total over a finite horizon,
            or else the long-run reward per period.
        price: The budget's shadow price: what one more unit of it adds in each period.
    """

    value: float
    price: float


def bound(problem: Problem, start: ArrayLike, horizon: int | None = None) -> Bound:
    """The Lagrangian bound, which relaxes the budget to hold only in expectation.

    Without a horizon the budget need only hold on average over time. With one it must hold in
    each period, and `price` is the periods' discounted mean.

    Args:
        problem: The arms, the budget and the discount.
        start: [N], each arm's state. For [B,N], the result bounds the mean over those starts.
            For hidden arms, beliefs [N,S] or [B,N,S].
        horizon: The number of periods that count, or None for all time.
    """
    check_problem(problem)
    if horizon is not None:
        horizon = checked_count("horizon", horizon, least=1, most=MOST_HORIZON)
    return bound_from(*observed_form(problem, start), horizon)


def observed_form(problem: Problem, start: ArrayLike) -> tuple[Problem, StateDistribution]:
    """A problem with observed states that has as high a bound, and where its arms start."""
    known = checked_start(problem.arms, start)
    if not known.size:
        raise InputError("start is empty. Give each arm's state.")
    arms, weights = problem.arms.n_arms, np.ones(1)
    if problem.arms.is_hidden:
        from restive._solvers.pomdp.belief_chain import chain_problem

        problem, chain = chain_problem(problem, known)
        states, weights, _ = chain.mixtures(np.asarray(known, float))
    else:
        states = np.asarray(known, np.int64)[..., np.newaxis]
    runs, size = states.size // (arms * states.shape[-1]), problem.arms.n_states
    if states.size > arms * size:  # summed over the runs, the list is shorter
        cells = (states + size * np.arange(arms)[:, np.newaxis]).ravel()
        totals = np.bincount(cells, weights.ravel() if weights.ndim > 1 else None)
        held = np.flatnonzero(totals)
        return problem, StateDistribution(*np.divmod(held, size), totals[held] / runs)
    parts = np.broadcast_arrays(np.arange(arms)[:, np.newaxis], states, weights / runs)
    return problem, StateDistribution(*(part.ravel() for part in parts))


@doing("Finding the bound")
def bound_from(
    problem: Problem,
    start: StateDistribution,
    horizon: int | None = None,
    seconds: float | None = None,
) -> Bound:
    """Like `bound`, for observed arms. Cut to about `seconds`, it is valid but may be looser."""
    if problem.constraints is None:
        return bound_from_counts(problem, start.counts(problem.arms), horizon, seconds)
    whole, *by_groups = (
        [bound_from_counts(*part, horizon, seconds) for part in way]
        for way in rule_relaxations(problem, start, seconds)
    )
    for bounds in by_groups:
        if (total := sum(each.value for each in bounds)) < whole[0].value:
            return Bound(total, 0.0)  # the groups' budgets bind, so more in all buys nothing
    return whole[0]


def state_counts(arms: Arms, states: ArrayLike) -> Floats:
    """[K,S], the mean number of arms in each state over the rows of `states [..., N]`."""
    checked = arms.checked_states(states, "start")
    if checked.size == 0:
        raise InputError("start is empty. Give each arm's state.")
    cells = (arms.type_of * arms.n_states + checked).ravel()
    counts = np.bincount(cells, minlength=arms.n_types * arms.n_states)
    return counts.reshape(arms.n_types, arms.n_states) / (checked.size // arms.n_arms)


@doing("Finding the bound")
def bound_from_counts(
    problem: Problem, start: Floats, horizon: int | None = None, seconds: float | None = None
) -> Bound:
    """Like `bound`, ignoring any rules, from the expected number of arms in each state, [K,S]."""
    scaled, discount = Scaled.of(problem), problem.discount
    offset = float(np.einsum("ks,k->k", start, scaled.offsets).sum())
    if horizon is None:
        relaxed = Relaxation(scaled, start, discount) if discount < 1 else _long_run(scaled, start)
        periods = 1 / (1 - discount) if discount < 1 else 1
        value = (offset + scaled.scale * relaxed.rate) * periods
        return Bound(value, scaled.scale * relaxed.shadow_price())

    found = _over_horizon(scaled, start, offset, horizon, seconds)
    if scaled.penalty:
        # Prices that ration escapes from a penalty are found far sooner at its own scale.
        coarse = _over_horizon(scaled.at_penalty_scale(), start, offset, horizon, seconds)
        rounding = 1e-12 * scaled.scale * scaled.penalty * problem.arms.n_arms * horizon
        if coarse.value + rounding < found.value:
            return coarse
    return found


def _long_run(scaled: Scaled, start: Floats) -> Relaxation:
    """The relaxation for average reward, where a penalty that is paid only in passing is free.

    A discount near 1 would still charge a share of it, which could put the bound below the optimum.
    Capping penalties can only raise the bound, and changes nothing unless they are paid for ever.
    """
    whole, penalty = Relaxation(scaled, start, 1, _LONG_RUN_LEAK), -float(scaled.rewards.min())
    if penalty <= _PENALTY_CAP:
        return whole
    rewards = frozen(np.maximum(scaled.rewards, -_PENALTY_CAP))
    capped = Relaxation(replace(scaled, rewards=rewards), start, 1, _LONG_RUN_LEAK)
    in_passing = _LONG_RUN_LEAK * _MOST_PASSING_PERIODS * penalty * start.sum()
    return whole if whole.rate < capped.rate - in_passing - 1 else capped


def _over_horizon(
    scaled: Scaled, start: Floats, offset: float, horizon: int, seconds: float | None
) -> Bound:
    """The bound with a price for each period. `offset` is what scaling took from each one."""
    problem, discount = scaled.problem, scaled.problem.discount
    weights = discount ** np.arange(horizon, dtype=np.float64)
    price = Relaxation(scaled, start, min(discount, 1 - 1 / horizon)).price
    near, far = np.split(weights, [_STRETCH])
    prices = np.full(len(near), price)
    passes = min(200 + 60 * horizon, int(_MOST_DESCENT_SECONDS / pass_seconds(problem, horizon)))
    passes = max(passes, 20) if horizon <= _MOST_DESCENT_PERIODS else 0
    if seconds is not None:
        passes = min(passes, int(seconds / (pass_seconds(problem, horizon) + _CALL_SECONDS)))
    final_values = _values_over(int(np.count_nonzero(far)), scaled, price, start)
    solved = Fluid(scaled, final_values, prices, shares=False, passes=passes).solve(start)
    value = solved.value + price * problem.budget * far.sum()
    return Bound(
        float(offset * weights.sum() + scaled.scale * value),
        scaled.scale * float(np.average(solved.prices, weights=near)),
    )


def _values_over(periods: int, scaled: Scaled, price: float, start: Floats) -> Floats:
    """[K,S], what each state is worth with that many periods to go, all at one price."""
    values = np.zeros(start.shape)
    for left in range(periods, 0, -_STRETCH):
        prices = np.full(min(left, _STRETCH) + 1, price)
        values = Fluid(scaled, values, prices, shares=False, passes=0).solve(start).next_values
    return values
