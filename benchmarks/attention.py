"""The attention planner on problems too large to solve: python benchmarks/attention.py [DEVICE]"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from policies import sparse_arms
from timing import best_time, best_times, duration, row, table

import restive as rs
from restive._policies.attention.tables import grounded_tables
from restive._policies.attention.training import Training
from restive._policies.lagrangian import start_counts

DEVICE = sys.argv[1] if len(sys.argv) > 1 else "auto"
HORIZON, RUNS = 60, 100


def paired(differences):
    return f"{differences.mean():.2f} ± {1.96 * differences.std(ddof=1) / RUNS**0.5:.2f}"


def steadied_returns(problem, policy, starts):
    """Returns less the noise of each move, as the relaxed values price it, which averages zero."""
    runs = rs.simulate(problem, policy, starts, HORIZON, RUNS, trajectories=True)
    values, arms = grounded_tables(problem, start_counts(problem.arms, None)).start, problem.arms
    expected = np.einsum("kaij,kj->kai", arms.transitions, values)
    noise = values[arms.type_of, runs.states[:, 1:]]
    noise -= expected[arms.type_of, runs.actions, runs.states[:, :-1]]
    return runs.returns - noise.sum(axis=2) @ problem.discount ** np.arange(1, HORIZON + 1)


def decision_time(policy, states):
    rows = iter(states)
    return duration(best_time(lambda: [policy.act(next(rows)) for _ in range(20)]) / 20)


def report_returns(rng):
    rivals = ("lagrangian", "lp-update", "attention")
    table(
        "Arms",
        "Bound less `whittle`",
        *(f"`{name}` less `whittle`" for name in rivals),
        "`attention` less `lp-update`",
        "Decision, `lp-update`",
        "Decision, `attention`",
    )
    for arms in (20, 20, 50, 50):
        problem = rs.Problem(sparse_arms(rng, arms, 4), arms // 5)
        starts = rng.integers(4, size=(RUNS, arms))
        made = {name: rs.policy(name, problem) for name in ("whittle", *rivals[:-1])}
        made["attention"] = rs.policy("attention", problem, device=DEVICE)
        returns = {name: steadied_returns(problem, each, starts) for name, each in made.items()}
        row(
            arms,
            f"{rs.bound(problem, starts, HORIZON).value - returns['whittle'].mean():.2f}",
            *(paired(returns[name] - returns["whittle"]) for name in rivals),
            paired(returns["attention"] - returns["lp-update"]),
            *(decision_time(made[name], starts) for name in rivals[1:]),
        )


def report_training(rng):
    table("Arms", "Default", "As published", "Speed-up")
    for arms in (10, 50):
        restarts = rs.classic.controlled_restart(rng.uniform(1 / 9, 1, arms))
        problem = rs.Problem(restarts, 3 * arms // 10, discount=0.9)
        train = partial(rs.policy, "attention", problem, device=DEVICE)
        ours, published = best_times([train, partial(train, variant="paper")], repeats=1)
        row(arms, duration(ours), duration(published), f"{published / ours:.1f}×")


def step_cost(arms, batch_size):
    """Seconds for a step, and the process's peak growth in bytes, set-up and trials included."""
    rng = np.random.default_rng()
    rs.policy("attention", rs.Problem(sparse_arms(rng, 3, 10), 1), steps=1, device=DEVICE)
    before, times = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, []
    problem = rs.Problem(sparse_arms(rng, arms, 10), arms // 5)
    training = Training(problem, 0, steps=40, batch_size=batch_size, device=DEVICE)
    training.run(after_step=lambda: times.append(time.perf_counter()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return np.median(np.diff(times)), 1024 * (peak - before)


def report_growth():
    table("Batch", "Step, 1,000 arms", "10,000", "Growth", "Memory, 1,000 arms", "10,000", "Growth")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        for batch_size in (None, 8):
            times, sizes = zip(*fresh.map(step_cost, (1000, 10_000), [batch_size] * 2), strict=True)
            row(
                batch_size or "Default",
                *map(duration, times),
                f"{times[1] / times[0]:.1f}×",
                *(f"{size / 2**20:,.0f} MiB" for size in sizes),
                f"{sizes[1] / sizes[0]:.1f}×",
            )


if __name__ == "__main__":
    report_growth()
    report_training(np.random.default_rng())
    report_returns(np.random.default_rng())
