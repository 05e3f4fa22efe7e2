"""Calls made in a fresh interpreter.

multiprocessing will not do: it imports the user's script again, and lets no worker of a pool spawn.
"""

import contextlib
import functools
import io
import logging
import os
import pickle
import sys
from collections.abc import Callable
from subprocess import PIPE, Popen
from typing import Any, ParamSpec, TypeVar, cast

import polars as pl

from restive._runtime import forks
from restive._runtime.errors import InputError
from restive._runtime.workers import PROTOCOL

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_SERVE = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); "
    f"sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
)
_CURE = 'Start the worker processes with multiprocessing.get_context("spawn") instead.'


class Interpreter(Popen[bytes]):
    """A child that does one call at a time, until its input is closed. Options are `Popen`'s."""

    def __init__(self, **options: Any) -> None:
        command = [sys.executable, "-P", "-c", _SERVE, *map(str, sys.path)]
        super().__init__(command, stdin=PIPE, stdout=PIPE, **options)

    def call(self, task: Callable[[], _Result]) -> _Result:
        """Return or raise what the picklable `task` does. A death raises `ChildProcessError`."""
        assert self.stdin is not None
        assert self.stdout is not None
        try:
            pickle.dump(task, self.stdin, PROTOCOL)
            self.stdin.flush()
            result, failure = pickle.load(self.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.communicate()
            raise ChildProcessError(f"Python ended with status {self.returncode}") from None
        except BaseException:
            self.kill()
            self.communicate()
            raise
        if failure is not None:
            raise failure
        return cast(_Result, result)


def serve() -> None:
    """The child's side of `Interpreter.call`."""
    with contextlib.suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # a user's policy may print
        while task := pickle.load(sys.stdin.buffer):
            try:
                reply = pickle.dumps((task(), None), PROTOCOL)
            except Exception as error:
                reply = pickle.dumps((None, error))
            replies.write(reply)
            replies.flush()


# By process, since a fork of this one inherits them.
_idle: dict[int, list[Interpreter]] = {}


def fork_safe(task: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a public function or method that works on tables.

    Polars cannot restart its threads after a fork, so there a fresh interpreter does the call.
    """

    @functools.wraps(task)
    def wrapper(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if "polars" not in forks.stranded:
            return task(*args, **kwargs)
        if hasattr(kwargs.get("executor"), "submit"):
            # It cannot be passed on, and the result does not depend on it.
            del kwargs["executor"]
            logging.getLogger("restive").info("After a fork, this call does without its executor.")
        return cast(_Result, _call_in_child(functools.partial(wrapper, *args, **kwargs)))

    return wrapper


def _call_in_child(task: Callable[[], object]) -> object:
    request = io.BytesIO()
    try:
        _FramePickler(request, PROTOCOL).dump(task)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise _cannot_pass(error) from error
    idle = _idle.setdefault(os.getpid(), [])
    try:
        while (child := idle.pop()).poll() is not None:  # as after Ctrl-C on the terminal
            child.communicate()
    except IndexError:
        child = Interpreter()
    try:
        return child.call(functools.partial(_run, request.getvalue(), os.path.realpath(os.curdir)))
    except ChildProcessError:
        raise ChildProcessError(f"The process that ran Polars has died. {_CURE}") from None
    finally:
        if child.returncode is None:
            idle.append(child)


def _run(request: bytes, folder: str) -> object:
    os.chdir(folder)
    try:
        task = pickle.loads(request)
    except (AttributeError, ImportError) as error:  # as for a class in the caller's script
        raise _cannot_pass(error) from None
    return task()


def _cannot_pass(error: Exception) -> InputError:
    return InputError(
        "Polars cannot run in a forked process, and an argument cannot be passed to a fresh one "
        f"({error}). {_CURE}"
    )


class _FramePickler(pickle.Pickler):
    """Takes frames apart, because Polars would join their chunks on its threads."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, pl.DataFrame):
            return pl.DataFrame, (value.get_columns(),)
        if isinstance(value, pl.Series) and value.n_chunks() > 1:
            return pl.concat, (value.get_chunks(),)
        if isinstance(value, pl.LazyFrame):
            raise TypeError("a lazy frame must be collected before the fork")
        return NotImplemented
