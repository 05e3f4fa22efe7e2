"""The decorators that compile kernels, with the project's Numba settings in one place."""

import contextlib
import hashlib
import logging
import os
import pickle
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event, serialize
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from restive._runtime.errors import InputError
from restive._runtime.threads import interruptibly

if numba.config.DISABLE_JIT:
    raise InputError(
        "NUMBA_DISABLE_JIT is set, but restive's solvers use SIMD instructions and run only when "
        "compiled. Unset it, or set it to 0."
    )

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
_CHECKSUM_BYTES = 4


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It releases the GIL and cannot allocate."""
    function.__qualname__ += _SUFFIX
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in each process
        dispatcher._cache = _CheckedCache(function)
    # Ctrl-C would otherwise wait for LLVM, and then be lost in one of its callbacks.
    compile_for = dispatcher.compile
    dispatcher.compile = lambda signature: interruptibly(partial(compile_for, signature))
    return cast(_Function, dispatcher)


class _CheckedCache(NullCache):  # type: ignore[misc]
    """A file for each signature, behind a checksum. Any fault in it only costs a compilation.

    Numba's own cache runs damaged machine code, and readies the compiler before it loads, which
    takes a fifth of a short run. Kernels do not allocate, so they need nothing that this sets up.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._format = CompileResultCacheImpl(function)

    @property
    def cache_path(self) -> str:
        return str(self._format.locator.get_cache_path())

    def load_overload(self, signature: Any, context: Any) -> Any:
        path = self._path(signature, context.codegen())
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != _checksum(path, code):
            return None
        return self._format.rebuild(context, pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._format.check_cachable(compiled):
            path = self._path(signature, compiled.codegen)
            code = serialize.dumps(self._format.reduce(compiled))
            with contextlib.suppress(OSError):
                self._format.locator.ensure_cache_path()
                path.write_bytes(_checksum(path, code) + code)

    def _path(self, signature: Any, codegen: Any) -> Path:
        target = (numba.__version__, codegen.magic_tuple(), *map(str, signature))
        digest = hashlib.sha256(repr(target).encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._format.filename_base}.{digest}.nbc")


def _checksum(path: Path, code: bytes) -> bytes:
    """It covers the name too, so that code for other types or another processor fails it."""
    return zlib.crc32(code, zlib.crc32(path.name.encode())).to_bytes(_CHECKSUM_BYTES)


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
            _announce_once(dispatcher.stats.cache_path is not None)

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
