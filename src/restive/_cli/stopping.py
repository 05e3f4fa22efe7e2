"""Stopping promptly on Ctrl-C, wherever the work has got to.

Python acts on a signal only between bytecodes, and one call of a kernel, HiGHS or Polars can take
minutes. So a thread is woken by the signal, gives the command a moment to unwind, and then ends
the process.
"""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

from restive._runtime.writing import remove_scratch

# As a shell reports death by a signal: 130 for Ctrl-C.
_SIGNALLED = 128
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_GRACE_SECONDS = 0.5


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[None]:
    """For the main thread of a process of our own. The handlers stay until it exits."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second would break off the cleaning up
            raise KeyboardInterrupt

    def on_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
        # In a callback from the compiler, Python would print the interruption and go on.
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            _end(received[0] if received else signal.SIGINT)
        sys.__unraisablehook__(unraisable)

    reader, writer = os.pipe()
    if os.name == "posix":  # where Python insists on it
        os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    sys.unraisablehook = on_unraisable
    # A signal that the parent ignores, as nohup does, stays ignored.
    numbers = [
        n for n in signal.Signals if n.name in _SIGNALS and signal.getsignal(n) != signal.SIG_IGN
    ]
    threading.Thread(target=_watch, args=[reader, numbers], daemon=True).start()
    try:
        for number in numbers:
            signal.signal(number, interrupt)
        yield
    finally:
        # Libraries turn the interruption into errors of their own, and exit waits for threads.
        if received:
            _end(received[0])


def _watch(reader: int, numbers: list[signal.Signals]) -> None:
    while (number := os.read(reader, 1)[0]) not in numbers:
        pass
    time.sleep(_GRACE_SECONDS)
    _end(number)


def _end(number: int) -> NoReturn:
    remove_scratch()
    os._exit(_SIGNALLED + number)
