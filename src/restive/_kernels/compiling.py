"""The decorators that compile kernels, with the project's Numba settings in one place."""

import contextlib
import logging
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Kernels work in arrays that their caller owns, so they need no reference counting (`_nrt`).
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}

# Numba's cache misses edits to a callee in another file, so entries are named after all sources.
_SOURCES_DIGEST = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)


def kernel(*, reorder_sums: bool = False) -> Callable[[_Function], _Function]:
    """Compile a function that Python calls. It releases the GIL and cannot allocate.

    `reorder_sums` lets sums vectorise, at the price of a machine-dependent last bit.
    """
    options = OPTIONS | {"fastmath": {"contract", "reassoc"}} if reorder_sums else OPTIONS

    def decorate(function: _Function) -> _Function:
        function.__qualname__ += f"_{_SOURCES_DIGEST:08x}"
        dispatcher = numba.njit(nogil=True, **options)(function)
        with contextlib.suppress(RuntimeError):  # no writable cache folder: compile each time
            dispatcher.enable_caching()
        return cast(_Function, dispatcher)

    return decorate


def step(function: _Function) -> _Function:
    """Let kernels call a function. It stays an ordinary function when Python calls it."""
    return cast(_Function, register_jitable(**OPTIONS)(function))


def small_step(function: _Function) -> _Function:
    """Like `step`, for a function short or hot enough to be inlined."""
    return cast(_Function, register_jitable(forceinline=True, **OPTIONS)(function))


@cache
def _announce_once() -> None:
    logging.getLogger("restive").info("Compiling for this machine. Later runs skip this step.")


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"].py_func.__module__.startswith("restive."):
            _announce_once()

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())


def uncompiled(function: _Function) -> _Function:
    """A kernel as plain Python, for numbers that Numba does not know."""
    return cast(_Function, getattr(function, "py_func", function))
