"""Saving and loading models."""

import os
from pathlib import Path

import numpy as np
import polars as pl

from restive._model.arms import Arms
from restive._model.checks import check_type
from restive._model.errors import InputError
from restive._tasks.archive import Archive, damaged, is_archive, pack, unpack
from restive._tasks.consistency import check_consistent
from restive._tasks.model import Model, Units
from restive._tasks.model_json import parse_model
from restive._tasks.writing import write_whole

_LABELS = ("state_labels", "action_labels", "type_labels")
_UNIT_ARRAYS = ("last_state", "periods_since_seen", "actions_since_seen")
_UNIT_TEXTS = ("ids", "last_seen")
_BEFORE_JSON = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"  # byte-order marks and space, in any UTF


def save(model: Model | Arms, path: str | os.PathLike[str]) -> None:
    """Write a model, or bare arms, to one file that `load` gives back exactly.

    An existing file is replaced in one step, so a failure leaves it whole.
    """
    content = encode(model)
    write_whole(_checked_path(path), content)


def load(path: str | os.PathLike[str]) -> Model | Arms:
    """Read what `save` wrote, or a model typed by hand as JSON. No code in the file is run.

    Returns `Arms` for a file saved from bare arms, and otherwise a `Model`.
    """
    name = _checked_path(path)
    try:
        content = Path(name).read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"{name} cannot be read: {cause}. Check the path.") from None
    return decode(content, name)


def encode(model: Model | Arms) -> bytes:
    """The content of the file that `save` writes."""
    if isinstance(model, Arms):
        return pack(_arms_archive(model))
    check_type("model", model, Model, "Call save(model, path) with a Model or Arms.")
    return pack(_model_archive(model))


def decode(content: bytes, name: str) -> Model | Arms:
    """Like `load`, for the content of the file called `name`."""
    if is_archive(content):
        return _restore(unpack(content, name), name)
    if _is_json(content, name):
        return parse_model(content, name)
    raise InputError(
        f"{name} is not a restive model, or its start is damaged. Give a file written by "
        "`restive fit` or restive.save, or a model typed as JSON. A log has to be fitted first."
    )


def is_model(head: bytes, name: str) -> bool:
    """Whether the file called `name`, which starts with `head`, is meant as a model, not a log."""
    return is_archive(head) or _is_json(head, name) or name.lower().endswith(".restive")


def _is_json(head: bytes, name: str) -> bool:
    return name.lower().endswith(".json") or head.lstrip(_BEFORE_JSON).startswith(b"{")


def _checked_path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be text or a Path, not {type(path).__name__}. Name a file.")
    return os.fsdecode(path)


def _arms_archive(arms: Arms) -> Archive:
    names = ("transitions", "rewards", "sizes", "type_of")
    archive = Archive("arms", {name: getattr(arms, name) for name in names})
    for name in _LABELS:
        labels = getattr(arms, name)
        if any(label != str(number) for number, label in enumerate(labels)):
            archive.details[name] = labels
    return archive


def _model_archive(model: Model) -> Archive:
    check_consistent(model)
    archive = _arms_archive(model.arms)
    archive.kind = "model"
    archive.details["notes"] = model.notes
    if model.counts is not None:
        archive.arrays["counts"] = model.counts
    if (units := model.units) is not None:
        archive.arrays |= {name: getattr(units, name) for name in _UNIT_ARRAYS}
        texts = {name: getattr(units, name).to_list() for name in _UNIT_TEXTS}
        archive.details["units"] = texts | {"period": units.period}
    return archive


def _restore(archive: Archive, name: str) -> Model | Arms:
    if archive.kind not in ("arms", "model"):
        raise InputError(
            f"{name} holds a {archive.kind!r}, which this release does not know. "
            "Upgrade restive to open it."
        )
    try:
        return _restore_arms(archive) if archive.kind == "arms" else _restore_model(archive)
    except (LookupError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        raise damaged(name, "its parts do not make a model") from error


def _restore_arms(archive: Archive) -> Arms:
    transitions, rewards, sizes = (archive.arrays[n] for n in ("transitions", "rewards", "sizes"))
    options = {name: archive.details.get(name) for name in _LABELS}
    options["type_of"] = archive.arrays["type_of"]
    if (sizes == transitions.shape[-1]).all():
        return Arms(transitions, rewards, **options)
    return Arms(
        [moves[:, :size, :size] for moves, size in zip(transitions, sizes, strict=True)],
        [gains[:, :size] for gains, size in zip(rewards, sizes, strict=True)],
        **options,
    )


def _restore_model(archive: Archive) -> Model:
    units = None
    if (texts := archive.details.get("units")) is not None:
        ids, last_seen = (pl.Series(texts[name], dtype=pl.String) for name in _UNIT_TEXTS)
        state, since, actions = (
            archive.arrays[name].astype(np.int64, casting="safe") for name in _UNIT_ARRAYS
        )
        units = Units(ids, state, since, last_seen, actions, texts["period"])
    notes = tuple(map(str, archive.details["notes"]))
    model = Model(_restore_arms(archive), units, archive.arrays.get("counts"), notes)
    check_consistent(model)
    return model
