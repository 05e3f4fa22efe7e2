"""What only a real process shows: imports, pipes and signals."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and signals")

MACHINES = Path(__file__).parents[1] / "examples" / "machines.json"
RESTIVE = [sys.executable, "-m", "restive"]


def run(*arguments, stdout=subprocess.PIPE, **options):
    return subprocess.run(arguments, stdout=stdout, stderr=subprocess.PIPE, text=True, **options)


def complaints(stderr):
    progress = re.compile(r"Compiling.*|.* \([0-9,]+ s\)")
    return [line for line in stderr.splitlines() if not progress.fullmatch(line)]


@pytest.mark.parametrize("command", [[], ["fit"], ["index"], ["plan"]], ids=str)
def test_help_loads_nothing_heavy(command):
    result = run(sys.executable, "-X", "importtime", "-m", "restive", *command, "--help")
    assert result.stdout.startswith("Usage: restive")
    loaded = {line.rsplit("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numba", "numpy", "polars", "rich"}


def test_dev_stdin_is_read_and_dev_stdout_is_appended_to(tmp_path):
    path = tmp_path / "all.txt"
    path.write_text("earlier\n")
    arguments = ["plan", "/dev/stdin", "--json", "-o", "/dev/stdout"]
    with path.open("a") as file:
        result = run(*RESTIVE, *arguments, stdout=file, input=MACHINES.read_text())
    assert result.returncode == 0, result.stderr
    earlier, plan = path.read_text().splitlines()
    assert (earlier, len(json.loads(plan)["plan"])) == ("earlier", 5)


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    result = run(*RESTIVE, "plan", MACHINES, stdout=writer)
    os.close(writer)
    assert (result.returncode, complaints(result.stderr)) == (141, [])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_gets_one_message():
    with Path("/dev/full").open("w") as full:
        result = run(*RESTIVE, "index", MACHINES, stdout=full)
    assert result.returncode == 1
    assert complaints(result.stderr) == [
        "Error: No space left on device. Free some space, or write to another disk."
    ]


def test_ctrl_c_is_quiet(tmp_path):
    pipe = tmp_path / "log.csv"
    os.mkfifo(pipe)
    # A shell starts background jobs with SIGINT ignored, and the child would inherit that.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([*RESTIVE, "plan", pipe], stderr=subprocess.PIPE)
    signal.signal(signal.SIGINT, earlier)
    with pipe.open("w"):  # opens only once the command has started to read
        process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=60)
    assert (process.returncode, stderr) == (130, b"")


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
