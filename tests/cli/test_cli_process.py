"""What only a real process shows: imports, pipes and terminals."""

import contextlib
import csv
import json
import os
import re
import select
import sys
from pathlib import Path

import pytest
from support.processes import MACHINES, RESTIVE, complaints, run, started

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and signals")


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


def test_a_long_step_shows_on_a_terminal_and_leaves_the_pipe_clean(tmp_path):
    os.mkfifo(pipe := tmp_path / "machines.json")
    screen, terminal = os.openpty()
    with started(*RESTIVE, "plan", pipe, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while shown.count(b" s)") < 2:  # while it waits for its input
            assert select.select([screen], [], [], 60)[0]
            shown += os.read(screen, 1024)
        pipe.write_bytes(MACHINES.read_bytes())
        shown += _rest_of(screen)
        rows = list(csv.DictReader(process.stdout))
        assert process.wait() == 0
    assert [row["rank"] for row in rows] == list("12345")
    assert re.match(rb"\rWorking \(\d+ s\) *\rWorking", shown)
    assert not re.search(rb" s\) *(\r\n|[A-Z]|$)", shown), "the line is wiped before a message"


def test_a_narrow_terminal_gets_lines_that_fit_and_no_list_of_steps():
    termios = pytest.importorskip("termios")
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 40))
    options = ["--budget", "2", "--policies", "whittle", "--runs", "2"]
    with started(*RESTIVE, "compare", MACHINES, *options, stderr=terminal) as process:
        os.close(terminal)
        shown = _rest_of(screen).decode()
        assert process.wait() == 0
    assert "2 runs of 52 periods" in shown
    assert max(map(len, shown.splitlines())) <= 40
    assert "Simulating whittle at a budget of 2." not in shown


def _rest_of(screen):
    shown = b""
    with contextlib.suppress(OSError):  # how Linux says that the terminal has closed
        while more := os.read(screen, 1024):
            shown += more
    os.close(screen)
    return shown
