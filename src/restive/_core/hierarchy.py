"""Which group each type belongs to, where units or clusters have types of their own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from restive._runtime.arrays import Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_CLUSTERS


class PackedIds(NamedTuple):
    """Ids end to end in one string. Id i is `text[edges[i] : edges[i + 1]]`."""

    text: str
    edges: Ints

    def at(self, position: int) -> str:
        return self.text[self.edges[position] : self.edges[position + 1]]


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy:
    """How K types are arranged: first the G groups, then single units or clusters within them.

    Attributes:
        group_labels: G names.
        group_of_type: [K], each type's group.
        cluster_of_type: [K], from 1, and 0 for a whole group. None if the other types are units.
        unit_ids: Those of the K - G units, packed into one string. Only their labels use them.
    """

    group_labels: tuple[str, ...]
    group_of_type: Ints
    cluster_of_type: Ints | None = None
    unit_ids: PackedIds | None = None

    def __post_init__(self) -> None:
        if not (self._has_groups_first() and self._has_whole_clusters() and self._names_units()):
            raise InputError("The hierarchy's parts do not fit each other. Use that of a fit.")
        frozen(self.group_of_type)
        if self.cluster_of_type is not None:
            frozen(self.cluster_of_type)

    @property
    def kind(self) -> Literal["units", "clusters"]:
        """What the types after the groups stand for."""
        return "units" if self.cluster_of_type is None else "clusters"

    @cached_property
    def type_labels(self) -> tuple[str, ...]:
        """K names, for display only. They are made when first asked for."""
        return tuple(map(self._type_label, range(len(self.group_of_type))))

    def _type_label(self, arm_type: int) -> str:
        group = self.group_labels[int(self.group_of_type[arm_type])]
        if (position := arm_type - len(self.group_labels)) < 0:
            return group
        if self.cluster_of_type is not None:
            return f"{group}: cluster {self.cluster_of_type[arm_type]}"
        return f"{group}: unit {position if self.unit_ids is None else self.unit_ids.at(position)}"

    def __repr__(self) -> str:
        groups = len(self.group_labels)
        return f"Hierarchy(groups={groups}, {self.kind}={len(self.group_of_type) - groups})"

    def _has_groups_first(self) -> bool:
        labels, homes = self.group_labels, self.group_of_type
        return (
            all(isinstance(label, str) for label in labels)
            and 0 < len(set(labels)) == len(labels)
            and _is_whole(homes)
            and np.array_equal(homes[: len(labels)], np.arange(len(labels)))
            and bool(0 <= homes.min() <= homes.max() < len(labels))
        )

    def _has_whole_clusters(self) -> bool:
        if (clusters := self.cluster_of_type) is None:
            return True
        is_cluster = np.arange(len(self.group_of_type)) >= len(self.group_labels)
        return (
            _is_whole(clusters)
            and np.array_equal(np.sign(clusters), is_cluster)
            and bool(0 < clusters.max() <= MOST_CLUSTERS)
        )

    def _names_units(self) -> bool:
        if self.unit_ids is None:
            return True
        text, edges = self.unit_ids
        units = len(self.group_of_type) - len(self.group_labels)
        return isinstance(text, str) and _is_whole(edges) and len(edges) == units + 1


def _is_whole(array: Ints) -> bool:
    return array.ndim == 1 and array.dtype in (np.int32, np.int64)
