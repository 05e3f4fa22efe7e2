"""A write that is killed or runs out of room leaves the earlier file, and nothing else."""

import os
import signal
import sys

import pytest
from support.processes import MACHINES, RESTIVE, complaints, run

import restive as rs
from restive._runtime.writing import write_whole

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a draft has a name")
def test_a_kill_leaves_no_copy(tmp_path):
    (path := tmp_path / "week.csv").write_text("earlier")
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this disk has no nameless files")
    script = """
import os, sys
from restive._runtime.writing import write_whole
os.fsync = lambda descriptor: os.kill(os.getpid(), 9)
write_whole(sys.argv[1], b"later")
"""
    assert run(sys.executable, "-c", script, path).returncode == -signal.SIGKILL
    assert contents(tmp_path) == {"week.csv": "earlier"}


@pytest.mark.parametrize("nameless", [True, False])
def test_a_draft_is_removed_with_or_without_a_name(nameless, tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    if not nameless:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    write_whole(tmp_path / "week.csv", b"earlier")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_whole(tmp_path / "week.csv", b"later")
    assert contents(tmp_path) == {"week.csv": "earlier"}


def test_a_command_without_room_names_the_file(tmp_path):
    rs.plan(rs.load(MACHINES))  # or the command would compile what it cannot keep
    (path := tmp_path / "week.xlsx").write_text("earlier")
    # Under this limit Python would leave truncated bytecode, which breaks later imports.
    limited = ["sh", "-c", 'ulimit -f 1; PYTHONDONTWRITEBYTECODE=1 exec "$@"', "sh"]
    result = run(*limited, *RESTIVE, "plan", MACHINES, "-o", path)
    assert (result.returncode, complaints(result.stderr)) == (
        1,
        [f"Error: {path}: File too large."],
    )
    assert contents(tmp_path) == {"week.xlsx": "earlier"}
