"""Choosing the model's form: each further part must predict new units better, by Akaike's rule."""

from dataclasses import replace

import numpy as np

from restive._core.quasi_random import golden_sample
from restive._estimation.hierarchy.likelihood import Fit
from restive._estimation.hierarchy.priors import Parts
from restive._runtime.arrays import Floats, Ints

_FIRST_TRIED, _MOST_KINDS = 3, 8
_TRIAL_ITERATIONS, _ROUNDS = 14, 25
_SCREENED_STEPS, _SCREENED_UNITS = 55_000, 1000
_MOST_PARAMETERS, _UNITS_EACH = 200, 4
# Akaike's price of a parameter is 1. A mixture is searched for too, and so gains more by luck.
_KIND_PRICE = 1.5
# Halfway through its trial, a mixture is given up unless it would win at this price.
_HOPEFUL = 0.5
# The odds, before the log is seen, that units which differ also respond differently.
_RESPONSE_ODDS = 2.0
# The share of the traits' spread that is left within a kind at the start.
_KEPT = 0.5


def with_differences(alike: Fit) -> Fit:
    """With traits and rows that scatter, unless scatter alone does better."""
    if not alike.cohort.evidence.counts.any():  # only single steps show scatter
        return alike.grown(Parts.RESPONSES).maximised()
    scattered = alike.grown(Parts.SCATTER).maximised()
    return max(scattered.grown(Parts.RESPONSES).maximised(), scattered, key=Fit.merit)


def chance_of_one_response(fit: Fit) -> float:
    """That units' traits leave their responses alike, by Akaike weights.

    A log seldom settles this, and a plan gains by ranking on what little it shows. So the trait of
    response stays in the model, and only the draws allow for its absence.
    """
    if fit.design.parts != Parts.RESPONSES or fit.form.n_kinds > 1:
        return 0.0
    lead = fit.merit() - fit.grown(Parts.TRAITS).maximised().merit()
    return float(0.5 - 0.5 * np.tanh((lead + np.log(_RESPONSE_ODDS)) / 2))


def with_detail(fit: Fit, kinds: int | None) -> Fit:
    """With kinds of unit, `kinds` if given; or else traits that act on each row in its own way."""
    if kinds not in (None, 1):
        start = (
            fit if fit.design.parts >= Parts.RESPONSES else fit.grown(Parts.RESPONSES).maximised()
        )
        return _split(start, kinds).maximised()
    if fit.design.parts < Parts.TRAITS:
        return fit
    best, each = fit, len(fit.design.table)
    most = min(_MOST_PARAMETERS, len(fit.cohort.covariates) / _UNITS_EACH) - len(fit.z)
    is_open = kinds is None and (_FIRST_TRIED - 1) * each <= most and _may_have_kinds(fit)
    for count in range(_FIRST_TRIED, _MOST_KINDS + 1) if is_open else ():
        if (count - 1) * each > most:
            break
        trial = _split(fit, count).maximised(_TRIAL_ITERATIONS // 2)
        if trial.merit(_HOPEFUL) > best.merit(_HOPEFUL):
            trial = trial.maximised(_TRIAL_ITERATIONS // 2 + 2)
        if trial.merit(_KIND_PRICE) < best.merit(_KIND_PRICE):
            break
        best = trial
    if 2 * each <= most:
        trial = fit.grown(Parts.LOADINGS).maximised(_TRIAL_ITERATIONS)
        best = max(best, trial, key=lambda each: each.merit(1 if best is fit else _KIND_PRICE))
    if best is fit:
        return fit
    best = best.maximised()
    if best.form.n_kinds == 1:
        return best
    return max(best, best.grown(Parts.SCATTER).maximised(), key=Fit.merit)


def _may_have_kinds(fit: Fit) -> bool:
    """Most logs have none, which a large one shows more cheaply by a part of its units."""
    units, steps = len(fit.cohort.covariates), fit.steps.sum()
    share = max(_SCREENED_STEPS / max(steps, 1), _SCREENED_UNITS / units)
    if share > 0.5:
        return True
    cohort = fit.cohort.take(golden_sample(units, int(units * share) + 1))
    part = replace(fit, cohort=cohort, steps=share * fit.steps, pull=0 * fit.pull).maximised(4)
    trial = _split(part, _FIRST_TRIED).maximised(_TRIAL_ITERATIONS // 2)
    return trial.merit() > part.merit()


def _split(fit: Fit, kinds: int) -> Fit:
    """Start the kinds at the centres of clusters of the units' traits."""
    population, traits = fit.population, fit.scores.moments[:, 1:]
    member = k_means(traits, kinds)
    sizes = np.bincount(member, minlength=kinds) + 1
    centres = np.stack([np.bincount(member, each, kinds) for each in traits.T], 1) / sizes[:, None]
    # Posterior means vary less than the traits do.
    centres *= np.sqrt(1 - _KEPT**2) / max(traits.std(axis=0).max(), 0.3)
    table, loadings = population.coefficients[0], population.coefficients[1:]
    slopes = np.pad(population.slopes[:, :-1], ((0, 0), (0, kinds)))
    slopes[0, -kinds:] = np.log(sizes / sizes.mean())
    tables = table + np.tensordot(centres, loadings, 1)
    start = replace(
        population, coefficients=np.concatenate([tables, _KEPT * loadings]), slopes=slopes
    )
    additions = np.pad(fit.cohort.additions, ((0, 0), (0, kinds - 1)))
    cohort = fit.cohort._replace(additions=additions)
    return replace(fit.grown(Parts.RESPONSES, start), cohort=cohort)


def k_means(points: Floats, count: int) -> Ints:
    """[N], each point's cluster, by Lloyd's method from slices along the first principal axis."""
    centred = points - points.mean(axis=0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    member = np.quantile(along, np.arange(1, count) / count).searchsorted(along)
    for _ in range(_ROUNDS):
        sizes = np.bincount(member, minlength=count)
        sums = np.stack([np.bincount(member, each, count) for each in centred.T])
        centres = sums / np.maximum(sizes, 1)
        distances = np.where(sizes, (centres**2).sum(axis=0), np.inf) - 2 * centred @ centres
        member, before = distances.argmin(axis=1), member
        if np.array_equal(member, before):
            break
    return np.asarray(member)
