"""The loop that steps arms: choose actions, earn rewards, move."""

from typing import NamedTuple

import numpy as np

from restive._kernels.arrays import Floats, Ints
from restive._kernels.compiling import kernel, step
from restive._kernels.knapsack import Knapsack, Space, pack
from restive._kernels.masks import Shorts
from restive._kernels.ranking import Ranking, act_on_best
from restive._kernels.sampling import Sampler, coarse, search_long, search_short, settle
from restive._kernels.streams import Word, period_key, uniform, word_at

TILE = 256
"""A batch's runs all step this many arms before the next, while their tables are in cache."""


class World(NamedTuple):
    sampler: Sampler
    rewards: Floats  # [rows], where a row is a type, an action and a state
    first_rows: Ints  # [N]
    key: Word


class Batch(NamedTuple):
    """Consecutive runs, and their thread's working space."""

    first_run: int
    states: Shorts  # [B,N]
    rewards: Floats  # [B,horizon]
    state_log: Shorts  # [B,horizon+1,N], or no periods if trajectories are not kept
    action_log: Shorts  # [B,horizon,N], likewise
    actions: Shorts  # [G,N], for the runs that step together; [B,N] when they are given
    draws: Shorts  # [TILE]


class Ranked(NamedTuple):
    ranking: Ranking
    first_cells: Shorts  # [N]
    ranks: Shorts


class Packed(NamedTuple):
    knapsack: Knapsack
    first_cells: Shorts  # [N]
    table: Floats  # [cells,A]
    space: Space


@kernel
def advance(
    world: World, batch: Batch, ranked: Ranked | None, packed: Packed | None, start: int, stop: int
) -> None:
    """Step through periods `start` to `stop`. With neither rule, take the batch's own actions."""
    together, arms = batch.actions.shape
    for first in range(0, len(batch.states), together):
        runs = min(together, len(batch.states) - first)
        for period in range(start, stop):
            if ranked is not None:
                for run in range(runs):
                    states, actions = batch.states[first + run], batch.actions[run]
                    act_on_best(ranked.ranking, ranked.first_cells, states, ranked.ranks, actions)
            if packed is not None:
                cells = batch.actions[:runs]  # `pack` reads a run's cells before it writes there
                for run in range(runs):
                    for arm in range(arms):
                        cells[run, arm] = packed.first_cells[arm] + batch.states[first + run, arm]
                pack(packed.knapsack, packed.space, packed.table, cells, cells)
            for tile in range(0, arms, TILE):
                for run in range(runs):
                    key = period_key(world.key, batch.first_run + first + run, period)
                    states, actions = batch.states[first + run], batch.actions[run]
                    earned = _move(world, key, tile, states, actions, batch.draws)
                    batch.rewards[first + run, period] += earned
            for run in range(runs if batch.action_log.shape[1] else 0):
                for arm in range(arms):
                    batch.action_log[first + run, period, arm] = batch.actions[run, arm]
                    batch.state_log[first + run, period + 1, arm] = batch.states[first + run, arm]


@step
def _move(
    world: World, key: Word, tile: int, all_states: Shorts, all_actions: Shorts, draws: Shorts
) -> float:
    """Move one tile of one run's arms, and return what they earn."""
    sampler, rewards = world.sampler, world.rewards
    states, actions = all_states[tile : tile + TILE], all_actions[tile:]
    first_rows, edges, size = world.first_rows[tile:], sampler.edges, sampler.chances.shape[1]
    for arm in range(len(states)):
        draws[arm] = coarse(word_at(key, tile + arm))
    earned = 0.0
    for arm in range(len(states)):
        row, draw = first_rows[arm] + actions[arm] * size + states[arm], draws[arm]
        earned += rewards[np.uint64(row)]
        if sampler.guide_bits:
            state = search_long(sampler, row, draw)
        else:
            state = search_short(edges, row * size, draw)
        if edges[np.uint64(row * size + state)] == draw:
            state = settle(sampler.chances[row], uniform(word_at(key, tile + arm)))
        states[arm] = state
    return earned
