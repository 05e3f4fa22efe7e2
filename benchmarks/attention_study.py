"""Rerun the study of Wu et al. (2021). Tables go to standard output, and plots to a folder."""

import argparse
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from timing import best_time, duration, row, table

import restive as rs

DISCOUNT, HORIZON, STATES = 0.9, 50, 10
VARIANTS = ("paper", "grounded")
PARTS = ("tables", "ablations", "hundred", "sensitivity", "time")
# The paper's means at 10, 20 and 50 arms. Our copy has no row for its method on the last family.
PUBLISHED = {
    "restart, p ≥ 1/9": {
        "myopic": (7040.7, 13934.1, 34976.7),
        "index": (7072.5, 14000.1, 35209.5),
        "attention": (7476.6, 14899.9, 37262.1),
    },
    "restart, p < 1/9": {
        "myopic": (6935.2, 13719.5, 34491.0),
        "index": (6980.6, 13799.0, 34736.8),
        "attention": (7233.6, 14404.5, 36090.7),
    },
    "random shift": {
        "myopic": (5536.3, 11343.6, 29174.8),
        "index": (5680.4, 11790.2, 30046.8),
        "attention": (5872.4, 12050.4, 30708.8),
    },
    "random shift with restart": {
        "myopic": (6080.6, 12551.2, 31118.4),
        "index": (5916.0, 12460.4, 30991.2),
    },
}
PUBLISHED_ABLATIONS = {None: 9382.1, "static": 4743.5, "mlp": 8578.1, "no-sigmoid": 6412.1}


@dataclass
class Study:
    folder: Path
    seed: int
    device: str
    sizes: tuple = (10, 20, 50)
    largest: int = 100
    runs: int = 500
    repeats: int = 3
    overrides: dict = field(default_factory=dict)

    def problem(self, family, arms, budget=None, states=STATES, rewards=None):
        options = {"n_states": states, "rewards": rewards}
        if family.startswith("restart"):
            span = (1 / 9, 1) if "≥" in family else (0, 1 / 9)
            stay = np.random.default_rng([self.seed, arms]).uniform(*span, arms)
            made = rs.classic.controlled_restart(stay, **options)
        else:
            restart = family.endswith("restart")
            made = rs.classic.random_shift(arms, restart=restart, seed=self.seed + arms, **options)
        return rs.Problem(made, budget or 3 * arms // 10, discount=DISCOUNT)

    def starts(self, problem):
        shape = (self.runs, problem.arms.n_arms)
        return np.random.default_rng(self.seed).integers(problem.arms.n_states, size=shape)

    def run(self, problem, policy):
        return rs.simulate(problem, policy, self.starts(problem), HORIZON, self.runs, self.seed)

    def bound(self, problem):
        return rs.bound(problem, self.starts(problem), HORIZON).value

    def train(self, problem, variant, repeat=0, **options):
        options = {**options, **self.overrides, "variant": variant, "device": self.device}
        return rs.policy("attention", problem, self.seed + repeat, **options)

    def all_runs(self, problem):
        return {
            "myopic": self.run(problem, "myopic"),
            "Whittle, exactly": self.run(replace(problem, spend="exactly"), "whittle"),
            "Whittle, at most": self.run(problem, "whittle"),
            **{variant: self.run(problem, self.train(problem, variant)) for variant in VARIANTS},
        }


def summary(runs):
    return f"{runs.returns.mean():,.0f} ({runs.returns.std(ddof=1):,.0f})"


def lead(runs, other):
    """The paired difference with its 95% margin."""
    gains = runs.returns - other.returns
    return f"{gains.mean():+,.1f} ± {1.96 * gains.std(ddof=1) / len(gains) ** 0.5:,.1f}"


def outcome_cells(study, problem, runs):
    return {
        **{name: summary(each) for name, each in runs.items()},
        "bound": f"{study.bound(problem):,.0f}",
        "grounded less Whittle, at most": lead(runs["grounded"], runs["Whittle, at most"]),
        "grounded less paper": lead(runs["grounded"], runs["paper"]),
    }


def tables(study):
    """Tables 1 and 3."""
    for family, published in PUBLISHED.items():
        columns = []
        for arms in study.sizes:
            problem = study.problem(family, arms)
            other = study.problem(family, arms, rewards=100 - np.arange(STATES) ** 2)
            columns.append(outcome_cells(study, problem, study.all_runs(problem)))
            columns[-1]["myopic, reward 100 − s²"] = summary(study.run(other, "myopic"))
        table(family.capitalize(), *(f"{arms} arms" for arms in study.sizes))
        for name in columns[0]:
            row(name, *(column[name] for column in columns))
        for name, means in published.items():
            row(f"*published {name}*", *(f"*{mean:,.0f}*" for mean in means[: len(columns)]))


def ablations(study):
    """Table 2 and Figure 5."""
    problem, runs = study.problem("restart, p < 1/9", 10, budget=4), {}
    table("Ablation", "Return", "Last residual", "Published return")
    for ablation, published in PUBLISHED_ABLATIONS.items():
        policy, name = study.train(problem, "paper", ablation=ablation), ablation or "paper"
        runs[name] = study.run(problem, policy)
        row(name, summary(runs[name]), f"{last_residual(policy):,.0f}", f"*{published:,.0f}*")
    runs["grounded"] = study.run(problem, study.train(problem, "grounded"))
    row("grounded", summary(runs["grounded"]), "", "")
    row("bound", f"{study.bound(problem):,.0f}", "", "")
    plot_periods(study, runs, "ablations")


def hundred(study):
    """Figure 6."""
    problem = study.problem("restart, p < 1/9", study.largest)
    runs = study.all_runs(problem)
    table("Restart, p < 1/9", f"{study.largest} arms")
    for cells in outcome_cells(study, problem, runs).items():
        row(*cells)
    plot_periods(study, runs, "hundred")


def plot_periods(study, runs, name):
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    for label, each in runs.items():
        axes.plot(each.rewards.mean(axis=0), "--" if label == "grounded" else "-", label=label)
    axes.set(xlabel="Period", ylabel="Mean reward")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(study.folder / f"{name}.png")


def last_residual(policy):
    return policy.outcome.residuals[-5:].mean()


def sensitivity(study):
    """Figures 2 and 3 (left), and below each residual the return that goes with it."""
    study = replace(study, runs=min(study.runs, 100))
    problem = study.problem("restart, p ≥ 1/9", 10, budget=5)
    whittle = study.run(problem, "whittle").returns.mean()
    sweeps = {"batch_size": (8, 32, 128), "steps": (25, 50, 100, 200), "width": (32, 128, 512)}
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    panels = figure.subplots(2, 3, sharex="col", sharey="row")
    table("Setting", *(f"{v}, {what}" for v in VARIANTS for what in ("residual", "of Whittle")))

    def measured(variant, repeat, **setting):
        policy = study.train(problem, variant, repeat, **setting)
        return last_residual(policy), study.run(problem, policy).returns.mean() / whittle

    for column, (name, values) in zip(panels.T, sweeps.items(), strict=True):
        found = np.array(
            [
                [[measured(v, r, **{name: value}) for r in range(study.repeats)] for v in VARIANTS]
                for value in values
            ]
        )
        for value, means in zip(values, found.mean(axis=2), strict=True):
            row(f"{name} {value}", *(text for r, s in means for text in (f"{r:,.1f}", f"{s:.1%}")))
        for axes, measure in zip(column, found.T, strict=True):  # [repeat,variant,value]
            for variant, each in zip(VARIANTS, measure.swapaxes(0, 1), strict=True):
                axes.plot(values, each.mean(axis=0), "o-", label=variant)
                axes.fill_between(values, each.min(axis=0), each.max(axis=0), alpha=0.2)
        column[1].set(xscale="log", xlabel=name.replace("_", " ").capitalize())
        column[1].set_xticks(values, map(str, values))
        column[1].set_xticks([], minor=True)
    panels[0, 0].set(yscale="log", ylabel="Squared Bellman residual")
    panels[1, 0].set(ylabel="Return over Whittle's")
    panels[0, 0].legend(frameon=False)
    figure.savefig(study.folder / "sensitivity.png")


def times(study):
    """Figures 3 (right) and 4: a whole training at the default settings, and Whittle's indices."""
    sweeps = {
        "Arms, of 10 states": {arms: (arms, STATES) for arms in (*study.sizes, study.largest)},
        "States, of 10 arms": {states: (10, states) for states in (5, 20, 80)},
    }
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    for axes, (label, shapes) in zip(
        figure.subplots(1, 2, sharey=True), sweeps.items(), strict=True
    ):
        table(label, *VARIANTS, "Whittle indices")
        found = []
        for value, (arms, states) in shapes.items():
            problem = study.problem("random shift", arms, states=states)
            study.train(problem, "paper", steps=0)  # any compiling is not timed
            found.append([training_time(study, problem, variant) for variant in VARIANTS])
            found[-1].append(best_time(lambda p=problem: rs.whittle(p.arms, DISCOUNT)))
            row(value, *map(duration, found[-1]))
        axes.loglog(list(shapes), found, "o-", label=[*VARIANTS, "Whittle indices"])
        axes.set_xticks(list(shapes), map(str, shapes))
        axes.set_xticks([], minor=True)
        axes.set(xlabel=label)
    figure.axes[0].set(ylabel="Seconds")
    figure.axes[0].legend(frameon=False)
    figure.savefig(study.folder / "time.png")


def training_time(study, problem, variant):
    began = time.perf_counter()
    study.train(problem, variant)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put the plots")
    parser.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    parser.add_argument("--quick", action="store_true", help="tiny settings, to see that it runs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    study = Study(given.folder, given.seed, given.device)
    if given.quick:
        tiny = {"steps": 1, "width": 8, "batch_size": 2}
        study = replace(study, sizes=(4,), largest=7, runs=2, repeats=1, overrides=tiny)
    parts = dict(zip(PARTS, (tables, ablations, hundred, sensitivity, times), strict=True))
    for name in given.only or PARTS:
        parts[name](study)


if __name__ == "__main__":
    main()
