"""The bound against the occupancy LP in HiGHS: python benchmarks/bound.py"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from timing import best_time, duration, row, table

import restive as rs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import occupancy

STATES = 10
# Types, discount, horizon, and whether HiGHS is asked too.
CASES = [
    (400, 0.95, None, True),
    (4000, 0.95, None, True),
    (40_000, 0.95, None, False),
    (400_000, 0.95, None, False),
    (400, 1, None, True),
    (4000, 1, None, False),
    (30, 0.95, 20, True),
    (4000, 0.95, 52, False),
]


def measure(types, discount, horizon, with_peer, rng):
    shape = (types, 2, STATES)
    arms = rs.Arms(rng.dirichlet(np.ones(STATES), shape), rng.random(shape))
    problem = rs.Problem(arms, types // 10, discount=discount)
    start = rng.integers(STATES, size=types)
    value = rs.bound(problem, start, horizon).value
    ours, against = best_time(partial(rs.bound, problem, start, horizon)), ["", "", ""]
    if with_peer:
        program = (
            partial(occupancy.finite_horizon_value, horizon=horizon)
            if horizon
            else occupancy.relaxed_value
        )
        found = []
        peer = best_time(lambda: found.append(program(problem, start)), repeats=1)
        difference = abs(value / found[0] - 1)
        assert difference < 1e-7
        against = [duration(peer), f"{peer / ours:,.0f}×", f"{difference:.0e}"]
    row(f"{types:,}", discount, horizon or "∞", duration(ours), *against)


if __name__ == "__main__":
    table("Types", "Discount", "Horizon", "`bound`", "HiGHS", "Speed-up", "Relative difference")
    rng = np.random.default_rng()
    for case in CASES:
        measure(*case, rng)
