"""Sending pieces of work to a standard executor, and what its workers do with them."""

import functools
import itertools
import pickle
import sys
import threading
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextvars import Context
from pathlib import Path
from typing import Any

from restive._runtime.threads import cancellable, result_of, stop_if_abandoned, thread_count

Task = Callable[[Any], Any]

# The first that keeps arrays read-only. Otherwise every kernel would be compiled again for them.
PROTOCOL = 5
_FEWEST_BATCHES, _MOST_BATCHES = 2, 16  # for each worker
_NUMERICS = ("restive", "numpy", "scipy", "numba", "highspy")


class WorkersError(Exception):
    """A fault of the workers. It passes the handlers for bad input, and then becomes one."""


def even_ranges(count: int, most: int) -> list[range]:
    """At most so many ranges that tile `range(count)`."""
    parts = max(min(most, count), 1)
    edges = (count * part // parts for part in range(parts + 1))
    return [*itertools.starmap(range, itertools.pairwise(edges))] if count else []


class Workers:
    """An executor whose workers are other processes. Each batch of pieces gets its own copy."""

    copy_bytes = 2**24
    """The bytes of those copies that a worker can take in without noticeable delay."""
    dumps = staticmethod(pickle.dumps)

    def __init__(self, executor: Any) -> None:
        self.executor = executor
        self.count: int = getattr(executor, "_max_workers", None) or thread_count()

    def map(self, task: Task, pieces: Sequence[Any]) -> Generator[Any, None, None]:
        """The results in order. Closing the generator cancels the rest."""
        futures: deque[Any] = deque()
        ended = threading.Event()
        try:
            try:
                futures.extend(self.submit(task, pieces, ended))
            except RuntimeError as error:
                raise _stopped(error) from None
            while futures:
                yield from self.results(futures[0])
                futures.popleft()
        finally:
            ended.set()
            self.cancel(futures)

    def submit(self, task: Task, pieces: Sequence[Any], ended: threading.Event) -> Iterator[Any]:
        """A future for each batch. `ended` is set once no more results are wanted."""
        payload = self.pickled(task)
        for batch in self.batches(pieces, len(payload)):
            yield self.executor.submit(run_pickled_batch, versions(), payload, self.pickled(batch))

    def results(self, future: Any) -> Any:
        return pickle.loads(_awaited(future))

    def cancel(self, futures: Sequence[Any]) -> None:
        for future in reversed(futures):
            future.cancel()

    def batches(self, pieces: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
        """The larger the task, the fewer."""
        each = min(max(self.copy_bytes // size, _FEWEST_BATCHES), _MOST_BATCHES)
        return (pieces[at.start : at.stop] for at in even_ranges(len(pieces), each * self.count))

    def pickled(self, value: object) -> bytes:
        try:
            return self.dumps(value, PROTOCOL)
        except MemoryError:
            raise
        except Exception as error:  # an object's own `__reduce__` may raise anything
            raise WorkersError(
                f"A policy cannot be pickled, so it cannot be sent to the workers: {error}. Define "
                "its class at the top of a module and keep locks and open files out of it, or use "
                "a ThreadPoolExecutor."
            ) from None


class Threads(Workers):
    """Threads share the task itself."""

    def submit(self, task: Task, pieces: Sequence[Any], ended: threading.Event) -> Iterator[Any]:
        for batch in self.batches(pieces, 1):
            yield self.executor.submit(_run_batch, task, batch, ended.is_set)

    def results(self, future: Any) -> Any:
        return _awaited(future)


def run_pickled_batch(
    wanted: dict[str, str],
    task: bytes,
    pieces: bytes,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> bytes:
    """A worker's part. It unpickles afresh, so that nothing is left over from an earlier try."""
    check_versions(wanted, versions(), "A worker")
    try:
        loaded = pickle.loads(task), pickle.loads(pieces)
    except (AttributeError, ImportError) as error:
        raise WorkersError(
            f"A worker cannot load a policy: {error}. Install its module on every worker."
        ) from None
    return pickle.dumps(_run_batch(*loaded, is_cancelled), PROTOCOL)


@functools.cache
def versions() -> dict[str, str]:
    """Of all that a result depends on. Two clones of one version can differ, hence the digest."""
    from importlib.metadata import version

    sources = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    digest = zlib.crc32("".join(path.read_text("utf-8") for path in sources).encode())
    found = {"Python": "{}.{}".format(*sys.version_info)} | {
        name: version(name) for name in _NUMERICS
    }
    return found | {"restive": f"{found['restive']} (source {digest:08x})"}


def check_versions(ours: dict[str, str], theirs: dict[str, str], who: str) -> None:
    for name, version in ours.items():
        if theirs.get(name) != version:
            raise WorkersError(
                f"{who} has {name} {theirs.get(name)}, but this process has {version}. Install "
                "the same versions everywhere, and restart the cluster."
            )


def _run_batch(task: Task, pieces: Sequence[Any], is_cancelled: Callable[[], bool]) -> list[Any]:
    def run() -> list[Any]:
        with cancellable(is_cancelled):  # an executor cannot cancel a batch that has begun
            results = []
            for piece in pieces:
                stop_if_abandoned()
                results.append(task(piece))
            return results
        raise CancelledError

    return Context().run(run)  # a fork would otherwise inherit the executor, and use it


def _awaited(future: Any) -> Any:
    try:
        return result_of(future)
    except (BrokenExecutor, CancelledError) as error:
        raise _stopped(error) from None


def _stopped(error: BaseException) -> WorkersError:
    cause = str(error).rstrip(".") or "the work was cancelled"
    return WorkersError(f"The executor has stopped: {cause}. Start a new one.")
