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
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Kernels work in arrays that their caller owns, so they need no reference counting (`_nrt`).
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}

# Numba's cache misses edits to a callee in another file, so entries are named after all sources.
_SOURCES_DIGEST = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It releases the GIL and cannot allocate."""
    function.__qualname__ += f"_{_SOURCES_DIGEST:08x}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in each process
        dispatcher._cache = _LightCache(function)
    return cast(_Function, dispatcher)


class _LightCache(FunctionCache):  # type: ignore[misc]
    """Loads a kernel without first readying the compiler, which takes a fifth of a short run.

    Kernels do not allocate, so they link against nothing that this would have set up.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def step(function: _Function) -> _Function:
    """Let kernels call a function, inlined. It stays an ordinary function when Python calls it."""
    register = register_jitable(forceinline=True, pipeline_class=_StepCompiler, **_OPTIONS)
    return cast(_Function, register(function))


class _StepCompiler(Compiler):  # type: ignore[misc]
    """Leaves optimising to the kernel: doing it at each level of calls triples LLVM's time."""

    def compile_extra(self, function: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__name__)
        library.enable_object_caching()
        library._optimize_final_module = lambda: None
        self.state.library = library
        return super().compile_extra(function)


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
