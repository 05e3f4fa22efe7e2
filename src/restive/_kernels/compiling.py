"""The decorators that compile kernels, with the project's Numba settings in one place."""

import contextlib
import logging
import os
import pickle
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache, NullCache
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from restive._runtime.threads import interruptibly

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
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
)
_SUFFIX = f"_{_SOURCES_DIGEST:08x}"


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It releases the GIL and cannot allocate."""
    function.__qualname__ += _SUFFIX
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in each process
        dispatcher._cache = _LightCache(function)
    # Ctrl-C would otherwise wait for LLVM, and then be lost in one of its callbacks.
    compile_for = dispatcher._compile_for_args
    dispatcher._compile_for_args = lambda *args: interruptibly(partial(compile_for, *args))
    return cast(_Function, dispatcher)


class _LightCache(FunctionCache):  # type: ignore[misc]
    """Loads a kernel without first readying the compiler, which takes a fifth of a short run.

    Kernels do not allocate, so they link against nothing that this would have set up. A cache
    that is damaged, unreadable or on a full disk only costs a compilation.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            loaded = self._load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):
            with contextlib.suppress(OSError):
                self.flush()
            return None
        # Two processes that compile for different types at once can pick the same file.
        return loaded if loaded and loaded.signature.args == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, compiled)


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
def _announce_once(is_kept: bool) -> None:
    logging.getLogger("restive").info(
        "Compiling a solver for this machine. %s",
        "It is kept for later runs."
        if is_kept
        else "To skip this step in later runs, set NUMBA_CACHE_DIR to a folder you may write to.",
    )


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, happening: Any) -> None:
        dispatcher = happening.data["dispatcher"]
        # Steps are compiled as part of a kernel, and have no cache of their own.
        if dispatcher.py_func.__qualname__.endswith(_SUFFIX):
            _announce_once(not isinstance(dispatcher._cache, NullCache))

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())

# A child forked while another thread compiles would wait for ever for the compiler.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def uncompiled(function: _Function) -> _Function:
    """A kernel as plain Python, for numbers that Numba does not know."""
    return cast(_Function, getattr(function, "py_func", function))
