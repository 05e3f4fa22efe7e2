"""Notes, progress and errors, which all go to standard error."""

import contextlib
import logging
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator

import click

# Characters that a terminal obeys: controls other than tab and newline, and changes of direction.
CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, as in `\\x1b`."""
    return re.sub(CONTROLS, lambda match: match[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    message = printable(message)
    if sys.stderr is not None and sys.stderr.isatty():
        width = shutil.get_terminal_size().columns
        message = textwrap.fill(
            message, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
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
