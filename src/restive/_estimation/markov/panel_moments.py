"""The generalised method of moments for y = class mean + unit effect + period effect + noise.

Four sets of instruments G each give equations G'(y - Xθ) = error, where X marks a row's class:

1. Backward deviations against forward ones (Arellano and Bover 1995; Hayakawa 2009).
2. X less its unit and period effects, which choosing on a unit's past biases a little.
3. X less its period means, which choosing on the unit effect biases.
4. X's period means, which period effects bias as well.

A set's possible bias counts as variance, of the size it would have if the choosing followed the
effect in full. So the first set decides what it can see, the others fill in the rest with wide
errors, and where neither units nor periods differ the result is the plain means.
"""

from typing import NamedTuple

import numpy as np

from restive._estimation.markov.panel import Panel
from restive._runtime.arrays import Floats, Ints

_RIDGE = 1e-8
# Clustered errors are weighed against the model's as if that rested on this many units.
_MODEL_UNITS = 4


class Variances(NamedTuple):
    noise: float
    unit: float
    period: float


class Solution(NamedTuple):
    """`means` [P] are `weights` [P,4P] times G'y. `misfit` is Hansen's J."""

    means: Floats
    weights: Floats
    misfit: float


class Moments:
    """All the sums that the equations need, from one pass over the rows."""

    def __init__(self, panel: Panel, classes: Ints, values: Floats) -> None:
        self._panel, self._classes = panel, classes
        self._count = count = int(classes.max()) + 1
        in_span, spans = panel.in_span, len(panel.in_span)
        self._gather(values)

        # The dummies D are the classes and then the spans. Each map below turns D into a set.
        table = np.bincount(panel.span * count + classes, minlength=spans * count)
        table = table.reshape(spans, count)
        self._sizes = table.sum(axis=0)
        plain = np.block([[np.diag(self._sizes), table.T], [table, np.diag(in_span)]])
        plain_y = np.append(np.bincount(classes, values), np.bincount(panel.span, values))
        within, within_y = plain - self._between, plain_y - self._between_y
        self._span_inverse, self.span_rank = _inverse(within[count:, count:], in_span.max())
        self.span_extent = float(np.trace(within[count:, count:]))
        shares, one = table / in_span[:, None], np.eye(count)
        self._h_trend = self._span_inverse @ self._h_spans.T
        self._two_way = np.vstack([one, -self._span_inverse @ within[count:, :count]])
        self._levels = np.block([[one, 0 * one], [-shares, shares]])

        h_x = self._h_x - self._h_trend.T @ within[count:, :count]
        h_h = self._h_h - self._h_spans @ self._h_trend
        two_x, period_x = self._two_way.T @ within[:, :count], table.T @ shares
        cross_x, zero = np.diag(self._sizes) - period_x, 0 * one
        self._g_x = np.vstack([h_x, two_x, cross_x, period_x])
        h_y = self._h_y - self._h_trend.T @ within_y[count:]
        self._g_y = np.concatenate([h_y, self._two_way.T @ within_y, self._levels.T @ plain_y])
        self._g_g = np.block(
            [
                [h_h, h_x, h_x, zero],
                [h_x.T, two_x, two_x, zero],
                [h_x.T, two_x, cross_x, zero],
                [zero, zero, zero, period_x],
            ]
        )
        self._table, self._period_x = table, period_x

    def _gather(self, values: Floats) -> None:
        count, spans = self._count, len(self._panel.in_span)
        self._h_x, self._h_h = np.zeros((2, count, count))
        self._h_y, self._h_spans = np.zeros(count), np.zeros((count, spans))
        self._between, self._unit_squares = np.zeros((2, count + spans, count + spans))
        self._between_y = np.zeros(count + spans)
        for piece in self._panel.pieces():
            rows = piece.rows
            classes, span, y = self._classes[rows], self._panel.span[rows], values[rows]
            x = (classes == np.arange(count)[:, None]).astype(np.float64)
            h = piece.instruments(x)
            self._h_x += h @ x.T
            self._h_h += h @ h.T
            self._h_y += np.einsum("pr,r->p", h, y)
            self._h_spans += [np.bincount(span, each, spans) for each in h]
            totals = np.hstack([piece.sums(x).T, piece.tally(span, spans)])
            means = totals / piece.sizes[:, None]
            self._unit_squares += totals.T @ totals
            self._between += totals.T @ means
            self._between_y += np.einsum("u,ud->d", piece.sums(y), means)

    def period_effects(self, sums: Floats) -> Floats:
        """[spans], from each span's sum of values that were centred within units."""
        return self._span_inverse @ sums

    def solve(self, variances: Variances) -> Solution:
        covariance = sum(self._covariances(variances), np.zeros(self._g_g.shape))
        # The sets overlap, and some are empty, as the first is where nothing varies in a unit.
        floor = variances.noise * np.tile(self._sizes, 4)
        covariance += _RIDGE * np.diag(np.diag(covariance) + floor)
        weighted = np.linalg.solve(covariance, self._g_x).T
        weights = np.linalg.solve(weighted @ self._g_x, weighted)
        means = weights @ self._g_y
        errors = self._g_y - self._g_x @ means
        return Solution(means, weights, float(errors @ np.linalg.solve(covariance, errors)))

    def _covariances(self, variances: Variances) -> tuple[Floats, Floats, Floats]:
        """[4P,4P] each: from noise and unit effects, from period effects, and from bias."""
        count, rows, levels = self._count, len(self._classes), self._levels
        two_way, period = slice(count, 2 * count), slice(3 * count, None)
        both = slice(2 * count, None)
        overall = np.outer(self._sizes, self._sizes) / rows
        between = levels.T @ self._between @ levels
        between[count:, count:] -= overall

        sampling = variances.noise * self._g_g
        sampling[both, both] += variances.unit * levels.T @ self._unit_squares @ levels
        shocks, bias = np.zeros((2, *sampling.shape))
        shocks[period, period] = variances.period * self._table.T @ self._table
        # By Cauchy and Schwarz, (Σ g·effect)² is at most Σ effect² times g's scatter between units.
        bias[both, both] = variances.unit * rows * between
        bias[period, period] += variances.period * rows * (self._period_x - overall)
        bias[two_way, two_way] = variances.noise * len(self._panel.sizes) * between[:count, :count]
        return sampling, shocks, bias

    def errors(
        self, weights: Floats, variances: Variances, residuals: Floats
    ) -> tuple[Floats, Floats]:
        """[C] each: the variance of the estimates `weights` [C,4P] G'y from chance, and from bias.

        `residuals` [rows] still hold the unit effects.
        """
        modelled, shocks, bias = (
            ((weights @ each) * weights).sum(axis=1) for each in self._covariances(variances)
        )
        count = self._count
        first, second, rest = np.split(weights, [count, 2 * count], axis=1)
        centred, plain = second @ self._two_way.T, rest @ self._levels.T
        centred[:, count:] -= first @ self._h_trend.T
        clustered, shares, squares = np.zeros((3, len(weights)))
        for piece in self._panel.pieces():
            classes, span = self._classes[piece.rows], self._panel.span[piece.rows] + count
            within, influence = (
                each.take(classes, axis=1) + each.take(span, axis=1) for each in (centred, plain)
            )
            influence += within - piece.spread(piece.sums(within) / piece.sizes)
            influence += piece.instruments(first.take(classes, axis=1))
            clustered += (piece.sums(influence * residuals[piece.rows]) ** 2).sum(axis=1)
            share = piece.sums(influence**2)
            shares += share.sum(axis=1)
            squares += (share**2).sum(axis=1)
        # Satterthwaite's effective number of units, of which fitting uses up one.
        units = np.maximum(shares**2 / np.maximum(squares, 1e-300), 1)
        freedom = units - 1 + _MODEL_UNITS
        blended = (units * clustered + _MODEL_UNITS * modelled) / freedom
        # What the model does not foresee is known only as well as Student's t says.
        chance = blended + np.abs(blended - modelled) * 2 / (freedom - 2)
        return chance + shocks, np.maximum(bias, 0)


def _inverse(matrix: Floats, scale: float) -> tuple[Floats, int]:
    """The pseudo-inverse and rank of a symmetric matrix that may be nothing but rounding."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > _RIDGE * scale
    return (vectors[:, kept] / values[kept]) @ vectors[:, kept].T, int(kept.sum())
