"""One sensor and two targets: python examples/hidden_tracking.py [PLOT.png]

As in Krishnamurthy and Mickova, a target that is not being watched is taken to stay where it is,
and costs more the nearer that is. The paper gives no numbers, so these are our own.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import restive as rs

DISCOUNT, PERIODS = 0.9, 100
RANGES = ("far", "near")
MOVES = [[0.95, 0.05], [0.1, 0.9]]
RADAR = [[0.65, 0.35], [0.35, 0.65]]
COSTS = [1, 3]


def main(path="hidden_tracking.png", seed=0):
    arms = rs.hidden.from_tax(
        MOVES, COSTS, DISCOUNT, emissions=RADAR, state_labels=RANGES, type_of=[0, 0]
    )
    problem = rs.Problem(arms, budget=1, discount=DISCOUNT, spend="exactly")
    start = np.full((2, 2), 0.5)

    for name in ("gittins", "round-robin"):
        returns = rs.simulate(problem, name, start, PERIODS, runs=2000).returns
        taxes = ((start * COSTS).sum() - returns) / (1 - DISCOUNT)
        margin = 1.96 * taxes.std() / len(taxes) ** 0.5
        print(f"{name:12} expected tax {taxes.mean():.1f} ± {margin:.1f}")

    run = rs.simulate(problem, "gittins", start, PERIODS, runs=1, seed=seed, trajectories=True)
    watched, index = run.actions[0].argmax(axis=1), rs.hidden_gittins(arms, DISCOUNT)
    print(f"The sensor switched {np.count_nonzero(np.diff(watched))} times in {PERIODS} periods.")

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    timeline, indices = figure.subplots(2, 1, sharex=True, height_ratios=(1, 2))
    for target in range(2):
        spells = [(period, 1) for period in np.flatnonzero(watched == target)]
        timeline.broken_barh(spells, (target - 0.4, 0.8), color=f"C{target}", linewidth=0)
        lower = index.at(run.beliefs[0, :-1, target]).lower
        indices.stairs(lower, baseline=None, label=f"Target {target}")
    timeline.set(yticks=[0, 1], ylabel="Watched")
    indices.set(xlabel="Period", ylabel="Gittins index")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path)
    return watched


if __name__ == "__main__":
    main(*sys.argv[1:2])
