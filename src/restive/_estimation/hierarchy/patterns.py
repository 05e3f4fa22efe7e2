"""The directions in which units' rows may differ from their groups'."""

import numpy as np

from restive._fitted.mixed.population import Population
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
# Past so many states, a row keeps only its likeliest destinations.
_FEW_STATES, _MOST_DESTINATIONS, _LEFT_OUT = 12, 32, 1e-3
_MOST_BANDS, _MOST_BANDED_ROWS, _MOST_RESPONSES = 6, 18, 4


def alike_units(rows: Floats, steps: Floats, worth: Floats, rates: Floats) -> Population:
    """Units that all have their group's `rows` [G,A,S,S], from which they made `steps` [G,A,S]."""
    _, actions, states, _ = rows.shape
    pooled = normalised(np.einsum("gas,gast->sat", steps + 1e-9, rows))
    totals = steps.sum(axis=0).T + 1e-9
    destinations = _destinations(pooled, totals)
    pooled = normalised(np.take_along_axis(pooled, destinations[:, None], -1) + 1e-300)
    base = np.take_along_axis(rows.swapaxes(1, 2), destinations[None, :, None], -1)
    bands = min(states, _MOST_BANDS, max(_MOST_BANDED_ROWS // actions, 1))
    channels = _channels(actions)
    return Population(
        base=np.ascontiguousarray(normalised(base + 1e-300)),
        destinations=destinations,
        patterns=_patterns(pooled, totals, destinations, worth),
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


def _destinations(pooled: Floats, totals: Floats) -> Ints:
    states = len(pooled)
    if states <= _FEW_STATES:
        return np.tile(np.arange(states), (states, 1))
    chances = pooled.max(axis=1)
    order = np.argsort(-chances, axis=1, kind="stable")[:, :_MOST_DESTINATIONS]
    kept = np.take_along_axis(pooled, order[:, None], -1).cumsum(axis=-1)
    missed = ((totals[..., None] * (1 - kept)).sum(axis=0) / totals.sum(axis=0)[:, None]).max(0)
    return np.sort(order[:, : np.count_nonzero(missed > _LEFT_OUT) + 1], axis=1)


def _patterns(rows: Floats, totals: Floats, destinations: Ints, worth: Floats) -> Floats:
    """[S,A,M,4], for `rows` [S,A,M] that were left `totals` [S,A] times."""

    def centred(values: Floats, chances: Floats = rows) -> Floats:
        return np.asarray(values - (chances * values).sum(axis=-1, keepdims=True))

    def variances(values: Floats, chances: Floats = rows) -> Floats:
        """[A,1], in one step under each action."""
        each = (chances * centred(values, chances) ** 2).sum(axis=-1)
        return np.asarray(np.average(each, axis=0, weights=totals))[:, None]

    def bounded(values: Floats) -> Floats:
        return centred(values).clip(-_MOST_TILT, _MOST_TILT)

    heights = np.broadcast_to(worth[destinations][:, None], rows.shape)
    # Where moves are all but certain, their variance is no guide to the scale.
    least = _LEAST_VARIANCE * (np.ptp(worth) / max(len(worth) - 1, 1) or 1) ** 2
    level = heights * np.sqrt(_STEP_VARIANCE / max(variances(heights)[0, 0], least))
    patterns = np.empty((*rows.shape, PATTERNS))
    patterns[..., LEVEL] = bounded(level)
    patterns[..., STICKINESS] = (destinations == np.arange(len(rows))[:, None])[:, None]
    patterns[..., CURVATURE] = bounded(centred(level, rows[:, :1]) ** 2 / 2)

    # A unit that responds more goes further the way that the action sends units. Where the action
    # does little, that is taken to be upward.
    effect = centred(np.log((rows + _CUSHION) / (rows[:, :1] + _CUSHION)))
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
