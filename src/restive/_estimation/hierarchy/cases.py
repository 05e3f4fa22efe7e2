"""The scores and information that each unit and each step gives the regression."""

from typing import NamedTuple

import numpy as np

from restive._estimation.hierarchy.likelihood import Fit
from restive._estimation.hierarchy.panel import Panel
from restive._estimation.hierarchy.patterns import covariances
from restive._estimation.hierarchy.regression import Cases
from restive._fitted.mixed.inference import infer
from restive._fitted.mixed.population import Population
from restive._kernels.mixed.points import OFFSETS
from restive._runtime.arrays import Floats, Ints, normalised

# The least variance that is taken to lie between units, in each channel.
_LEAST_SPREAD = 0.02


def channel_information(population: Population) -> Floats:
    """[S,A,K,K], that of one step."""
    by_pattern = covariances(population)[..., :OFFSETS, :OFFSETS]
    channels = population.channels
    return np.asarray(np.einsum("kap,sapq,laq->sakl", channels, by_pattern, channels))


def unit_cases(fit: Fit, bins: Ints, steps: Floats) -> Cases:
    """For units that took these `steps` [N,S,A].

    A unit's information grows with its steps, up to what its own traits leave. Its scale and the
    channels' correlations are those of the scores.
    """
    population, scores = fit.population, fit.scores.offsets
    kinds, each = population.n_kinds, np.einsum("sakk->sak", channel_information(population))
    own = steps.reshape(len(steps), -1) @ each.reshape(-1, each.shape[-1])
    loadings = population.coefficients[kinds:].mean(axis=1)[..., :OFFSETS]
    spreads = (population.by_channel(loadings) / population.channels.sum(axis=(1, 2))) ** 2
    exposures = own / (1 + own * (spreads.sum(axis=0) + _LEAST_SPREAD))
    if kinds > 1:
        shares = population.shares(fit.cohort.offsets(population))
        exposures = np.hstack([exposures, exposures[:, :1] * shares * (1 - shares)])
    scores, roots = scores[:, : exposures.shape[1]].T, np.sqrt(exposures.T)
    sizes = np.sqrt(exposures.sum(axis=0)) + 1e-100
    scale = scores @ scores.T / np.outer(sizes, sizes)
    return Cases(bins, scores, scale[..., None] * roots * roots[:, None])


class Moves(NamedTuple):
    """The single steps and then the paths of a panel: each one's first row, and its `taken` [n,A].

    `scores` [K,n] and `information` [K,K,n] are for offsets that hold in that move alone.
    """

    rows: Ints
    taken: Floats
    scores: Floats
    information: Floats


def moves_of(fit: Fit, panel: Panel, drifts: Floats | None) -> Moves:
    population, evidence = fit.population, fit.cohort.evidence
    (spells, _, actions, _), table = evidence.counts.shape, channel_information(population)
    targets = np.broadcast_to(evidence.drifts, (spells, *evidence.drifts.shape[1:]))
    found = infer(population, fit.cohort, ["visits"], targets=targets)
    rows = np.flatnonzero(panel.is_step)
    cell = population.cells[panel.state[rows], panel.state[rows + 1]]
    rows, cell = rows[cell >= 0], cell[cell >= 0]
    spell, state, action = panel.spell_of(rows), panel.state[rows], panel.action[rows]
    patterns = np.einsum("samp,kap->samk", population.patterns[..., :OFFSETS], population.channels)
    chances = found.rows[..., :-1]
    if drifts is None:
        expected = np.einsum("nsam,samk->nsak", chances, patterns)[spell, state, action]
    else:
        own, mean = patterns[state, action], targets[spell, state, action]
        tilts = np.einsum("nmk,nk->nm", own, drifts[rows])
        tilts -= np.einsum("nmp,np->nm", population.patterns[state, action, :, :OFFSETS], mean)
        tilted = normalised(chances[spell, state, action] * np.exp(tilts))
        expected = np.einsum("nm,nmk->nk", tilted, own)
    scores = patterns[state, action, cell] - expected
    information = _calibrated(scores, table[state, action])

    made = np.vstack([np.eye(actions), population.rates])[evidence.legs[:, 0]].cumsum(axis=0)
    taken = made[evidence.spans[:, 1] - 1] - made[evidence.spans[:, 0]]
    visits = found.visits.sum(axis=0) + 1e-9
    usual = np.einsum("sa,sakl->akl", visits / visits.sum(axis=0), table)
    by_path = population.by_channel(found.path_scores)
    return Moves(
        np.append(rows, panel.stretches[:, 0]),
        np.vstack([np.eye(actions)[action], taken]),
        np.vstack([scores, by_path]).T.copy(),
        np.vstack([information, _calibrated(by_path, np.tensordot(taken, usual, 1))]).T.copy(),
    )


def _calibrated(scores: Floats, information: Floats) -> Floats:
    """`information` [n,K,K], scaled in each channel to the variance of `scores` [n,K]."""
    claimed = np.einsum("nkk->k", information)
    scale = np.sqrt(((scores**2).sum(axis=0) + 1) / (claimed + 1))
    return np.asarray(information * np.outer(scale, scale))


def step_cases(moves: Moves, panel: Panel, bins: Ints) -> Cases:
    """What differs between units, and not within them, is partly taken up by their traits."""
    bins, unit = bins[:, moves.rows], panel.unit[moves.rows]
    sizes = np.maximum(np.bincount(unit), 1)

    def between(values: Floats) -> float:
        return float((np.bincount(unit, values) ** 2 / sizes).sum())

    left = [
        min((np.bincount(unit, scores) ** 2).sum() / (information.sum() + 1e-9), 1)
        for scores, information in zip(
            moves.scores, np.einsum("kkn->kn", moves.information), strict=True
        )
    ]
    centred = (each - each.mean() for each in bins)
    shares = np.array([between(each) / (each @ each + 1e-9) for each in centred])
    damping = 1 - np.outer(shares, 1 - np.maximum(left, 0.1))
    return Cases(bins, moves.scores, moves.information, damping)
