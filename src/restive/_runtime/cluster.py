"""Workers on a Dask cluster. Importing this imports `distributed`."""

import asyncio
import contextlib
import itertools
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle
import dask
import distributed
from distributed.cfexecutor import ClientExecutor
from distributed.versions import VersionMismatchWarning

from restive._runtime.errors import InputError
from restive._runtime.progress import doing
from restive._runtime.threads import POLL_SECONDS, poll_future
from restive._runtime.wording import quoted
from restive._runtime.workers import (
    Task,
    Workers,
    WorkersError,
    check_versions,
    versions,
)

DASK_EXECUTORS = (distributed.Client, ClientExecutor)

# For the scheduler to answer, for a first worker to join, and for one to replace the last.
_CONNECT_SECONDS, _JOIN_SECONDS, _REJOIN_SECONDS = 10.0, 10.0, 60.0


@doing("Connecting to the scheduler")
def connect(address: str) -> Any:
    """A client, which the caller must close."""
    try:
        # The client itself would wait for ever for a server that accepts and then says nothing.
        asyncio.run(asyncio.wait_for(_check_scheduler(address), _CONNECT_SECONDS))
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise InputError(
            f"No Dask scheduler answers at {quoted(address)}. Check the address, or start one "
            "with `dask scheduler`."
        ) from None
    except (ValueError, TypeError, RuntimeError, AssertionError) as error:
        raise InputError(
            f"The scheduler's address {quoted(address)} cannot be used: {str(error).rstrip('.')}. "
            "Write it as in tcp://127.0.0.1:8786."
        ) from None


async def _check_scheduler(address: str) -> None:
    security = distributed.Security().get_connection_args("client")
    async with distributed.rpc(address, connection_args=security) as server:
        if (await server.identity())["type"] != "Scheduler":
            raise ConnectionRefusedError


class Cluster(Workers):
    """The task goes to each worker once, and only its unpickling is repeated."""

    copy_bytes = 2**30
    dumps = staticmethod(cloudpickle.dumps)

    def __init__(self, executor: Any) -> None:
        is_client = isinstance(executor, distributed.Client)
        self._client = client = executor if is_client else executor._client
        self._options = {**({} if is_client else executor._kwargs), "pure": False}
        if client.asynchronous or client.status != "running":
            raise WorkersError("The Dask client is closed or asynchronous. Give Client(address).")
        self._address = client.scheduler.address
        with self._connected():
            self.count = sum(self._threads(_JOIN_SECONDS).values())
            self._check_dask()

    def submit(self, task: Task, pieces: Sequence[Any], ended: threading.Event) -> Iterator[Any]:
        payload, submit = self.pickled(task), self._client.submit
        large = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
        with self._connected(), dask.config.set(large):
            # Scattered data would be lost with its worker. The scheduler can redo a task.
            shared = submit(bytes, payload, **self._options)
            workers = itertools.cycle(_round_robin(self._threads(_REJOIN_SECONDS)))
            for number, batch in enumerate(self.batches(pieces, len(payload))):
                options = self._options | {"priority": -number}  # the order in which we wait
                if not options.keys() & {"workers", "resources"}:
                    # A hint, or a few long batches would all queue where `shared` is.
                    options |= {"workers": [next(workers)], "allow_other_workers": True}
                yield submit(_entry(), versions(), shared, self.pickled(batch), **options)

    def results(self, future: Any) -> Any:
        with self._connected():
            while not poll_future(future):
                self._threads(_REJOIN_SECONDS)
            if future.cancelled():
                raise CancelledError
            if (error := future.exception()) is None:
                return pickle.loads(future.result())
        if isinstance(error, distributed.KilledWorker):
            raise WorkersError(
                f"Several workers of {self._address} died on one piece of the work. Look in their "
                "logs, and give them more memory if they ran out."
            )
        if isinstance(error, ModuleNotFoundError) and str(error.name).startswith("restive"):
            raise WorkersError(
                f"A worker of {self._address} lacks this version of restive. Install it on every "
                "worker, and restart them."
            )
        return future.result()  # raises it, with the worker's traceback

    def cancel(self, futures: Sequence[Any]) -> None:
        for future in futures:  # unlike `cancel`, this does not wait for the scheduler
            future.release()

    def _threads(self, timeout: float) -> dict[str, int]:
        """Those of each worker, once there is one."""
        deadline = time.monotonic() + timeout
        while not (threads := self._client.nthreads()):
            if time.monotonic() > deadline:
                raise WorkersError(
                    f"The scheduler at {self._address} has had no workers for {timeout:g} s. "
                    f"Start some with `dask worker {self._address}`."
                )
            with doing("Waiting for a worker"):
                time.sleep(POLL_SECONDS)
        return dict(threads)

    def _check_dask(self) -> None:
        """Where these differ, a task may not even get as far as its own check."""

        def essentials(found: Any) -> dict[str, str]:
            python = ".".join(found["packages"]["python"].split(".")[:2])
            return {"Python": python, "distributed": found["packages"]["distributed"]}

        found = self._client.get_versions()
        others = {f"The worker at {at}": each for at, each in found["workers"].items()}
        for who, theirs in {"The scheduler": found["scheduler"], **others}.items():
            check_versions(essentials(found["client"]), essentials(theirs), who)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise WorkersError(
                    f"The scheduler at {self._address} has gone, or has cancelled the work. Check "
                    "that it is running, and try again."
                ) from None
            raise


def _round_robin(threads: dict[str, int]) -> list[str]:
    """Each worker, once for each of its threads."""
    turns = range(max(threads.values()))
    return [worker for turn in turns for worker, count in threads.items() if turn < count]


def _entry() -> Callable[..., bytes]:
    """A local function is pickled by value, so the scheduler has no need of restive."""

    def restive(wanted: dict[str, str], task: bytes, pieces: bytes) -> bytes:
        from restive._runtime.workers import run_pickled_batch

        worker = distributed.get_worker()
        own = worker.state.tasks[worker.get_current_task()]
        return run_pickled_batch(wanted, task, pieces, lambda: own.state == "cancelled")

    return restive
