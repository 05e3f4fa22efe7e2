"""How often the intervals hold the truth: python benchmarks/uncertainty.py [PROGRAMMES]"""

import sys
from pathlib import Path

import numpy as np
from timing import in_processes, row, table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import doubt_worlds as doubts
from support import unit_worlds

# These seeds played no part in choosing the fit's priors.
FIRST_SEED = 2000
CASES = [(world, units, {}) for units in (100, 1000) for world in unit_worlds.WORLDS]
CASES.append((unit_worlds.kinds, 1000, {"clusters": 3}))


def outcomes(world, units, options, seed):
    held = doubts.coverage(world, units, seed, **options)[:3]
    return [*held, *doubts.sees_nothing(doubts.without_effect(world), units, seed, **options)[:2]]


def report(programmes: int) -> None:
    headings = "Effect", "Indices", "Gain", "No effect: said so", "No effect: gain holds zero"
    table("Units", "Number", *headings)
    for world, units, options in CASES:
        seeds = range(FIRST_SEED, FIRST_SEED + programmes)
        shares = np.mean(in_processes(outcomes, world, units, options, seeds=seeds), axis=0)
        label = ", ".join([f"`{world.__name__}`", *(f"`{k}={v}`" for k, v in options.items())])
        row(label, f"{units:,}", *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    report(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
