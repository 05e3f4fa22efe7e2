"""Tasks on tables, from a forked child: a fresh interpreter does them.

Polars has no way to restart its threads, and multiprocessing lets no worker of a pool spawn.
"""

import contextlib
import functools
import io
import logging
import os
import pickle
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

import polars as pl

from restive._runtime import forks
from restive._runtime.errors import InputError
from restive._runtime.workers import PROTOCOL

if TYPE_CHECKING:
    import subprocess

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_SERVE = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); "
    f"sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
)
_CURE = 'Start the worker processes with multiprocessing.get_context("spawn") instead.'
# By process, since a fork of this one inherits them. Each ends when its input is closed.
_idle_helpers: dict[int, list["subprocess.Popen[bytes]"]] = {}


def fork_safe(task: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a public function or method that works on tables."""

    @functools.wraps(task)
    def wrapper(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if "polars" not in forks.stranded:
            return task(*args, **kwargs)
        if hasattr(kwargs.get("executor"), "submit"):
            # It cannot be passed on, and the result does not depend on it.
            del kwargs["executor"]
            logging.getLogger("restive").info("After a fork, this call does without its executor.")
        return cast(_Result, _relay(functools.partial(wrapper, *args, **kwargs)))

    return wrapper


def _relay(call: Callable[[], object]) -> object:
    request = io.BytesIO()
    try:
        _Pickler(request, PROTOCOL).dump(call)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise _cannot_pass(error) from error
    idle = _idle_helpers.setdefault(os.getpid(), [])
    helper = _taken_from(idle)
    assert helper.stdin is not None
    assert helper.stdout is not None
    try:
        pickle.dump((os.path.realpath(os.curdir), request.getvalue()), helper.stdin)
        helper.stdin.flush()
        result, failure = pickle.load(helper.stdout)
    except BaseException as error:
        helper.kill()
        helper.communicate()
        if isinstance(error, EOFError | BrokenPipeError):
            raise ChildProcessError(f"The process that ran Polars has died. {_CURE}") from None
        raise
    idle.append(helper)
    if failure is not None:
        raise failure
    return result


def _taken_from(idle: list["subprocess.Popen[bytes]"]) -> "subprocess.Popen[bytes]":
    from subprocess import PIPE, Popen

    with contextlib.suppress(IndexError):
        while (helper := idle.pop()).poll() is not None:  # as after Ctrl-C on the terminal
            helper.communicate()
        return helper
    return Popen([sys.executable, "-P", "-c", _SERVE, *sys.path], stdin=PIPE, stdout=PIPE)


def serve() -> None:
    """Answer calls on standard input until the caller ends."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a user's policy may print
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        folder, request = pickle.load(sys.stdin.buffer)
        try:
            os.chdir(folder)
            reply = pickle.dumps((_call_in(request)(), None), PROTOCOL)
        except Exception as error:
            reply = pickle.dumps((None, error))
        replies.write(reply)
        replies.flush()


def _call_in(request: bytes) -> Any:
    try:
        return pickle.loads(request)
    except (AttributeError, ImportError) as error:  # as for a class in the caller's script
        raise _cannot_pass(error) from None


def _cannot_pass(error: Exception) -> InputError:
    return InputError(
        "Polars cannot run in a forked process, and an argument cannot be passed to a fresh one "
        f"({error}). {_CURE}"
    )


class _Pickler(pickle.Pickler):
    """Takes frames apart, because Polars would join their chunks on its threads."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, pl.DataFrame):
            return pl.DataFrame, (value.get_columns(),)
        if isinstance(value, pl.Series) and value.n_chunks() > 1:
            return pl.concat, (value.get_chunks(),)
        if isinstance(value, pl.LazyFrame):
            raise TypeError("a lazy frame must be collected before the fork")
        return NotImplemented
