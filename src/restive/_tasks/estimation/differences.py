"""Types for single units or for clusters of them, where they differ from their groups."""

from typing import Literal, NamedTuple

import numpy as np

from restive._kernels.arrays import Floats, Ints
from restive._model.wording import counted
from restive._tasks.estimation.mixture import PRIOR_STEPS, Histories, climb, fit_mixture, weigh
from restive._tasks.estimation.pooling import CLUSTERS, STRENGTHS, Pooling, choose_pooling
from restive._tasks.estimation.steps import Steps
from restive._tasks.estimation.transitions import Estimate, normalised
from restive._tasks.logs.log import Log

Clusters = int | Literal["auto"] | None

_SAMPLE_UNITS, _FINAL_ITERATIONS = 10_000, 10
_MOST_PROBABILITIES = 20_000_000
# Past these, a unit sees too little of its rows, or a group of its units, to search unasked.
_MOST_UNASKED_STATES, _MOST_UNASKED_PROBABILITIES = 12, 20_000


class Differences(NamedTuple):
    """T types beyond the groups' own.

    Attributes:
        units, type_of: [M], the units that have one of these types, and which.
        groups: [T], the group of each type.
        clusters: [T], each type's cluster, from 1. None if each type is one of the `units`.
        transitions, counts, weights: As in a model.
    """

    units: Ints
    type_of: Ints
    groups: Ints
    clusters: Ints | None
    transitions: Floats
    counts: Floats
    weights: Floats


def find_differences(
    log: Log, steps: Steps, estimate: Estimate, group_of: Ints, pooling: str, clusters: Clusters
) -> tuple[Differences | None, list[str]]:
    """None if every unit keeps its group's model; and notes."""
    by_unit = pooling == "units" or (pooling == "auto" and clusters is None)
    if not by_unit and clusters in (None, 1):
        return None, []
    is_asked, groups = pooling == "units" or clusters is not None, estimate.transitions
    units = _shuffled(log, steps)
    if obstacle := _obstacle(steps, len(units), by_unit=by_unit, is_asked=is_asked):
        is_news = is_asked or len(units) > 1
        return None, [f"Units share their group's model, since {obstacle}"] * is_news

    sample = _histories(log, steps, units[:_SAMPLE_UNITS], groups)
    counts = (clusters,) if isinstance(clusters, int) else CLUSTERS
    chosen = choose_pooling(sample, groups, counts, STRENGTHS if by_unit else (np.inf,))
    if not chosen.is_clear and pooling != "units" and not isinstance(clusters, int):
        return None, ["No clusters were found that predict held-out units better."] * is_asked

    mixture = fit_mixture(sample, np.arange(len(sample.edges) - 1), groups, chosen.clusters)
    histories, members = sample, np.arange(len(units))
    if len(units) > _SAMPLE_UNITS:
        histories = _histories(log, steps, units, groups)
        if chosen.clusters > 1:
            mixture, _ = climb(histories, members, groups, mixture, _FINAL_ITERATIONS)
    rows = mixture.rows(groups)
    shares = weigh(histories, members, rows, mixture.shares, chosen.strength).shares
    if by_unit:
        homes, own = group_of[units], _counts(histories, members, groups)
        moves, weights = _posteriors(own, shares, rows, homes, estimate.weights, chosen)
        found = Differences(units, members, homes, None, moves, own, weights)
    else:
        found = _by_cluster(histories, units, group_of[units], shares, rows)
    # An action that was given no effect in a group must not gain one from a unit's idle steps.
    no_effect = (groups == groups[:, :1]).all(axis=-1)[found.groups]
    np.copyto(found.transitions, found.transitions[:, :1].copy(), where=no_effect[..., None])
    return found, [_note(found, chosen)]


def _shuffled(log: Log, steps: Steps) -> Ints:
    """The units that have a single step, in a random order that only their ids settle."""
    by_id = log.ids.arg_sort().to_numpy().astype(np.int64)
    units = by_id[np.bincount(steps.units, minlength=len(by_id))[by_id] > 0]
    return np.asarray(units[np.argsort(np.random.PCG64(0).random_raw(len(units)))])


def _obstacle(steps: Steps, units: int, *, by_unit: bool, is_asked: bool) -> str | None:
    if units < 2:
        return "fewer than two of them were seen in two periods in a row."
    if by_unit and units * steps.counts[0].size > _MOST_PROBABILITIES:
        return f"a model for each would take more than {_MOST_PROBABILITIES:,} probabilities."
    gaps = steps.gaps.weights.sum() if steps.gaps else 0
    causes = {
        f"more than {_MOST_UNASKED_STATES} states": steps.counts.shape[-1] > _MOST_UNASKED_STATES,
        "so many groups": steps.counts.size > _MOST_UNASKED_PROBABILITIES,
        # Units are told apart by their single steps, which would then be a small and odd sample.
        "more gaps than single steps": gaps > len(steps.cells),
    }
    cause = next((cause for cause, holds in causes.items() if holds), None)
    if is_asked or cause is None:
        return None
    return f'the log has {cause}. The pooling option "units" gives each its own all the same.'


def _histories(log: Log, steps: Steps, units: Ints, groups: Floats) -> Histories:
    place = np.full(len(log.ids), -1)
    place[units] = np.arange(len(units))
    owners = place[steps.units]
    return Histories.of(owners[owners >= 0], steps.cells[owners >= 0], len(units), groups)


def _counts(histories: Histories, type_of: Ints, groups: Floats) -> Floats:
    """[T,A,S,S], the steps of each type's units, in whichever group they were made."""
    size, facts = groups[0].size, histories.facts
    cells = type_of.repeat(np.diff(histories.edges)) * size + histories.cells[facts] % size
    counts = np.bincount(cells, histories.times[facts], (int(type_of.max()) + 1) * size)
    return counts.astype(np.float64, copy=False).reshape(-1, *groups.shape[1:])


def _posteriors(
    counts: Floats, shares: Floats, rows: Floats, homes: Ints, support: Floats, chosen: Pooling
) -> tuple[Floats, Floats]:
    """Each unit's mean rows, and the weights of the Dirichlets that are as widely spread."""
    totals = counts.sum(axis=-1)
    own = totals / (totals + chosen.strength)
    frequencies = counts * (own / np.maximum(totals, 1))[..., None]
    # A cluster has only its share of the group's steps, and is unsure which those are.
    of_cluster = (2 * len(rows) - 1) / support[homes]
    within = 1 / (1 + totals + 1 / (1 / chosen.likely_strength + of_cluster))
    mean, squares = np.zeros(counts.shape), np.zeros(totals.shape)
    for share, cluster in zip(shares.T, rows, strict=True):
        row = frequencies + (1 - own)[..., None] * cluster[homes]
        mean += share[:, None, None, None] * row
        squares += share[:, None, None] * np.einsum("...t,...t", row, row)
    # A Dirichlet's variances sum to (1 - |mean|^2) / (weight + 1). Clusters add their own spread.
    square = np.einsum("...t,...t", mean, mean)
    between = np.clip((squares - square) / np.maximum(1 - square, 1e-9), 0, 0.99)
    return mean, 1 / (within + (1 - within) * between) - 1


def _by_cluster(
    histories: Histories, units: Ints, homes: Ints, shares: Floats, rows: Floats
) -> Differences:
    """Each unit joins its likeliest cluster, whose rows allow for those that are misplaced."""
    likeliest = shares.argmax(axis=1)
    by_size = np.argsort(-np.bincount(likeliest, minlength=len(rows)), kind="stable")
    pairs = homes * len(rows) + np.argsort(by_size)[likeliest]
    distinct, type_of = np.unique(pairs, return_inverse=True)
    groups, clusters = np.divmod(distinct, len(rows))
    mixes = normalised(np.stack([np.bincount(type_of, share) for share in shares.T], axis=1))
    moves = np.einsum("kc,ckast->kast", mixes, rows[:, groups])
    counts = _counts(histories, type_of, rows[0])
    weights = counts.sum(axis=-1) + PRIOR_STEPS
    return Differences(units, type_of, groups, clusters + 1, moves, counts, weights)


def _note(found: Differences, chosen: Pooling) -> str:
    verdict = "clearly better" if chosen.is_clear else "not clearly better"
    test = (
        f"That predicts held-out units {verdict} than their group's model "
        f"(log-likelihood {chosen.gain:+,.0f})."
    )
    if found.clusters is not None:
        sizes = np.bincount(found.clusters[found.type_of])[1:].tolist()
        each = ", ".join(f"{size:,}" for size in sizes)
        return f"The units were sorted into {counted(len(sizes), 'cluster')}, of {each}. {test}"
    toward = "its group's"
    if chosen.clusters > 1:
        toward = f"the likeliest of {chosen.clusters} variants of its group's"
    how = "taken from" if chosen.strength == np.inf else "shrunk toward"
    worth = f", worth {chosen.strength:g} steps a row" * (chosen.strength < np.inf)
    return f"Each of {len(found.units):,} units has its own model, {how} {toward}{worth}. {test}"
