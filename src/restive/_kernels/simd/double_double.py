"""Double-double numbers: an unevaluated sum of two floats, good to about 31 digits."""

import operator
from typing import Any

from llvmlite import ir
from numba import types

from restive._kernels.simd.intrinsics import COMPARISONS, NumberType, call_llvm

_DOUBLE = ir.DoubleType()


class DoubleDouble(NumberType):
    storage = ir.LiteralStructType([_DOUBLE, _DOUBLE])
    floats = 2

    def promote(self, builder: Any, double: Any) -> Any:
        return _joined(builder, double, _DOUBLE(0))


def _joined(builder: Any, high: Any, low: Any) -> Any:
    return builder.insert_value(builder.insert_value(DoubleDouble.storage(None), high, 0), low, 1)


def _parts(builder: Any, number: Any) -> tuple[Any, Any]:
    return builder.extract_value(number, 0), builder.extract_value(number, 1)


def _normalised(builder: Any, large: Any, small: Any) -> Any:
    high = builder.fadd(large, small)
    return _joined(builder, high, builder.fsub(small, builder.fsub(high, large)))


def _add(builder: Any, x: Any, y: Any) -> Any:
    (x_high, x_low), (y_high, y_low) = _parts(builder, x), _parts(builder, y)
    total = builder.fadd(x_high, y_high)
    from_y = builder.fsub(total, x_high)
    from_x = builder.fsub(total, from_y)
    lost = builder.fadd(builder.fsub(x_high, from_x), builder.fsub(y_high, from_y))
    return _normalised(builder, total, builder.fadd(lost, builder.fadd(x_low, y_low)))


def _negate(builder: Any, x: Any) -> Any:
    return _joined(builder, *map(builder.fneg, _parts(builder, x)))


def _subtract(builder: Any, x: Any, y: Any) -> Any:
    return _add(builder, x, _negate(builder, y))


def _multiply(builder: Any, x: Any, y: Any) -> Any:
    def fused(*values: Any) -> Any:
        return call_llvm(builder, "llvm.fma.f64", _DOUBLE, *values)

    (x_high, x_low), (y_high, y_low) = _parts(builder, x), _parts(builder, y)
    product = fused(x_high, y_high, _DOUBLE(0))  # a plain product could be fused into a later sum
    lost = fused(x_high, y_high, builder.fneg(product))
    return _normalised(builder, product, fused(x_high, y_low, fused(x_low, y_high, lost)))


def _divide(builder: Any, x: Any, y: Any) -> Any:
    divisor = _parts(builder, y)[0]
    guess = builder.fdiv(_parts(builder, x)[0], divisor)
    rest = _subtract(builder, x, _multiply(builder, y, double_double.promote(builder, guess)))
    return _normalised(builder, guess, builder.fdiv(_parts(builder, rest)[0], divisor))


def compare_doubled(builder: Any, x: Any, y: Any, symbol: str) -> Any:
    return builder.fcmp_ordered(symbol, _parts(builder, _subtract(builder, x, y))[0], _DOUBLE(0))


def _magnitude(builder: Any, x: Any) -> Any:
    negative = builder.fcmp_ordered("<", _parts(builder, x)[0], _DOUBLE(0))
    return builder.select(negative, _negate(builder, x), x)


double_double = DoubleDouble()

double_double.define(operator.add, _add)
double_double.define(operator.sub, _subtract)
double_double.define(operator.mul, _multiply)
double_double.define(operator.truediv, _divide)
double_double.define(operator.neg, _negate)
double_double.define(abs, _magnitude)
for _operation, _symbol in COMPARISONS.items():
    double_double.define(
        _operation,
        lambda builder, x, y, by=_symbol: compare_doubled(builder, x, y, by),
        types.boolean,
    )
