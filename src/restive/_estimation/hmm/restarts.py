"""Searching for the best hidden Markov model from many starts."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from restive._core.checks import checked_count
from restive._estimation.hmm.em import EmFits, EmSettings, run_em
from restive._estimation.hmm.sequences import Parameters, Sequences
from restive._kernels.blas import one_blas_thread
from restive._kernels.simd.lanes import WIDTH
from restive._runtime.arrays import Floats, normalised
from restive._runtime.errors import InputError
from restive._runtime.executors import spread
from restive._runtime.limits import MOST_RESTARTS

RESTARTS = 16
_SHORT_RUN_SYMBOLS, _SHORT_RUN_ITERATIONS, _SHORT_RUN_GAIN = 50_000, 150, 0.02
_FINALISTS = 3
# Objectives closer than this are as good as each other.
_SAME_OBJECTIVE = 1.0


@dataclass(frozen=True, eq=False)
class Search:
    """The best fit, and how many of the starts did about as well."""

    best: EmFits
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
    settings: EmSettings,
    rng: np.random.Generator,
) -> Search:
    """Run EM briefly from every start, on a sample of a large log, and finish the best."""
    if len(starts.initial) == 1:
        return Search(run_em(sequences, starts, prior, settings), 1)
    iterations = min(settings.max_iterations, _SHORT_RUN_ITERATIONS)
    short = replace(settings, max_iterations=iterations, least_gain=_SHORT_RUN_GAIN, race=True)
    sample = _sample(sequences, rng)
    models, objectives = _short_runs(sample, starts, prior, short)
    objectives = np.nan_to_num(objectives, nan=-np.inf, neginf=-np.inf)
    order = np.argsort(-objectives, stable=True)
    agreeing = int(np.count_nonzero(objectives >= objectives.max() - _SAME_OBJECTIVE))
    if sample is not sequences and np.isfinite(objectives).all():
        # A sample may rank the local maxima wrongly, or lack an event that the rest holds.
        distinct = order[np.append(True, np.diff(objectives[order]) < -_SAME_OBJECTIVE)][
            :_FINALISTS
        ]
        pairs = zip(models.take(distinct), starts.take(distinct), strict=True)
        finalists = Parameters(*(found + (start - found) / 1000 for found, start in pairs))
        if len(distinct) == 1:
            return Search(run_em(sequences, finalists, prior, settings), agreeing)
        refined = run_em(sequences, finalists, prior, short)
        models, order = refined.models, np.argsort(-refined.objectives, stable=True)
    return Search(run_em(sequences, models.take(order[:1]), prior, settings), agreeing)


def _short_runs(
    sample: Sequences, starts: Parameters, prior: Parameters, settings: EmSettings
) -> tuple[Parameters, Floats]:
    """The models reached and their objectives, in batches that fill the kernel's lanes."""
    batches = [starts.take(slice(at, at + WIDTH)) for at in range(0, len(starts.initial), WIDTH)]
    ends = list(
        spread(partial(_run_batch, sample, prior, settings), batches, "Trying the sets of restarts")
    )
    *models, objectives = map(np.concatenate, zip(*ends, strict=True))
    return Parameters(*models), objectives


@one_blas_thread()
def _run_batch(
    sample: Sequences, prior: Parameters, settings: EmSettings, starts: Parameters
) -> tuple[Floats, ...]:
    fits = run_em(sample, starts, prior, settings)
    return *fits.models, fits.objectives


def _frequencies(sequences: Sequences, symbols: int) -> Floats:
    return normalised(np.bincount(sequences.symbols + 1, minlength=symbols + 1)[1:] + 1.0)


def _sample(sequences: Sequences, rng: np.random.Generator) -> Sequences:
    """Random sequences, with the longest cut short, if there are more than short runs need."""
    share = _SHORT_RUN_SYMBOLS / np.count_nonzero(sequences.symbols >= 0)
    if share > 0.5:
        return sequences
    lengths, wanted = np.diff(sequences.edges), int(share * len(sequences.kinds))
    order, quotas = rng.permutation(len(lengths)), np.empty_like(lengths)
    capped = np.minimum(lengths[order], wanted // min(len(lengths), 20))
    quotas[order] = np.where(capped.cumsum() <= wanted, capped, 0)
    ends = (sequences.edges[:-1] + quotas).repeat(lengths)
    return sequences.only(np.arange(len(ends)) < ends)
