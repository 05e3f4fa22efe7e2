"""Tax problems, in which waiting arms pay, as rested bandits."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from restive._core.arms import Arms
from restive._core.checks import checked_choice, checked_discount
from restive._runtime.errors import InputError


def from_tax(
    transitions: Any,
    costs: Any,
    discount: float = 0.95,
    *,
    paid_by: Literal["idle", "all"] = "idle",
    **options: Any,
) -> Arms:
    """Rested arms on which the most reward means the least tax, at this discount.

    Under any policy, the discounted tax is (the arms' costs at the start − return)/(1 − discount).

    Args:
        transitions: [K,S,S], how an arm moves when it is acted on. Idle arms stay put.
        costs: [K,S], what an arm pays for a period in each state.
        discount: Below 1. Use the same one in the problem.
        paid_by: Whether only the "idle" arms pay, or "all" of them.
        options: As in `Arms.rested`, `emissions` among them.
    """
    checked_choice("paid_by", paid_by, ("idle", "all"))
    if (discount := checked_discount(discount)) == 1:
        raise InputError("A tax problem is converted for a discount below 1. Give one.")
    # The options are read twice, and labels may come as an iterator.
    options = {
        name: list(given) if isinstance(given, Iterator) else given
        for name, given in options.items()
    }
    try:
        taxed = Arms.rested(transitions, costs, **options)
    except InputError as error:
        raise InputError(str(error).replace("reward", "cost")) from None
    moves, paid = (part[:, 0] for part in taxed.stored)
    now = paid if paid_by == "idle" else discount * paid
    rewards = now - discount * np.einsum("kij,kj->ki", moves, paid)
    own = [row[:size] for row, size in zip(rewards, taxed.sizes, strict=True)]
    return Arms.rested(transitions, own, **options)
