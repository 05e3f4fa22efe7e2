"""The public face of the hidden Gittins index: checks, units and results."""

import copy
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from restive._core.arms import Arms
from restive._core.beliefs import check_hidden, check_two_actions, distributions
from restive._core.checks import checked_choice, checked_count, checked_discount, is_number
from restive._core.stacking import dense
from restive._runtime.arrays import Bools, Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.executors import spread
from restive._solvers.pomdp.batch import Batch, new_batch
from restive._solvers.pomdp.levels import LevelBuilder
from restive._solvers.pomdp.price_grid import PriceGrid, Refinement, refine

METHODS = ("bracket", "return-to-state")
MAX_WORK = 6e10
_RELATIVE_TOL = 1e-3
_NARROWEST = 1e-12  # of the range of rewards
_MOST_CELLS = 1 << 26
_RESERVE, _LAST_TRIES = 0.1, 4


@dataclass(frozen=True, eq=False)
class Brackets:
    """Bounds on the index at each of B beliefs, as a rate per step.

    Attributes:
        lower: [B]. The index is at least this.
        upper: [B]. The index is at most this.
        converged: [B], whether they are within the tolerance. They hold either way.
    """

    lower: Floats
    upper: Floats
    converged: Bools


@dataclass(frozen=True, eq=False)
class Vectors:
    """Stopping rules. At any belief x, the index is at least max (rewards @ x) / (times @ x).

    Attributes:
        rewards: [n,S], the discounted reward that each rule collects from each state.
        times: [n,S], the discounted number of steps that it takes.
    """

    rewards: Floats
    times: Floats


class RewardScale(NamedTuple):
    """A grid's rate v stands for `least + span * v`, give or take `error`."""

    least: float
    span: float
    error: float


class HiddenIndex:
    """The Gittins index of hidden arms at any belief. `restive.hidden_gittins` makes one.

    It learns as it is asked, so later answers come sooner. Several threads may share it.
    """

    def __init__(self, arms: Arms, discount: float, tol: float, method: str, max_work: float):
        _check_rested(arms)
        self.arms, self.discount = arms, checked_discount(discount)
        if self.discount == 1:
            raise InputError(
                "discount is 1, but the index of a hidden arm can be bounded only with "
                "discounting. Use a discount below 1, such as 0.99."
            )
        self.tol, self.method = checked_tol(tol), checked_choice("method", method, METHODS)
        if not (max_work == math.inf or (is_number(max_work) and max_work >= 0)):
            raise InputError(
                f"max_work is {max_work!r}. Give a number, 0 or more; the default is {MAX_WORK:g}."
            )
        self.max_work = float(max_work)
        self.grids: dict[int, PriceGrid] = {}
        self._cells: dict[int, int] = {}
        self._all_cells = 0

    def at(self, beliefs: ArrayLike, arm_type: int = 0, tol: float | None = None) -> Brackets:
        """Bracket the index at `beliefs [B,S]`, or at one belief [S], for one type of arm.

        `tol` replaces the index's own for this call.
        """
        arm_type = self._checked_type(arm_type)
        tol = self.tol if tol is None else checked_tol(tol)
        points = self._checked_beliefs(beliefs, arm_type)
        solve = self._by_bracketing if self.method == "bracket" else self._by_returning
        lower, upper = solve(points, arm_type, tol)
        return Brackets(frozen(lower), frozen(upper), frozen(upper - lower <= tol))

    def vectors(self, arm_type: int = 0) -> Vectors:
        """The rules found so far, which come close to the index at the beliefs asked so far."""
        arm_type = self._checked_type(arm_type)
        rules, (least, span, error) = self.grid(arm_type).rules, self._scale(arm_type)
        rewards, times = span * rules[:, 0] + (least - error) * rules[:, 1], rules[:, 1].copy()
        return Vectors(frozen(rewards), frozen(times))

    def copy(self) -> Self:
        """An index that knows what this one does now, and learns apart from it."""
        return copy.copy(self)

    def __getstate__(self) -> dict[str, object]:
        """Copies and pickles take a snapshot, as other threads may be learning."""
        grids = {key: copy.copy(grid) for key, grid in self.grids.copy().items()}
        return vars(self) | {"grids": grids, "_cells": self._cells.copy()}

    def grid(self, arm_type: int) -> PriceGrid:
        if arm_type not in self.grids:
            least, span, _ = self._scale(arm_type)
            rewards = (rewards_of(self.arms, arm_type) - least) / span
            branches = branches_of(self.arms, arm_type, self.discount)
            builder = LevelBuilder(branches, rewards, self.discount)
            self.grids.setdefault(arm_type, PriceGrid(builder))
        return self.grids[arm_type]

    def begin(self, batch: Batch) -> None:
        """Give bounds that need no search to the rows that have none."""
        for arm_type, rows in batch.by_type(np.flatnonzero(np.isinf(batch.lower))):
            least, span, error = self._scale(arm_type)
            floor = self.grid(arm_type).floor(self._own_beliefs(batch, arm_type, rows))
            batch.lower[rows] = least + span * floor - error
            batch.upper[rows] = rewards_of(self.arms, arm_type).max() + error

    def narrow(self, batch: Batch, widths: Floats, work: float) -> float:
        """Bring the bounds within `widths` if `work` allows, and return the work left.

        Types share it by their open rows. What some leave goes round again to those that ran out.
        """
        wanting = np.ones(len(widths), bool)
        while work > 0:
            open_rows = np.flatnonzero(wanting & (batch.upper - batch.lower > widths))
            if not len(open_rows):
                break
            each = work / len(open_rows)
            groups = batch.by_type(open_rows)
            tasks = [self._refinement(batch, *group, widths, each) for group in groups]
            done = spread(refine, tasks, "Narrowing each type's indices")
            for (arm_type, rows), (task, spent) in zip(groups, done, strict=True):
                self._take_in(batch, arm_type, rows, task)
                work, wanting[rows] = work - spent, spent >= task.work > 0
                if work <= 0:  # a type may overrun a small share
                    break
        return work

    def close(self, batch: Batch, tol: float, work: float) -> None:
        """Bring every row within `tol`, or as near as `work` allows."""
        self.begin(batch)
        self.narrow(batch, np.full(len(batch.types), tol), work * (1 - _RESERVE))
        # A failed test of a narrow bracket leaves a loose bound, and a wider test can do better.
        for _ in range(_LAST_TRIES):
            if ((widths := batch.upper - batch.lower) <= tol).all():
                break
            reserve = min(work, MAX_WORK) * _RESERVE
            self.narrow(batch, np.maximum(widths / 2, tol), reserve / _LAST_TRIES)

    def __repr__(self) -> str:
        return f"HiddenIndex({self.arms!r}, discount={self.discount}, tol={self.tol})"

    def _refinement(
        self, batch: Batch, arm_type: int, rows: Ints, widths: Floats, each: float
    ) -> Refinement:
        least, span, error = self._scale(arm_type)
        known = np.array([batch.lower[rows], batch.upper[rows]])
        lower, upper = np.clip((known - least) / span, 0, 1)
        wanted = np.clip(widths[rows] - 3 * error, _NARROWEST * span, 2 * span) / span
        grid, beliefs = copy.copy(self.grid(arm_type)), self._own_beliefs(batch, arm_type, rows)
        return Refinement(grid, beliefs, wanted, lower, upper, each * len(rows))

    def _take_in(self, batch: Batch, arm_type: int, rows: Ints, task: Refinement) -> None:
        least, span, error = self._scale(arm_type)
        self.grids[arm_type] = task.grid
        self._limit_memory(arm_type)
        batch.lower[rows] = np.maximum(least + span * task.lower - error, batch.lower[rows])
        batch.upper[rows] = np.minimum(least + span * task.upper + error, batch.upper[rows])

    def _own_beliefs(self, batch: Batch, arm_type: int, rows: Ints) -> Floats:
        return np.ascontiguousarray(batch.beliefs[rows, : self.arms.sizes[arm_type]])

    def _by_bracketing(self, beliefs: Floats, arm_type: int, tol: float) -> tuple[Floats, Floats]:
        batch = new_batch(np.full(len(beliefs), arm_type), beliefs)
        self.close(batch, tol, self.max_work)
        return batch.lower, batch.upper

    def _by_returning(self, beliefs: Floats, arm_type: int, tol: float) -> tuple[Floats, Floats]:
        from restive._solvers.pomdp.return_to_state import bracket

        arm = branches_of(self.arms, arm_type, self.discount), rewards_of(self.arms, arm_type)
        error = self._scale(arm_type).error
        found = [bracket(*arm, belief, self.discount, tol - 3 * error) for belief in beliefs]
        lower, upper = np.reshape(found, (-1, 2)).T
        return lower - error, upper + error

    def _scale(self, arm_type: int) -> RewardScale:
        rewards = rewards_of(self.arms, arm_type)
        least, most = float(rewards.min()), float(rewards.max())
        return RewardScale(least, (most - least) or 1.0, 2.0**-48 * max(abs(least), abs(most)))

    def _limit_memory(self, arm_type: int) -> None:
        """Once all types' tables are too large together, drop those of the other types."""
        cells = self.grids[arm_type].cells
        self._all_cells += cells - self._cells.get(arm_type, 0)
        self._cells[arm_type] = cells
        if self._all_cells > _MOST_CELLS:
            others, self._cells, self._all_cells = self._cells.copy(), {arm_type: cells}, cells
            for other in others.keys() - {arm_type}:
                self.grids[other].forget_levels()

    def _checked_type(self, arm_type: Any) -> int:
        checked = checked_count("arm_type", arm_type)
        if checked >= self.arms.n_types:
            raise InputError(
                f"arm_type is {checked}. Use a type from 0 to {self.arms.n_types - 1}."
            )
        return checked

    def _checked_beliefs(self, given: ArrayLike, arm_type: int) -> Floats:
        array, size = dense("beliefs", given), int(self.arms.sizes[arm_type])
        if array.ndim not in (1, 2) or array.shape[-1] not in (size, self.arms.n_states):
            raise InputError(
                f"beliefs has shape {array.shape}, but {self.arms.describe(arm_type)} has {size} "
                "states. Give the chance of each state, or rows of such."
            )
        rows = distributions(np.atleast_2d(array), size, lambda row: f"beliefs, row {row}")
        return np.ascontiguousarray(rows[:, :size])


def hidden_gittins(
    arms: Arms,
    discount: float = 0.95,
    tol: float = 1e-3,
    *,
    method: str = "bracket",
    max_work: float = MAX_WORK,
) -> HiddenIndex:
    """The Gittins index of rested arms whose state is hidden. Ask for it at beliefs with `at`.

    It is the most discounted reward per unit of discounted time that any rule can earn which
    acts at least once and stops on the symbols seen. Rewards count over those of idling.

    Args:
        arms: Rested arms with emissions.
        discount: From 0 to below 1.
        tol: How far apart the bounds may be, in units of reward.
        method: "bracket"; or "return-to-state", the paper's alpha-vector iteration, which solves
            each belief afresh and suits only small arms.
        max_work: The limit for each call of `at`, in counted operations of very roughly a
            nanosecond. A belief that it cuts short has `converged` false and valid bounds.

    Raises:
        InputError: Among other things, if an idle arm moves or shows something of its state.
    """
    return HiddenIndex(arms, discount, tol, method, max_work)


def checked_tol(tol: float) -> float:
    if not (is_number(tol) and tol > 0):
        raise InputError(f"tol is {tol!r}. Give a number above 0, in units of reward.")
    return float(tol)


def default_tol(arms: Arms) -> float:
    """A tolerance that suits the scale of the rewards."""
    gains = (arms.rewards[:, 1] - arms.rewards[:, 0])[arms.has_state]
    largest = float(np.abs(gains).max())
    # No finer than floats can tell rewards apart.
    return max(_RELATIVE_TOL * float(np.ptp(gains)), 1e-13 * largest) or _RELATIVE_TOL


def rewards_of(arms: Arms, arm_type: int) -> Floats:
    """[S], the gain of acting over idling in each of the type's own states."""
    rewards = arms.rewards[arm_type, :, : arms.sizes[arm_type]]
    return np.asarray(rewards[1] - rewards[0])


def branches_of(arms: Arms, arm_type: int, discount: float) -> Floats:
    """[Y,S,S]. Entry [y,i,j] is the discounted chance of moving from i to j and showing y.

    Symbols that cannot occur are left out, and showing nothing counts as one symbol.
    """
    size = arms.sizes[arm_type]
    moves, shown = arms.transitions[arm_type, 1, :size, :size], arms.emissions[arm_type, 1, :size].T
    if not shown.any():
        shown = np.ones((1, size))
    branches = moves * np.expand_dims(shown, 1 if arms.emitted_by == "next" else 2)
    return np.asarray(discount * branches[branches.any(axis=(1, 2))])


def _check_rested(arms: Arms) -> None:
    check_hidden(arms)
    check_two_actions(arms)
    own, idle = arms.has_state, arms.rewards[:, 0]
    faults = {
        "moves": (arms.transitions[:, 0] != np.eye(arms.n_states)).any(axis=(1, 2)),
        "shows something of its state": arms.informs[:, 0],
        "earns a reward that depends on its state": (own & (idle != idle[:, :1])).any(axis=1),
    }
    for fault, types in faults.items():
        for arm_type in np.flatnonzero(types)[:1].tolist():
            raise InputError(
                f"{arms.describe(arm_type)} {fault} while idle, so it has no Gittins index. Build "
                "rested arms with Arms.rested or restive.hidden.from_tax, or use the policy "
                '"auto" for restless ones.'
            )
