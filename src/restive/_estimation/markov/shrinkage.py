"""Shrinking rows of counts toward a blend of guesses, by empirical Bayes.

A row's probabilities are Dirichlet, with a blend of the guesses as their mean. The blend and the
strength maximise the marginal likelihood of the rows. No guess is built from the row that it
predicts, so a guess earns weight only by predicting rows that it has not seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from restive._core.quasi_random import golden_shares
from restive._core.special import digamma, log_gamma
from restive._runtime.arrays import Floats, Ints

_STRENGTHS = np.geomspace(0.25, 4096, 15)
# With few rows to judge by, the strength stays near 8 steps: a log-normal prior.
_STRENGTH_LOG_PRIOR = -0.5 * (np.log(_STRENGTHS / 8) / 2) ** 2
# A few rows, such as an absorbing state's, follow no pattern. They are held only weakly.
_EXCEPTION_CHANCE, _EXCEPTION_STRENGTH = 0.02, 1.0
_ROUNDS, _BLEND_STEPS = 3, 8
_MOST_CELLS = 10_000
_TINY = 1e-100


class Guess(NamedTuple):
    """One opinion of every row.

    Attributes:
        rows: [..., S] probabilities.
        support: [...], how many steps each row's guess rests on.
        trust: Its share of the blend, before any evidence.
    """

    rows: Floats
    support: Floats
    trust: float = 1.0


@dataclass(frozen=True, eq=False)
class Blend:
    """The guesses' shares, and how many of a row's own steps their blend is worth."""

    shares: Floats
    strength: float

    def prior(self, guesses: Sequence[Guess]) -> tuple[Floats, Floats]:
        """The blended rows [..., S], and their weight in steps [...]."""
        pairs = list(zip(self.shares, guesses, strict=True))
        mean = np.asarray(sum(share * guess.rows for share, guess in pairs))
        support = np.asarray(sum(share * guess.support for share, guess in pairs))
        return mean, _weight(self.strength, support)

    def posterior(self, counts: Floats, guesses: Sequence[Guess]) -> tuple[Floats, Floats]:
        """The posterior mean [..., S] of each row of `counts`, and its weight in steps [...]."""
        mean, weight = self.prior(guesses)
        seen = _Seen.of(counts)
        usual = np.ones(counts.shape[:-1])
        usual.flat[seen.rows] = seen.chance_usual(seen.pick(mean), weight.ravel()[seen.rows])
        totals = counts.sum(axis=-1)
        borrowed = usual * weight / (weight + totals)
        borrowed += (1 - usual) * _EXCEPTION_STRENGTH / (_EXCEPTION_STRENGTH + totals)
        own = (1 - borrowed) / np.maximum(totals, _TINY)
        rows = borrowed[..., None] * mean + own[..., None] * counts
        return rows, np.where(totals > 0, 1 / np.maximum(own, _TINY), weight)


def learn_blend(counts: Floats, guesses: Sequence[Guess]) -> Blend:
    """Alternate between the best strength on a grid and EM steps on the shares."""
    seen = _Seen.of(counts, _MOST_CELLS)
    chances = np.array([seen.pick(guess.rows) for guess in guesses])
    supports = np.array([guess.support.ravel()[seen.rows] for guess in guesses])
    trust = np.array([guess.trust for guess in guesses])
    shares, strength = trust / trust.sum(), 8.0
    for _ in range(_ROUNDS):
        weight = _weight(strength, shares @ supports)
        for _ in range(_BLEND_STEPS):
            mean = shares @ chances
            # A cell's n steps hold a * (digamma(a + n) - digamma(a)) fresh draws from the blend.
            prior_counts = weight[seen.row_of] * mean
            draws = prior_counts * (digamma(prior_counts + seen.counts) - digamma(prior_counts))
            credit = shares * (chances @ (draws / mean))
            credit += trust * fading(credit.sum())
            shares = credit / credit.sum()
        weights = _weight(_STRENGTHS[:, None], shares @ supports)
        fit = np.logaddexp(*seen.log_evidence(shares @ chances, weights)).sum(axis=-1)
        strength = float(_STRENGTHS[np.argmax(fit + _STRENGTH_LOG_PRIOR)])
    return Blend(shares, strength)


def log_fit(counts: Floats, guess: Guess, strength: float) -> float:
    """The log chance of all the rows if they scatter around `guess`, up to a constant."""
    seen = _Seen.of(counts)
    weight = _weight(strength, guess.support.ravel()[seen.rows])
    usual, _ = seen.log_evidence(seen.pick(guess.rows), weight)
    return float(usual.sum())


def fading(evidence: Floats) -> Floats:
    """The weight left to a prior opinion after so many steps.

    It fades fast because an index is sensitive to stray mass: a repair that has worked a hundred
    times out of a hundred must not be given a chance of failing that varies with the state.
    """
    return np.asarray(1 / (1 + (evidence / 10) ** 2))


def _weight(strength: Floats | float, support: Floats) -> Floats:
    """Variances add: that of rows around the true blend, and that of the blend's estimate."""
    return np.asarray(1 / (1 / strength + 1 / support))


@dataclass(frozen=True, eq=False)
class _Seen:
    """The cells of some counts that are not zero, row by row."""

    cells: Ints
    counts: Floats
    rows: Ints
    starts: Ints
    row_of: Ints

    @classmethod
    def of(cls, counts: Floats, most_cells: int | None = None) -> "_Seen":
        cells, width = np.flatnonzero(counts), counts.shape[-1]
        if most_cells and len(cells) > most_cells:
            _, row_of = np.unique(cells // width, return_inverse=True)
            cells = cells[golden_shares(row_of) < most_cells / len(cells)]
        is_start = np.diff(cells // width, prepend=-1) > 0
        starts = np.flatnonzero(is_start)
        return cls(
            cells, counts.ravel()[cells], cells[starts] // width, starts, is_start.cumsum() - 1
        )

    def pick(self, rows: Floats) -> Floats:
        return np.maximum(rows.ravel()[self.cells], _TINY)

    def log_evidence(self, mean: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """The log chance of each row's counts together with its being usual, or an exception."""
        weak = np.full(len(self.rows), _EXCEPTION_STRENGTH)
        return (
            np.log1p(-_EXCEPTION_CHANCE) + self._log_likelihood(mean, weight),
            np.log(_EXCEPTION_CHANCE) + self._log_likelihood(mean, weak),
        )

    def chance_usual(self, mean: Floats, weight: Floats) -> Floats:
        usual, exception = self.log_evidence(mean, weight)
        return np.asarray(np.exp(usual - np.logaddexp(usual, exception)))

    def _log_likelihood(self, mean: Floats, weight: Floats) -> Floats:
        """The Dirichlet-multinomial likelihood, up to a factor that the counts fix."""
        prior_counts = weight[..., self.row_of] * mean
        cells = log_gamma(prior_counts + self.counts) - log_gamma(prior_counts)
        totals = np.add.reduceat(self.counts, self.starts)
        rows = log_gamma(weight + totals) - log_gamma(weight)
        return np.asarray(np.add.reduceat(cells, self.starts, axis=-1) - rows)
