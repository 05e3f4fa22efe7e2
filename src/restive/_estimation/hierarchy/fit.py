"""From a panel and its groups' rows to the posterior of the mixed model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from restive._data.features import FeatureColumn
from restive._data.log import Log
from restive._estimation.hierarchy.covariates import Covariates
from restive._estimation.hierarchy.outliers import outlying_periods, without_periods
from restive._estimation.hierarchy.panel import Panel
from restive._estimation.hierarchy.regression import Regression
from restive._estimation.hierarchy.selection import learn_choosing
from restive._estimation.hierarchy.small_groups import with_small_groups_pooled
from restive._estimation.hierarchy.structure import with_detail, with_differences
from restive._estimation.hierarchy.training import Training
from restive._estimation.units import planned_period
from restive._fitted.mixed.additive import STATE
from restive._fitted.mixed.population import Population
from restive._kernels.blas import one_blas_thread
from restive._runtime.arrays import Floats, Ints
from restive._runtime.progress import doing

# Work is counted in cells visited by one pass. The model's form is chosen on a sample of this
# much, and its numbers are then refined on all units, in as many passes as the rest allows.
_SAMPLE_WORK, _REFINING_WORK, _MOST_CELLS = 200_000, 15_000_000, 40_000_000
_FEWEST_SAMPLED = 50
# With fewer moves for each unit, kinds would fit how one move follows another, not what lasts.
_FEWEST_MOVES = 6
_ROUNDS, _SETTLED = 4, 1.0
# Real units are seldom alike, and a model for each does little harm if they are. So with fewer
# units than this, it is their being alike that needs the evidence: up to so much log-likelihood.
_MANY_UNITS, _DOUBTFUL = 300, -1.0
# Below this share of the choices' variance within units, traits could hide behind the choosing.
INSEPARABLE = 0.1


class Trained(NamedTuple):
    """The training on the sample and on all units that fit in memory, and what traits gained.

    The moves of the `outlying` periods had no part in either.
    """

    sample: Training
    whole: Training
    gain: float
    outlying: Ints


@doing("Learning how units differ")
@one_blas_thread()
def train(
    log: Log,
    panel: Panel,
    alike: Population,
    worth: Floats,
    columns: Sequence[FeatureColumn],
    *,
    kinds: int | None = None,
    must_vary: bool = False,
) -> Trained:
    """`kinds` fixes their number, and `must_vary` that units differ."""
    work = _work(panel, alike)
    room = _MOST_CELLS / (panel.n_units * alike.base[0].size)
    share = _SAMPLE_WORK * (4 if any(each.varies for each in columns) else 1) / work
    share = min(max(share, _FEWEST_SAMPLED / panel.n_units), room)
    sample = panel.take(panel.sample(share))
    if not alike.emissions.size:
        alike = with_small_groups_pooled(panel, alike)
    if len(outlying := outlying_periods(sample, alike)):
        panel, alike = without_periods(panel, alike, outlying)
        sample = panel.take(panel.sample(share))
    training = _start(log, panel, sample, alike, worth, columns)

    gain = 0.0
    if sample.n_units > 2:
        plain, varied = training.fit.maximised(), with_differences(training.with_covariates())
        gain = varied.merit() - plain.merit()
        must_vary |= gain > max(np.log(sample.n_units / _MANY_UNITS), _DOUBTFUL) or any(
            each.separates < INSEPARABLE for each in training.choosings
        )
        training.fit = varied if must_vary else plain
    _settle(training, kinds)
    if share >= min(room, 1):
        return Trained(training, training, gain, outlying)

    whole = training.moved_to(panel.take(panel.sample(room)))
    passes = int(_REFINING_WORK / (work * min(room, 1)) / max(training.fit.form.n_kinds / 2, 1))
    for _ in range(_ROUNDS - 1 if columns or passes > 15 else 0):
        if passes > 15:
            whole.learn_selection()
        is_settled = whole.learn_lasting() < _SETTLED * max(len(columns), 1)
        if passes > 2:
            whole.fit = whole.fit.maximised(passes // 3)
        if is_settled:
            break
    return Trained(training, whole, gain, outlying)


def _is_long(panel: Panel) -> bool:
    return bool(panel.is_step.sum() + len(panel.stretches) >= _FEWEST_MOVES * panel.n_units)


def _work(panel: Panel, alike: Population) -> float:
    _, states, actions, cells = alike.base.shape
    steps, (first, last) = np.count_nonzero(panel.is_step), panel.stretches.T
    legs = (panel.period[last] - panel.period[first]).sum()
    rows = max(min(steps, panel.n_units * states), 1)
    return float(rows * actions * cells + steps + legs * states * cells)


def _start(
    log: Log,
    panel: Panel,
    sample: Panel,
    alike: Population,
    worth: Floats,
    columns: Sequence[FeatureColumn],
) -> Training:
    seen = worth[sample.state[sample.state >= 0]]
    worth = (worth - seen.mean()) / (seen.std() or 1) if len(seen) else 0 * worth
    labels = log.groups.names if log.groups else ("all",)
    covariates = Covariates(panel, sample, columns, labels, worth, planned_period(log)[0])
    channels, times, varying = len(alike.channels), covariates.times, covariates.varying
    partners = covariates.lasting
    return Training(
        sample,
        covariates,
        alike,
        learn_choosing(sample, alike),
        Regression(covariates.binned, covariates.lasting, channels),
        Regression(covariates.binned, [*times, *varying], channels, partners, times),
    )


def _settle(training: Training, kinds: int | None) -> None:
    """Take each part in turn, from the plainest to the most flexible, and then until none moves.

    A flexible part that came first would keep some of what a plain one explains.
    """
    has_time = not training.alike.emissions.size
    if training.learn_selection() > _SETTLED:
        training.fit = training.fit.maximised()
        training.learn_selection()
    if has_time:
        training.learn_drifting()
    training.fit = training.fit.maximised()
    if training.fit.population.varies:
        training.fit = with_detail(training.fit, kinds or (None if _is_long(training.panel) else 1))
    _iterate(training)
    if has_time:
        training.drifting.partners = [STATE, *training.drifting.partners]
        if training.learn_drifting() > _SETTLED:
            training.fit = training.fit.maximised()
            _iterate(training)


def _iterate(training: Training) -> None:
    for _ in range(_ROUNDS):
        gain = training.learn_selection() + training.learn_lasting()
        if training.drifting.terms():
            gain += training.learn_drifting()
        training.fit = training.fit.maximised()
        if gain < _SETTLED:
            break
