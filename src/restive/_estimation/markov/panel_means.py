"""Each cell's mean of a column, net of unit effects and period effects."""

from typing import NamedTuple

import numpy as np

from restive._estimation.markov.panel import Panel
from restive._estimation.markov.panel_moments import Moments, Variances
from restive._runtime.arrays import Floats, Ints

_ROUNDING = 1e-9
# More cells than this share classes, and a class's cells are told apart by backfitting.
_MOST_CLASSES, _SWEEPS = 24, 3
# Units or periods differ if a test says so by this many standard errors.
_CLEAR = 2.0
_LEAST_NOISE = 1e-4
_LATEST_SHARE = 0.1


class _Effects(NamedTuple):
    """An analysis of variance: the estimates, their standard errors, and the periods' effects."""

    found: Variances
    errors: Variances
    periods: Floats


class PanelMeans:
    """The fit of `values` [rows] in `cells` [rows], which are flat positions in `shape` [K,A,S].

    Attributes:
        counts, means: [K,A,S]. The means are for the log's average unit, in the latest periods.
        noise: The variance of what is left. 0 if the plain means reproduce the values.
        has_effects: Whether units or periods were seen to differ. If not, the means are plain.
    """

    def __init__(self, panel: Panel, cells: Ints, shape: tuple[int, ...], values: Floats) -> None:
        self._panel, self._cells = panel, cells
        self.counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape).astype(np.float64)
        self.means = self._cell_means(values)
        self._residuals = values - self.means.take(cells)
        spare = max(len(values) - int(np.count_nonzero(self.counts)), 1)
        self.noise, self.has_effects = float(self._residuals @ self._residuals) / spare, False
        if self.noise <= (_ROUNDING * np.abs(self.means).max()) ** 2:
            self.noise = 0.0
            return

        self._class_of = _classes(self.counts, self.means)
        self._are_shared = np.count_nonzero(self.counts) > self._class_of.max() + 1
        self._fit(values)
        if self._are_shared and self.has_effects:
            self._fit(values)

    def _fit(self, values: Floats) -> None:
        """Estimate the classes' means, taking the differences within a class from `means`."""
        classes = self._class_of.take(self._cells)
        offsets = self._within_classes(self.means) + values.mean()
        values = values - offsets.take(self._cells)
        self._moments = Moments(self._panel, classes, values)
        cautious = self._moments.solve(Variances(self.noise, self.noise, self.noise))
        self._variances = self._clear_variances(self._analysis(values - cautious.means[classes]))
        self._solution = solution = self._moments.solve(self._variances)
        if self._variances.unit or self._variances.period:
            self.has_effects, self.noise = True, self._variances.noise
            extra = self._separate(values - solution.means[classes])
            self.means = (offsets + solution.means[self._class_of] + extra) * (self.counts > 0)

    def residuals(self) -> Floats:
        """[rows], the values less the cell's mean and the unit's and period's effects."""
        if not self.has_effects:
            return self._residuals
        return self._residuals - self._unit_effects(self._residuals)

    def errors(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """[C] each: the variances of `contrasts` [C,K,A,S] from chance, and from possible bias."""
        by_class = np.array([self._class_sums(each) for each in contrasts])
        weights = by_class @ self._solution.weights
        return self._moments.errors(weights, self._variances, self._residuals)

    def _analysis(self, residuals: Floats) -> _Effects:
        panel, moments = self._panel, self._moments
        whole, rows, units = panel.whole, len(residuals), len(panel.sizes)
        centred = residuals - whole.spread(whole.sums(residuals) / panel.sizes)
        by_span = np.bincount(panel.span, centred).astype(np.float64)
        periods = moments.period_effects(by_span)
        periods -= periods @ panel.in_span / rows
        spare = rows - units - moments.span_rank - int(self._class_of.max())
        if spare < 1:
            return _Effects(Variances(self.noise, 0, 0), Variances(0, 0, 0), 0 * periods)
        explained = float(periods @ by_span)
        noise = max((float(centred @ centred) - explained) / spare, _LEAST_NOISE * self.noise)

        def component(squares: float, freedom: int, extent: float) -> tuple[float, float]:
            if freedom < 1:
                return 0, 0
            error = noise * np.sqrt(2 * freedom * (1 + freedom / spare))
            return (squares - freedom * noise) / extent, error / extent

        totals = whole.sums(residuals - periods[panel.span]) - residuals.mean() * panel.sizes
        extent = rows - panel.sizes @ panel.sizes / rows
        unit, unit_error = component(float(totals @ (totals / panel.sizes)), units - 1, extent)
        period, period_error = component(explained, moments.span_rank, moments.span_extent)
        errors = Variances(0, unit_error, period_error)
        return _Effects(Variances(noise, unit, period), errors, periods)

    def _clear_variances(self, effects: _Effects) -> Variances:
        """Effects too faint to see count for nothing, unless they bias the means (Hausman)."""
        noise, pairs = effects.found.noise, list(zip(effects.found, effects.errors, strict=True))
        clear = Variances(noise, *(size * (size > _CLEAR * error) for size, error in pairs[1:]))
        faint = Variances(noise, *(max(pair) for pair in pairs[1:]))
        gain = self._moments.solve(clear).misfit - self._moments.solve(faint).misfit
        freedom = max(int(self._class_of.max()), 1)
        return faint if gain > freedom + _CLEAR * np.sqrt(2 * freedom) else clear

    def _separate(self, left: Floats) -> Floats:
        """[K,A,S], the part of what is `left` that belongs to cells, groups and the present."""
        panel, counts = self._panel, self.counts
        periods = self._analysis(left).periods * (self._variances.period > 0)
        left = left - periods[panel.span]
        extra = np.zeros(counts.shape)
        if self._are_shared:
            by_cell = self._cell_means(left)
            in_group = np.maximum(counts.sum(axis=(1, 2), keepdims=True), 1)
            by_group = (counts * by_cell).sum(axis=(1, 2), keepdims=True) / in_group
            extra += by_group
            for _ in range(_SWEEPS):
                of_units = self._cell_means(self._unit_effects(left - extra.take(self._cells)))
                extra = by_group + self._within_classes(by_cell - by_group - of_units)
        self._residuals = left - extra.take(self._cells)
        latest = slice(-max(round(_LATEST_SHARE * len(periods)), 1), None)
        return extra + float(np.average(periods[latest], weights=panel.in_span[latest]))

    def _within_classes(self, by_cell: Floats) -> Floats:
        usual = self._class_sums(self.counts * by_cell) / self._class_sums(self.counts)
        return by_cell - usual[self._class_of]

    def _unit_effects(self, residuals: Floats) -> Floats:
        """[rows], the best linear unbiased predictions."""
        whole, (noise, unit, _) = self._panel.whole, self._variances
        return whole.spread(whole.sums(residuals) * unit / (whole.sizes * unit + noise))

    def _cell_means(self, values: Floats) -> Floats:
        sums = np.bincount(self._cells, values, self.counts.size).reshape(self.counts.shape)
        return np.asarray(sums / np.maximum(self.counts, 1))

    def _class_sums(self, by_cell: Floats) -> Floats:
        return np.bincount(self._class_of.ravel(), by_cell.ravel()).astype(np.float64)


def _classes(counts: Floats, means: Floats) -> Ints:
    """[K,A,S], a class for each cell, or if that is too many for each action and band of states."""
    _, actions, states = counts.shape
    seen, labels = counts > 0, np.arange(counts.size).reshape(counts.shape)
    if seen.sum() > _MOST_CLASSES:
        worth = (counts * means).sum(axis=(0, 1)) / np.maximum(counts.sum(axis=(0, 1)), 1)
        bands = max(_MOST_CLASSES // actions, 1)
        band = worth.argsort().argsort() * bands // states
        labels = np.broadcast_to(np.arange(actions)[:, None] * bands + band, counts.shape)
    classes = np.zeros(counts.shape, dtype=np.int64)
    classes[seen] = np.unique(labels[seen], return_inverse=True)[1]
    return classes
