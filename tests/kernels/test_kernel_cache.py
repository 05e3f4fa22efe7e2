"""Whatever is wrong with the cache of kernels, it costs only a compilation."""

import errno
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import numba
import pytest
from support.processes import MACHINES, RESTIVE, run

import restive as rs


def test_an_install_with_nowhere_to_cache(tmp_path):
    package = tmp_path / "restive"
    shutil.copytree(Path(rs.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    blocked = package / "_kernels" / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even root
    env = {"PYTHONPATH": str(tmp_path), "HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    code = """
import logging, restive as rs
logging.basicConfig(level="INFO")
rs.Arms.rested([[1]], [1])
print(rs.__file__)
"""
    done = run(sys.executable, "-c", code, env=env)
    assert done.stdout.strip() == str(package / "__init__.py")
    [notice] = done.stderr.splitlines()
    assert "set NUMBA_CACHE_DIR" in notice


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """Makes the same kernel again, as a later process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (source := tmp_path / "halving.py").write_text(
        "from restive._kernels.compiling import kernel\n@kernel\ndef half(x):\n    return x / 2\n"
    )
    return lambda: runpy.run_path(str(source), run_name=__name__)["half"]


def zero_the_machine_code(stored):
    """The file keeps its length and still unpickles, so only a checksum can tell."""
    start = re.search(rb"\x7fELF|\xcf\xfa\xed\xfe|\.text", stored).start() + 64
    return stored[:start] + bytes(256) + stored[start + 256 :]


@pytest.mark.parametrize(
    "damage",
    [lambda stored: b"", lambda stored: stored[: len(stored) // 2], zero_the_machine_code],
    ids=["emptied", "truncated", "overwritten"],
)
def test_a_damaged_cache_is_made_again(new_kernel, damage, tmp_path):
    new_kernel()(3)
    [path] = tmp_path.rglob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    again, later = new_kernel(), new_kernel()
    assert (again(3), later(3)) == (1.5, 1.5)
    assert (len(again.stats.cache_hits), len(later.stats.cache_hits)) == (0, 1)


def test_code_for_other_types_is_not_run(new_kernel, tmp_path):
    new_kernel()(3)
    [for_whole] = tmp_path.rglob("*.nbc")
    new_kernel()(3.0)
    [for_float] = set(tmp_path.rglob("*.nbc")) - {for_whole}
    shutil.copy(for_whole, for_float)
    assert new_kernel()(0.5) == 0.25


def test_a_full_disk_does_not_fail_the_call(new_kernel, monkeypatch, tmp_path):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert new_kernel()(3) == 1.5
    assert not list(tmp_path.rglob("*.nbc"))


def test_disabling_the_compiler_gets_one_message():
    done = run(*RESTIVE, "index", MACHINES, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    [message] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert message.startswith("Error: NUMBA_DISABLE_JIT is set")
