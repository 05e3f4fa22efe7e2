"""Draw the README's picture: python examples/plot_calls.py [PLOT.png]

The policy is learned from simulated_calls.csv alone, and then run on the dynamics that made it.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from simulate_calls import CALLED, STATES, UNCALLED

import restive as rs

WORTH, BUDGET, WEEKS = {"engaged": 1, "wavering": 0.5, "lapsed": 0}, 10, 26
BLUE, LIGHT, ORANGE, GREY = "#1f5fa8", "#9dbfe3", "#b85c00", "#666666"


def engaged_by_week(model):
    """The mean number engaged in each week under each policy, by the true dynamics."""
    fitted = model.arms
    order = [STATES.index(label) for label in fitted.state_labels]
    moves = np.array([[UNCALLED, CALLED[region]] for region in fitted.type_labels])
    truth = rs.Arms(moves[..., order, :][..., order], fitted.rewards, type_of=fitted.type_of)
    found = {}
    for name in ("whittle", "round-robin", "idle"):
        policy, start = rs.policy(name, model.problem(BUDGET)), model.units.last_state
        runs = rs.simulate(rs.Problem(truth, BUDGET), policy, start, WEEKS, 500, trajectories=True)
        found[name] = (runs.states == fitted.state_labels.index("engaged")).sum(axis=2).mean(axis=0)
    return found


def draw_indices(axes, arms):
    indices = rs.whittle(arms).values[:, [arms.state_labels.index(state) for state in STATES]]
    for row, region, shift, colour in zip(
        indices, arms.type_labels, (-0.19, 0.19), (BLUE, LIGHT), strict=True
    ):
        axes.bar(np.arange(len(STATES)) + shift, row, 0.36, color=colour, label=region)
    axes.set_xticks(range(len(STATES)), STATES)
    axes.set_title("What a call is worth, learned from the log", loc="left", fontsize=10)
    axes.legend(frameon=False)


def draw_outcome(axes, engaged):
    labels = ("ranked list", "taking turns", "no calls")
    for line, label, colour in zip(engaged.values(), labels, (BLUE, ORANGE, GREY), strict=True):
        axes.plot(line, color=colour, linewidth=2)
        axes.text(WEEKS + 0.5, line[-1], f"{line[-1]:.0f}, {label}", color=colour, va="center")
    axes.set(xlim=(0, WEEKS), xticks=[0, 13, 26], xticklabels=["now", "week 13", "week 26"])
    axes.set_title(f"Engaged, of 120, with {BUDGET} calls a week", loc="left", fontsize=10)


def main(path="calls.png"):
    model = rs.fit(Path(__file__).with_name("simulated_calls.csv"), rewards=WORTH, group="region")
    engaged = engaged_by_week(model)
    figure = Figure(figsize=(8.4, 1.9), layout="constrained")
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.08})
    draw_indices(left, model.arms)
    draw_outcome(right, engaged)
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)
    for name, line in engaged.items():
        print(f"{name}: {line[-1]:.0f} engaged after {WEEKS} weeks")


if __name__ == "__main__":
    main(*sys.argv[1:2])
