"""Letting Ctrl-C stop a kernel, where one call of it can take minutes."""

from typing import Any

from numba import types
from numba.core import cgutils

from restive._kernels.compiling import step
from restive._kernels.simd.intrinsics import lowers
from restive._runtime.threads import stop_if_abandoned

# Each look takes the GIL, for which a busy thread can keep us waiting 5 ms.
_WORK_BETWEEN_LOOKS = 2**26


@step
def heed_interrupts(done: int, work_each: int) -> None:
    """Call it in each round of a loop, with the rounds done and their rough nanoseconds."""
    if (done * work_each) % _WORK_BETWEEN_LOOKS + work_each >= _WORK_BETWEEN_LOOKS:
        stop_if_abandoned()


@lowers(stop_if_abandoned, lambda: types.none)
def _call_python(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Running any Python function also runs the handlers of the signals that have come."""
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    module = python.import_module(
        context.insert_const_string(builder.module, stop_if_abandoned.__module__)
    )
    result = python.call_method(module, stop_if_abandoned.__name__)  # null if `module` is
    python.decref(module)
    python.decref(result)
    python.gil_release(gil)
    with builder.if_then(cgutils.is_null(builder, result), likely=False):
        context.call_conv.return_exc(builder)
    return context.get_dummy_value()
