"""What is seen of arms whose state is hidden."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from restive._core.stacking import (
    copy_distributions,
    dense,
    depth_of,
    is_nested,
    padded_size,
    row_fault,
)
from restive._runtime.arrays import Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.limits import check_dense


def checked_emissions(
    given: Any, sizes: Ints, actions: int | None, describe: Callable[[int, int, int], str]
) -> Floats:
    """[K,A,S,Y], all zero for an action that shows nothing. Rested arms have `actions` None."""
    stack = _stacked(given, sizes, actions)
    if actions is None:
        stack = np.stack([np.zeros_like(stack[:, 0]), stack[:, 0]], axis=1)
    own = np.arange(stack.shape[2]) < sizes[:, np.newaxis, np.newaxis]
    used = own & (stack != 0).any(axis=(2, 3))[..., np.newaxis]
    if actions is None:
        used[:, 1] = own[:, 0]
    rows, emissions = stack[used], np.zeros(stack.shape)
    scaled, unused = np.empty(rows.shape), np.zeros((2, len(rows)))
    if (row := copy_distributions(rows, unused[0], scaled, unused[1])) >= 0:
        fault = row_fault(rows[row], "symbol", "the symbols")
        raise InputError(f"emissions, {describe(*np.argwhere(used)[row].tolist())}: {fault}")
    emissions[used] = scaled
    return frozen(emissions)


def _stacked(given: Any, sizes: Ints, actions: int | None) -> Floats:
    """[K,A,S,Y], or [K,1,S,Y] for rested arms."""
    types, axes = len(sizes), "states, symbols" if actions is None else "actions, states, symbols"
    one_type = axes.count(",") + 1
    check_dense("emissions", padded_size(given))
    given = _with_zeros(given)
    depth = depth_of(given)
    if depth == 2 or (depth == one_type and types == 1):
        parts = [dense("emissions", given)]
    elif depth == one_type + 1 and len(given) == types:
        parts = [dense(f"emissions[{index}]", part) for index, part in enumerate(given)]
    else:
        found = f"{len(given):,} types" if depth == one_type + 1 else f"{depth} axes"
        raise InputError(
            f"emissions has {found}. Give it the shape [types, {axes}] for these {types:,} types, "
            "or one matrix [states, symbols] for all."
        )
    shape = (types, actions or 1, int(sizes.max()), max(part.shape[-1] for part in parts))
    check_dense("emissions", math.prod(shape))
    stack = np.zeros(shape)
    for index, part in enumerate(parts):
        members = slice(None) if len(parts) == 1 else slice(index, index + 1)
        fits = part.ndim >= 2 and part.shape[:-2] in ((), (actions,)) and part.size
        if not (fits and (sizes[members] == part.shape[-2]).all()):
            raise InputError(
                f"emissions has shape {part.shape} for arm type {index}, which has "
                f"{sizes[members].max()} states. Give it the shape [{axes}], with a row for each "
                "state."
            )
        stack[members, :, : part.shape[-2], : part.shape[-1]] = part
    return stack


def _with_zeros(given: Any) -> Any:
    """None stands for the matrix of an action that shows nothing."""
    if not is_nested(given) or not any(is_nested(part) or part is None for part in given):
        return given
    shown = next((part for part in given if part is not None), None)
    if any(part is None for part in given) and depth_of(shown) == 2:
        silent = np.zeros(dense("emissions", shown).shape)
        return [silent if part is None else part for part in given]
    return [_with_zeros(part) for part in given]
