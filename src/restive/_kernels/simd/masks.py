"""Comparing sixteen integers at once, with the answers as the bits of one word."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from restive._kernels.simd.intrinsics import Emitter, call_llvm, lowers
from restive._kernels.simd.lanes import WIDTH, broadcast

Shorts = NDArray[np.int32]

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def at_least(array: Shorts, start: int, limit: int) -> int:
    """Bit i says whether `array[start + i] >= limit`. All sixteen entries must exist."""
    return sum(int(array[start + bit] >= limit) << bit for bit in range(WIDTH))


def equal_to(array: Shorts, start: int, limit: int) -> int:
    """Likewise for `array[start + i] == limit`."""
    return sum(int(array[start + bit] == limit) << bit for bit in range(WIDTH))


def _comparison(symbol: str) -> Emitter:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, values[0])
        start = context.cast(builder, values[1], signature.args[1], types.int64)
        limit = context.cast(builder, values[2], signature.args[2], types.int32)
        address = builder.gep(array.data, [start])
        pointer = builder.bitcast(address, ir.VectorType(_INT32, WIDTH).as_pointer())
        entries = builder.load(pointer, align=4)
        answers = builder.icmp_signed(symbol, entries, broadcast(builder, limit))
        return builder.zext(builder.bitcast(answers, ir.IntType(WIDTH)), _INT64)

    return emit


lowers(at_least, lambda array, start, limit: types.int64)(_comparison(">="))
lowers(equal_to, lambda array, start, limit: types.int64)(_comparison("=="))


def count_bits(mask: int) -> int:
    return mask.bit_count()


@lowers(count_bits, lambda mask: types.int64)
def _count_bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return call_llvm(builder, "llvm.ctpop.i64", _INT64, values[0])


def first_bit(mask: int) -> int:
    """The position of the lowest bit that is set, in a mask that has one."""
    return (mask & -mask).bit_length() - 1


@lowers(first_bit, lambda mask: types.int64)
def _first_bit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return call_llvm(builder, "llvm.cttz.i64", _INT64, values[0], ir.IntType(1)(1))


def prefetch(array: NDArray[Any], position: int) -> None:
    """Start to bring `array[position]` into the cache."""


@lowers(prefetch, lambda array, position: types.none)
def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    position = context.cast(builder, values[1], signature.args[1], types.int64)
    address = builder.bitcast(builder.gep(array.data, [position]), ir.IntType(8).as_pointer())
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(_INT32, (0, 3, 1)))
    return context.get_dummy_value()
