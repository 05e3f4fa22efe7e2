"""Calls in a fresh interpreter, and readers that fail there."""

import os
import sys
from functools import partial
from importlib import import_module

import pytest

import restive as rs
from restive._data.formats.isolation import run_isolated
from restive._runtime.child_process import Interpreter


def test_one_child_outlives_errors_and_prints_until_it_dies():
    with Interpreter() as child:
        assert child.call(os.getpid) != os.getpid()
        with pytest.raises(ValueError, match="seven"):
            child.call(partial(int, "seven"))
        assert child.call(partial(print, "not a reply", flush=True)) is None
        with pytest.raises(ChildProcessError, match="status 3"):
            child.call(partial(os._exit, 3))


@pytest.mark.parametrize("read", [os.abort, partial(int, "seven")], ids=["abort", "error"])
def test_a_failed_reader_blames_the_file_and_prints_nothing(read, capfd):
    with pytest.raises(rs.InputError, match=r"^damaged$"):
        run_isolated(read, 4 * 10**9, "damaged")
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the cap")
def test_a_reader_has_only_the_memory_that_it_is_given():
    with pytest.raises(rs.InputError, match="too large"):
        run_isolated(partial(bytes, 2 * 10**9), 10**9, "too large")


def test_a_missing_reader_is_not_blamed_on_the_file():
    with pytest.raises(ImportError, match="absent_reader"):
        run_isolated(partial(import_module, "absent_reader"), 4 * 10**9, "damaged")
