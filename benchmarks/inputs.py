"""Seeded arms and logs of any size, for the benchmark of every feature."""

import datetime

import numpy as np
import polars as pl

import restive as rs

STATES = ("lapsed", "wavering", "engaged")
REWARDS = dict(zip(STATES, (0.0, 0.5, 1.0), strict=True))
WEEKS = 50


def sparse(count, states=10, actions=2):
    """Transitions and rewards. Each row leads to three states."""
    random, shape = np.random.default_rng(count), (count, actions, states)
    moves = np.zeros((*shape, states))
    np.put_along_axis(moves, random.integers(states, size=(*shape, 3)), 1, axis=-1)
    moves *= random.random(moves.shape) + 0.1
    return moves / moves.sum(axis=-1, keepdims=True), random.random(shape)


def dense(count, states=2):
    random = np.random.default_rng(count)
    return random.dirichlet(np.ones(states), (count, 2, states)), random.random((count, 2, states))


def banded(count, states=50):
    """Queues: each moves a place at a time, and more often down when it is served."""
    random, at = np.random.default_rng(count), np.arange(states)
    moves = np.zeros((count, 2, states, states))
    up, down = random.uniform(0.1, 0.4, (count, 1, 1)), random.uniform(0.1, 0.5, (count, 2, 1))
    down[:, 0] /= 4
    moves[..., at, np.minimum(at + 1, states - 1)] += up
    moves[..., at, np.maximum(at - 1, 0)] += down
    moves[..., at, at] += 1 - up - down
    return moves, -random.uniform(1, 2, (count, 1, 1)) * np.tile((at / states) ** 2, (2, 1))


def mixed(count):
    """Lists of transitions and rewards, for types of 2 to 21 states in turn."""
    by_size = [zip(*dense(count // 20, states), strict=True) for states in range(2, 22)]
    types = [each for turn in zip(*by_size, strict=True) for each in turn]
    return [moves for moves, _ in types], [rewards for _, rewards in types]


def one_type(count):
    return rs.Arms(*sparse(1), type_of=np.zeros(count, int))


def hidden(count, *, rested=False):
    """Arms of four types, with three states and three symbols, and a belief for each."""
    random = np.random.default_rng(count)
    moves, rewards = dense(4, 3)
    moves, emissions = 0.6 * np.eye(3) + 0.4 * moves, 0.1 + 0.7 * np.eye(3)
    common = {"emissions": emissions, "type_of": np.arange(count) % 4}
    if rested:
        arms = rs.Arms.rested(moves[:, 1], rewards[:, 1], **common)
    else:
        arms = rs.Arms(moves, rewards, **common)
    return arms, random.dirichlet(np.ones(3), count)


def log(units, *, differ=False, missing=0.0):
    """A call programme in five regions, week by week, with a noisy reading beside each state."""
    random = np.random.default_rng(units)
    region, state = random.integers(5, size=units), random.integers(3, size=units)
    pull = 0.2 * region - 0.6 + differ * random.normal(0, 0.6, units)
    states, actions = np.empty((2, WEEKS, units), np.int8)
    for week in range(WEEKS):
        states[week], actions[week] = state, random.random(units) < 0.1
        push = pull + 1.2 * actions[week] + random.logistic(size=units)
        state = np.clip(state + (push > 1.5) - (push < -1.5), 0, 2)
    week, unit = np.divmod(np.arange(units * WEEKS), units)
    days = [str(datetime.date(2024, 1, 1) + datetime.timedelta(weeks=n)) for n in range(WEEKS)]
    ids = pl.Series([f"P{number:07d}" for number in random.permutation(units)])
    shown = np.where(random.random(len(unit)) < missing, 3, states.ravel())
    return pl.DataFrame(
        {
            "unit": ids.gather(unit),
            "period": pl.Series(days).gather(week),
            "state": pl.Series([*STATES, None]).gather(shown),
            "action": actions.ravel(),
            "region": pl.Series(["north", "south", "east", "west", "centre"]).gather(region[unit]),
        }
    )


def readings(units):
    """The same with a number for a state, and a time of day for a period."""
    made, random = log(units), np.random.default_rng(0)
    level = pl.col("state").replace_strict(REWARDS, return_dtype=pl.Float64)
    minutes = pl.duration(minutes=pl.Series(random.integers(7 * 24 * 60, size=len(made))))
    return made.with_columns(
        state=(100 * level + random.normal(0, 20, len(made))).round(1),
        period=(pl.col("period").str.to_datetime() + minutes).dt.to_string("%Y-%m-%d %H:%M"),
    )


def wide(units):
    return log(units).pivot("period", index=["unit", "region"], values=["state", "action"])


FILES = {
    "alike.csv": lambda units, path: log(units).write_csv(path),
    "different.csv": lambda units, path: log(units, differ=True).write_csv(path),
    "gaps.csv": lambda units, path: log(units, missing=0.3).write_csv(path),
    "shuffled.csv": lambda units, path: (
        log(units).sample(fraction=1, shuffle=True, seed=0).write_csv(path, line_terminator="\r\n")
    ),
    "events.csv": lambda units, path: readings(units).write_csv(path),
    "wide.csv": lambda units, path: wide(units).write_csv(path),
    "alike.parquet": lambda units, path: log(units).write_parquet(path),
    "alike.xlsx": lambda units, path: log(units).write_excel(path),
    "alike.restive": lambda units, path: rs.save(fitted(log(units)), path),
    "different.restive": lambda units, path: rs.save(fitted(log(units, differ=True)), path),
}


def fitted(source, **options):
    return rs.fit(source, **{"rewards": REWARDS, "group": "region"} | options)


def write(name, units, path):
    FILES[name](units, path)
