"""Sixteen floats in SIMD registers, so that scalar-looking code solves sixteen arms at once."""

import operator
from typing import Any

from llvmlite import ir

from restive._kernels.simd.intrinsics import COMPARISONS, NumberType, call_llvm

WIDTH = 16
_INT32 = ir.IntType(32)


def broadcast(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, value, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, WIDTH), None))


class Lanes(NumberType):
    storage = ir.VectorType(ir.DoubleType(), WIDTH)
    floats = WIDTH

    def promote(self, builder: Any, double: Any) -> Any:
        return broadcast(builder, double)


class Mask(NumberType):
    """The result of comparing lanes."""

    storage = ir.VectorType(ir.IntType(1), WIDTH)


lanes, mask = Lanes(), Mask()

lanes.define(operator.add, ir.IRBuilder.fadd)
lanes.define(operator.sub, ir.IRBuilder.fsub)
lanes.define(operator.mul, ir.IRBuilder.fmul)
lanes.define(operator.truediv, ir.IRBuilder.fdiv)
lanes.define(operator.neg, ir.IRBuilder.fneg)
lanes.define(abs, lambda builder, x: call_llvm(builder, f"llvm.fabs.v{WIDTH}f64", x.type, x))
for _operation, _symbol in COMPARISONS.items():
    lanes.define(_operation, lambda builder, x, y, by=_symbol: builder.fcmp_ordered(by, x, y), mask)
mask.define(operator.and_, ir.IRBuilder.and_)
mask.define(operator.or_, ir.IRBuilder.or_)
