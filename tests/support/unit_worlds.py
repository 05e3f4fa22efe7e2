"""Programmes whose units have known models of their own, and what a fit's plan earns in them."""

import numpy as np

import restive as rs
from support.fit_worlds import simulate, smoothed

CENTRE = np.array(
    [
        [[0.75, 0.2, 0.05], [0.3, 0.5, 0.2], [0.1, 0.25, 0.65]],
        [[0.5, 0.35, 0.15], [0.15, 0.45, 0.4], [0.05, 0.2, 0.75]],
    ]
)
REWARDS = {0: 0.0, 1: 0.5, 2: 1.0}


def lifted(rows, amounts):
    """Rows [N,A,S,S], tilted toward the higher states by `amounts` [N,A]."""
    return smoothed(rows * np.exp(amounts[..., None, None] * np.arange(3)), 0)


def alike(rng, units):
    return np.broadcast_to(CENTRE, (units, 2, 3, 3))


def kinds(rng, units):
    """Units that do well anyway, that do badly anyway, and that respond."""
    amounts = np.array([[1, 0.6], [-0.8, -1.3], [-0.3, 0.8]])
    return lifted(CENTRE, amounts[rng.integers(3, size=units)])


def scattered(rng, units, strength=5):
    """Every row varies on its own."""
    return smoothed(rng.gamma(strength * CENTRE, size=(units, 2, 3, 3)), 1e-3)


def slight(rng, units):
    return scattered(rng, units, strength=40)


def levels(rng, units):
    """Units fare differently, but the action tilts them all alike."""
    return lifted(CENTRE, rng.normal(0, 0.6, (units, 1)).repeat(2, axis=1))


def responders(rng, units):
    """Units fare differently, and apart from that each feels the action by its own amount."""
    level = rng.normal(0, 0.4, units)
    return lifted(CENTRE, np.stack([level, level + rng.normal(0, 0.5, units)], axis=1))


def settled(rng, units):
    """Some units seldom change, and the action adds its own chance of a step up to each."""
    stays = rng.beta(1, 2, (units, 1, 1))
    idle = stays * np.eye(3) + (1 - stays) * smoothed(
        rng.gamma(15 * CENTRE[0], size=(units, 3, 3)), 1e-3
    )
    lift = rng.uniform(0, 0.4, (units, 1, 1))
    return np.stack([idle, (1 - lift) * idle + lift * np.eye(3)[[1, 2, 2]]], axis=1)


def habits(rng, units):
    """Every idle row varies on its own, and the action tilts all alike."""
    idle = scattered(rng, units, 8)[:, :1]
    return smoothed(idle * CENTRE / CENTRE[0], 0)


def rescued(rng, units):
    """Units differ when idle, but all do equally well under the action."""
    level = np.stack([rng.normal(0, 0.4, units), np.zeros(units)], axis=1)
    return np.stack([lifted(scattered(rng, units, 15), level)[:, 0], alike(rng, units)[:, 1]], 1)


WORLDS = (alike, slight, scattered, kinds, levels, responders, settled, habits, rescued)


def programme(world, units, seed, chance=0.15):
    """The true models, and a log with 20 observations of each."""
    rng = np.random.default_rng(seed)
    truth = world(rng, units)
    return truth, simulate(rng, truth, units, 20, chance).drop("group")


def by_unit(model):
    """Each unit's transitions, in the order of the truth."""
    return model.arms.transitions[model.arms.type_of[model.units.ids.cast(int).arg_sort()]]


def raw_counts(log):
    unit, _, state, action = log.sort("unit", "period").to_numpy().reshape(-1, 20, 4).T
    counts = np.zeros((unit.max() + 1, 2, 3, 3))
    np.add.at(counts, (unit[1:], action[:-1], state[:-1], state[1:]), 1)
    return smoothed(counts, 1e-6)


def earned(estimate, truth, periods=200):
    """What 1,000 true units gain a period over idling, if the top tenth by index is acted on."""
    units, worth = np.arange(len(truth)), np.array([*REWARDS.values()])
    arms = rs.Arms(estimate, np.broadcast_to(worth, estimate.shape[:-1]))
    index = np.nan_to_num(rs.whittle(arms, 0.95).values)
    # An action's gain in the long run is its advantage under idling, which needs no second run.
    idle = truth[:, 0]
    bias = np.linalg.solve(np.eye(3) - (1 - 1e-7) * idle, worth[:, None])
    advantage = ((truth[:, 1] - idle) @ bias)[..., 0]
    rng, below, total = np.random.default_rng(0), truth.cumsum(axis=-1)[..., :-1], 0
    state = rng.integers(3, size=len(units))
    for _ in range(periods):
        order = np.argsort(-index[units, state] + 1e-9 * rng.random(len(units)))
        action = np.zeros(len(units), dtype=int)
        action[order[: len(units) // 10]] = 1
        total += advantage[units, state] @ action
        state = (rng.random((len(units), 1)) > below[units, action, state]).sum(axis=-1)
    return 1000 * total / periods / len(units)


def earnings(world, units, seed, chance=0.15):
    """By the default fit, by one pooled model, by raw counts and by the truth."""
    truth, log = programme(world, units, seed, chance)
    fits = [by_unit(rs.fit(log, rewards=REWARDS, pooling=each)) for each in ("auto", "groups")]
    return np.array([earned(each, truth) for each in (*fits, raw_counts(log), truth)])
