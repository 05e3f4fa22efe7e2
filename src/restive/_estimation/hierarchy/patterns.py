"""The directions in which units' rows may differ from their groups'."""

import numpy as np

from restive._fitted.mixed.population import Population, by_cell, cell_means
from restive._kernels.mixed.points import (
    CURVATURE,
    LEVEL,
    OFFSETS,
    PATTERNS,
    RESPONSE,
    STICKINESS,
    TRAITS,
)
from restive._runtime.arrays import Floats, Ints, normalised

_DISCOUNT = 0.9
# The variance of the level in one step. It fixes the scale on which the priors are stated.
_STEP_VARIANCE = 0.4
_LEAST_VARIANCE, _MOST_TILT = 0.1, 4.0
# Ratios between chances smaller than this are mostly noise.
_CUSHION = 0.02
# Past so many states, a row keeps only its likeliest destinations. If those would lose this much of
# it, its destinations are merged into quantiles instead.
_MOST_LOST, _QUANTILES = 0.01, 16
_FEW_STATES, _MOST_DESTINATIONS, _LEFT_OUT = 12, 32, 1e-3
_MOST_BANDS, _MOST_BANDED_ROWS, _MOST_RESPONSES = 6, 18, 4


def alike_units(rows: Floats, steps: Floats, worth: Floats, rates: Floats) -> Population:
    """Units that all have their group's `rows` [G,A,S,S], from which they made `steps` [G,A,S]."""
    _, actions, states, _ = rows.shape
    pooled = normalised(np.einsum("gas,gast->sat", steps + 1e-9, rows))
    totals = steps.sum(axis=0).T + 1e-9
    cells, destinations = _cells(pooled, totals, worth)
    size, by_action = destinations.shape[1], pooled.swapaxes(0, 1)[None]
    heights = cell_means(by_action, worth[None], cells, size)[0]
    pooled = normalised(by_cell(by_action, cells, size)[0] + 1e-300)
    base = by_cell(rows, cells, size)
    bands = min(states, _MOST_BANDS, max(_MOST_BANDED_ROWS // actions, 1))
    channels = _channels(actions)
    return Population(
        base=np.ascontiguousarray(normalised(base + 1e-300)),
        cells=cells,
        destinations=destinations,
        patterns=_patterns(pooled, totals, cells.diagonal(), heights, worth),
        bands=worth.argsort(kind="stable").argsort() * bands // states,
        channels=channels,
        rates=rates,
        coefficients=np.zeros((1 + TRAITS, bands, actions, PATTERNS)),
        slopes=np.zeros((1, len(channels) + 1)),
        scatter=np.zeros(4),
        emissions=np.zeros((0, 0)),
    )


def worth_of_states(rows: Floats, rewards: Floats, scale: Ints | None) -> Floats:
    """[S], higher for better states: their scale if rewards follow it, or else their idle value."""
    earned = rewards[:, 0].mean(axis=0)
    rises = np.diff(earned)
    if not rises.any() or (scale is not None and ((rises >= 0).all() or (rises <= 0).all())):
        places = np.arange(len(earned)) if scale is None else scale
        return np.asarray(-places if rises.sum() < 0 else places, float)
    lasting = np.eye(len(earned)) - _DISCOUNT * rows[:, 0].mean(axis=0)
    return np.asarray(np.linalg.solve(lasting, (earned - earned.min()) / np.ptp(earned)), float)


def covariances(population: Population) -> Floats:
    """[S,A,4,4], that of the patterns in one step from an average group's row."""
    rows = population.base.mean(axis=0)[..., None]
    centred = population.patterns - (rows * population.patterns).sum(axis=2, keepdims=True)
    return np.asarray((rows * centred).swapaxes(2, 3) @ centred)


def _cells(pooled: Floats, totals: Floats, worth: Floats) -> tuple[Ints, Ints]:
    """A `Population`'s cells and destinations, for `pooled` rows [S,A,S]."""
    states = len(pooled)
    destinations = np.tile(np.arange(states), (states, 1))
    if states > _FEW_STATES:
        order = np.argsort(-pooled.max(axis=1), axis=1, kind="stable")[:, :_MOST_DESTINATIONS]
        kept = np.take_along_axis(pooled, order[:, None], -1).cumsum(axis=-1)
        missed = np.einsum("sa,sam->am", totals / totals.sum(axis=0), 1 - kept).max(axis=0)
        if missed[-1] > _MOST_LOST:
            return _quantiles(pooled.mean(axis=1), worth), np.full((states, _QUANTILES + 1), -1)
        destinations = np.sort(order[:, : np.count_nonzero(missed > _LEFT_OUT) + 1], axis=1)
    cells = np.full((states, states), -1)
    np.put_along_axis(cells, destinations, np.arange(destinations.shape[1]), axis=1)
    return cells, destinations


def _quantiles(rows: Floats, worth: Floats) -> Ints:
    """Staying put is the last cell."""
    order, moves = worth.argsort(kind="stable"), normalised(rows * (1 - np.eye(len(rows))) + 1e-300)
    below = moves[:, order].cumsum(axis=1) - moves[:, order] / 2
    cells = (below * _QUANTILES).astype(np.int64).clip(max=_QUANTILES - 1)[:, order.argsort()]
    np.fill_diagonal(cells, _QUANTILES)
    return np.ascontiguousarray(cells)


def _patterns(rows: Floats, totals: Floats, stays: Ints, heights: Floats, worth: Floats) -> Floats:
    """[S,A,M,4], for `rows` [S,A,M] that were left `totals` [S,A] times.

    `stays` [S] is each state's own cell, and `heights` [S,M] the cells' mean `worth` [S].
    """

    def centred(values: Floats, chances: Floats = rows) -> Floats:
        return np.asarray(values - (chances * values).sum(axis=-1, keepdims=True))

    def variances(values: Floats, chances: Floats = rows) -> Floats:
        """[A,1], in one step under each action."""
        each = (chances * centred(values, chances) ** 2).sum(axis=-1)
        return np.asarray(np.average(each, axis=0, weights=totals))[:, None]

    def bounded(values: Floats) -> Floats:
        return centred(values).clip(-_MOST_TILT, _MOST_TILT)

    heights = np.broadcast_to(heights[:, None], rows.shape)
    # Where moves are all but certain, their variance is no guide to the scale.
    least = _LEAST_VARIANCE * (np.ptp(worth) / max(len(worth) - 1, 1) or 1) ** 2
    level = heights * np.sqrt(_STEP_VARIANCE / max(variances(heights)[0, 0], least))
    patterns = np.empty((*rows.shape, PATTERNS))
    patterns[..., LEVEL] = bounded(level)
    patterns[..., STICKINESS] = (np.arange(rows.shape[-1]) == stays[:, None])[:, None]
    patterns[..., CURVATURE] = bounded(centred(level, rows[:, :1]) ** 2 / 2)

    # A unit that responds more goes further the way that the action sends units. Where the action
    # does little, that is taken to be upward.
    effect = centred(np.log((rows + _CUSHION) / (rows[:, :1] + _CUSHION)))
    # In a thin row that direction is its own noise, which would then seem to be confirmed.
    evidence = np.minimum(totals, totals[:, :1])[..., None]
    effect *= (evidence / (evidence + rows.shape[-1])) ** 2
    lean = (totals * (rows * effect * patterns[..., LEVEL]).sum(axis=-1)).sum(axis=0)[:, None]
    size = variances(effect, (rows + rows[:, :1]) / 2) / _STEP_VARIANCE
    response = np.where(lean < 0, -1, 1) * effect + patterns[..., LEVEL] / (1 + size)
    scale = np.sqrt(_STEP_VARIANCE / np.maximum(variances(response), _LEAST_VARIANCE))
    patterns[..., RESPONSE] = bounded(scale * response)
    patterns[:, 0, :, RESPONSE] = 0
    return patterns


def _channels(actions: int) -> Floats:
    """[K,A,3]. Each action has a response of its own, unless there are many."""
    responses = np.eye(actions)[1:]
    if len(responses) > _MOST_RESPONSES:
        responses = responses.sum(axis=0, keepdims=True)
    channels = np.zeros((RESPONSE + len(responses), actions, OFFSETS))
    channels[LEVEL, :, LEVEL] = channels[STICKINESS, :, STICKINESS] = 1
    channels[RESPONSE:, :, RESPONSE] = responses
    return channels
