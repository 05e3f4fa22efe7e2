"""Seeded random arms with the features that break index solvers. Every number is exact."""

import numpy as np

KINDS = ("dense", "sparse", "deterministic", "banded", "absorbing", "twins", "sticky", "rested")


def awkward_arm(rng, kind, size):
    """Transitions [2,S,S] and rewards [2,S]."""
    weights = rng.random((2, size, size))
    states = np.arange(size)
    if kind == "banded":
        weights *= abs(states[:, None] - states) <= 1
    elif kind != "dense":
        kept = 1 if kind == "deterministic" else 2
        weights *= weights >= np.sort(weights)[..., [-min(kept, size)]]
    grain = 2 ** rng.choice([1, 2, 6])
    transitions = rng.multinomial(grain, weights / weights.sum(-1, keepdims=True)) / grain
    levels = 2 ** rng.choice([1, 4])
    rewards = rng.integers(0, levels + 1, (2, size)) / levels
    if kind == "absorbing":
        stuck = rng.random((2, size)) < 0.3
        transitions[stuck] = np.eye(size)[np.nonzero(stuck)[1]]
    elif kind == "twins":
        transitions[:, -1], rewards[:, -1] = transitions[:, 0], rewards[:, 0]
    elif kind == "sticky":
        chance = 2.0 ** -rng.integers(0, 14, (2, size, 1))
        transitions = chance * transitions + (1 - chance) * np.eye(size)
    elif kind == "rested":
        transitions[0], rewards[0] = np.eye(size), 0
    return transitions, rewards
