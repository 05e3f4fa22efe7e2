"""Which units get types of their own: none, clusters of them, or each."""

from dataclasses import replace
from typing import Literal

import numpy as np

from restive._estimation.hierarchy.fit import Trained
from restive._estimation.hierarchy.structure import k_means
from restive._fitted.mixed.additive import GROUP, MOMENTUM, TENURE
from restive._fitted.mixed.model import MixedModel
from restive._runtime.arrays import Floats, Ints
from restive._runtime.wording import counted

Clusters = int | Literal["auto"] | None

_MOST_PROBABILITIES = 20_000_000
# Past these, a unit sees too little of its rows, or a group of its units, to be given them unasked.
_MOST_UNASKED_STATES, _MOST_UNASKED_ACTIONS, _MOST_UNASKED_PROBABILITIES = 12, 8, 20_000
# In log-likelihood: a gain from traits that luck all but never gives.
_CLEAR, _FEWEST_UNITS = 3.0, 50


def units_differ(model: MixedModel) -> bool:
    terms = (*model.terms, *model.drifting_terms)
    is_own = (at > GROUP or TENURE <= at <= MOMENTUM for term in terms for at in term.features)
    return model.population.varies or any(is_own)


def by_unit(
    model: MixedModel, trained: Trained, units: int, *, is_asked: bool
) -> tuple[MixedModel, list[str]]:
    """A type for each of so many units, unless they are alike or too many."""
    groups, states, actions, _ = model.population.base.shape
    has_features = len(model.features) > GROUP + 1
    is_unclear = trained.gain < _CLEAR and not model.terms and not model.drifting_terms
    if not is_asked and (not units_differ(model) or (is_unclear and units < _FEWEST_UNITS)):
        return model, []
    if units * actions * states**2 > _MOST_PROBABILITIES or len(model.types) < groups + units:
        cause = f"a model for each would take more than {_MOST_PROBABILITIES:,} probabilities"
        return model, [f"Units share their group's model, since {cause}."]
    causes = {
        f"more than {_MOST_UNASKED_STATES} states": states > _MOST_UNASKED_STATES,
        f"more than {_MOST_UNASKED_ACTIONS} actions": actions > _MOST_UNASKED_ACTIONS,
        "so many groups": groups * actions * states**2 > _MOST_UNASKED_PROBABILITIES,
    }
    for cause in (cause for cause, holds in causes.items() if holds):
        if not (is_asked or has_features):
            return _shared(model, f"the log has {cause}")
    types = np.append(np.full(groups, -1), groups + np.arange(units))
    kinds, toward = model.population.n_kinds, "its group's"
    if kinds > 1:
        toward = f"the likeliest of {kinds} variants of its group's"
    if any(at > GROUP for term in (*model.terms, *model.drifting_terms) for at in term.features):
        toward = "that of units with its features"
    note = f"Each of {counted(units, 'unit')} has its own model, shrunk toward {toward}."
    doubt = " That is not clearly better than their group's model." * is_unclear
    return replace(model, types=types), [note + doubt]


def _shared(model: MixedModel, cause: str) -> tuple[MixedModel, list[str]]:
    """Units of all ages have no one present, so a model that they share is for the whole log."""
    note = f"Units share their group's model, since {cause}."
    if any(TENURE in term.features for term in model.drifting_terms):
        model = replace(model, drifting_terms=())
        note += " It cannot follow their time since enrolment, so it is an average over the log."
    return model, [f'{note} The pooling option "units" gives each its own all the same.']


def by_cluster(
    model: MixedModel, rows: Floats, clusters: int | str, units: int
) -> tuple[MixedModel, Ints | None, list[str]]:
    """Cluster the members by how their `rows` depart from their groups'. Gives each type's."""
    groups, homes = model.n_groups, model.groups[model.n_groups :]
    count = clusters if isinstance(clusters, int) else model.population.n_kinds
    if count == 1:
        return model, None, ["No clusters were found that predict held-out units better."]
    if len(homes) < units:
        return model, None, ["Units share their group's model, since they are too many to cluster."]
    departures = np.sqrt(rows[groups:]) - np.sqrt(model.type_rows(rows)[homes])
    weighted = departures * np.sqrt(model.presence.mean(axis=0))[:, None, None]
    member = k_means(weighted.reshape(len(homes), -1), count)
    by_size = np.argsort(-np.bincount(member, minlength=count), kind="stable")
    distinct, type_of = np.unique(homes * count + by_size.argsort()[member], return_inverse=True)
    cluster_of = distinct % count
    sizes = np.bincount(cluster_of[type_of])
    note = (
        f"The units were sorted into {counted(len(sizes), 'cluster')}, "
        f"of {', '.join(f'{size:,}' for size in sizes)}."
    )
    types = np.append(np.full(groups, -1), groups + type_of)
    return (
        replace(model, types=types),
        np.append(np.zeros(groups, np.int64), cluster_of + 1),
        [note],
    )
