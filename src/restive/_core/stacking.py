"""Turning nested lists, sparse matrices and types of different sizes into plain arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from restive._kernels.stochastic import ROW_SUM_TOLERANCE, copy_checked
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.limits import check_dense

# How far below 0 rounding can take one minus the other chances, even in single precision.
_LEAST_CHANCE = -(2.0**-22)


def stack_types(
    name: str, given: Any, axes: Sequence[str], state_axes: int
) -> tuple[Floats, Ints | None]:
    """Stack one array per type, each with `axes`, of which the last `state_axes` are states.

    A single type may leave out the leading axis. Returns the stack, which may share memory with
    `given`, and each type's number of states, or None where no type needed padding with zeros.
    """
    wanted = f"[types, {', '.join(axes)}], or [{', '.join(axes)}] for a single arm"
    depth = depth_of(given)
    if depth not in (len(axes), len(axes) + 1):
        raise InputError(f"{name} has {depth} axes. Give it the shape {wanted}.")
    check_dense(name, padded_size(given))
    if depth == len(axes):
        stack = dense(name, given)[np.newaxis]
    elif is_nested(given):
        parts = [dense(f"{name}[{index}]", part) for index, part in enumerate(given)]
        if any(part.shape != parts[0].shape for part in parts):
            return _padded(name, parts, state_axes, wanted)
        stack = np.array(parts)
    else:
        stack = dense(name, given)
    if 0 in stack.shape or len(set(stack.shape[-state_axes:])) > 1:
        shape = stack.shape[stack.ndim - depth :]
        raise InputError(f"{name} has shape {shape}. Give it the shape {wanted}.")
    return stack, None


def whole_numbers(name: str, given: ArrayLike) -> Ints:
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths. Make them equal.") from None
    whole = array.dtype.kind in "biu" or (
        array.dtype.kind == "f"
        and bool(((array == np.rint(array)) & (abs(array) < np.float64(2**53))).all())
    )
    if not whole:
        raise InputError(f"{name} must hold whole numbers: positions counted from 0, not labels.")
    return np.asarray(array, dtype=np.int64, order="C")


def copy_distributions(moves: Floats, gains: Floats, new_moves: Floats, new_gains: Floats) -> int:
    """`copy_checked`, with a chance that rounding took just below 0 copied as 0."""
    row = copy_checked(moves, gains, new_moves, new_gains)
    if row >= 0:
        repaired = np.where((moves < 0) & (moves >= _LEAST_CHANCE), 0.0, moves)
        row = copy_checked(repaired, gains, new_moves, new_gains)
    return row


def row_fault(row: Floats, each: str, whole: str) -> str:
    """Why `row` is not a distribution over `whole`, of which an entry is the chance of `each`."""
    wrong = np.flatnonzero(
        ~np.isfinite(row) | (row < _LEAST_CHANCE) | (row > 1 + ROW_SUM_TOLERANCE)
    )
    if len(wrong):
        return (
            f"the probability of {each} {wrong[0]} is {row[wrong[0]]}. Give a number from 0 to 1."
        )
    return (
        f"the probabilities sum to {row.sum():.9g}, not 1. Each row holds the chances of {whole}: "
        "divide it by its sum, or transpose the matrix if its columns sum to 1."
    )


def _padded(name: str, parts: list[Floats], state_axes: int, wanted: str) -> tuple[Floats, Ints]:
    leading = parts[0].shape[:-state_axes]
    sizes = np.array([part.shape[-1] if part.ndim else 0 for part in parts], dtype=np.int64)
    shape = (len(parts), *leading, *[int(sizes.max())] * state_axes)
    check_dense(name, math.prod(shape))
    stack = np.zeros(shape)
    for index, (part, size) in enumerate(zip(parts, sizes.tolist(), strict=True)):
        if size == 0 or part.shape != (*leading, *[size] * state_axes):
            raise InputError(
                f"{name}[{index}] has shape {part.shape}. Give {name} the shape {wanted}. "
                "Types may differ in their number of states only."
            )
        stack[index][tuple(map(slice, part.shape))] = part
    return stack, sizes


def is_nested(given: Any) -> bool:
    if isinstance(given, np.ndarray):
        return given.dtype == object and given.ndim > 0
    return isinstance(given, list | tuple)


def depth_of(given: Any) -> int:
    if is_nested(given):
        return 1 + (depth_of(given[0]) if len(given) else 0)
    return int(np.ndim(given))


def padded_size(given: Any) -> int:
    """How many numbers `given` makes once it is dense, and each part is as large as the largest.

    Only shapes are looked at: a sparse, broadcast or repeated part takes little room as it is.
    """
    if not is_nested(given):
        return math.prod(getattr(given, "shape", ()))
    first = next((part for part in given if part is not None), None)
    if depth_of(first) == 0:
        return len(given)
    # The rows of a matrix are equally long, but types need not be equally large.
    parts = {id(part): part for part in given}.values() if depth_of(first) != 1 else [first]
    return len(given) * max(map(padded_size, parts))


def _has_masked(given: Any) -> bool:
    """NumPy drops the masks of the rows in a list."""
    if is_nested(given) and depth_of(given) > 1:
        return any(map(_has_masked, given))
    return bool(np.ma.is_masked(given))


def dense(name: str, given: Any) -> Floats:
    if hasattr(given, "toarray"):  # SciPy sparse, recognised without importing it
        given = given.toarray()
    elif is_nested(given) and depth_of(given) > 1:
        given = [part.toarray() if hasattr(part, "toarray") else part for part in given]
    if _has_masked(given):
        raise InputError(f"{name} has masked entries. Fill them with numbers.")
    try:
        array = np.asarray(given)
        if array.dtype.kind in "biufO":
            return np.asarray(array, dtype=np.float64, order="C")
    except (ValueError, TypeError, OverflowError):
        pass
    raise InputError(
        f"{name} is not a rectangular array of real numbers. "
        "Check that every row has the same length and holds only numbers."
    )
