"""The priors of the population's parameters, as a map from standard normal numbers.

Sizes are in log odds, along patterns whose variance in one step is about 0.4.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from restive._estimation.hierarchy.patterns import covariances
from restive._fitted.mixed.population import Population
from restive._kernels.mixed.points import LEVEL, PATTERNS, RESPONSE, STICKINESS, TRAITS
from restive._runtime.arrays import Floats, Ints

# Of a table: each channel, each band's patterns under all actions, and under each action.
_TABLE, _KIND = (2.0, 1.0, 0.5), (0.6, 0.3, 0.2)
_LOADING_DETAIL = 0.15
_TRAIT, _CROSS_LOADING = 0.6, 0.25
_SCATTER = (0.4, 0.2, 2.0, 0.5)
_SHARE, _SLOPE, _SELECTION, _EMISSION = 1.0, 0.5, 0.5, 3.0
# The slopes' rows: the constant, the first state, and then how often each action was taken.
FIRST_STATE, SELECTION = 1, 2


class Parts(IntEnum):
    """The nested forms of the model. Each has the parts of those before it."""

    ALIKE, SCATTER, TRAITS, RESPONSES, LOADINGS = range(5)


@dataclass(frozen=True, eq=False)
class Design:
    """The population's vector is `z @ factor`, where z [P] is standard normal.

    Attributes:
        table: The places in z of the table that all units share.
        scales: Those of standard deviations, whose prior also keeps them off zero.
        selection: Those of the slopes on how often a unit was acted on.
    """

    parts: Parts
    factor: Floats
    table: Ints
    scales: Ints
    selection: Ints

    def coordinates(self, population: Population) -> Floats:
        return np.asarray(np.linalg.lstsq(self.factor.T, population.vector)[0], float)


def design_for(population: Population, steps: Floats, parts: Parts) -> Design:
    """For a population of that form, whose units took these `steps` [S,A] in all."""
    # A row that was never seen has an error too, if its state and its action were seen apart.
    gram = table_gram(population, steps + np.outer(steps.any(axis=1), steps.any(axis=0)))
    kinds, size = population.n_kinds, population.vector.size
    columns: list[Floats] = []

    def add(name: str, place: Any, values: Floats) -> Ints:
        """A column for each of `values`, put at `place` in the part `name`."""
        block = np.zeros((len(values), size))
        for column, value in zip(block, values, strict=True):
            population.split(column)[name][place] = value
        columns.extend(block)
        return np.arange(len(columns) - len(block), len(columns))

    table = add("coefficients", slice(kinds), _tables(population, gram, _TABLE))
    for contrast in _contrasts(kinds):
        tables = _tables(population, gram, _KIND)
        add("coefficients", slice(kinds), contrast[:, None, None, None] * tables[:, None])
        add("slopes", (0, slice(-kinds, None)), _SHARE * contrast[None])

    scales, selection = [], []
    if parts >= Parts.TRAITS:
        mains = channel_tables(population)[: None if parts >= Parts.RESPONSES else RESPONSE]
        for trait in range(TRAITS):
            for channel in range(trait, len(mains)):
                is_own = min(channel, RESPONSE) == trait
                loading = (_TRAIT if is_own else _CROSS_LOADING) * mains[channel]
                places = add("coefficients", kinds + trait, loading[None])
                scales += [*places] * (channel == trait)
            if parts >= Parts.LOADINGS and trait != STICKINESS:
                sizes = (0, _LOADING_DETAIL * (trait == LEVEL), _LOADING_DETAIL)
                add("coefficients", kinds + trait, _tables(population, gram, sizes))
    if parts >= Parts.SCATTER:
        scales += [*add("scatter", slice(None), np.diag(_SCATTER))[:2]]
        own = np.eye(population.slopes.shape[1])[:-kinds]
        by_kind = np.pad(_contrasts(kinds), ((0, 0), (len(own), 0)))
        channels = np.vstack([own[:RESPONSE], 2 * by_kind])
        for row in range(FIRST_STATE, len(population.slopes)):
            places = add("slopes", row, (_SLOPE if row == FIRST_STATE else _SELECTION) * channels)
            selection += [*places] * (row >= SELECTION)
    if population.emissions.size:
        each = np.eye(population.emissions.size).reshape(-1, *population.emissions.shape)
        add("emissions", slice(None), _EMISSION * each)
    factor = np.reshape(columns, (-1, size))
    return Design(parts, factor, table, np.array(scales, int), np.array(selection, int))


def table_gram(population: Population, steps: Floats) -> Floats:
    """[bands,A,4,4], the information on a table from `steps` [S,A] that are independent."""
    gram = np.zeros((*population.coefficients.shape[1:], PATTERNS))
    np.add.at(gram, population.bands, steps[..., None, None] * covariances(population))
    return gram


def quadratic(tables: Floats, gram: Floats) -> Floats:
    """[n,n], the information on the sizes of n `tables` [n,bands,A,4]."""
    weighted = np.einsum("nbap,bapq->nbaq", tables, gram).reshape(len(tables), gram[..., 0].size)
    return np.asarray(weighted @ tables.reshape(weighted.shape).T)


def channel_tables(population: Population) -> Floats:
    """[K,bands,A,4]."""
    channels = np.pad(population.channels, ((0, 0), (0, 0), (0, 1)))
    return channels[:, None].repeat(population.coefficients.shape[1], axis=1)


def _tables(population: Population, gram: Floats, sizes: tuple[float, float, float]) -> Floats:
    """[n,bands,A,4], a basis of the tables with that prior, less those that change no row."""
    shape = bands, actions, _ = population.coefficients.shape[1:]
    each = np.eye(bands * actions * PATTERNS).reshape(*shape, *shape)
    by_action = each.sum(axis=0)[1:]
    parts = (
        channel_tables(population),
        np.concatenate([each.sum(axis=1), each.sum(axis=(0, 1))[None]]),
        np.concatenate([each[:, 1:], by_action[None]]),
    )
    tables = np.concatenate([s * p.reshape(-1, *shape) for s, p in zip(sizes, parts, strict=True)])

    scale = gram.trace(axis1=2, axis2=3)[..., None, None]
    values, axes = np.linalg.eigh(quadratic(tables, gram / np.where(scale > 1e-6, scale, np.inf)))
    return np.tensordot(axes[:, values > 1e-9].T, tables, 1)


def _contrasts(kinds: int) -> Floats:
    """[C-1,C], orthonormal rows that each sum to zero."""
    return np.linalg.qr(np.eye(kinds) - 1 / kinds)[0][:, :-1].T
