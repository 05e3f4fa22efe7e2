"""The exact optimum of a small problem, over all of its joint states."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from restive._core.beliefs import check_observed
from restive._core.problem import Problem, check_problem
from restive._kernels.blas import one_blas_thread
from restive._runtime.arrays import Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_JOINT_ARMS, MOST_JOINT_SECONDS, MOST_JOINT_STATES
from restive._runtime.progress import doing
from restive._solvers.joint.krylov import solve_near_identity
from restive._solvers.joint.product import JointSpace, JointStep
from restive._solvers.penalties import nearest_zero, ordinary_gap

_ALTERNATIVE = 'Use restive.bound for an upper bound, and the policy "lp-update" to act.'
_TYPICAL_SWEEPS = 60
_PLAIN_SWEEPS = 4
_MOST_ROUNDS = 2000
_MOST_PRODUCTS = 50_000
_ROUNDING = 1e-13
_MOST_DOUBT = 1e-6
_PENALTY_CAP = 1e3
_FIRST_DAMPING, _LAST_DAMPING = 1e-4, 1e-7


@dataclass(frozen=True, eq=False)
class Optimum:
    """The best possible value, and actions that earn it, from every joint state.

    Attributes:
        problem: The problem solved.
        error: How far any value can be from the true one, rounding aside.
    """

    problem: Problem
    error: float
    _values: Floats = field(repr=False)
    _chosen: Ints = field(repr=False)
    _actions: Ints = field(repr=False)

    def value(self, states: ArrayLike) -> Floats:
        """[B,N] -> [B]: the total discounted reward, or at a discount of 1 that per period."""
        return self._values[self._positions(states)]

    def act(self, states: ArrayLike) -> Ints:
        """[B,N] -> [B,N]: optimal actions. Among equally good ones, those that spend least."""
        return self._actions.take(self._chosen[self._positions(states)], axis=0)

    def _positions(self, states: ArrayLike) -> Ints:
        arms = self.problem.arms
        strides = np.cumprod([1, *arms.sizes[arms.type_of[:-1]]])
        positions: Ints = arms.checked_states(states) @ strides
        return positions


@doing("Finding the joint optimum")
def optimum(problem: Problem) -> Optimum:
    """Solve a small problem exactly, by policy iteration over its joint states.

    The work grows with the number of joint states times the number of ways to spend the budget.

    A discount of 1 gives the long-run reward per period. Periodic arms and arms with several
    closed classes are welcome, provided that the best long-run reward is the same from every start.

    Raises:
        InputError: The problem has over 64 arms or 2,097,152 joint states, or would take over
            about five minutes. Or the discount is 1 and the answer depends on the start.
    """
    check_problem(problem)
    check_observed(problem.arms, "The exact optimum", 'Use restive.bound, and the policy "auto".')
    if problem.constraints is not None:
        raise InputError(
            "The exact optimum does not take rules. Use restive.bound, which does, or solve "
            "problem.without_rules()."
        )
    if math.isinf(joint_work(problem)):
        raise InputError(
            f"The problem is too large to solve exactly: {_excess(problem)}. {_ALTERNATIVE}"
        )
    space = JointSpace(problem)
    rewards, offset, unit = _standard_rewards(space)
    try:
        return _solve(space, rewards, offset, unit)
    except InputError:
        cap = _PENALTY_CAP * _ordinary_and_widest(rewards)[0]
        if problem.discount < 1 or min(own.min() for own in rewards) > -2 * cap:
            raise
    # A penalty paid once, on the way to a better class, is too high a wall for the search. The
    # long-run reward is convex in a cap on penalties, so if two caps agree then all higher ones do.
    low, high = (
        _solve(space, [np.maximum(own, -each) for own in rewards], offset, unit)
        for each in (cap, 2 * cap)
    )
    if low._values[0] - high._values[0] > 1e-12 * cap * unit:
        raise _unsettled(problem.discount)
    return high


def _ordinary_and_widest(rewards: list[Floats]) -> tuple[float, float]:
    """The size of centred `rewards` without penalties, and with them."""
    gaps = abs(np.concatenate(rewards, axis=None))
    return float(ordinary_gap(gaps)), float(gaps.max())


def _solve(space: JointSpace, rewards: list[Floats], offset: float, unit: float) -> Optimum:
    problem, discount = space.problem, space.problem.discount
    ordinary, widest = _ordinary_and_widest(rewards)
    with one_blas_thread():
        step = JointStep(space, rewards)
        search = (
            _PenalisedSearch(step, discount, ordinary)
            if ordinary < widest
            else _Search(step, discount)
        )
        if discount < 1:
            search.settle()
        else:
            search.settle_average()
        chosen = step.cheapest(discount * search.relative, search.best - search.rounding)

    # Every later period adds between the least and the most that this one did (MacQueen).
    rise = search.rise()
    middle, doubt = (rise.max() + rise.min()) / 2, float(np.ptp(rise)) / 2
    if doubt > _MOST_DOUBT * search.typical:
        raise _unsettled(discount)
    with np.errstate(over="ignore", invalid="ignore"):
        if discount < 1:
            values = unit * (search.best + (offset + discount * middle) / (1 - discount))
            doubt *= discount / (1 - discount)
        else:
            values = np.full(step.n_states, unit * (offset + middle))
    return Optimum(problem, unit * doubt, frozen(values), frozen(chosen), frozen(step.actions))


def joint_work(problem: Problem) -> float:
    """Roughly the seconds that `optimum` would take, from sizes alone. Infinite if it refuses."""
    if problem.arms.n_arms > MOST_JOINT_ARMS or problem.arms.is_hidden:
        return math.inf
    space = JointSpace(problem)
    if space.n_states > MOST_JOINT_STATES:
        return math.inf
    seconds = _TYPICAL_SWEEPS * (1e-4 + 5e-8 * space.n_states)
    for axis, count in zip(space.axes, space.prefix_counts(), strict=True):
        seconds += _TYPICAL_SWEEPS * count * (8e-6 + space.n_states * (1e-9 + 5e-11 * axis.size))
        if seconds > MOST_JOINT_SECONDS:
            return math.inf
    return seconds


def _excess(problem: Problem) -> str:
    if problem.arms.n_arms > MOST_JOINT_ARMS:
        return (
            f"it has {problem.arms.n_arms:,} arms, and the limits are {MOST_JOINT_ARMS} arms and "
            f"{MOST_JOINT_STATES:,} joint states"
        )
    states = JointSpace(problem).n_states
    if states > MOST_JOINT_STATES:
        count = f"{states:,}" if states < 10**12 else f"about 10^{math.log10(states):.0f}"
        return f"it has {count} joint states, and the limit is {MOST_JOINT_STATES:,}"
    return (
        f"trying every way to spend the budget in each of {states:,} joint states would take "
        f"over {MOST_JOINT_SECONDS} seconds"
    )


def _standard_rewards(space: JointSpace) -> tuple[list[Floats], float, float]:
    """Each arm's [A,S] rewards near 0 and 1, where true total = unit × (offset + their total)."""
    arms = space.problem.arms
    own = [arms.rewards[k, :, :size] for k, size in zip(arms.type_of, space.sizes, strict=True)]
    unit = math.ldexp(0.5, math.frexp(max(abs(rewards).max() for rewards in own))[1])
    centres = [nearest_zero(rewards.max(axis=0)).item() / unit for rewards in own]
    centred = [rewards / unit - centre for rewards, centre in zip(own, centres, strict=True)]
    return centred, math.fsum(centres), unit


class _Search:
    """Seeks relative values h that one greedy step raises by the same amount in every state."""

    def __init__(self, step: JointStep, discount: float) -> None:
        self._step, self._discount = step, discount
        self._products = 0
        self._move_to(np.zeros(step.n_states))
        self._first_step = float(abs(self.best).max())
        for _ in range(_PLAIN_SWEEPS):
            self._move_to(self.best)

    @property
    def typical(self) -> float:
        """The size of one period's reward."""
        return self._first_step

    @property
    def rounding(self) -> Floats | float:
        """Differences of values below this mean nothing."""
        return _ROUNDING * float(abs(self.best).max() + self.typical)

    def rise(self, charge: Floats | float = 0) -> Floats:
        """What a greedy step adds to h in each state, less a `charge`."""
        return self.best - self.relative - charge

    def settle(self, damping: float = 0) -> None:
        """Policy iteration, with a proximal charge of `damping` for each unit that h moves."""
        anchor = self.relative
        for done in range(_MOST_ROUNDS):
            rise = self.rise(damping * (self.relative - anchor))
            if np.ptp(rise) <= (rounding := float(np.min(self.rounding))):
                return
            rise -= rise.mean()
            # Early policies are soon dropped, so rough values will do. Later ones must not cycle.
            length = float(np.linalg.norm(rise))
            slack = max(length * 0.1 ** min(2 + done, 12), rounding / 4)
            self._move_to(self.relative + solve_near_identity(self._system(damping), rise, slack))
        raise _unsettled(self._discount)

    def settle_average(self) -> None:
        """Without discounting, a policy with two closed classes has no h. Damping gives it one.

        Each pass then shrinks the spread of the rise by about damping × mixing time, down to the
        spread of the long-run reward over starts.
        """
        self.settle(_FIRST_DAMPING)
        before = math.inf
        while np.min(self.rounding) < (spread := float(np.ptp(self.rise()))) < before / 2:
            before = spread
            self.settle(_LAST_DAMPING)
        if spread > max(float(np.min(self.rounding)), 1e-10 * self.typical):
            raise _unsettled(self._discount)

    def _level(self, relative: Floats) -> float:
        return float(relative.mean())

    def _move_to(self, relative: Floats) -> None:
        self.relative = relative - self._level(relative)
        self.best, self._chosen = self._step.greedy(self._discount * self.relative)

    def _system(self, damping: float) -> Callable[[Floats], Floats]:
        expect = self._step.following(self._chosen)

        def apply(change: Floats) -> Floats:
            self._products += 1
            if self._products > _MOST_PRODUCTS:
                raise _unsettled(self._discount)
            # Constants are left out: they alone make every discount near 1 ill-conditioned.
            expected = expect(change)
            expected -= expected.mean()
            return (1 + damping) * change - self._discount * expected

        return apply


class _PenalisedSearch(_Search):
    """Where penalties dwarf `ordinary` rewards, each state is settled to its own rounding.

    Values are measured from the best one, so states that pay no penalty keep all their digits. Once
    the others' residuals are only rounding they are left out, and each step refines the rest.
    """

    def __init__(self, step: JointStep, discount: float, ordinary: float) -> None:
        super().__init__(step, discount)
        self._ordinary = ordinary

    @property
    def typical(self) -> float:
        return self._ordinary + float(abs(self.best[self.relative.argmax()]))

    @property
    def rounding(self) -> Floats:
        return _ROUNDING * (abs(self.relative) + abs(self.best) + self.typical)

    def rise(self, charge: Floats | float = 0) -> Floats:
        rise = super().rise(charge)
        at_top = rise[self.relative.argmax()]
        return np.where(abs(rise - at_top) <= self.rounding, at_top, rise)

    def _level(self, relative: Floats) -> float:
        return float(relative.max())


def _unsettled(discount: float) -> InputError:
    if discount == 1:
        return InputError(
            "discount is 1, but the best long-run reward depends on the start, or these arms "
            "forget their start too slowly to tell. Use a discount below 1, such as 0.999."
        )
    return InputError(
        f"discount is {discount}, too near 1 to solve exactly arms that forget their start so "
        "slowly. Lower the discount."
    )
