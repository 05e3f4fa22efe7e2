"""Checking every value of a mixed model. The kernels trust its types, shapes and indices."""

import math
import sys
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from restive._fitted.mixed.additive import GROUP, SHOCK, STATE, Feature, Term
from restive._fitted.mixed.effects import Effects
from restive._fitted.mixed.model import MixedModel
from restive._fitted.mixed.population import Population
from restive._kernels.mixed.points import OFFSETS, PATTERNS, RESPONSE
from restive._kernels.mixed.units import Array, Evidence
from restive._runtime.arrays import Ints
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_CLUSTERS, MOST_PROBABILITIES, MOST_ROWS

# None stands for any length.
Shape = tuple[int | None, ...]
Range = tuple[float, float]

MOST_STEPS = 1e15
_REAL, _WHOLE = (np.float64, np.float32), (np.int64, np.int32)
_FINITE = (-sys.float_info.max, sys.float_info.max)
_LOG_ODDS, _STEPS, _AMOUNTS = (-1e4, 1e4), (0, MOST_STEPS), (-1e120, 1e120)
_MOST_INTERACTING = 3


def check_mixed(mixed: MixedModel) -> None:
    _check_plain(mixed, "mixed")
    _check_population(mixed.population)
    _check_evidence(mixed.evidence, mixed.population)
    _check_members(mixed)
    _check_features(mixed)
    for term in mixed.terms:
        _check_term(term, mixed.features, mixed.population.slopes.shape[1])
    for term in mixed.drifting_terms:
        _check_term(term, mixed.features, len(mixed.population.channels))
    if mixed.is_known is not None:
        _array("is_known", mixed.is_known, mixed.base_weights.shape[:0:-1], (0, 1), (np.bool_,))
    _check_effects(mixed.effects, mixed.features, len(mixed.population.rates) - 1)


def _check_plain(value: Any, name: str) -> None:
    """What holds for any field: numbers are real and finite, and text can be written."""
    if isinstance(value, str):
        _require(name, value.encode(errors="replace").decode() == value)
    elif isinstance(value, np.ndarray):
        _require(name, value.dtype in (*_REAL, *_WHOLE, np.bool_) and np.isfinite(value).all())
    elif isinstance(value, float):
        _require(name, math.isfinite(value))
    elif is_dataclass(value):
        for field in fields(value):
            _check_plain(getattr(value, field.name), field.name)
    elif isinstance(value, tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            _check_plain(each, name)


def _check_population(population: Population) -> None:
    base, coefficients = population.base, population.coefficients
    _for_kernels("base", base, np.float64, (None,) * 4, (0, 1 + 1e-6))
    _, states, actions, cells = base.shape
    _require("base", base.size and np.allclose(base.sum(axis=-1), 1))
    destinations = population.destinations
    _for_kernels("destinations", destinations, np.int64, (states, cells), (-1, states - 1))
    _array("cells", population.cells, (states, states), (-1, cells - 1), (np.int64,))
    if population.follows_paths:
        own = np.take_along_axis(population.cells, destinations, 1) == np.arange(cells)
        _require("destinations", own.all() and (np.diff(destinations) > 0).all())
    shape = (states, actions, cells, PATTERNS)
    _for_kernels("patterns", population.patterns, np.float64, shape, _LOG_ODDS)
    _for_kernels("rates", population.rates, np.float64, (actions,), (0, 1 + 1e-6))

    _for_kernels("bands", population.bands, np.int64, (states,), (0, states - 1))
    bands, channels = population.bands.max() + 1, population.channels
    _array("coefficients", coefficients, (None, bands, actions, PATTERNS), kinds=_REAL[:1])
    _require("coefficients", 1 <= population.n_kinds <= MOST_CLUSTERS)
    _array("channels", channels, (None, actions, OFFSETS), (0, 1), _REAL[:1])
    _require("channels", RESPONSE < len(channels) < RESPONSE + actions)
    _require("channels", (channels.max(axis=(1, 2)) == 1).all())
    shape_of_slopes = (None, len(channels) + population.n_kinds)
    _array("slopes", population.slopes, shape_of_slopes, kinds=_REAL[:1])
    _array("scatter", population.scatter, (4,), kinds=_REAL[:1])
    emissions = population.emissions
    _array("emissions", emissions, (None, states) if emissions.size else (0, 0), kinds=_REAL[:1])
    _require("emissions", len(emissions) != 1)


def _check_evidence(evidence: Evidence, population: Population) -> None:
    groups, states, actions, cells = population.base.shape
    _for_kernels("groups", evidence.groups, np.int64, (None,), (0, groups - 1))
    _for_kernels("legs", evidence.legs, np.int64, (None, 2), (-1, math.inf))
    _for_kernels("spans", evidence.spans, np.int64, (None, 2), (0, len(evidence.legs)))
    spells, paths, counts = len(evidence.groups), len(evidence.spans), evidence.counts
    _check_edges("spell_edges", evidence.spell_edges, None, spells, least=1)
    _check_edges("path_edges", evidence.path_edges, spells + 1, paths, least=0)

    # The kernels take a turn for each step, and no log has more steps than rows.
    _for_kernels("counts", counts, np.float32, (spells, states, actions, cells), (0, MOST_ROWS))
    _require("counts", counts.sum(dtype=float) <= MOST_ROWS and (counts == counts.round()).all())
    for name, owners, each in (("drifts", spells, (states,)), ("path_drifts", paths, ())):
        drifts = getattr(evidence, name)
        _for_kernels(name, drifts, np.float32, (None, *each, actions, OFFSETS), _LOG_ODDS)
        _require(name, len(drifts) in (1, max(owners, 1)))

    symbols = len(population.emissions) - 1 if len(population.emissions) else states
    _require("legs", (evidence.legs < (actions, symbols)).all())
    lengths = evidence.spans[:, 1] - evidence.spans[:, 0]
    _require("spans", (lengths > 0).all() and lengths.sum() <= len(evidence.legs))
    # A thread's scratch holds the rows and the longest path at up to 64 points of each kind.
    scratch = states * (actions * cells + int(lengths.max(initial=0))) * 64 * population.n_kinds
    _require("spans", not paths or population.follows_paths)
    _require("spans", scratch <= MOST_PROBABILITIES)


def _check_edges(name: str, edges: Ints, count: int | None, end: int, *, least: int) -> None:
    _for_kernels(name, edges, np.int64, (count,), (0, end))
    _require(name, len(edges) > 1 and (edges[0], edges[-1]) == (0, end))
    _require(name, np.diff(edges).min() >= least)


def _check_members(mixed: MixedModel) -> None:
    population, members = mixed.population, len(mixed.evidence.spell_edges) - 1
    groups, states, actions, _ = population.base.shape
    _array("root", mixed.root, (None, population.vector.size))
    _array("drift_root", mixed.drift_root, (None, len(population.channels)))
    _array("base_weights", mixed.base_weights, (groups, states, actions), _STEPS)
    _array("covariates", mixed.covariates, (members, len(population.slopes)))
    _require("groups", np.array_equal(mixed.groups[:groups], np.arange(groups)))

    types, presence = mixed.types, mixed.presence
    _array("types", types, (members,), (-1, members - 1), _WHOLE)
    own = types[types >= 0] - groups
    _require("types", (types[:groups] < 0).all() and (own >= 0).all() and np.bincount(own).all())
    _array("presence", presence, (members, states), _STEPS)
    # A type whose rows are a mean needs some weight. One that has a single member does not.
    is_mean = not np.array_equal(own, np.arange(len(own)))
    _require("presence", (presence[: members if is_mean else groups] > 1e-9).all())


def _check_features(mixed: MixedModel) -> None:
    features = mixed.features
    _require("features", not features or len(features) > GROUP)
    for feature in features:
        ranges, coarse, levels = feature.ranges, feature.coarse, feature.levels
        _array("ranges", ranges, (None if levels is None else 0, 2), _FINITE, _REAL[:1])
        _require("ranges", (ranges.ravel()[1:] >= ranges.ravel()[:-1]).all())
        _require("levels", len(ranges) if levels is None else len(set(levels)) == len(levels))
        known = len(ranges if levels is None else levels)
        _array("coarse", coarse, (known + 1,), (0, known + 1), _WHOLE)
        _require("coarse", coarse.max() == coarse[-1])
    _check_bins("bins", mixed.bins, features, len(mixed.types))
    within = (0, features[STATE].blank if features else 0)
    _array("state_bins", mixed.state_bins, mixed.population.bands.shape, within, _WHOLE)
    others = len(mixed.other_ids)
    _check_bins("other_bins", mixed.other_bins, mixed.own_features if others else (), others)
    _require("other_ids", len(set(mixed.other_ids)) == others)


def _check_bins(name: str, bins: Ints, features: tuple[Feature, ...], count: int) -> None:
    _array(name, bins, (len(features), count), (0, math.inf), _WHOLE)
    _require(name, (bins.max(axis=1, initial=0) <= [each.blank for each in features]).all())


def _check_term(term: Term, features: tuple[Feature, ...], channels: int) -> None:
    _require("terms", len(term.features) <= _MOST_INTERACTING and 0 <= term.channel < channels)
    _require("terms", all(0 <= at < len(features) for at in term.features))
    coarse = [features[at].coarse for at in term.features]
    cells = len(coarse[0]) if len(coarse) == 1 else math.prod(int(c[-1]) + 1 for c in coarse)
    _array("terms", term.values, (cells,))
    _array("terms", term.root, (cells, None))
    _array("terms", term.noise, (cells,))


def _check_effects(effects: Effects, features: tuple[Feature, ...], actions: int) -> None:
    _array("effects", effects.steps, (actions,), _STEPS)
    for each in (effects.means, effects.errors, effects.slopes, effects.chances_of_none):
        _array("effects", each, (actions,), _AMOUNTS, _REAL[:1])
    _array("effects", effects.moves, (actions,), (0, 1), (np.bool_,))
    _require("effects", effects.span >= 0 and (effects.errors >= 0).all())
    for at, strata in effects.strata.items():
        _require("strata", 0 <= at < len(features))
        _require("periods", at != SHOCK or len(effects.periods) == features[at].blank)
        shape = (len(features[at].coarse), actions)
        _array("strata", strata.steps, shape, _STEPS)
        _array("strata", strata.effects, shape, _AMOUNTS)
        _array("strata", strata.scores, shape, (-MOST_STEPS, MOST_STEPS))
        _array("strata", strata.information, shape, _STEPS)


def _for_kernels(name: str, array: Array, kind: type, shape: Shape, within: Range) -> None:
    """Another type or layout would have them compiled again."""
    _array(name, array, shape, within, (kind,))
    _require(name, array.flags.c_contiguous)


def _array(
    name: str,
    array: Array,
    shape: Shape,
    within: Range = _LOG_ODDS,
    kinds: tuple[type, ...] = _REAL,
) -> None:
    _require(name, array.dtype in kinds and array.ndim == len(shape))
    _require(name, all(n in (None, got) for n, got in zip(shape, array.shape, strict=True)))
    if array.size:
        _require(name, within[0] <= array.min().item() and array.max().item() <= within[1])


def _require(name: str, holds: object) -> None:
    if not holds:
        raise InputError(f"model.mixed has impossible values in its {name}. Use that of a fit.")
