"""Whittle and Gittins indices."""

from dataclasses import dataclass

import numpy as np

from restive._core.arms import Arms
from restive._core.beliefs import check_observed, check_two_actions
from restive._core.checks import check_type, checked_discount
from restive._display.displayed import Displayed, View
from restive._kernels.parametric import (
    DOUBTFUL,
    INDEXABLE,
    NOT_INDEXABLE,
    UNEVEN,
    WIDE_RANGE,
    Settings,
    solve_types,
    space_shape,
)
from restive._kernels.simd.generic import Numbers
from restive._runtime.arrays import Bools, Bytes, Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.progress import doing
from restive._solvers.indices.exact import MOST_EXACT_STATES, solve_exactly
from restive._solvers.indices.sparse import sparse_orders
from restive._solvers.penalties import gaps_from, nearest_zero, ordinary_gap
from restive._solvers.per_type import MOST_LANE_STATES, solve_each

# Past this many states, a sparse type is quicker in Decimals than dense in double-double.
_MOST_DENSE_STATES = 1000
_FOR_HIDDEN = (
    "Use restive.hidden_gittins for rested arms, the arms of restive.hidden.belief_chain for "
    "others, or arms.observed for the index that each state would have if it were seen."
)


@dataclass(frozen=True, eq=False)
class Indices(Displayed):
    """The index of every state of every type.

    Attributes:
        values: [K,S]. NaN for a type that is not indexable, and for states that a type lacks.
        indexable: [K].
    """

    values: Floats
    indexable: Bools

    def _view(self) -> View:
        from restive._display.arrays import indices_view

        return indices_view(self.values, self.indexable)


@doing("Finding the indices")
def whittle(arms: Arms, discount: float = 0.95) -> Indices:
    """The Whittle index of each state: the charge on acting at which acting and idling tie.

    A type is indexable when the set of states in which idling is optimal only grows with the
    charge. A tie counts as idle.

    A discount of 1 means average reward. Where a policy splits the states into several closed
    classes, the index is the limit as the discount rises to 1, which can be infinite.

    Raises:
        InputError: The arms have more than two actions, or a type's limit cannot be settled.
    """
    check_type("arms", arms, Arms, "For a fitted model, pass model.arms.")
    check_observed(arms, "An index of states", _FOR_HIDDEN)
    discount = checked_discount(discount)
    check_two_actions(arms)
    values = np.empty((arms.n_types, arms.n_states))
    verdicts = np.zeros(arms.n_types, np.int8)
    for size, members in arms.types_by_size:
        if size < arms.n_states:
            values[members, size:] = np.nan
        _solve_to_accuracy(arms, members, size, discount, values, verdicts)
    if verdicts.any():
        values[verdicts == NOT_INDEXABLE] = np.nan
    return Indices(frozen(values), frozen(verdicts == INDEXABLE))


def gittins(arms: Arms, discount: float = 0.95) -> Indices:
    """The Gittins index of each state of rested arms, as a rate per step.

    It is the most discounted reward per unit of discounted time that any stopping rule earns
    from that state, and equals the Whittle index of a rested arm.

    Raises:
        InputError: An arm moves while idle.
    """
    check_type("arms", arms, Arms, "Build them with Arms.rested.")
    if not arms.is_rested:
        stays = arms.transitions[:, 0].diagonal(axis1=1, axis2=2)
        for arm_type, state in np.argwhere(stays < 1)[:1].tolist():
            raise InputError(
                f"{arms.describe(arm_type, state=state)} moves while idle, so it has no Gittins "
                "index. Use whittle for restless arms, or build rested ones with Arms.rested."
            )
    return whittle(arms, discount)


def _solve_to_accuracy(
    arms: Arms, members: Ints, size: int, discount: float, values: Floats, verdicts: Bytes
) -> None:
    """Solve in floats, then take each type whose result is doubtful to more digits."""

    def solve_compiled(types: Ints, settings: Settings, *, in_double_double: bool) -> None:
        def solve(part: Ints, space: Numbers, block: int | None) -> None:
            solve_types(*arms.stored, part, size, settings, space, block, values, verdicts)

        solve_each(solve, types, size, space_shape(size), in_double_double=in_double_double)

    in_floats = Settings(
        discount=discount,
        rested=arms.is_rested,
        deflation=1.0,
        rounding=2.0**-50,
        noise=2.0**-52,
        accuracy=1e-7,
        settles_ties=False,
        never=1e30,
        resolution=1.0,
    )
    solve_compiled(members, in_floats, in_double_double=False)
    if verdicts.max() < DOUBTFUL:
        return
    members = np.flatnonzero(verdicts >= DOUBTFUL)  # those of other sizes are settled, or still 0
    is_solved = verdicts[members] == INDEXABLE + UNEVEN
    least = np.where(is_solved, abs(values[members, :size]).min(axis=1), 0)
    stored = arms.stored[1][members, :, :size]  # `arms.rewards` would write out every idle row
    resolutions = _resolutions(np.pad(stored, ((0, 0), (2 - stored.shape[1], 0), (0, 0))), least)
    verdicts[members] = np.where(resolutions < 1, DOUBTFUL, verdicts[members] % UNEVEN)

    for resolution in np.unique(resolutions).tolist():
        types = members[(resolutions == resolution) & (verdicts[members] == DOUBTFUL)]
        if size > MOST_LANE_STATES:
            for member in types.tolist():
                _settle_if_no_effect(arms, member, discount, resolution, values, verdicts)
            types = types[verdicts[types] == DOUBTFUL]
        finer = in_floats._replace(
            rounding=2.0**-100,
            noise=in_floats.noise * resolution,
            accuracy=in_floats.accuracy * resolution,
            resolution=resolution,
        )
        if size > MOST_EXACT_STATES and discount < 1:
            finer = finer._replace(noise=0.0, settles_ties=True)
        dense = types
        if size > _MOST_DENSE_STATES and discount == 1:
            dense = types[[not sparse_orders(arms.transitions[k, :, :size, :size]) for k in types]]
        solve_compiled(frozen(dense), finer, in_double_double=True)
        verdicts[types] %= UNEVEN
        for member in types[verdicts[types] == DOUBTFUL].tolist():
            if not _settle_if_no_effect(arms, member, discount, resolution, values, verdicts):
                verdicts[member], values[member, :size] = solve_exactly(
                    arms, member, discount, resolution
                )


def _resolutions(rewards: Floats, least_index: Floats) -> Floats:
    """[K], each type's ordinary gap between `rewards [K,2,S]` over their range, as a power of 10.

    It is 1 unless a penalty sets the range, and dwarfs the size of the `least_index [K]` found.
    """
    flat = rewards.reshape(len(rewards), -1)
    spread = np.ptp(rewards, axis=2).max(axis=1)
    ordinary = ordinary_gap(gaps_from(nearest_zero(flat), flat))
    is_wide = (spread > WIDE_RANGE * np.maximum(ordinary, least_index)) & (ordinary > 0)
    ratios = np.divide(ordinary, spread, out=np.ones(len(flat)), where=is_wide)
    return np.asarray(10 ** np.floor(np.log10(np.maximum(ratios, 1e-120))))


def _settle_if_no_effect(
    arms: Arms, arm_type: int, discount: float, resolution: float, values: Floats, verdicts: Bytes
) -> bool:
    """Give its indices to a type whose future is worth the same whether or not it acts.

    All of its states then tie at once, and the rounding of the inputs must not decide the verdict.
    """
    size = int(arms.sizes[arm_type])
    idle, active = arms.transitions[arm_type, :, :size, :size]
    rewards = arms.rewards[arm_type, :, :size]
    gains, change = rewards[1] - rewards[0], active - idle
    if change.any():
        rounding = 2.0**-44 * np.ptp(rewards[0])
        if resolution < 1 or np.ptp(gains) > rounding:
            return False
        # For the limit, one discount shows effects that come soon, and one those that come late.
        for each in [discount] if discount < 1 else [0.9, 0.99999]:
            worth = np.linalg.solve(
                np.eye(size) - each * (idle - 1 / size), rewards[0] - rewards[0, 0]
            )
            if (
                abs(change @ worth)
                > 2.0**-44 * (abs(change) @ abs(worth - worth.mean()))
                + rounding * abs(change).sum(axis=1)
            ).any():
                return False
        gains[abs(gains) <= rounding] = 0
    values[arm_type, :size], verdicts[arm_type] = gains, INDEXABLE
    return True
