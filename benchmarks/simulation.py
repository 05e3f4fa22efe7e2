"""Time `simulate` against a vectorised NumPy loop. Set RESTIVE_THREADS=1 for one thread."""

import numpy as np
from timing import best_time, best_times, duration, row, table

import restive as rs

# Name, types, arms, states, runs, horizon.
CASES = [
    ("1,000 different arms of 10 states, 400 runs", 1000, 1000, 10, 400, 52),
    ("5 arms of 4 states, 50,000 runs", 5, 5, 4, 50_000, 52),
    ("100,000 arms of one type, 8 runs", 1, 100_000, 10, 8, 20),
    ("20 arms of 500 states, 400 runs", 20, 20, 500, 400, 52),
]


def random_problem(types, arms, states, costs=(0, 1)):
    random = np.random.default_rng(0)
    shape = (types, len(costs), states)
    transitions, rewards = random.dirichlet(np.ones(states), shape), random.random(shape)
    population = rs.Arms(transitions, rewards, type_of=np.arange(arms) % types)
    return rs.Problem(population, max(arms // 10, 1), spend="exactly", costs=costs)


def numpy_loop(problem, index, start, horizon, runs):
    """All runs at once, with `argpartition` and cumulative sums."""
    arms, size, random = problem.arms, problem.arms.n_states, np.random.default_rng(0)
    edges = arms.transitions.cumsum(axis=-1).reshape(-1, size)[:, :-1].copy()
    states, rewards = np.tile(start, (runs, 1)), np.empty((runs, horizon))
    for period in range(horizon):
        scores = index.take(arms.type_of * size + states)
        best = np.argpartition(scores, -problem.budget, axis=1)[:, -problem.budget :]
        actions = np.zeros_like(states)
        np.put_along_axis(actions, best, 1, axis=1)
        rows = (arms.type_of * 2 + actions) * size + states
        rewards[:, period] = arms.rewards.take(rows).sum(axis=1)
        states = (edges.take(rows, axis=0) <= random.random((*rows.shape, 1))).sum(axis=-1)
    return rewards


def compare_with_numpy(name, types, arms, states, runs, horizon):
    problem, start = random_problem(types, arms, states), np.zeros(arms, int)
    policy = rs.policy("whittle", problem)
    index = policy.advantages[:, 1].copy()
    totals = {}

    def ours():
        totals["ours"] = rs.simulate(problem, policy, start, horizon, runs).rewards.sum(axis=1)

    def theirs():
        totals["numpy"] = numpy_loop(problem, index, start, horizon, runs).sum(axis=1)

    fast, slow = best_times([ours, theirs], repeats=2)
    fast = min(fast, best_time(ours, repeats=5))
    error = np.sqrt((totals["ours"].var() + totals["numpy"].var()) / runs)
    assert abs(totals["ours"].mean() - totals["numpy"].mean()) < 6 * error
    each = duration(fast / (arms * runs * horizon))
    row(name, duration(fast), each, duration(slow), f"{slow / fast:.0f}×")


class Own:
    """A user's policy that costs nothing, to show the simulator's share."""

    def __init__(self, actions):
        self.actions = actions

    def act(self, states):
        return self.actions


def time_policy(name, problem, policy, runs=400, horizon=52):
    start = np.zeros(problem.arms.n_arms, int)
    taken = best_time(lambda: rs.simulate(problem, policy, start, horizon, runs))
    row(name, duration(taken), duration(taken / (len(start) * runs * horizon)))


def main():
    table("Whittle policy", "simulate", "For each arm and period", "NumPy", "Speed-up")
    for case in CASES:
        compare_with_numpy(*case)

    table(CASES[0][0], "simulate", "For each arm and period")
    problem = random_problem(1000, 1000, 10)
    for name in ("idle", "random", "round-robin"):
        time_policy(name, problem, name)
    actions = rs.policy("random", problem).act(np.zeros((400, 1000), int))
    time_policy("a user's own", problem, Own(actions))
    time_policy("myopic, costs 2 and 3", random_problem(1000, 1000, 10, (0, 2, 3)), "myopic")


if __name__ == "__main__":
    main()
