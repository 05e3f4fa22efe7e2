"""PyTorch's ambient settings, which belong to the caller and are only borrowed."""

import contextlib
import os
import threading
from collections.abc import Iterator

import torch

from restive._runtime import forks
from restive._runtime.threads import thread_count

# Smaller tensors than this are slower when their work is shared.
_LEAST_SHARED_NUMBERS = 300_000


@contextlib.contextmanager
def plain_modes() -> Iterator[None]:
    """Gradients on and full precision, whatever block the caller is in."""
    with torch.inference_mode(False), torch.enable_grad(), contextlib.ExitStack() as stack:
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


class _Threads:
    """A new thread inherits the last count set, so only the first borrower sees the caller's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._borrowers = self._callers_count = 0
        self._is_forked = False

    @contextlib.contextmanager
    def suiting(self, numbers: int) -> Iterator[None]:
        """Run PyTorch on the threads that suit tensors of this size."""
        is_shared = numbers >= _LEAST_SHARED_NUMBERS and not self._is_forked
        with self._lock:
            found = torch.get_num_threads()
            if not self._borrowers:
                self._callers_count = found
            self._borrowers += 1
            torch.set_num_threads(thread_count() if is_shared else 1)
        try:
            yield
        finally:
            with self._lock:
                self._borrowers -= 1
                torch.set_num_threads(self._callers_count)

    def after_fork(self) -> None:
        """OpenMP would wait for ever for the parent's threads, so the child gets one."""
        self._lock, self._callers_count, self._is_forked = threading.Lock(), 1, True
        torch.set_num_threads(1)


_threads = _Threads()
threads_for = _threads.suiting
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.after_fork)
if "torch" in forks.stranded:  # the fork came before this module was loaded
    _threads.after_fork()
