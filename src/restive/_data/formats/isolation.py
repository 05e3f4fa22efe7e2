"""Running a native reader in a process of its own.

On a damaged file, or one that expands enormously, the readers of Parquet and of workbooks print
panics and abort the process, which no `except` can catch.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar, cast

from restive._runtime.errors import InputError

_Result = TypeVar("_Result")
_PYTHON_FAILED = 1
# Each BLAS thread reserves memory that would count towards the cap.
_SETTINGS = {"RUST_BACKTRACE": "0", "OPENBLAS_NUM_THREADS": "1"}


def run_apart(read: Callable[[], _Result], memory: int, failure: str) -> _Result:
    """What the picklable `read` returns, given `memory` bytes. If it dies, `failure` is raised."""
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__, str(memory)],
        input=pickle.dumps(read),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), **_SETTINGS},
    )
    if child.returncode == _PYTHON_FAILED:  # the installation is at fault, not the file
        raise RuntimeError(child.stderr.decode(errors="replace"))
    outcome = None if child.returncode else pickle.loads(child.stdout)
    if outcome is None or isinstance(outcome, InputError):
        raise outcome or InputError(failure)
    return cast(_Result, outcome)


def _serve(memory: int) -> None:
    read = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux":
        import resource

        present, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if present == resource.RLIM_INFINITY or present > memory:
            resource.setrlimit(resource.RLIMIT_DATA, (memory, hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold the user's data
    try:
        answer = pickle.dumps(read())
    except InputError as error:
        answer = pickle.dumps(error)
    except ImportError:
        raise
    except BaseException:  # a panic is not an Exception
        answer = pickle.dumps(None)
    sys.stdout.buffer.write(answer)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
