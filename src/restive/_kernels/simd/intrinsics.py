"""Teaching Numba a new kind of number, by emitting LLVM instructions for each operation.

Emitting instructions directly, rather than through `@overload`, keeps compilation short.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_builtin
from numba.extending import models, register_model, type_callable, typeof_impl

_IN_PLACE = {
    operator.add: operator.iadd,
    operator.sub: operator.isub,
    operator.mul: operator.imul,
    operator.truediv: operator.itruediv,
    operator.and_: operator.iand,
    operator.or_: operator.ior,
}
COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
}
_CACHE_LINE = 64

Emitter = Callable[[Any, Any, Any, Any], Any]


class NumberType(types.Type):  # type: ignore[misc]
    """A type held in one LLVM value. Ordinary numbers mix with it through `promote`."""

    storage: Any
    floats = 0

    def __init__(self) -> None:
        super().__init__(name=f"restive.{type(self).__name__}")
        _NumberArray.types_by_size[8 * self.floats] = self

    def __init_subclass__(cls) -> None:
        @register_model(cls)
        class Model(models.PrimitiveModel):  # type: ignore[misc]
            def __init__(self, manager: Any, numba_type: Any) -> None:
                super().__init__(manager, numba_type, cls.storage)

    def promote(self, builder: Any, double: Any) -> Any:
        raise NotImplementedError

    def converted(self, context: Any, builder: Any, value: Any, kind: Any) -> Any:
        if kind == self:
            return value
        return self.promote(builder, context.cast(builder, value, kind, types.float64))

    def define(self, operation: Any, emit: Callable[..., Any], result: Any = None) -> None:
        """Implement `operation` as `emit(builder, *operands)`, where an operand has this type."""

        def result_for(*kinds: Any) -> Any:
            mixable = all(kind == self or isinstance(kind, types.Number) for kind in kinds)
            return (result or self) if mixable and self in kinds else None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(self.converted(context, builder, *pair) for pair in pairs))

        own = type(self)
        if operation in (abs, operator.neg):
            type_callable(operation)(lambda _: lambda value: result_for(value))
            lower_builtin(operation, own)(lower)
            return
        for name in {operation, _IN_PLACE.get(operation, operation)}:
            type_callable(name)(lambda _: lambda left, right: result_for(left, right))
            for kinds in ((own, own), (own, types.Number), (types.Number, own)):
                lower_builtin(name, *kinds)(lower)

    def empty(self, *shape: int) -> Any:
        """An array that kernels see as holding this type. Its field "floats" shows the parts."""
        dtype = np.dtype([("floats", np.float64, (self.floats,))])
        length = math.prod(shape) * dtype.itemsize
        raw = np.empty(length + _CACHE_LINE, np.uint8)
        offset = -raw.__array_interface__["data"][0] % _CACHE_LINE
        return _NumberArray(shape, dtype, raw, offset)


class _NumberArray(np.ndarray[Any, Any]):
    __numba_array_subtype_dispatch__ = True
    types_by_size: ClassVar[dict[int, NumberType]] = {}


@typeof_impl.register(_NumberArray)  # type: ignore[untyped-decorator]
def _type_of_number_array(array: _NumberArray, context: Any) -> Any:
    assert array.flags.c_contiguous
    return types.Array(array.types_by_size[array.itemsize], array.ndim, "C")


def call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call one of LLVM's own functions."""
    signature = ir.FunctionType(result, [value.type for value in values])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, values)


def lowers(function: Any, result_type: Any) -> Callable[[Emitter], Emitter]:
    """Register the decorated `emit(context, builder, signature, values)` for `function`."""
    type_callable(function)(lambda _: result_type)
    register: Callable[[Emitter], Emitter] = lower_builtin(function, types.VarArg(types.Any))
    return register
