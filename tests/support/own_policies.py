"""Policies such as a user would write, in a module that workers can import."""

import os
import signal
import time
from pathlib import Path

import numpy as np


class Lowest:
    """Acts on the two arms in the lowest states."""

    independent_runs = True

    def act(self, states):
        return states.argsort(axis=1, stable=True).argsort(axis=1) < 2


class Wandering:
    """Its choices depend on how many runs it has met before, in any simulation."""

    def __init__(self):
        self.rng = np.random.default_rng(5)

    def act(self, states):
        return Lowest().act(states + 3 * self.rng.random(states.shape))


class Fatal(Wandering):
    """Kills the first worker that it meets, in its tenth period there."""

    def __init__(self, note):
        super().__init__()
        self.note, self.home, self.calls = note, os.getpid(), 0

    def act(self, states):
        self.calls += 1
        if self.calls == 10 and os.getpid() != self.home and not self.note.exists():
            self.note.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return super().act(states)


class Greedy(Lowest):
    """Overspends in a run whose first arm is in state 3."""

    def act(self, states):
        return super().act(states) | (states[:, :1] == 3)


class Slow(Lowest):
    """Adds a byte to a file in each period."""

    def __init__(self, path):
        self.path = Path(path)

    def act(self, states):
        with self.path.open("a") as file:
            file.write(".")
        time.sleep(0.01)
        return super().act(states)
