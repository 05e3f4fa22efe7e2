"""Selection on lasting traits that the log lacks, by correlated random effects (Mundlak).

How often a unit was acted on predicts its traits. But choices also follow outcomes, so that rate
holds some of the unit's own luck, and the likelihood would mistake it for a trait. The slopes
therefore solve a martingale equation: a unit's rate so far must not predict its later surprises.
That holds if actions follow the logged past in any way, and if they follow lasting traits.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from restive._estimation.hierarchy.likelihood import Fit
from restive._estimation.hierarchy.panel import Panel
from restive._estimation.hierarchy.priors import SELECTION
from restive._fitted.mixed.population import Population
from restive._kernels.mixed.points import RESPONSE
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.pieces import filled

# The shares of each unit's rows after which its rate so far is taken as an instrument.
_CUTS = (0.0, 0.12, 0.28, 0.55)
# In standard errors: units' rates that differ by less are taken to be alike.
_LEAST_SPREAD = 2.0
# No log rules out a slope that is too small for it to show.
_LEAST_CHANCE = 0.2
_SWEEPS, _FEW_UNITS, _LONGEST_STEP = 4, 10, 3.0


class Choosing(NamedTuple):
    """A linear model of the chance of some actions: unit effect + period effect + state effect.

    Attributes:
        actions: [A], whether each is among them.
        periods, by_period, by_state: The effects. The last state is a blank.
        rate: The mean chance.
        spread, noise: The variance of the unit effects, and that of one choice.
    """

    actions: Floats
    periods: Ints
    by_period: Floats
    by_state: Floats
    rate: float
    spread: float
    noise: float

    def surprises(self, panel: Panel) -> tuple[Floats, Bools]:
        """[rows], each choice less what its period and state expect; and whether it was one."""

        def surprises(rows: slice) -> Floats:
            when = self.periods.searchsorted(panel.period[rows]).clip(max=len(self.periods) - 1)
            usual = self.by_period[when] + self.by_state[panel.state[rows]]
            return np.asarray((self.actions[panel.action[rows]] - usual) * is_choice[rows])

        is_choice = _is_choice(panel)
        return filled(surprises, len(is_choice), float), is_choice

    def tendency(self, sums: Floats, counts: Floats) -> Floats:
        """The log odds of the unit's expected rate, in about their standard deviations."""
        doubt = self.noise / (counts * self.spread + self.noise)
        # Even where units never vary, so many choices can only show a rate so near to 0 or 1.
        least = np.maximum(doubt, 1 / (counts + 1)) * min(self.rate, 1 - self.rate)
        rates = (self.rate + sums * doubt * self.spread / self.noise).clip(least, 1 - least)
        log_odds = np.log(rates / self.rate * (1 - self.rate) / (1 - rates))
        return np.asarray(log_odds * self.rate * (1 - self.rate) / self.spread**0.5)

    def tendencies(self, panel: Panel) -> Floats:
        sums = (np.add.reduceat(x, panel.edges[:-1], dtype=float) for x in self.surprises(panel))
        return self.tendency(*sums)

    @property
    def separates(self) -> float:
        """The share of the choices' variance that lies within units."""
        return self.noise / (self.noise + self.spread)


def _is_choice(panel: Panel) -> Bools:
    return (panel.action >= 0) & (True if panel.is_open is None else panel.is_open)


def learn_choosing(panel: Panel, population: Population) -> list[Choosing]:
    """One for each response channel whose actions went to some units more than to others."""
    rows = np.flatnonzero(_is_choice(panel))
    periods, when = np.unique(panel.period[rows], return_inverse=True)
    states, unit = max(panel.state.max() + 2, len(population.bands) + 1), panel.unit[rows]
    codes = unit, when, panel.state[rows] % states
    sizes = [np.bincount(c, minlength=n) for c, n in zip(codes, (1, 1, states), strict=True)]
    counts, found = sizes[0][sizes[0] > 0], []
    if len(counts) < 3 or len(rows) < 2 * len(counts):  # a unit's rate needs several choices
        return []
    for actions in population.channels[RESPONSE:, :, RESPONSE]:
        left, effects = actions[panel.action[rows]], [np.zeros(len(n)) for n in sizes]
        for _ in range(_SWEEPS):
            for code, size, effect in zip(codes, sizes, effects, strict=True):
                change = np.bincount(code, left, len(size)) / np.maximum(size, 1)
                effect += change
                left = left - change[code]
        noise = max(left @ left / max(len(rows) - len(counts), 1), 1e-6)
        by_unit = effects[0][sizes[0] > 0]
        mean = counts @ by_unit / len(rows)
        excess = counts @ (by_unit - mean) ** 2 / noise - (len(counts) - 1)
        if excess > _LEAST_SPREAD * (2 * len(counts)) ** 0.5:
            rate = actions[panel.action[rows]].mean()
            spread = excess * noise / len(rows)
            found.append(
                Choosing(actions, periods, effects[1] + mean, effects[2], rate, spread, noise)
            )
    return found


class Selection(NamedTuple):
    """The fit with the slopes solved for, and their precision."""

    fit: Fit
    precision: Floats


def solve_selection(
    fit: Fit, panel: Panel, choosings: list[Choosing], drifts: Floats | None
) -> Selection:
    """One Newton step on the slopes, which the other parameters follow."""
    places, population = fit.design.selection, fit.population
    if not len(places):
        return Selection(fit, np.zeros((0, 0)))
    # Each slope is a covariate times a mix of channels.
    slopes = population.split(fit.design.factor[places])["slopes"][:, SELECTION:]
    sizes, starts = np.diff(panel.edges), panel.edges[:-1]
    cuts = [starts + (share * (sizes - 1)).astype(int) for share in _CUTS]
    running = [[np.append(0, x.cumsum()) for x in each.surprises(panel)] for each in choosings]
    is_hidden = bool(population.emissions.size)

    def scores_before(cut: Ints) -> Floats:
        evidence = panel.before(cut, splits_paths=is_hidden).evidence(population, drifts)
        return replace(fit, cohort=fit.cohort._replace(evidence=evidence)).scores.offsets

    whole = fit.scores.offsets
    scores = [0 * whole, *map(scores_before, cuts[1:]), whole]
    news = np.diff(scores, axis=0)  # [cuts,N,K+C]
    so_far = [
        [
            each.tendency(*(sums[cut + 1] - sums[starts] for sums in pair))
            for each, pair in zip(choosings, running, strict=True)
        ]
        for cut in cuts
    ]
    by_slope = np.einsum("pvk,cnk->cnpv", slopes, news)
    parts = np.einsum("cnpv,cvn->cnp", by_slope, np.array(so_far))
    moved_by = np.einsum("cnpv,nv->cnp", by_slope, fit.cohort.covariates[:, SELECTION:])
    plain = np.tensordot(parts, parts, ((0, 1), (0, 1)))

    # What the channels' own constants would take up says nothing of the slopes. Taken off each
    # part, it leaves nothing at all of a rate that never varies, and the prior then stands.
    parts -= news @ np.linalg.lstsq(np.concatenate(news), np.concatenate(parts), rcond=1e-8)[0]
    jacobian, moments = np.tensordot(parts, moved_by, ((0, 1), (0, 1))), parts.sum(axis=0)
    # A few units show too little of their own variance, so that of the plain parts weighs in.
    share = _FEW_UNITS / (_FEW_UNITS + max(panel.n_units - whole.shape[1] - len(places), 0))
    variance = (1 - share) * np.atleast_2d(np.cov(moments.T)) * len(moments) + share * plain
    weighted = jacobian.T @ np.linalg.pinv(variance, 1e-10, hermitian=True)
    known = weighted @ jacobian
    mean, precision = _spike_and_slab(weighted @ moments.sum(axis=0) + known @ fit.z[places], known)
    step = mean - fit.z[places]
    information = fit.rough_information() + fit.prior_curvature()
    moved = step @ following(information, places)
    moved /= max(np.abs(moved).max() / _LONGEST_STEP, 1)
    scales = fit.design.scales
    moved[scales] = np.maximum(moved[scales], -fit.z[scales] / 2)
    return Selection(replace(fit, z=fit.z + moved), precision)


def _spike_and_slab(score: Floats, information: Floats) -> tuple[Floats, Floats]:
    """The mean and precision of slopes that are as likely all zero as standard normal.

    Where choices follow a plan, rates say little that the past does not, and a free slope would
    only add noise.
    """
    covariance = np.linalg.inv(information + np.eye(len(score)))
    mean = covariance @ score
    log_odds = (mean @ score + np.linalg.slogdet(covariance)[1]) / 2
    chance = max(0.5 + 0.5 * np.tanh(log_odds / 2), _LEAST_CHANCE)
    spread = chance * covariance + chance * (1 - chance) * np.outer(mean, mean)
    return chance * mean, np.asarray(np.linalg.inv(spread), float)


def following(information: Floats, places: Ints) -> Floats:
    """[n,P], how the mode moves as each of the parameters at `places` is moved by one."""
    free = np.delete(np.arange(len(information)), places)
    moves = np.eye(len(information))[places]
    given = information[np.ix_(free, places)]
    moves[:, free] = -np.linalg.solve(information[np.ix_(free, free)], given).T
    return moves
