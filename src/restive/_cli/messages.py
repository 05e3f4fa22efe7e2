"""Notes, progress and errors, which all go to standard error."""

import contextlib
import logging
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator

import click

from restive._cli.status import status
from restive._model.wording import printable


def say(message: str) -> None:
    message = printable(message)
    if sys.stderr is not None and sys.stderr.isatty():
        width = shutil.get_terminal_size().columns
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
