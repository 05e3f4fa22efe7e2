"""Selection where states are hidden: the mixed model, with each unit's symbols as its paths.

Without traits, hidden states stand in for the lasting differences between units, and the low level
of those who were chosen passes for the action's effect.
"""

from dataclasses import replace

import numpy as np

from restive._data.log import Log
from restive._estimation.hierarchy.fit import train
from restive._estimation.hierarchy.panel import Panel, panel_of
from restive._estimation.hierarchy.patterns import alike_units, worth_of_states
from restive._estimation.hierarchy.priors import Parts
from restive._estimation.hierarchy.selection import learn_choosing
from restive._estimation.hmm.sequences import Parameters
from restive._estimation.markov.gaps import MOST_STEPS_PER_GAP, action_rates
from restive._fitted.mixed.inference import infer
from restive._fitted.mixed.population import Population
from restive._runtime.arrays import Floats, Ints, normalised

_LONGEST_PATH, _SAMPLED_UNITS = 256, 20_000
# EM leaves chances at the edge, from where no gradient would move them.
_SOFTENING = 0.02
NOTE = (
    "Some units were acted on far more often than others, and units differ in lasting ways. The "
    "fit allows for that, and the model is the average unit's."
)


def allowing_for_selection(
    log: Log, fitted: Parameters, steps: Floats, by_symbol: Floats
) -> Parameters | None:
    """The average unit's model, or None where no unit was favoured or units are alike.

    `steps` [G,A,S] are those expected under the `fitted` one, and `by_symbol` [G,A,Y] rewards.
    """
    initial, rows, signals = (
        (1 - _SOFTENING) * part[0] + _SOFTENING / part.shape[-1] for part in fitted
    )
    symbols = by_symbol[:, 0].mean(axis=0)
    symbols = symbols if np.ptp(symbols) else np.arange(len(symbols), dtype=float)

    def start(rows: Floats, signals: Floats) -> Population:
        worth = worth_of_states(rows, (signals @ symbols)[None, None], None)
        emissions = np.log(np.vstack([signals.T, initial.mean(axis=0)]))
        return replace(alike_units(rows, steps, worth, action_rates(log)), emissions=emissions)

    panel = panel_of(log, np.zeros(len(log.unit), bool), np.zeros((0, 2), np.int64))
    panel, plain = replace(panel, stretches=_stretches(panel)), start(rows, signals)
    sample = panel.take(panel.sample(_SAMPLED_UNITS / panel.n_units))
    if not len(panel.stretches) or not learn_choosing(sample, plain):
        return None
    # Once traits hold what lasts, states may be seen more sharply, and change more often.
    sharp = (signals / signals.sum(axis=0)) ** 4 * signals
    loose = (rows[:, :1] + 2 / rows.shape[-1]) / 3 + _SOFTENING * rows
    starts = plain, start(normalised(loose), normalised(normalised(sharp) + _SOFTENING))
    fits = (train(log, panel, each, symbols, (), kinds=1).whole.fit for each in starts)
    fit = max(fits, key=lambda each: each.log_likelihood)
    if fit.design.parts == Parts.ALIKE:
        return None

    population, evidence = fit.population, fit.cohort.evidence
    targets = np.zeros((len(evidence.groups), *evidence.drifts.shape[1:]))
    found = infer(population, fit.cohort, ["visits"], targets=targets)
    # The log shows the effect on units like those acted on. For the rest it would be a guess.
    everyone, treated = 1e-6 * population.base, 1e-6 * population.base
    for sums, visits in ((everyone, found.visits), (treated, found.visits[..., 1:])):
        np.add.at(sums, evidence.groups, found.rows[..., :-1] * visits.sum(-1)[..., None, None])
    sums = everyone[:, :, :1] * treated / treated[:, :, :1]
    moves = np.zeros(rows.shape)
    np.put_along_axis(moves, population.destinations[None, None], sums.swapaxes(1, 2), -1)
    points = population.points
    first = np.broadcast_to(points.initial, initial.shape)
    return Parameters(first[None].copy(), normalised(moves)[None], points.emissions.T[None].copy())


def _stretches(panel: Panel) -> Ints:
    """Each unit's rows in one group, cut at long gaps and into lengths that fit in the cache."""
    starts = np.append(True, np.diff(panel.period) > MOST_STEPS_PER_GAP)
    starts[panel.spells[2][:-1]] = True
    elapsed = panel.period - panel.period[starts][starts.cumsum() - 1]
    starts[1:] |= np.diff(elapsed // _LONGEST_PATH) > 0
    first = np.flatnonzero(starts)
    stretches = np.column_stack([first, np.append(first[1:], len(starts)) - 1])
    return stretches[stretches[:, 1] > first]
