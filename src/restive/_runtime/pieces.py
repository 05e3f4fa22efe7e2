"""NumPy on long arrays, a piece at a time: temporaries stay in the cache, and all cores work."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from restive._runtime.threads import map_ranges

_Result = TypeVar("_Result")
_Scalar = TypeVar("_Scalar", bound=np.generic)
_LENGTH = 1 << 16


def in_pieces(
    task: Callable[[slice], _Result], count: int, *, length: int = _LENGTH, work_each: float = 3
) -> list[_Result]:
    """The results of `task` on slices that tile `range(count)`, whatever the number of threads."""

    def run(start: int, stop: int) -> list[_Result]:
        return [task(slice(at, min(at + length, stop))) for at in range(start, stop, length)]

    if count <= length:
        return [task(slice(0, count))]
    parts = map_ranges(run, count, work_each=work_each, multiple=length)
    return [result for part in parts for result in part]


def filled(task: Callable[[slice], NDArray[Any]], count: int, dtype: DTypeLike) -> NDArray[Any]:
    """The array whose every piece is what `task` gives for it."""
    whole = np.empty(count, dtype)
    in_pieces(lambda piece: np.copyto(whole[piece], task(piece), casting="unsafe"), count)
    return whole


def gathered(values: NDArray[_Scalar], places: NDArray[np.integer]) -> NDArray[_Scalar]:
    """`values[places]`."""
    return filled(lambda piece: values.take(places[piece]), len(places), values.dtype)
