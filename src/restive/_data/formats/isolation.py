"""Running a native reader in a process of its own.

On a damaged file, or one that expands enormously, the readers of Parquet and of workbooks print
panics and abort the process, which no `except` can catch.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from subprocess import DEVNULL
from typing import TypeVar

from restive._runtime.child_process import Interpreter
from restive._runtime.errors import InputError

_Result = TypeVar("_Result")
_PYTHON_FAILED = 1
# Each BLAS thread reserves memory that would count towards the cap.
_SETTINGS = {"RUST_BACKTRACE": "0", "OPENBLAS_NUM_THREADS": "1"}
_SETTINGS["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"  # Parquet allows zones such as +05:30


def run_isolated(read: Callable[[], _Result], memory: int, failure: str) -> _Result:
    """What the picklable `read` returns, given `memory` bytes. If it dies, `failure` is raised."""
    with Interpreter(env=os.environ | _SETTINGS, stderr=DEVNULL) as child:
        try:
            return child.call(partial(_capped, read, memory, failure))
        except (ChildProcessError, MemoryError):
            if child.returncode == _PYTHON_FAILED:  # the installation is at fault, not the file
                raise
            raise InputError(failure) from None


def _capped(read: Callable[[], _Result], memory: int, failure: str) -> _Result:
    if sys.platform == "linux":
        import resource

        present, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if present == resource.RLIM_INFINITY or present > memory:
            resource.setrlimit(resource.RLIMIT_DATA, (memory, hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold the user's data
    try:
        return read()
    except (InputError, ImportError):
        raise
    except BaseException:  # a panic is not an Exception
        raise InputError(failure) from None
