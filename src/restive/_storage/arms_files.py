"""Arms as part of a saved file."""

from typing import Any

from restive._core.arms import Arms
from restive._storage.archive import Archive

_LABELS = ("state_labels", "action_labels", "type_labels", "symbol_labels")


def arms_archive(arms: Arms, kind: str) -> Archive:
    names = ("transitions", "rewards", "sizes", "type_of")
    archive = Archive(kind, {name: getattr(arms, name) for name in names})
    if arms.is_hidden:
        archive.arrays["emissions"] = arms.emissions
        archive.details["emitted_by"] = arms.emitted_by
    for name in _LABELS:
        labels = getattr(arms, name)
        if any(label != str(number) for number, label in enumerate(labels)):
            archive.details[name] = labels
    return archive


def restore_arms(archive: Archive) -> Arms:
    transitions, rewards, sizes = (archive.arrays[n] for n in ("transitions", "rewards", "sizes"))
    options: dict[str, Any] = {name: archive.details.get(name) for name in _LABELS}
    options["type_of"] = archive.arrays["type_of"]
    if (emissions := archive.arrays.get("emissions")) is not None:
        options["emitted_by"] = archive.details["emitted_by"]
        options["emissions"] = [e[:, :size] for e, size in zip(emissions, sizes, strict=True)]
    if (sizes == transitions.shape[-1]).all():
        return Arms(transitions, rewards, **options)
    return Arms(
        [moves[:, :size, :size] for moves, size in zip(transitions, sizes, strict=True)],
        [gains[:, :size] for gains, size in zip(rewards, sizes, strict=True)],
        **options,
    )
