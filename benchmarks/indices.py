"""Whittle and Gittins indices against markovianbandit: python benchmarks/indices.py [STATES ...]

Our time includes building and validating `Arms`. Both sides run the indexability test.
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
from timing import best_times, duration, row, table

import restive as rs

with np.errstate():  # the import changes NumPy's error handling
    from markovianbandit.whittle_computation import compute_whittle_indices

DISCOUNT = 0.95
ARMS_BY_STATES = {2: 200_000, 10: 20_000, 30: 4000, 100: 400, 300: 40, 1000: 1, 2000: 1, 4000: 1}
MOST_PEER_WORK = 10_000  # the peer takes the same time for every arm, so it solves a sample


def ours(transitions, rewards):
    if rewards.ndim == 2:
        return rs.gittins(rs.Arms.rested(transitions, rewards), DISCOUNT).values
    return rs.whittle(rs.Arms(transitions, rewards), DISCOUNT).values


def peer(transitions, rewards):
    if rewards.ndim == 2:
        stay, nothing = np.eye(rewards.shape[1]), np.zeros(rewards.shape[1])
        arms = (
            (stay, moves, nothing, gains) for moves, gains in zip(transitions, rewards, strict=True)
        )
    else:
        arms = ((*moves, *gains) for moves, gains in zip(transitions, rewards, strict=True))
    return np.array([compute_whittle_indices(*arm, beta=DISCOUNT)[1] for arm in arms])


def extra_matrices(transitions, rewards):
    """Peak memory of the solve, in S x S matrices."""
    arms = (rs.Arms.rested if rewards.ndim == 2 else rs.Arms)(transitions, rewards)
    tracemalloc.start()
    rs.whittle(arms, DISCOUNT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (8 * arms.n_states**2)


def measure(name, states, rng):
    arms = ARMS_BY_STATES.get(states, max(4_000_000 // states**2, 1))
    shape = (arms, states) if name == "gittins" else (arms, 2, states)
    transitions, rewards = rng.dirichlet(np.ones(states), shape), rng.random(shape)
    sample = min(arms, max(MOST_PEER_WORK // states, 1))
    tasks = [
        partial(ours, transitions, rewards),
        partial(peer, transitions[:sample], rewards[:sample]),
    ]

    found, expected = tasks[0]()[:sample], tasks[1]()
    indexable = ~np.isnan(expected).any(axis=1)
    np.testing.assert_array_equal(~np.isnan(found).any(axis=1), indexable)
    np.testing.assert_allclose(found[indexable], expected[indexable], atol=1e-8, rtol=0)

    if arms == 1:
        matrix = transitions.reshape(-1, states)[:states]
        tasks.append(lambda: matrix @ matrix)
    times = best_times(tasks, repeats=5 if states <= 2000 else 3, rest=0.3)
    our_time, peer_time = times[0] / arms, times[1] / sample
    large = (
        [f"{our_time / times[2]:.1f}", f"{extra_matrices(transitions, rewards):.2f}"]
        if arms == 1
        else ["", ""]
    )
    ratio = peer_time / our_time
    speedup = f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.1f}×"
    row(
        f"`{name}`",
        f"{states:,}",
        f"{arms:,}",
        duration(our_time),
        duration(peer_time),
        speedup,
        *large,
    )


if __name__ == "__main__":
    table(
        "Index", "States", "Arms", "Ours per arm", "Peer per arm", "Speed-up", "GEMMs", "Matrices"
    )
    rng = np.random.default_rng()
    for name in ("whittle", "gittins"):
        for states in map(int, sys.argv[1:] or ARMS_BY_STATES):
            measure(name, states, rng)
