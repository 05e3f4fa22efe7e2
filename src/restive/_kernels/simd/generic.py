"""What a kernel needs, beyond arithmetic, to run unchanged on any kind of number.

A `Number` is a float, sixteen floats in `lanes`, a `double_double` or, when a step runs
uncompiled, a `Decimal`. Code over Numbers chooses with `where` instead of `if`, and mixes them
only with integer constants. Each function's Python body is its meaning for one number; the
lowering below it covers the compiled kinds.
"""

from decimal import Decimal
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from restive._kernels.simd.double_double import compare_doubled, double_double
from restive._kernels.simd.intrinsics import NumberType, lowers
from restive._kernels.simd.lanes import WIDTH, broadcast, lanes, mask

Number = Any
Numbers = Any
"""An array of Numbers."""

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_LANE_INTS = ir.VectorType(_INT64, WIDTH)


def _converted(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> Any:
    if isinstance(target, NumberType):
        return target.converted(context, builder, value, kind)
    return context.cast(builder, value, kind, target)


def _common(*kinds: Any) -> Any:
    if mask in kinds:
        return lanes
    return next((kind for kind in kinds if isinstance(kind, NumberType)), types.float64)


def like(array: Numbers, value: Any) -> Number:
    """`value` as the kind of number that `array` holds."""
    return Decimal(value)


@lowers(like, lambda array, value: array.dtype)
def _like(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _converted(context, builder, values[1], signature.args[1], signature.return_type)


def where(condition: Any, chosen: Number, otherwise: Number) -> Number:
    return Decimal(chosen if condition else otherwise)


@lowers(where, lambda condition, chosen, otherwise: _common(condition, chosen, otherwise))
def _where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pairs = zip(values[1:], signature.args[1:], strict=True)
    options = [_converted(context, builder, *pair, signature.return_type) for pair in pairs]
    return builder.select(values[0], *options)


def larger(new: Number, old: Number) -> Number:
    """The maximum of two numbers that are not NaN."""
    return new if new > old else old


def smaller(new: Number, old: Number) -> Number:
    """The minimum of two numbers that are not NaN."""
    return new if new < old else old


def _extreme(symbol: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        pairs = zip(values, signature.args, strict=True)
        new, old = (_converted(context, builder, *pair, kind) for pair in pairs)
        if kind == double_double:
            return builder.select(compare_doubled(builder, new, old, symbol), new, old)
        # These flags let a running maximum of floats vectorise.
        flags = ("nnan", "nsz") if kind == types.float64 else ()
        return builder.select(
            builder.fcmp_ordered(symbol, new, old, flags=flags), new, old, flags=flags
        )

    return emit


lowers(larger, lambda new, old: _common(new, old))(_extreme(">"))
lowers(smaller, lambda new, old: _common(new, old))(_extreme("<"))


def anywhere(condition: Any) -> bool:
    """Whether `condition` holds in any lane."""
    return bool(condition)


@lowers(anywhere, lambda condition: types.boolean)
def _anywhere(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if signature.args[0] != mask:
        return values[0]
    bits = builder.bitcast(values[0], ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def lane_count(array: Numbers) -> int:
    """How many arms each number in `array` holds."""
    return 1


@lowers(lane_count, lambda array: types.int64)
def _lane_count(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _INT64(WIDTH if signature.args[0].dtype == lanes else 1)


def lane_numbers(array: Numbers) -> Number:
    """0, 1, 2 and so on across the lanes."""
    return 0


@lowers(lane_numbers, lambda array: lanes if array.dtype == lanes else types.float64)
def _lane_numbers(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if signature.return_type == lanes:
        return ir.Constant(lanes.storage, [float(number) for number in range(WIDTH)])
    return ir.DoubleType()(0)


def lane(number: Number, which: int) -> float:
    """One lane of a number, as a float."""
    return float(number)


@lowers(lane, lambda number, which: types.float64)
def _lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if signature.args[0] == lanes:
        return builder.extract_element(*values)
    return _scalar(context, builder, values[0], signature.args[0], types.float64)


def _scalar(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> Any:
    if kind == double_double:
        value, kind = builder.extract_value(value, 0), types.float64
    return context.cast(builder, value, kind, target)


def lane_sum(number: Number) -> float:
    """The sum over the lanes."""
    return float(number)


def lane_max(number: Number) -> float:
    """The largest of the lanes, none of which is NaN."""
    return float(number)


def _folding(combine: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (value,) = values
        while (half := value.type.count // 2) > 0:
            halves = (ir.VectorType(_INT32, half)([*range(at, at + half)]) for at in (0, half))
            value = combine(builder, *(builder.shuffle_vector(value, value, h) for h in halves))
        return builder.extract_element(value, _INT32(0))

    return emit


lowers(lane_sum, lambda number: types.float64)(_folding(ir.IRBuilder.fadd))
lowers(lane_max, lambda number: types.float64)(
    _folding(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
)


def pick(vector: Numbers, position: Number) -> Number:
    """`vector[position]`, where each lane may have a position of its own."""
    return vector[int(position)]


@lowers(pick, lambda vector, position: lanes if position == lanes else vector.dtype)
def _pick(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, position_type = signature.args
    array = context.make_array(array_type)(context, builder, values[0])
    if position_type != lanes:
        position = _scalar(context, builder, values[1], position_type, types.int64)
        return builder.load(
            cgutils.get_item_pointer(context, builder, array_type, array, [position])
        )

    # The byte offsets are summed apart from the base, so that loops compute them only once.
    (stride,) = cgutils.unpack_tuple(builder, array.strides)
    offsets = builder.mul(builder.fptosi(values[1], _LANE_INTS), broadcast(builder, stride))
    if array_type.dtype == lanes:
        offsets = builder.add(offsets, ir.Constant(_LANE_INTS, list(range(0, 8 * WIDTH, 8))))
    base = builder.bitcast(array.data, ir.IntType(8).as_pointer())
    stored = types.float64 if array_type.dtype == lanes else array_type.dtype
    picked = ir.Constant(lanes.storage, ir.Undefined)
    for which in map(_INT32, range(WIDTH)):
        address = builder.gep(base, [builder.extract_element(offsets, which)])
        entry = builder.load(builder.bitcast(address, context.get_data_type(stored).as_pointer()))
        entry = context.cast(builder, entry, stored, types.float64)
        picked = builder.insert_element(picked, entry, which)
    return picked
