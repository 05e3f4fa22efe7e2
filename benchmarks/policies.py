"""How near each policy comes to the best: python benchmarks/policies.py [HARD_INSTANCES.json]"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
from timing import best_time, duration, row, table

import restive as rs
from restive._solvers.bounds.bound import state_counts
from restive._solvers.bounds.relaxation import Relaxation, Scaled

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
from support import joint  # noqa: E402

NAMES = ("whittle", "lagrangian", "lp-update", "attention")
CROWD, RUNS, PERIODS, SETTLING = 1000, 8, 3000, 500


def sparse_arms(rng, types, states):
    shape = (types, 2, states)
    return rs.Arms(rng.dirichlet(np.full(states, 0.2), shape), rng.random(shape))


def exact_gaps(problem):
    best = rs.optimum(problem).value(joint.all_states(problem)).mean()
    return [
        1 - joint.policy_value(problem, rs.policy(name, problem)).mean() / best for name in NAMES
    ]


def report_small(rng):
    cases = json.loads((TESTS / "reference" / "small_optima.json").read_text())["cases"]
    sets = {
        "16 reference": [
            rs.Problem(rs.Arms(c["transitions"], c["rewards"]), c["budget"]) for c in cases
        ],
        "32 fresh": [rs.Problem(sparse_arms(rng, 5, 4), 1 + number % 2) for number in range(32)],
    }
    table("Instances", *(f"`{name}`" for name in NAMES))
    for name, problems in sets.items():
        row(name, *(f"{gap:.3%}" for gap in np.mean([*map(exact_gaps, problems)], axis=0)))


def steady_share(problem, policy, rng):
    """In steady state a policy earns the bound less its regrets under the relaxed values.

    Summing regrets leaves out the noise of the moves, which would hide the third digit.
    """
    start = rng.integers(problem.arms.n_states, size=CROWD)
    upper = rs.bound(problem, start)
    scaled = Scaled.of(problem)
    relaxed = Relaxation(scaled, state_counts(problem.arms, start), 1)
    net = scaled.advantages(relaxed.values(), 1)[0] - [[0], [relaxed.price * scaled.scale]]
    runs = rs.simulate(problem, policy, start, PERIODS, RUNS, rng.integers(2**31), True)
    regrets = (net.max(axis=0) - net)[runs.actions[:, SETTLING:], runs.states[:, SETTLING:-1]]
    shares = 1 - regrets.sum(axis=2).mean(axis=1) / upper.value
    plain = runs.rewards[:, SETTLING:].mean() / upper.value
    return f"{shares.mean():.4f} ± {shares.std(ddof=1) / RUNS**0.5:.4f} ({plain:.3f})"


def report_hard(path, rng):
    table("Instance", "`whittle`", "`auto`", "Look-ahead")
    for case in json.loads(Path(path).read_text())["cases"]:
        arms = rs.Arms(case["transitions"], case["rewards"], type_of=np.zeros(CROWD, int))
        problem = rs.Problem(
            arms, round(CROWD * case["budget_fraction"]), discount=1, spend="exactly"
        )
        auto = rs.policy("auto", problem)
        row(
            case["name"],
            *(steady_share(problem, p, rng) for p in ("whittle", auto)),
            auto.lookahead,
        )


def report_decisions(rng):
    table("Different arms", "Look-ahead", "Set-up", "One decision")
    for types in (10, 100, 1000, 10_000, 100_000):
        problem = rs.Problem(sparse_arms(rng, types, 10), types // 10)
        setup = best_time(partial(rs.policy, "lp-update", problem), repeats=2)
        policy, states = rs.policy("lp-update", problem), iter(rng.integers(10, size=(4, types)))
        decision = best_time(lambda policy=policy, states=states: policy.act(next(states)), 4)
        row(f"{types:,}", policy.lookahead, duration(setup), duration(decision))


if __name__ == "__main__":
    rng = np.random.default_rng()
    report_decisions(rng)
    if len(sys.argv) > 1:
        report_hard(sys.argv[1], rng)
    report_small(rng)
