"""Notes, progress and errors, which all go to standard error."""

import contextlib
import logging
import textwrap
from collections.abc import Iterable, Iterator

import click

from restive._cli.status import status, terminal_width
from restive._runtime.progress import steps_log
from restive._runtime.wording import printable


def say(message: str) -> None:
    message = printable(message)
    if width := terminal_width():
        message = textwrap.fill(
            message, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
    with status.aside():
        click.echo(message, err=True)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


class _Sayer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not (record.name == steps_log.name and terminal_width()):  # which has the status line
            say(record.getMessage())


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """Show what the library logs, such as first-run compilation."""
    logger, handler = logging.getLogger("restive"), _Sayer()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
