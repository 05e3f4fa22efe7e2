"""Whatever is wrong with the cache of kernels, it costs only a compilation."""

import errno
import os
import runpy
import shutil
import sys
from pathlib import Path

import numba
import pytest
from numba.core.caching import IndexDataCacheFile
from support.processes import run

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


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_made_again(new_kernel, suffix, tmp_path):
    new_kernel()(3)
    [path] = tmp_path.rglob(f"*.{suffix}")
    os.truncate(path, path.stat().st_size // 2)
    again, later = new_kernel(), new_kernel()
    assert (again(3), later(3)) == (1.5, 1.5)
    assert (len(again.stats.cache_hits), len(later.stats.cache_hits)) == (0, 1)


def test_code_for_other_types_is_not_run(new_kernel, tmp_path):
    first = new_kernel()
    first(3), first(3.0)
    for_whole, for_float = sorted(tmp_path.rglob("*.nbc"))
    shutil.copy(for_whole, for_float)  # as when two processes pick the same name
    assert new_kernel()(0.5) == 0.25


def test_a_full_disk_does_not_fail_the_call(new_kernel, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert new_kernel()(3) == 1.5
