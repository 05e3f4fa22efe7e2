"""Work that splits, done here or on an executor with the same result.

A public function makes its `executor` the current one, and whatever it calls hands its pieces to
`spread`. A piece depends only on what it is given, so it can run anywhere, and run again.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, ParamSpec, Protocol, TypeVar

from restive._runtime.errors import InputError
from restive._runtime.progress import counting
from restive._runtime.workers import Threads, Workers, WorkersError

_Arguments = ParamSpec("_Arguments")
_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")

_current: ContextVar[tuple[Workers, contextlib.ExitStack]] = ContextVar("workers")


class AnyExecutor(Protocol):
    """A `concurrent.futures.Executor`, or a Dask `Client`."""

    @property
    def submit(self) -> Callable[..., Any]: ...


def takes_executor(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Run a function under its keyword `executor`."""

    @functools.wraps(function)
    def wrapper(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with using(kwargs.get("executor")):
            return function(*args, **kwargs)

    return wrapper


@contextlib.contextmanager
def using(executor: Any) -> Iterator[None]:
    """Send the block's pieces to `executor`, which stays open. None changes nothing."""
    if executor is None:
        yield
        return
    try:
        with contextlib.ExitStack() as stack:
            stack.callback(_current.reset, _current.set((_workers_of(executor), stack)))
            yield
    except WorkersError as error:
        raise InputError(str(error)) from None


def spread(
    task: Callable[[_Piece], _Result],
    pieces: Sequence[_Piece],
    label: str | Callable[[_Piece], str],
) -> Iterator[_Result]:
    """Like `map`. Whatever is large and common to the pieces belongs in `task`."""
    results: Iterator[_Result] = map(task, pieces)
    if current := _current.get(None):
        workers, stack = current
        results = stack.enter_context(contextlib.closing(workers.map(task, pieces)))
    labels = [label if isinstance(label, str) else label(piece) for piece in pieces]
    return counting(labels, results) if len(pieces) > 1 else results


def pieces_wanted() -> int:
    """How many pieces would keep the workers busy. It is 1 just where there is no executor."""
    return 2 * current[0].count if (current := _current.get(None)) else 1


def _workers_of(executor: Any) -> Workers:
    if isinstance(executor, ThreadPoolExecutor):
        return Threads(executor)
    if "distributed" in sys.modules:  # or it cannot be Dask's
        from restive._runtime.cluster import DASK_EXECUTORS, Cluster

        if isinstance(executor, DASK_EXECUTORS):
            return Cluster(executor)
    if not isinstance(executor, Executor):
        raise InputError(
            f"executor must be an executor or a Dask client, not {type(executor).__name__}. Give "
            "one from concurrent.futures, or distributed.Client(address)."
        )
    return Workers(executor)
