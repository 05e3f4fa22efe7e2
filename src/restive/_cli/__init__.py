"""The command line: parse, call, show.

Numba, Polars and Rich are imported only once a command runs, so that help appears at once.
"""

import atexit
import ctypes
import errno
import gc
import os
import sys
from typing import Any

import click

from restive._cli.commands import fit, index, plan
from restive._cli.compare import compare as compare_command
from restive._cli.messages import say, showing_progress, status
from restive._cli.stopping import stopping_on_signals
from restive._cli.train import train as train_command
from restive._runtime.errors import InputError

_FAILED = 1
_BAD_INPUT = 2
# As a shell reports death by SIGINT and SIGPIPE.
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
_FULL_DISK_CURE = " Free some space, or write to another disk."


class _Commands(click.Group):
    """Ends each foreseeable failure with its exit status, at most one message, and no traceback."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the process's own program, which may set the interpreter up as it likes."""
        # Importing Numba makes a heap of objects that live to the end. Searching them for
        # garbage, again and again and once more at exit, takes a third of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        _keep_freed_memory()
        with stopping_on_signals(), status.shown():
            return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with showing_progress():
                return super().invoke(ctx)
        except InputError as error:
            say(f"Error: {error}")
            ctx.exit(_BAD_INPUT)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except MemoryError:
            say("Error: There is not enough memory. Use fewer states or groups.")
            ctx.exit(_FAILED)
        except OSError as error:
            if error.filename is None or error.errno == errno.EPIPE:
                _drop_unwritten_output()
            if error.errno == errno.EPIPE:
                ctx.exit(_PIPE_CLOSED)
            place = f"{error.filename}: " if error.filename else ""
            cure = _FULL_DISK_CURE * (error.errno in (errno.ENOSPC, errno.EDQUOT))
            say(f"Error: {place}{error.strerror or error}.{cure}")
            ctx.exit(_FAILED)


def _keep_freed_memory() -> None:
    """glibc gives large arrays back at once, and fresh pages take a fifth of a long log's time."""
    if sys.platform == "linux" and (tune := getattr(ctypes.CDLL(None), "mallopt", None)):
        tune(_M_MMAP_MAX, 0)
        tune(_M_TRIM_THRESHOLD, 2**30)


def _drop_unwritten_output() -> None:
    """Python would otherwise try standard output again as it exits, and complain."""
    if sys.__stdout__ is not None and sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stdout__.fileno())


@click.group(
    "restive",
    cls=_Commands,
    commands=[compare_command, fit, index, plan, train_command],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="restive", message="%(package)s %(version)s")
def main() -> None:
    """Decide which few of many changing units to act on each period.

    A log has one row for each unit and period, with the columns unit, period, state and action.
    To go from a log to this period's ranked list:

    \b
      restive plan log.csv --budget 50 --reward engaged=1 --reward lapsed=0
    """
