"""Array types shared by every layer."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bytes = NDArray[np.int8]
Bools = NDArray[np.bool_]

_Scalar = TypeVar("_Scalar", bound=np.generic)


def frozen(array: NDArray[_Scalar]) -> NDArray[_Scalar]:
    """Mark an array that we own as read-only, and return it."""
    array.flags.writeable = False
    return array


def normalised(rows: NDArray[Any]) -> Floats:
    return np.asarray(rows / np.einsum("...t->...", rows)[..., None])  # quicker on short rows
