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
    Settings,
    solve_types,
    space_shape,
)
from restive._kernels.simd.generic import Numbers
from restive._runtime.arrays import Bools, Bytes, Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.progress import doing
from restive._solvers.indices.exact import MOST_EXACT_STATES, solve_exactly
from restive._solvers.per_type import solve_each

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
    verdicts = np.empty(arms.n_types, np.int8)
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
    )
    solve_compiled(members, in_floats, in_double_double=False)
    if verdicts.max() < DOUBTFUL and len(members) == arms.n_types:
        return
    members = frozen(members[verdicts[members] == DOUBTFUL])
    in_double_double = in_floats._replace(rounding=2.0**-100)
    if size > MOST_EXACT_STATES and discount < 1:
        in_double_double = in_double_double._replace(noise=0.0, settles_ties=True)
    solve_compiled(members, in_double_double, in_double_double=True)
    for member in members[verdicts[members] == DOUBTFUL].tolist():
        verdicts[member], values[member, :size] = solve_exactly(arms, member, discount)
