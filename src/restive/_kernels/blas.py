"""Matrix products on parts of a matrix, through the BLAS that SciPy ships."""

import contextlib
from collections.abc import Iterator
from functools import cache
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from restive._kernels.simd.intrinsics import call_llvm, lowers
from restive._runtime.arrays import Floats
from restive._runtime.threads import Lock

_SYMBOL = "restive_dgemm"
llvmlite.binding.add_symbol(
    _SYMBOL, get_cython_function_address("scipy.linalg.cython_blas", "dgemm")
)


def subtract_product(target: Floats, left: Floats, right: Floats) -> None:
    """`target -= left @ right`. Each is part of a matrix, and the factors may be transposed."""
    target -= left @ right


@lowers(subtract_product, lambda target, left, right: types.none)
def _subtract_product(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    def by_reference(value: Any) -> Any:
        return cgutils.alloca_once_value(builder, value)

    def integer(value: Any) -> Any:
        return by_reference(builder.trunc(value, ir.IntType(32)))

    def matrix(array: Any) -> tuple[Any, Any]:
        down, across = cgutils.unpack_tuple(builder, array.strides)
        stride = builder.select(is_transpose(array), across, down)
        return array.data, integer(builder.sdiv(stride, stride.type(8)))

    def is_transpose(array: Any) -> Any:
        return builder.icmp_signed("<", *cgutils.unpack_tuple(builder, array.strides))

    def order(array: Any) -> Any:
        letters = (ir.IntType(8)(ord(letter)) for letter in "TN")
        return by_reference(builder.select(is_transpose(array), *letters))

    target, left, right = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args, values, strict=True)
    )
    rows, columns = map(integer, cgutils.unpack_tuple(builder, target.shape))
    inner = integer(builder.extract_value(left.shape, 1))
    minus_one, one = (by_reference(ir.DoubleType()(factor)) for factor in (-1, 1))
    # BLAS is column-major, so it computes the transposed product.
    sizes = (order(right), order(left), columns, rows, inner)
    operands = (minus_one, *matrix(right), *matrix(left), one, *matrix(target))
    call_llvm(builder, _SYMBOL, ir.VoidType(), *sizes, *operands)
    return context.get_dummy_value()


class _OneThread:
    """Keeps BLAS on one thread while any caller spreads products over our own pool."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._holders = 0
        self._limit: Any = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._limit = _controller().limit(limits=1, user_api="blas")
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._limit.restore_original_limits()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


one_blas_thread = _OneThread()
