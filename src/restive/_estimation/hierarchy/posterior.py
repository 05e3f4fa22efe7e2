"""From a trained model to its posterior: the errors, the members, and the effects."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from restive._data.log import Log
from restive._estimation.hierarchy.effects import (
    Outcomes,
    Treated,
    average_effects,
    strata_of,
    treated,
)
from restive._estimation.hierarchy.fit import Trained
from restive._estimation.hierarchy.likelihood import Fit
from restive._estimation.hierarchy.priors import channel_tables, quadratic, table_gram
from restive._estimation.hierarchy.selection import following
from restive._estimation.hierarchy.structure import chance_of_one_response
from restive._estimation.hierarchy.training import Training
from restive._fitted.mixed.additive import GROUP, SHOCK, TIMES
from restive._fitted.mixed.effects import Effects, Strata
from restive._fitted.mixed.inference import by_unit, infer, joined, without_evidence
from restive._fitted.mixed.model import MixedModel
from restive._fitted.mixed.population import cell_means
from restive._kernels.blas import one_blas_thread
from restive._kernels.mixed.points import RESPONSE
from restive._runtime.arrays import Floats, Ints, normalised

# The weight in its group's rows of a unit that was never in a state, and of a newcomer.
ABSENT, NEWCOMER = 0.05, 1e-3


def outcomes_for(fit: Fit, transitions: Floats, rewards: Floats) -> Outcomes:
    """From the groups' arrays. An action whose row is that of idling was given no effect there."""
    is_open = (transitions != transitions[:, :1]).any(axis=-1).swapaxes(1, 2)
    worth = rewards[:, 0] - rewards[:, 0].mean(axis=1, keepdims=True)
    return Outcomes(
        cell_means(transitions, worth, fit.form.cells, fit.form.base.shape[-1]), is_open
    )


def error_root(fit: Fit, weights: Floats, precision: Floats) -> Floats:
    """[P,X], by Laplace's approximation. The groups' rows rest on `weights` [G,S,A] steps."""
    information, places = fit.information() + fit.prior_curvature(), fit.design.selection
    # Where moves were all but certain the curvature is nil, though the steps rule out any large
    # error. Half a step to anywhere, as in Jeffreys's prior, stands for that.
    anywhere = replace(fit.form, base=normalised(np.ones((1, *fit.form.base.shape[1:]))))
    shares = fit.steps / np.maximum(fit.steps.sum(axis=0), 1) * fit.form.coefficients.shape[1]
    information += quadratic(
        fit.mean_tables(), table_gram(anywhere, np.minimum(shares, fit.steps) / 2)
    )
    if len(weights) == 1:
        # What a row borrowed is evidence on how it departs from the rest, but not on them all.
        borrowed = table_gram(fit.form, (weights[0] - fit.steps).clip(0))
        tables, count = np.concatenate([fit.mean_tables(), channel_tables(fit.form)]), len(fit.z)
        both = quadratic(tables, borrowed)
        shared = both[:count, count:]
        information += both[:count, :count]
        information -= shared @ np.linalg.pinv(both[count:, count:], 1e-9, True) @ shared.T
    free = np.delete(np.arange(len(fit.z)), places)
    root = np.zeros((len(fit.z),) * 2)
    root[np.ix_(free, free)] = _inverse_root(information[np.ix_(free, free)])
    if len(places):
        root[places] = _inverse_root(precision) @ following(information, places)
    return root @ fit.design.factor


def _inverse_root(precision: Floats) -> Floats:
    values, axes = np.linalg.eigh(precision)
    return np.asarray((axes / np.sqrt(values.clip(1))).T)


class Inferred(NamedTuple):
    """A model with no types yet, and its `member_rows`."""

    model: MixedModel
    rows: Floats
    doubts: Floats


def mixed_model(
    fit: Fit, weights: Floats, outcomes: Outcomes, root: Floats, doubt: Floats, **known: Any
) -> tuple[Inferred, Treated, Floats]:
    """Also gives who was acted on, and their effects [spells,S,A-1].

    `doubt` [K,K] is the covariance that time adds to the channels. What is `known` of features
    and time comes as the model's fields.
    """
    values, axes = np.linalg.eigh(doubt)
    drift_root = (axes * np.sqrt(values.clip(0))).T
    population, evidence, groups = fit.population, fit.cohort.evidence, len(weights)
    units = treated(population, fit.cohort)
    presence = np.einsum("nsa->ns", units.steps)[evidence.spell_edges[1:] - 1] + ABSENT
    members, states = groups + len(presence), presence.shape[1]
    newcomers = np.tile(fit.cohort.covariates.mean(axis=0), (groups, 1))
    plain: dict[str, Any] = dict.fromkeys(("features", "terms", "drifting_terms", "effects"), ())
    plain |= {"bins": np.zeros((0, members), np.int32), "state_bins": np.zeros(states, np.int32)}
    model = MixedModel(
        population,
        root,
        drift_root,
        weights,
        joined(without_evidence(population, np.arange(groups)), evidence),
        np.vstack([newcomers, fit.cohort.covariates]),
        types=np.full(members, -1),
        presence=np.vstack([np.full((groups, states), NEWCOMER), presence]),
        **plain | known,
    )
    rows, doubts = model.member_rows()
    # Where nothing changed, the units' rows were the same when they were acted on as they are now.
    then = rows[groups:]
    if model.drifting_terms or len(evidence.groups) > len(presence):
        then = infer(population, fit.cohort, targets=units.targets).rows[..., :-1]
    effects, changes = average_effects(population, (root, drift_root), units, outcomes, then)
    return Inferred(replace(model, effects=effects), rows, doubts), units, changes


@one_blas_thread()
def posterior_of(log: Log, trained: Trained, weights: Floats, outcomes: Outcomes) -> Inferred:
    whole, covariates = trained.whole, trained.whole.covariates
    root = error_root(whole.fit, weights, whole.precision)
    # From a sample's mode, one Newton step on all units is as good as their own mode.
    fit = whole.fit.maximised(1, is_checked=False)
    drifting = whole.drifting.terms()
    used = {at for term in drifting for at in term.features if at < len(TIMES)}
    bins = covariates.bins_now(whole.panel, used)
    newcomers = covariates.newcomer()[:, None].repeat(len(weights), axis=1)
    newcomers[GROUP] = np.arange(len(weights))
    found, units, changes = mixed_model(
        fit,
        weights,
        outcomes,
        root,
        whole.drifting.doubt(),
        chance_of_one_response=chance_of_one_response(trained.sample.fit),
        features=covariates.features,
        terms=tuple(whole.lasting.terms()),
        drifting_terms=tuple(drifting),
        bins=np.hstack([newcomers, bins], dtype=np.int32),
        state_bins=covariates.state_bins,
    )
    effects = _with_strata(log, trained, found.model.effects, (units, changes), bins)
    return found._replace(model=replace(found.model, effects=effects))


def _with_strata(
    log: Log, trained: Trained, effects: Effects, found: tuple[Treated, Floats], bins: Ints
) -> Effects:
    (units, changes), whole = found, trained.whole
    covariates, population = whole.covariates, whole.fit.population
    edges, acted = units.cohort.evidence.spell_edges, units.steps[..., 1:]
    sums = tuple(by_unit(np.einsum("nsa->na", each), edges) for each in (acted, acted * changes))
    strata = {}
    if lasting := covariates.lasting:
        _, scores, information, _ = whole.unit_cases()
        for at in lasting:
            size = len(covariates.features[at].coarse)
            strata[at] = strata_of(population, (bins[at], size), sums, scores, information)
    strata |= _step_strata(trained.sample, whole, changes, sums)
    rows = np.unique(log.period[trained.sample.panel.log_rows], return_index=True)
    first_rows = trained.sample.panel.log_rows[rows[1][rows[0].searchsorted(covariates.periods)]]
    periods = tuple(map(log.moments.written, log.moments.values[first_rows].tolist()))
    return replace(effects, strata=strata, periods=periods)


def _step_strata(
    sample: Training, whole: Training, changes: Floats, sums: tuple[Floats, ...]
) -> dict[int, Strata]:
    """By period, and by each feature that varies. A large log's are those of its sample."""
    moves, panel, covariates = sample.moves(), whole.panel, whole.covariates
    rows = sample.panel.log_rows[moves.rows]
    rows = rows if panel.rows is None else panel.rows.searchsorted(rows)
    unit = panel.edges.searchsorted(rows, "right") - 1
    each = changes[panel.spell_of(rows), panel.state[rows]]
    mean = (sums[1] / np.maximum(sums[0], 1e-9))[unit]
    taken = moves.taken[:, 1:]
    effects = taken * np.where(panel.is_step[rows, None], each, mean)
    scores = moves.scores
    if sample.drifts is not None:
        # A step's own response is part of its effect, and `changes` has only the unit's mean.
        drifts, units = sample.drifts[moves.rows, RESPONSE:].T, sample.panel.unit[moves.rows]
        scores, weights = scores.copy(), taken.sum(axis=1)
        for channel, drift in enumerate(drifts, RESPONSE):
            means = np.bincount(units, weights * drift) / np.maximum(
                np.bincount(units, weights), 1e-9
            )
            scores += moves.information[channel] * (drift - means[units])
    scale = sums[0].sum(axis=0) / np.maximum(taken.sum(axis=0), 1e-9)
    return {
        at: strata_of(
            sample.fit.population,
            (sample.row_bins[at, moves.rows], len(covariates.features[at].coarse)),
            (taken * scale, effects * scale),
            scores,
            moves.information,
        )
        for at in (SHOCK, *covariates.varying)
    }
