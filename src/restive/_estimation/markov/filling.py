"""Filling gaps with the steps that they probably hide, by EM under the shrinkage priors."""

import numpy as np

from restive._estimation.markov.gaps import MOST_STEPS_PER_GAP, Gaps
from restive._estimation.markov.known import Known
from restive._estimation.markov.transitions import CERTAIN, estimate_around
from restive._runtime.arrays import Bools, Floats, Ints, normalised

_ROUNDS, _PROBES = 3, 4
_MOST_CYCLES, _FEWEST_CYCLES, _MOST_WORK = 300, 3, 5e9
# In log-likelihood, where 0.5 is one standard error.
_LEAST_GAIN = 1e-3
_TINY = 1e-12


def fill_gaps(counts: Floats, gaps: Gaps, scale: Ints | None, known: Known) -> tuple[Floats, bool]:
    """[K,A,S,S] whole steps that the gaps are worth beside `counts`, and whether EM settled.

    The population is fitted first, under a weak prior. Then each round learns the rows' priors
    from the filled counts, and runs EM under those.
    """
    pooled = counts.sum(axis=0, keepdims=True)
    observed = pooled.sum(axis=(0, 1))
    np.add.at(observed, tuple(gaps.ends.T), gaps.weights)
    # Of the models that explain the gaps alike, EM ends at one near its start: staying put.
    stay = np.eye(len(observed))
    usual = 0.5 * stay + 0.49 * normalised(observed + _TINY) + 0.01 / len(stay)
    prior = np.tile(usual, (*pooled.shape[:2], 1, 1))
    start = normalised(pooled + prior)
    if gaps.lengths.max() > MOST_STEPS_PER_GAP:
        # From that start a long gap forgets its first state, and the likelihood is flat there.
        prior[:, 0] = start[:, 0] = _crude_rates(gaps, pooled[0, 0])
    prior = np.where(known.is_known[..., None], CERTAIN * known.rows + _TINY, prior)
    moves, settled = _run_em(gaps.pooled(), pooled + prior, known.imposed(start))
    moves = np.broadcast_to(moves, counts.shape)
    never_left = (observed.diagonal() > 0) & ~(observed * (1 - stay)).any(axis=1)
    for _ in range(_ROUNDS):
        filled = _whole_steps(_worth(gaps, moves), never_left)
        estimate = estimate_around(known, counts + filled, scale)
        steps = np.maximum(estimate.weights[..., None] * estimate.transitions - filled, counts)
        moves, settled = _run_em(gaps, steps + _TINY, estimate.transitions)
    return _whole_steps(_worth(gaps, moves), never_left), settled


def _crude_rates(gaps: Gaps, singles: Floats) -> Floats:
    """[S,S], as if a unit moved at most once in a gap: the moves seen over the time at risk."""
    moved, stay = singles + 0.5 / len(singles), np.eye(len(singles))
    np.add.at(moved, tuple(gaps.ends.T), gaps.weights)
    time = singles.sum(axis=1) + np.average(gaps.lengths, weights=gaps.weights)
    np.add.at(time, gaps.ends[:, 0], gaps.weights * gaps.lengths)
    rates = moved * (1 - stay) / time[:, None]
    return np.asarray(rates + stay * (1 - rates.sum(axis=1)))


def _run_em(gaps: Gaps, known: Floats, moves: Floats) -> tuple[Floats, bool]:
    """EM with the seen and the prior's steps `known`, extrapolated from each pair of steps.

    The extrapolation is SQUAREM (Varadhan and Roland), in logs so that chances stay positive.
    """

    def improved(start: Floats) -> tuple[Floats, float]:
        expected, objective = gaps.expect(start)
        return normalised(known + expected), objective + float(np.vdot(known, np.log(start)))

    moves, reached, longest = normalised(moves + _TINY), -np.inf, 4.0
    affordable = int(_MOST_WORK / (3 * gaps.work(known.shape[-1]) + 100 * known.size))
    for _ in range(min(max(affordable, _FEWEST_CYCLES), _MOST_CYCLES)):
        once, objective = improved(moves)
        if objective - reached < _LEAST_GAIN:
            return once, True
        (twice, to_beat), reached = improved(once), objective
        pace = np.log(once / moves)
        bend = np.log(twice / once) - pace
        ratio = np.vdot(once, pace**2) / max(np.vdot(once, bend**2), 1e-300)
        stride = min(max(float(np.sqrt(ratio)), 1), longest)
        leap = np.exp(np.clip(2 * stride * pace + stride**2 * bend, -5, 5))
        landed, objective = improved(normalised(moves * leap))
        moves, longest = (
            (landed, 4 * stride) if objective >= to_beat else (twice, max(stride / 2, 2))
        )
    return moves, False


def _worth(gaps: Gaps, moves: Floats) -> Floats:
    """The expected steps, less their missing information, which only repeats `moves`.

    Taken whole, they would make rows seem better known, and groups more alike, than they are.
    The share is how far the expectation follows a small random nudge to the model.
    """
    expected = gaps.expect(moves)[0]
    totals = expected.sum(axis=-1, keepdims=True)
    followed, nudged = np.zeros((2, moves.shape[1], 1, 1))
    for seed in range(_PROBES):
        signs = (np.random.PCG64(seed).random_raw(moves.shape) >> 63) - 0.5
        other = normalised(moves * (1 + 1e-3 * signs / np.sqrt(moves + 0.01)))
        tilt = other / moves - 1
        answer = gaps.expect(other)[0]
        response = answer - expected - (answer.sum(axis=-1, keepdims=True) - totals) * moves
        followed[:, 0, 0] += (tilt * response).sum(axis=(0, 2, 3))
        nudged[:, 0, 0] += (tilt**2 * totals * moves).sum(axis=(0, 2, 3))
    # An action that was taken keeps at least one step, so that it is not reported as unseen.
    most = 1 - 1 / np.maximum(totals.sum(axis=(0, 2))[..., None], 1)
    missing_information = np.clip(followed / np.maximum(nudged, 1e-300), 0, most)
    return np.asarray(np.maximum(expected - missing_information * totals * moves, 0))


def _whole_steps(expected: Floats, never_left: Bools) -> Floats:
    """Round, keeping each action's total. Shrinkage would take every trace for an observation."""
    expected[:, :, never_left] *= np.eye(len(never_left))[never_left]
    running = expected.cumsum(axis=0)
    totals = np.floor(running[-1])
    for exact, whole in zip(running[-1], totals, strict=True):
        spare = (exact - whole).ravel()
        whole.flat[np.argsort(-spare, kind="stable")[: round(spare.sum())]] += 1
    dealt = np.rint(running / np.maximum(running[-1], 1e-300) * totals)
    return np.asarray(np.diff(dealt, axis=0, prepend=0))
