"""Notes, errors and the status line, which share standard error."""

import contextlib
import logging
import os
import sys
import textwrap
import threading
import time
from collections.abc import Iterable, Iterator

import click

from restive._runtime.progress import Activity, activities, steps_log
from restive._runtime.wording import printable

_REDRAW_SECONDS = 0.5
_TERMINAL_SILENCE_SECONDS, _PIPE_SILENCE_SECONDS = 1.0, 5.0
_USUAL_WIDTH = 80


def _terminal_width() -> int:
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
        self._last_output = 0.0

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        under_way: list[Activity] = []
        token = activities.set(under_way)
        self._ended.clear()
        if sys.stderr is not None:
            threading.Thread(target=self._refresh, args=[under_way], daemon=True).start()
        try:
            yield
        finally:
            self.end()
            activities.reset(token)

    @contextlib.contextmanager
    def cleared(self) -> Iterator[None]:
        """Make way for a message."""
        with self._lock:
            if self._drawn:  # the whole line, as the terminal may have echoed ^C
                self._write(f"\r{' ' * (_terminal_width() - 1)}\r")
            self._drawn, self._last_output = 0, time.monotonic()
            yield

    def end(self) -> None:
        """Make way for the results, which a pager may take any time to read."""
        with self.cleared():
            self._ended.set()

    def _refresh(self, under_way: list[Activity]) -> None:
        began = self._last_output = time.monotonic()
        silence = _TERMINAL_SILENCE_SECONDS if _terminal_width() else _PIPE_SILENCE_SECONDS
        while not self._ended.wait(_REDRAW_SECONDS):
            with self._lock:
                now = time.monotonic()
                if now >= self._last_output + silence and not self._ended.is_set():
                    self._draw(f"{_headline(under_way.copy())} ({now - began:,.0f} s)")

    def _draw(self, line: str) -> None:
        line = printable(line)  # it may hold a policy's file name
        if width := _terminal_width():
            line = line.ljust(self._drawn)[: width - 1]
            self._drawn = len(line)
            self._write(f"\r{line}")
        else:
            self._last_output = time.monotonic()
            self._write(f"{line}\n")

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):  # the work matters more than its progress
            print(text, end="", file=sys.stderr, flush=True)


def _headline(under_way: list[Activity]) -> Activity:
    """The outermost activity that is counted, or else the innermost."""
    counted = [activity for activity in under_way if activity.total]
    return [*counted, *under_way[::-1], Activity("Working")][0]


status = _Status()


def say(message: str) -> None:
    message = printable(message)
    if width := _terminal_width():
        message = textwrap.fill(
            message, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
    with status.cleared():
        click.echo(message, err=True)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not (record.name == steps_log.name and _terminal_width()):  # which has the status line
            say(record.getMessage())


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """Show what the library logs, such as first-run compilation."""
    logger, handler = logging.getLogger("restive"), _MessageHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
