"""Running the product in processes of its own."""

import contextlib
import re
import signal
import subprocess
import sys

from support.paths import EXAMPLES

MACHINES = EXAMPLES / "machines.json"
RESTIVE = [sys.executable, "-m", "restive"]


def run(*arguments, stdout=subprocess.PIPE, **options):
    return subprocess.run(arguments, stdout=stdout, stderr=subprocess.PIPE, text=True, **options)


def complaints(stderr):
    """The lines that are not progress."""
    progress = re.compile(r"Compiling.*|.* \([0-9,]+ s\)")
    return [line for line in stderr.splitlines() if not progress.fullmatch(line)]


@contextlib.contextmanager
def started(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options):
    # A shell starts background jobs with SIGINT ignored, and the child would inherit that.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(arguments, stdout=stdout, stderr=stderr, text=True, **options)
    signal.signal(signal.SIGINT, earlier)
    with process:
        try:
            yield process
        finally:
            process.kill()
