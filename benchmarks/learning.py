"""What the fit learns, in the arena's worlds: python benchmarks/learning.py PART [PROGRAMMES]

PART is ranking, effects, lists or speed. It needs ../shared/arena and the extra `benchmarks`.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from timing import duration, in_processes, row, table

sys.path.insert(0, str(Path(__file__).parents[2] / "shared" / "arena"))
import rivals
import trials
from worlds import WORLDS, Useless, history

warnings.simplefilter("ignore")
CHOOSERS = ("at random", "by history", "by hunch")


def stream(seed):
    return np.random.default_rng([seed, 1])


def shares(world, periods, seed):
    return list(trials.ranking(world(seed), periods, stream(seed)).values())


def ranking(programmes):
    table("World", "Periods", "Limit", "Logistic", "Boosted trees", "No features", "`fit`")
    shortfalls = []
    for world in WORLDS:
        for periods in (8, 26):
            found = np.mean(in_processes(shares, world, periods, seeds=range(programmes)), axis=0)
            row(world.__name__, periods, *(f"{share:.3f}" for share in found))
            shortfalls.append(found[0] - np.array([max(found[1:3]), found[4]]))
    print("\nMean shortfall: better rival {:.3f}, fit {:.3f}".format(*np.mean(shortfalls, axis=0)))


def effect(world, chooser, works, seed):
    return list(trials.effect(world(seed), chooser, works, stream(seed)).values())


def own_list(world, _, works, seed, count=1000, refits=(3, 6, 11, 19)):
    """Three periods at random, and then 30 of following the list from the latest fit."""
    world, rng, taken, indices = world(seed), stream(seed), [], []
    x, moves = world.enrol(count, rng)
    moves[:, 1] = moves[:, 0] + works * (moves[:, 1] - moves[:, 0])

    def choose(states, rng):
        if len(taken) in refits:
            model = trials.fit(world, trials.panel(states, np.array(taken), x), False)
            indices.append(trials.indices(world, trials.fitted_moves(model)))
        if indices:
            taken.append(trials.top_tenth(indices[-1][np.arange(count), states[-1]], rng))
        else:
            taken.append(trials.at_random(states, rng).astype(int))
        return taken[-1]

    states, actions = history(moves, 33, choose, rng)
    period, unit = np.nonzero(actions)
    true = (np.diff(moves[unit, :, states[period, unit]], axis=1) @ world.worth).mean()
    said = trials.fit(world, trials.panel(states, actions, x), False).effects().row(0, named=True)
    return true, said["effect"], said["effect_low"] <= true <= said["effect_high"]


def effects(programmes, trial=effect, choosers=CHOOSERS):
    table("World", "Chosen", "No effect: said", "Covered", "True effect", "Said", "Covered")
    covered = []
    for world in (world for world in WORLDS if world is not Useless):
        for chooser in choosers:
            none, some = (
                np.mean(in_processes(trial, world, chooser, works, seeds=range(programmes)), axis=0)
                for works in (0, 0.5)
            )
            cells = f"{none[1]:+.3f}", f"{none[2]:.0%}", f"{some[0]:+.3f}", f"{some[1]:+.3f}"
            row(world.__name__, chooser, *cells, f"{some[2]:.0%}")
            covered += [none[2], some[2]]
    print(f"\nCovered in all: {np.mean(covered):.1%}")


def speed(_):
    world, rng = WORLDS[1](7), stream(7)
    x, moves = world.enrol(40_000, rng)
    states, actions = history(moves, 50, trials.at_random, rng)
    log = trials.panel(states, actions, x)
    trials.fit(world, trials.panel(states[:, :200], actions[:, :200], x), True)
    table("Method", "Time")
    for name, task in {
        "`fit`": lambda: trials.fit(world, log, True),
        "Boosted trees, two threads": lambda: rivals.boosted(states, actions, x, world.size, 2),
    }.items():
        began = time.perf_counter()
        task()
        row(name, duration(time.perf_counter() - began))


def lists(programmes):
    effects(programmes, own_list, ["by our list"])


if __name__ == "__main__":
    part = {each.__name__: each for each in (ranking, effects, lists, speed)}[sys.argv[1]]
    part(int(sys.argv[2]) if len(sys.argv) > 2 else 3 if part is ranking else 20)
