"""The loop that steps arms: choose actions, earn rewards, move."""

from typing import NamedTuple

import numpy as np

from restive._kernels.compiling import kernel, step
from restive._kernels.knapsack import Knapsack, Space, pack
from restive._kernels.sampling import Sampler, coarse, guess, guide_of, search, settle
from restive._kernels.simd.lanes import WIDTH
from restive._kernels.simd.masks import Shorts, prefetch
from restive._kernels.streams import Word, period_key, word_at
from restive._kernels.top_k import Ranking, act_on_best
from restive._runtime.arrays import Floats

_CACHED_EDGES = 2**18
TILE = 128
"""A batch's runs all step this many arms before the next, while their tables are in cache."""


class World(NamedTuple):
    sampler: Sampler
    rewards: Floats  # [rows], where a row is a type, an action and a state
    first_rows: Shorts  # [N]
    key: Word


class Batch(NamedTuple):
    """Consecutive runs, and their thread's working space."""

    first_run: int
    states: Shorts  # [B,N]
    rewards: Floats  # [B,horizon]
    state_log: Shorts  # [B,horizon+1,N], or no periods if trajectories are not kept
    action_log: Shorts  # [B,horizon,N], likewise
    actions: Shorts  # [G,N], for the runs that step together; [B,N] when they are given
    scratch: Shorts  # [2*TILE]


class Ranked(NamedTuple):
    ranking: Ranking
    first_cells: Shorts  # [N]
    ranks: Shorts  # from `new_ranks`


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
                group = batch.states[first : first + runs]
                act_on_best(ranked.ranking, ranked.first_cells, group, ranked.ranks, batch.actions)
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
                    earned = _move(world, key, tile, states, actions, batch.scratch)
                    batch.rewards[first + run, period] += earned
            for run in range(runs if batch.action_log.shape[1] else 0):
                for arm in range(arms):
                    batch.action_log[first + run, period, arm] = batch.actions[run, arm]
                    batch.state_log[first + run, period + 1, arm] = batch.states[first + run, arm]


@step
def _move(
    world: World, key: Word, tile: int, all_states: Shorts, all_actions: Shorts, scratch: Shorts
) -> float:
    """Move one tile of one run's arms, and return what they earn."""
    sampler, rewards = world.sampler, world.rewards
    states, actions = all_states[tile : tile + TILE], all_actions[tile:]
    first_rows, edges, size = world.first_rows[tile:], sampler.edges, sampler.chances.shape[1]
    draws, rows = scratch, scratch[TILE:]
    for arm in range(len(states)):
        draws[arm] = coarse(word_at(key, tile + arm))
        rows[arm] = first_rows[arm] + actions[arm] * size + states[arm]
    if len(edges) > _CACHED_EDGES:
        _fetch_early(world, rows[: len(states)], draws)
    earned, unsettled = 0.0, 0
    if sampler.guide_bits:
        for arm in range(len(states)):
            states[arm] = guess(sampler, rows[arm], draws[arm])
        for arm in range(len(states)):
            further, met = search(edges, rows[arm] * size + states[arm], draws[arm])
            earned, unsettled = earned + rewards[np.uint32(rows[arm])], unsettled | met
            states[arm] += further
    else:
        for arm in range(len(states)):
            state, met = search(edges, rows[arm] * size, draws[arm])
            earned, unsettled = earned + rewards[np.uint32(rows[arm])], unsettled | met
            states[arm] = state
    for arm in range(len(states) if unsettled else 0):
        states[arm] = settle(sampler.chances[rows[arm]], word_at(key, tile + arm))
    return earned


@step
def _fetch_early(world: World, rows: Shorts, draws: Shorts) -> None:
    """So that a tile waits for memory once, and not once for each arm."""
    sampler, size = world.sampler, world.sampler.chances.shape[1]
    for arm in range(len(rows)):
        prefetch(world.rewards, rows[arm])
        first = rows[arm] * size
        if sampler.guide_bits:
            first += sampler.guides[guide_of(sampler, rows[arm], draws[arm])]
        prefetch(sampler.edges, first)
        prefetch(sampler.edges, first + WIDTH - 1)
