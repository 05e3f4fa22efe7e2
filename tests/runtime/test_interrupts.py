"""Ctrl-C and other signals, in commands and in calls of the library."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.processes import RESTIVE, complaints, run, started

import restive as rs
from restive._kernels.blas import one_blas_thread
from restive._runtime import threads
from restive._solvers.indices import whittle as indices

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_is_quiet(name, tmp_path):
    os.mkfifo(pipe := tmp_path / "log.csv")
    number = signal.Signals[name]
    if name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip("run under nohup")
    # The pipe opens only once the command has started to read.
    with started(*RESTIVE, "plan", pipe) as process, pipe.open("w"):
        process.send_signal(number)
        assert (process.wait(60), complaints(process.stderr.read())) == (128 + number, [])


def test_a_command_stops_inside_deaf_code_and_removes_its_copy_of_the_input(tmp_path):
    script = """
import hashlib
from restive._cli import main, sources

def deaf(**options):
    with sources._rereadable("-"):
        print("copied", flush=True)
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

main.commands["index"].callback = deaf
main(["index", "-"])
"""
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with (
        open(os.devnull) as nothing,  # noqa: PTH123
        started(sys.executable, "-c", script, stdin=nothing, env=env) as process,
    ):
        assert (process.stdout.readline(), len([*tmp_path.iterdir()])) == ("copied\n", 1)
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), complaints(process.stderr.read())) == (130, [])
    assert not any(tmp_path.iterdir())


def test_ctrl_c_is_not_lost_in_a_callback_from_compiled_code():
    script = """
import ctypes
from restive._cli import commands, main

@ctypes.CFUNCTYPE(None)
def callback():
    raise KeyboardInterrupt

commands.index.callback = lambda **options: callback()
main(["index", "log.csv"])
"""
    result = run(sys.executable, "-c", script)
    assert (result.returncode, result.stderr) == (130, "")


@pytest.fixture
def _one_blas_thread():
    """More of them crawl on a busy machine."""
    with one_blas_thread():
        yield


@pytest.mark.usefixtures("_one_blas_thread")
def test_one_large_index_is_interrupted_inside_its_kernel(ctrl_c, monkeypatch):
    rng, size = np.random.default_rng(0), 1100
    arms = rs.Arms(rng.dirichlet(np.ones(size), (2, size)), rng.random((2, size)))
    expected, solve, filled = rs.whittle(arms).values, indices.solve_types, []

    def watched(*arguments):
        *_, values, _ = arguments
        values[:] = np.nan
        filled.append(values)
        solve(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(indices, "solve_types", watched)
        patch.setattr(threads, "stop_if_abandoned", ctrl_c)  # where the kernel looks up
        with pytest.raises(KeyboardInterrupt):
            rs.whittle(arms)
    assert np.isnan(filled).all()
    assert filled
    assert_array_equal(rs.whittle(arms).values, expected)


def test_helpers_give_up_when_their_caller_is_interrupted(ctrl_c, monkeypatch):
    monkeypatch.setenv("RESTIVE_THREADS", "2")
    working, stopped = threading.Event(), threading.Event()

    def task(start, stop):
        if threading.current_thread() is threading.main_thread():
            assert working.wait(20)
            ctrl_c()
        working.set()
        try:
            for _ in range(3000):
                threads.stop_if_abandoned()
                time.sleep(0.01)
        finally:
            if threading.current_thread() is not threading.main_thread():
                stopped.set()

    with pytest.raises(KeyboardInterrupt):
        threads.map_ranges(task, 2, work_each=1e9)
    assert stopped.wait(20)


def test_a_deaf_library_does_not_keep_the_caller(ctrl_c):
    released, finished = threading.Event(), threading.Event()

    def call():
        ctrl_c()
        released.wait(20)
        finished.set()

    with pytest.raises(KeyboardInterrupt):
        threads.interruptibly(call)
    assert not finished.is_set()
    released.set()
    assert finished.wait(20)


def test_a_real_signal_ends_the_wait_under_the_handler_of_polars():
    script = """
import os, signal, threading, time, polars
from restive._runtime.threads import interruptibly
threading.Timer(0.2, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
try:
    interruptibly(lambda: (time.sleep(20), os._exit(1)))
except KeyboardInterrupt:
    os._exit(0)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
