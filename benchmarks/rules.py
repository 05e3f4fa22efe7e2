"""What rules cost a simulation, and what ignoring them costs a policy. Set RESTIVE_THREADS=1."""

from functools import partial

import numpy as np
from timing import best_times, duration, row, table

import restive as rs

ARMS, RUNS, HORIZON = 10_000, 32, 52
CLOCKS = {
    "Cooldown 2": {"cooldown": 2},
    "Cooldown 6": {"cooldown": 6},
    "Longest wait 15": {"longest_wait": 15},
    "Cooldown 2 and longest wait 15": {"cooldown": 2, "longest_wait": 15},
}


def random_arms(random, count):
    """Four types of four states, where acting changes the moves and not the rewards."""
    rewards = random.random((4, 1, 4)).repeat(2, axis=1)
    transitions = random.dirichlet(np.full(4, 0.3), (4, 2, 4))
    return rs.Arms(transitions, rewards, type_of=np.arange(count) % 4)


def time_rules(random):
    groups = {"group_budgets": {0: ARMS // 50, 1: ARMS // 50}}
    cases = {
        "None": {},
        "Eligibility": {"eligible": random.random(ARMS) < 0.9},
        "Cooldown": {"cooldown": 3},
        "Group budgets": groups,
        "Longest wait": {"longest_wait": 20},
        "The last three": {"cooldown": 3, "longest_wait": 20, **groups},
    }
    arms, start, tasks = random_arms(random, ARMS), random.integers(4, size=ARMS), []
    for rules in cases.values():
        problem = rs.Problem(arms, ARMS // 10, rules=rs.Rules(**rules))
        policy = rs.policy("whittle", problem)
        tasks.append(partial(rs.simulate, problem, policy, start, HORIZON, RUNS))
    table("Rules", "For each arm and period")
    for name, taken in zip(cases, best_times(tasks, repeats=7), strict=True):
        row(name, duration(taken / (ARMS * RUNS * HORIZON)))


def shares(arms, start, rules):
    problem = rs.Problem(arms, 20, rules=rs.Rules(**rules))
    made = rs.compare(problem, start, {"whittle": "whittle", "auto": "auto"}, HORIZON, runs=200)
    by_name = dict(made.table.select("policy", "share").iter_rows())
    return by_name["whittle"], by_name["auto"]


def main():
    random = np.random.default_rng(0)
    time_rules(random)
    problems = [(random_arms(random, 200), random.integers(4, size=200)) for _ in range(12)]
    table("Rules", "`whittle`", "`auto`")
    for name, rules in CLOCKS.items():
        found = np.array([shares(*problem, rules) for problem in problems])
        row(name, *(f"{each.mean():.0%} (worst {each.min():.0%})" for each in found.T))


if __name__ == "__main__":
    main()
