"""The line that shows a long command to be alive, and what it is doing."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

from restive._runtime.progress import Activity, activities
from restive._runtime.wording import printable

_REDRAW_SECONDS = 0.5
_TERMINAL_SILENCE_SECONDS, _PIPE_SILENCE_SECONDS = 1.0, 5.0
_USUAL_WIDTH = 80


def terminal_width() -> int:
    """That of standard error, wherever standard output goes. It is 0 for a file or a pipe."""
    if sys.stderr is None or not sys.stderr.isatty():
        return 0
    with contextlib.suppress(OSError):
        return os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_WIDTH
    return _USUAL_WIDTH


class _Status:
    """A terminal's line is rewritten in place. Anything else gets a new line after a silence."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._drawn = 0
        self._last_spoke = 0.0

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        under_way: list[Activity] = []
        token = activities.set(under_way)
        self._ended.clear()
        if sys.stderr is not None:
            threading.Thread(target=self._keep_up, args=[under_way], daemon=True).start()
        try:
            yield
        finally:
            self.end()
            activities.reset(token)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Make way for a message."""
        with self._lock:
            if self._drawn:  # the whole line, as the terminal may have echoed ^C
                self._write(f"\r{' ' * (terminal_width() - 1)}\r")
            self._drawn, self._last_spoke = 0, time.monotonic()
            yield

    def end(self) -> None:
        """Make way for the results, which a pager may take any time to read."""
        with self.aside():
            self._ended.set()

    def _keep_up(self, under_way: list[Activity]) -> None:
        began = self._last_spoke = time.monotonic()
        silence = _TERMINAL_SILENCE_SECONDS if terminal_width() else _PIPE_SILENCE_SECONDS
        while not self._ended.wait(_REDRAW_SECONDS):
            with self._lock:
                now = time.monotonic()
                if now >= self._last_spoke + silence and not self._ended.is_set():
                    self._draw(f"{_most_telling(under_way.copy())} ({now - began:,.0f} s)")

    def _draw(self, line: str) -> None:
        line = printable(line)  # it may hold a policy's file name
        if width := terminal_width():
            line = line.ljust(self._drawn)[: width - 1]
            self._drawn = len(line)
            self._write(f"\r{line}")
        else:
            self._last_spoke = time.monotonic()
            self._write(f"{line}\n")

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):  # the work matters more than its progress
            print(text, end="", file=sys.stderr, flush=True)


def _most_telling(under_way: list[Activity]) -> Activity:
    """The outermost activity that is counted, or else the innermost."""
    counted = [activity for activity in under_way if activity.total]
    return [*counted, *under_way[::-1], Activity("Working")][0]


status = _Status()
