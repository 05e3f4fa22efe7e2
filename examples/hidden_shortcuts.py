"""The Gittins index against its two shortcuts: python examples/hidden_shortcuts.py [PLOT.png]

On Krishnamurthy and Mickova's replacement problem the shortcuts lose about 1% or less. Where it
pays to explore they lose over a third, since they give no weight to what a look would teach.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import restive as rs

POLICIES = ("gittins", "gittins-expected", "gittins-map")


def replacement():
    """Three machines that wear from good to worn to failed, and are then replaced at random."""
    wear = [[[1 - rate, rate, 0], [0, 0.85, 0.15], [0.3, 0, 0.7]] for rate in (0.05, 0.10, 0.15)]
    quality = [[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]]
    arms = rs.Arms.rested(wear, [[1, 0.6, 0]] * 3, emissions=quality)
    return rs.Problem(arms, budget=1, discount=0.9), np.full((3, 3), 1 / 3)


def exploration():
    """Two arms that are probably worthless, whose symbols are 90% accurate, and a safe one."""
    emissions = [[0.9, 0.1], [0.1, 0.9]]
    arms = rs.Arms.rested(
        [np.eye(2), [[1]]], [[1, 0], [0.4]], emissions=[emissions, [[1]]], type_of=[0, 0, 1]
    )
    return rs.Problem(arms, budget=1, discount=0.95), [[0.3, 0.7], [0.3, 0.7], [1, 0]]


def study(problem, start, runs):
    """For each policy, the discounted reward so far, as [runs, periods]."""
    periods = round(8 / (1 - problem.discount))
    weights = problem.discount ** np.arange(periods)
    return {
        name: (rs.simulate(problem, name, start, periods, runs).rewards * weights).cumsum(axis=1)
        for name in POLICIES
    }


def main(path="hidden_shortcuts.png", runs=40_000):
    figure, shares = Figure(figsize=(8, 3.2), layout="constrained"), {}
    for axes, setting in zip(figure.subplots(1, 2), (replacement, exploration), strict=True):
        earned = study(*setting(), runs)
        best = earned["gittins"][:, -1]
        print(setting.__name__.capitalize())
        for (name, totals), style in zip(earned.items(), ("-", "--", ":"), strict=True):
            share = shares[setting.__name__, name] = totals[:, -1].mean() / best.mean()
            margin = 1.96 * (totals[:, -1] - share * best).std() / best.mean() / runs**0.5
            print(f"  {name:17}{totals[:, -1].mean():7.3f}{share:9.2%} ± {margin:.2%}")
            axes.plot(totals.mean(axis=0), style, label=f"{name}, {share:.1%}")
        axes.set(title=setting.__name__.capitalize(), xlabel="Period")
        axes.legend(frameon=False, loc="lower right")
    figure.axes[0].set(ylabel="Discounted reward so far")
    figure.savefig(path)
    return shares


if __name__ == "__main__":
    main(*sys.argv[1:2])
