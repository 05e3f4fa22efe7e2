"""Types for single units or for clusters of them, where they differ from their groups."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from restive._data.log import Log
from restive._estimation.hierarchy.pooling import CLUSTERS, STRENGTHS, Pooling, choose_pooling
from restive._estimation.hierarchy.samples import UnitSteps
from restive._estimation.hierarchy.variances import Peak, Predictor, odds_of_responses
from restive._estimation.markov.steps import Steps
from restive._estimation.markov.transitions import ShrunkRows
from restive._fitted.mixture import (
    PRIOR_STEPS,
    Histories,
    Mixture,
    climb,
    fit_mixture,
    weigh,
)
from restive._fitted.population import Population
from restive._fitted.random_effects import VARIANCES, by_row, lasting_worth
from restive._runtime.arrays import Floats, Ints, normalised
from restive._runtime.pieces import in_pieces
from restive._runtime.wording import counted

Clusters = int | Literal["auto"] | None

_TRIAL_UNITS, _SAMPLE_UNITS, _SAMPLE_CELLS, _FINAL_ITERATIONS = 2_500, 10_000, 2_000_000, 10
_MOST_PROBABILITIES = 20_000_000
# Past these, a unit sees too little of its rows, or a group of its units, to search unasked.
_MOST_UNASKED_STATES, _MOST_UNASKED_ACTIONS, _MOST_UNASKED_PROBABILITIES = 12, 8, 20_000
# Logs of Bayes factors. Real units are seldom alike, and a model for each does little harm if they
# are. So in a programme of any size, it is their being alike that needs the evidence.
_CLEAR, _DOUBTFUL, _FEWEST_UNITS = 3.0, -1.0, 50
# A gain in log-likelihood that no luck gives.
_CERTAIN = 20.0


class Differences(NamedTuple):
    """T types beyond the groups' own.

    Attributes:
        units, type_of: [M], the units that have one of these types, and which.
        groups: [T], the group of each type.
        clusters: [T], each type's cluster, from 1. None if each type is one of the `units`.
        transitions, counts, weights, population: As in a model.
    """

    units: Ints
    type_of: Ints
    groups: Ints
    clusters: Ints | None
    transitions: Floats
    counts: Floats
    weights: Floats
    population: Population


def find_differences(
    log: Log,
    steps: Steps,
    estimate: ShrunkRows,
    rewards: Floats,
    group_of: Ints,
    options: tuple[str, Clusters],
) -> tuple[Differences | None, list[str]]:
    """None if every unit keeps its group's model; and notes."""
    pooling, clusters = options
    by_unit = pooling == "units" or (pooling == "auto" and clusters is None)
    if not by_unit and clusters in (None, 1):
        return None, []
    is_asked, groups = pooling == "units" or clusters is not None, estimate.transitions
    # Where no row has two outcomes, nothing can tell one unit from another.
    if not is_asked and (np.count_nonzero(steps.counts, axis=-1) <= 1).all():
        return None, []
    made = UnitSteps(log, steps.at_home(group_of, groups) if by_unit else steps)
    if obstacle := _obstacle(steps, len(made.units), by_unit=by_unit, is_asked=is_asked):
        is_news = is_asked or len(made.units) > 1
        return None, [f"Units share their group's model, since {obstacle}"] * is_news

    homes = group_of[made.units]
    search = _Search(made, groups, lasting_worth(groups, rewards), homes)
    if by_unit:
        found, notes = search.by_unit(estimate.weights, clusters, is_asked=is_asked)
    else:
        found, notes = _by_cluster(made, groups, homes, clusters, search.smooth()[0])
    if found is not None:
        # An action that was given no effect in a group must not gain one from a unit's idle steps.
        no_effect = (groups == groups[:, :1]).all(axis=-1)[found.groups, ..., None]
        np.copyto(found.transitions, found.transitions[:, :1].copy(), where=no_effect)
    return found, notes


def _obstacle(steps: Steps, units: int, *, by_unit: bool, is_asked: bool) -> str | None:
    if units < 2:
        where = " in their present group" * (len(steps.counts) > 1)
        return f"fewer than two of them were seen in two periods in a row{where}."
    if by_unit and units * steps.counts[0].size > _MOST_PROBABILITIES:
        return f"a model for each would take more than {_MOST_PROBABILITIES:,} probabilities."
    gaps = steps.gaps.weights.sum() if steps.gaps else 0
    causes = {
        f"more than {_MOST_UNASKED_STATES} states": steps.counts.shape[-1] > _MOST_UNASKED_STATES,
        f"more than {_MOST_UNASKED_ACTIONS} actions": len(steps.counts[0]) > _MOST_UNASKED_ACTIONS,
        "so many groups": steps.counts.size > _MOST_UNASKED_PROBABILITIES,
        # Units are told apart by their single steps, which would then be a small and odd sample.
        "more gaps than single steps": gaps > len(steps.cells),
    }
    cause = next((cause for cause, holds in causes.items() if holds), None)
    if is_asked or cause is None:
        return None
    return f'the log has {cause}. The pooling option "units" gives each its own all the same.'


class _Search:
    """Finds the population that best predicts a unit's steps from its earlier ones."""

    def __init__(self, made: UnitSteps, groups: Floats, worth: Floats, homes: Ints) -> None:
        self._made, self._groups, self._worth, self._homes = made, groups, worth, homes
        self._cases = made.cases()
        self._predictor = Predictor(self._cases, groups, worth)
        self._sample = made.counts(min(_SAMPLE_UNITS, _SAMPLE_CELLS // groups[0].size + 2))

    def by_unit(
        self, support: Floats, clusters: Clusters, *, is_asked: bool
    ) -> tuple[Differences | None, list[str]]:
        pooled = self._cases.log_chance(self._groups)
        population, peak = self.smooth()
        if clusters != 1 and (isinstance(clusters, int) or peak.height > pooled + _CERTAIN):
            population, peak = self._clustered(clusters, population, peak)
        odds = max(peak.log_evidence(), peak.height - _CERTAIN) - pooled
        if odds < (_DOUBTFUL if len(self._homes) >= _FEWEST_UNITS else _CLEAR) and not is_asked:
            return None, []
        found = self._units(population, support)
        return found, [_unit_note(found, population, peak.height - pooled, odds > _CLEAR)]

    def smooth(self) -> tuple[Population, Peak]:
        """The best population that has no clusters."""
        one = Mixture(np.ones_like(self._groups[:1]), np.ones(1))
        population = Population.of(one, self._sample.sum(axis=0)[None], np.inf)
        population = self._centred(population.with_variances(self._predictor.rough(population)))
        peak = self._predictor.climb(population, 3)
        draws, population = peak.draws(), self._centred(population.with_variances(peak.top()))
        odds = np.array([odds_of_responses(draws)])
        return replace(population, variances=draws, response_odds=odds), peak

    def _centred(self, population: Population) -> Population:
        """A group's row leans toward the units that linger in its state, so it is not their mean.

        What the sample would ask for without any scatter is its own noise, and is taken off.
        """
        homes, groups = self._homes[: len(self._sample)], self._groups
        plain = replace(population, tilts=np.ones_like(population.tilts))
        plain = plain.with_variances(0 * population.variances)
        pulls, steps = plain.scatter(groups, self._worth).recentring(homes, self._sample)
        noise = pulls / (steps + PRIOR_STEPS)
        for _ in range(2):
            pulls, steps = population.scatter(groups, self._worth).recentring(homes, self._sample)
            change = np.clip(pulls / (steps + PRIOR_STEPS) - noise, -0.5, 0.5)
            population = replace(population, tilts=population.tilts * (1 + change))
        return population

    def _clustered(
        self, clusters: Clusters, smooth: Population, smooth_peak: Peak
    ) -> tuple[Population, Peak]:
        """Clusters are fitted to these very cases, so unless asked for they pay for each number."""
        groups, is_asked = self._groups, isinstance(clusters, int)
        few = self._made.histories(_TRIAL_UNITS)
        counts = (clusters,) if isinstance(clusters, int) else CLUSTERS[1:]
        chosen = choose_pooling(few, groups, counts, STRENGTHS)
        mixture = fit_mixture(few, np.arange(len(few.edges) - 1), groups, chosen.clusters)
        alone = np.eye(VARIANCES)[1] / (chosen.strength + 1)
        population = Population.of(mixture, 0 * mixture.tilts, chosen.strength).with_variances(
            alone
        )
        numbers = (chosen.clusters - 1) * (groups[0].size - groups[0, ..., 0].size + 1)
        if not is_asked and self._predictor.lead(population, smooth) < numbers:
            return smooth, smooth_peak
        sample, homes = self._sample, self._homes[: len(self._sample)]
        histories, everyone = Histories.of_counts(homes, sample), np.arange(len(sample))
        mixture, _ = climb(histories, everyone, groups, mixture, 2 * _FINAL_ITERATIONS)
        population = replace(population, tilts=mixture.tilts, shares=mixture.shares)
        shares = population.memberships(groups, homes, sample)
        population = replace(population, steps=np.einsum("bc,bast->cast", shares, sample))
        peak = self._predictor.climb(population, 3)
        return replace(population, variances=peak.draws(), response_odds=smooth.response_odds), peak

    def _units(self, population: Population, support: Floats) -> Differences:
        """Each unit's mean rows, and the weights of the Dirichlets that are as widely spread."""
        groups, homes, counts = self._groups, self._homes, self._made.counts()
        scatter, shares = population.scatter(groups, self._worth), population.shares
        rows, doubts = scatter.rows(homes, counts)
        if len(shares) > 1:
            mean, squares = 0 * rows, 0 * rows
            for cluster, share in enumerate(population.memberships(groups, homes, counts).T):
                if cluster:
                    rows, doubts = scatter.rows(homes + cluster * len(groups), counts)
                mean += share[:, None, None, None] * rows
                squares += share[:, None, None, None] * rows * (rows + doubts * (1 - rows))
            rows, doubts = mean, (squares - mean**2) / np.maximum(mean * (1 - mean), 1e-9)
        parts = in_pieces(
            lambda some: by_row(rows[some], doubts[some]),
            len(rows),
            length=1024,
            work_each=rows[0].size * 3,
        )
        spreads = np.concatenate(parts) + 1 / (support[homes] + 1)
        weights = 1 / np.clip(spreads, 1e-12, 0.99) - 1
        units, each = self._made.units, np.arange(len(homes))
        return Differences(units, each, homes, None, rows, counts, weights, population)


def _unit_note(found: Differences, population: Population, gain: float, is_clear: bool) -> str:
    toward = "its group's"
    if len(population.shares) > 1:
        toward = f"the likeliest of {len(population.shares)} variants of its group's"
    return (
        f"Each of {len(found.units):,} units has its own model, shrunk toward {toward}. "
        + _verdict("steps", gain, is_clear)
    )


def _verdict(held_out: str, gain: float, is_clear: bool) -> str:
    return (
        f"That predicts held-out {held_out} {'clearly' if is_clear else 'not clearly'} better "
        f"than their group's model (log-likelihood {gain:+z,.0f})."
    )


def _by_cluster(
    made: UnitSteps, groups: Floats, homes: Ints, clusters: Clusters, population: Population
) -> tuple[Differences | None, list[str]]:
    """Each unit joins its likeliest cluster, whose rows allow for those that are misplaced."""
    sample = made.histories(_SAMPLE_UNITS)
    counts = (clusters,) if isinstance(clusters, int) else CLUSTERS
    chosen = choose_pooling(sample, groups, counts, (np.inf,))
    if not chosen.is_clear and not isinstance(clusters, int):
        return None, ["No clusters were found that predict held-out units better."]
    mixture = fit_mixture(sample, np.arange(len(sample.edges) - 1), groups, chosen.clusters)
    histories, everyone = sample, np.arange(len(homes))
    if len(homes) > _SAMPLE_UNITS:
        histories = made.histories()
        mixture, _ = climb(histories, everyone, groups, mixture, _FINAL_ITERATIONS)
    rows = mixture.rows(groups)
    shares = weigh(histories, everyone, rows, mixture.shares).shares
    likeliest = shares.argmax(axis=1)
    by_size = np.argsort(-np.bincount(likeliest, minlength=len(rows)), kind="stable")
    pairs = homes * len(rows) + np.argsort(by_size)[likeliest]
    distinct, type_of = np.unique(pairs, return_inverse=True)
    group_of, cluster_of = np.divmod(distinct, len(rows))
    mixes = normalised(np.stack([np.bincount(type_of, share) for share in shares.T], axis=1))
    moves = np.einsum("kc,ckast->kast", mixes, rows[:, group_of])
    steps = made.counts_by(type_of)
    weights = steps.sum(axis=-1) + PRIOR_STEPS
    found = Differences(
        made.units, type_of, group_of, cluster_of + 1, moves, steps, weights, population
    )
    return found, [_cluster_note(np.bincount(cluster_of[type_of]).tolist(), chosen)]


def _cluster_note(sizes: list[int], chosen: Pooling) -> str:
    each = ", ".join(f"{size:,}" for size in sizes)
    return f"The units were sorted into {counted(len(sizes), 'cluster')}, of {each}. " + _verdict(
        "units", chosen.gain, chosen.is_clear
    )
