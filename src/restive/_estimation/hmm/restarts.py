"""Searching for the best hidden Markov model from many starts."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from restive._core.checks import checked_count
from restive._estimation.hmm.em import Effort, Summits, climb
from restive._estimation.hmm.sequences import Parameters, Sequences
from restive._kernels.blas import one_blas_thread
from restive._kernels.simd.lanes import WIDTH
from restive._runtime.arrays import Floats, normalised
from restive._runtime.errors import InputError
from restive._runtime.executors import spread
from restive._runtime.limits import MOST_RESTARTS

RESTARTS = 16
_SCOUTED_SYMBOLS, _SCOUTING_ITERATIONS, _SCOUTING_GAIN = 50_000, 150, 0.02
_FINALISTS = 3
# Heights closer than this are as good as each other.
_SAME_HEIGHT = 1.0


@dataclass(frozen=True, eq=False)
class Search:
    """The best climb, and how many of the starts came about as high."""

    best: Summits
    agreeing: int


def checked_restarts(restarts: int) -> int:
    if (count := checked_count("restarts", restarts, least=1)) > MOST_RESTARTS:
        raise InputError(f"restarts is {count:,}. Give at most {MOST_RESTARTS:,}.")
    return count


def random_starts(
    sequences: Sequences, states: int, symbols: int, count: int, rng: np.random.Generator
) -> Parameters:
    """Models for one group, mostly with lasting states that each favour a symbol of their own."""
    actions = sequences.blends.shape[1]
    stay = rng.uniform(0.3, 0.95, (count, 1, 1, 1, 1))
    stay[3::4] = 0
    wander = rng.dirichlet(np.ones(states), (count, 1, actions, states))
    favourite = np.array([np.resize(rng.permutation(symbols), states) for _ in range(count)])
    keenness = rng.uniform(0, 0.8, (count, states, 1))
    keenness[1::2] = 0
    usual = normalised(
        _frequencies(sequences, symbols) * rng.gamma(1, size=(count, states, symbols))
    )
    return Parameters(
        np.full((count, 1, states), 1 / states),
        stay * np.eye(states) + (1 - stay) * wander,
        keenness * (favourite[..., np.newaxis] == np.arange(symbols)) + (1 - keenness) * usual,
    )


def weak_prior(sequences: Sequences, states: int, symbols: int, steps: float = 1.0) -> Parameters:
    """So many imagined steps for each row, which keep every chance above zero."""
    lasting = (np.eye(states) + 1 / states) / 2
    return Parameters(
        np.full((1, 1, states), steps / states),
        np.tile(steps * lasting, (1, 1, sequences.blends.shape[1], 1, 1)),
        np.tile(steps * _frequencies(sequences, symbols), (1, states, 1)),
    )


def search(
    sequences: Sequences,
    starts: Parameters,
    prior: Parameters,
    effort: Effort,
    rng: np.random.Generator,
) -> Search:
    """Scout from every start, on a sample if there is much data, and finish the best climb."""
    if len(starts.initial) == 1:
        return Search(climb(sequences, starts, prior, effort), 1)
    iterations = min(effort.max_iterations, _SCOUTING_ITERATIONS)
    scouting = replace(effort, max_iterations=iterations, least_gain=_SCOUTING_GAIN, race=True)
    sample = _sample(sequences, rng)
    models, heights = _scouted(sample, starts, prior, scouting)
    heights = np.nan_to_num(heights, nan=-np.inf, neginf=-np.inf)
    order = np.argsort(-heights, stable=True)
    agreeing = int(np.count_nonzero(heights >= heights.max() - _SAME_HEIGHT))
    if sample is not sequences and np.isfinite(heights).all():
        # A sample may rank the summits wrongly, or lack an event that the rest holds.
        distinct = order[np.append(True, np.diff(heights[order]) < -_SAME_HEIGHT)][:_FINALISTS]
        pairs = zip(models.take(distinct), starts.take(distinct), strict=True)
        finalists = Parameters(*(found + (start - found) / 1000 for found, start in pairs))
        if len(distinct) == 1:
            return Search(climb(sequences, finalists, prior, effort), agreeing)
        scouts = climb(sequences, finalists, prior, scouting)
        models, order = scouts.models, np.argsort(-scouts.heights, stable=True)
    return Search(climb(sequences, models.take(order[:1]), prior, effort), agreeing)


def _scouted(
    sample: Sequences, starts: Parameters, prior: Parameters, effort: Effort
) -> tuple[Parameters, Floats]:
    """The models reached and their heights. Starts race in heats that fill the kernel's lanes."""
    heats = [starts.take(slice(at, at + WIDTH)) for at in range(0, len(starts.initial), WIDTH)]
    ends = list(spread(partial(_heat, sample, prior, effort), heats, "Trying the sets of restarts"))
    *models, heights = map(np.concatenate, zip(*ends, strict=True))
    return Parameters(*models), heights


@one_blas_thread()
def _heat(
    sample: Sequences, prior: Parameters, effort: Effort, starts: Parameters
) -> tuple[Floats, ...]:
    summits = climb(sample, starts, prior, effort)
    return *summits.models, summits.heights


def _frequencies(sequences: Sequences, symbols: int) -> Floats:
    return normalised(np.bincount(sequences.symbols + 1, minlength=symbols + 1)[1:] + 1.0)


def _sample(sequences: Sequences, rng: np.random.Generator) -> Sequences:
    """Random sequences, with the longest cut short, if there are more than scouting needs."""
    share = _SCOUTED_SYMBOLS / np.count_nonzero(sequences.symbols >= 0)
    if share > 0.5:
        return sequences
    lengths, wanted = np.diff(sequences.edges), int(share * len(sequences.kinds))
    order, quotas = rng.permutation(len(lengths)), np.empty_like(lengths)
    capped = np.minimum(lengths[order], wanted // min(len(lengths), 20))
    quotas[order] = np.where(capped.cumsum() <= wanted, capped, 0)
    ends = (sequences.edges[:-1] + quotas).repeat(lengths)
    return sequences.only(np.arange(len(ends)) < ends)
