"""Reading a user's file or pipe, up to the limit on its size. Nothing heavy is imported here."""

import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from restive._runtime import limits
from restive._runtime.errors import InputError

HEAD_BYTES = 4096
_PIECE = 1 << 20


def read_file(path: str, name: str, check_head: Callable[[bytes], None] = lambda _: None) -> bytes:
    """The content at `path`. Messages call it `name`.

    `check_head` can refuse it by its first bytes, before a large file of the wrong kind is read.
    """
    # Unlike pathlib, this leaves a name such as ~old.csv alone.
    with readable(name), Path(os.path.expanduser(path)).open("rb", 0) as file:  # noqa: PTH111
        about = os.fstat(file.fileno())
        if not stat.S_ISREG(about.st_mode):
            content = io.BytesIO()
            copy_stream(file, content, name)
            content.seek(0)
            check_head(content.read(HEAD_BYTES))
            return content.getvalue()
        if about.st_size > limits.MOST_FILE_BYTES:
            raise InputError(
                f"{name} has {gigabytes(about.st_size)}, and the limit is "
                f"{gigabytes(limits.MOST_FILE_BYTES)}. Check the path, or export only the "
                "recent periods and the columns that are used."
            )
        check_head(file.read(HEAD_BYTES))
        file.seek(0)
        return file.read()


def copy_stream(source: IO[bytes], target: IO[bytes], name: str) -> None:
    """Copy a pipe or a device, which does not tell its size and may have no end."""
    size = 0
    while True:
        with readable(name):
            piece = source.read(_PIECE)
        if not piece:
            return
        if (size := size + len(piece)) > limits.MOST_PIPED_BYTES:
            raise InputError(
                f"{name} goes on past {gigabytes(limits.MOST_PIPED_BYTES)}, the limit for a pipe. "
                "If it does have an end, save it as a file and name that."
            )
        target.write(piece)


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Turn a failure to open or read the file called `name` into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{name} cannot be read: {cause}. Check the path.") from None


def gigabytes(size: int) -> str:
    return f"{size / limits.GIGABYTE:,.6g} GB"
