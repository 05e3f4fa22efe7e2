"""Arms as part of a saved file."""

from typing import Any

from restive._core.arms import Arms
from restive._core.hierarchy import Hierarchy, PackedIds
from restive._core.merging import arms_from_padded
from restive._storage.archive import Archive

_LABELS = ("state_labels", "action_labels", "type_labels", "symbol_labels")


def arms_archive(arms: Arms, kind: str) -> Archive:
    names = ("transitions", "rewards", "sizes", "type_of")
    archive = Archive(kind, {name: getattr(arms, name) for name in names})
    if arms.is_hidden:
        archive.arrays["emissions"] = arms.emissions
        archive.details["emitted_by"] = arms.emitted_by
    if arms.hierarchy is not None:
        _add_hierarchy(archive, arms.hierarchy)
    for name in _LABELS:
        if name == "type_labels" and not arms.has_type_labels:
            continue
        labels = getattr(arms, name)
        if any(label != str(number) for number, label in enumerate(labels)):
            archive.details[name] = labels
    return archive


def restore_arms(archive: Archive) -> Arms:
    transitions, rewards, sizes = (archive.arrays[n] for n in ("transitions", "rewards", "sizes"))
    options: dict[str, Any] = {name: archive.details.get(name) for name in _LABELS}
    options["type_of"] = archive.arrays["type_of"]
    options["hierarchy"] = _restore_hierarchy(archive)
    if (emissions := archive.arrays.get("emissions")) is not None:
        options["emitted_by"] = archive.details["emitted_by"]
        options["emissions"] = [e[:, :size] for e, size in zip(emissions, sizes, strict=True)]
    return arms_from_padded(transitions, rewards, sizes, **options)


def _add_hierarchy(archive: Archive, hierarchy: Hierarchy) -> None:
    archive.details["hierarchy"] = {"group_labels": hierarchy.group_labels}
    archive.arrays["group_of_type"] = hierarchy.group_of_type
    if hierarchy.cluster_of_type is not None:
        archive.arrays["cluster_of_type"] = hierarchy.cluster_of_type
    if hierarchy.unit_ids is not None:
        archive.details["hierarchy"]["unit_ids"] = hierarchy.unit_ids.text
        archive.arrays["unit_id_edges"] = hierarchy.unit_ids.edges


def _restore_hierarchy(archive: Archive) -> Hierarchy | None:
    if (about := archive.details.get("hierarchy")) is None:
        return None
    arrays = archive.arrays
    ids = PackedIds(about["unit_ids"], arrays["unit_id_edges"]) if "unit_ids" in about else None
    labels = tuple(about["group_labels"])
    return Hierarchy(labels, arrays["group_of_type"], arrays.get("cluster_of_type"), ids)
