"""Upgrading archives of earlier formats. Nothing else knows what those looked like."""

import re
from dataclasses import replace

import numpy as np

from restive._fitted.mixed.checks import MOST_STEPS
from restive._fitted.model import Model, check_storable
from restive._runtime.limits import MOST_CLUSTERS, MOST_FITTED_ACTIONS, MOST_FITTED_STATES
from restive._storage.archive import VERSION, Archive

_UNIT_LABEL = re.compile(r"(.*?): unit .*", re.DOTALL)
_CLUSTER_LABEL = re.compile(r"(.*): cluster ([1-9][0-9]{0,8})", re.DOTALL)


def upgraded(archive: Archive) -> Archive:
    """The archive in the present format, one version at a time."""
    archive = replace(archive, arrays=dict(archive.arrays), details=dict(archive.details))
    while archive.version < VERSION:
        _UPGRADES[archive.version](archive)
        archive.version += 1
    return archive


def completed(model: Model, version: int) -> Model:
    """Format 1 had no mixed model, so one is fitted to its counts. The arms stay as they were."""
    arms, counts, weights = model.arms, model.counts, model.weights
    if version > 1 or arms.is_hidden or counts is None or weights is None:
        return model
    if arms.n_actions > MOST_FITTED_ACTIONS or arms.n_states > MOST_FITTED_STATES:
        return model  # no fit made it
    from restive._estimation.hierarchy.counted import from_counts

    counts = counts.astype(float) + (0 if model.gap_counts is None else model.gap_counts)
    if max(counts.sum(), weights.max()) > MOST_STEPS:
        raise ValueError("no log has so many steps")
    model = replace(model, mixed=from_counts(arms, counts, weights))
    check_storable(model)
    return model


def _from_version_1(archive: Archive) -> None:
    archive.arrays = {n: a for n, a in archive.arrays.items() if not n.startswith("population_")}
    _add_hierarchy(archive)


def _add_hierarchy(archive: Archive) -> None:
    """In format 1 a model had the hierarchy's arrays, and other arms had only their labels."""
    if archive.kind != "model":
        _read_hierarchy_from_labels(archive)
    if (homes := archive.arrays.get("group_of_type")) is not None:
        groups = homes.astype(np.int64, casting="safe").max().item() + 1
        labels = archive.details.setdefault("type_labels", [*map(str, range(len(homes)))])
        archive.details["hierarchy"] = {"group_labels": labels[:groups]}


def _read_hierarchy_from_labels(archive: Archive) -> None:
    """A fit named its groups, and then "north: unit A17" or "north: cluster 2" within them."""
    labels = archive.details.get("type_labels") or []
    places = {label: place for place, label in enumerate(labels)}
    for pattern in (_CLUSTER_LABEL, _UNIT_LABEL):
        matches = [pattern.fullmatch(label) for label in labels]
        within = {at: found for at, found in enumerate(matches) if found and found[1] in places}
        groups = len(labels) - len(within)
        homes = [places[found[1]] for found in within.values()]
        if not within or min(within) < groups or max(homes) >= groups:
            continue
        if pattern is _CLUSTER_LABEL:
            clusters = [int(found[2]) for found in within.values()]
            if max(clusters) > MOST_CLUSTERS:
                continue
            archive.arrays["cluster_of_type"] = np.array([0] * groups + clusters)
        archive.arrays["group_of_type"] = np.array([*range(groups), *homes])
        return


# From each version to the next.
_UPGRADES = {1: _from_version_1}
