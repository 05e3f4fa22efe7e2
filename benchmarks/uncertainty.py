"""How often the intervals hold the truth: python benchmarks/uncertainty.py [PROGRAMMES]"""

import sys
from pathlib import Path

import numpy as np
from timing import row, table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import doubt_worlds as doubts
import unit_worlds

WORLDS = ("alike", "slight", "scattered", "kinds", "levels")
CASES = [(name, units, {}) for units in (1000, 100) for name in WORLDS]
CASES.append(("kinds", 1000, {"clusters": 3}))


def report(measure, alter, programmes: int, *headings: str) -> None:
    table("Units", "Number", *headings, "Gain", "Gain, model taken as true")
    for name, units, options in CASES:
        world = alter(getattr(unit_worlds, name))
        found = [measure(world, units, seed, **options) for seed in range(programmes)]
        label = ", ".join([f"`{name}`", *(f"`{key}={value}`" for key, value in options.items())])
        row(label, f"{units:,}", *(f"{share:.0%}" for share in np.mean(found, axis=0)))


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    report(doubts.coverage, lambda world: world, count, "Effect", "Units' indices")
    report(doubts.sees_nothing, doubts.without_effect, count, "No detectable effect")
