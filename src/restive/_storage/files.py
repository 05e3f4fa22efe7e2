"""Saving and loading models, trained policies and hidden indices."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._core.checks import check_type
from restive._fitted.consistency import MODEL_ARRAYS
from restive._fitted.model import Model, check_storable
from restive._fitted.units import Units
from restive._policies.base import Policy
from restive._policies.own import is_own
from restive._runtime.errors import InputError
from restive._runtime.progress import doing
from restive._runtime.reading import HEAD_BYTES, read_file
from restive._runtime.wording import quoted
from restive._runtime.writing import write_whole
from restive._storage.archive import Archive, damaged, is_archive, pack, unpack
from restive._storage.arms_files import arms_archive, restore_arms
from restive._storage.migrations import completed, upgraded
from restive._storage.mixed_files import add_mixed, restore_mixed
from restive._storage.model_json import parse_model

if TYPE_CHECKING:
    from restive._solvers.pomdp.hidden_index import HiddenIndex

Saved: TypeAlias = "Model | Arms | Policy | HiddenIndex"

_UNIT_ARRAYS = ("last_state", "periods_since_seen", "actions_since_seen")
_OPTIONAL_UNIT_ARRAYS = ("beliefs", "eligible", "waited", "acted_before", "group", "has_left")
_UNIT_TEXTS = ("ids", "last_seen")
_MISFITS = (
    *(LookupError, TypeError, ValueError, AttributeError, ArithmeticError),
    pl.exceptions.PolarsError,
)
_BEFORE_JSON = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"  # byte-order marks and space, in any UTF


def save(model: Saved, path: str | os.PathLike[str]) -> None:
    """Write a model, bare arms, a trained policy or a hidden index to one file for `load`.

    An existing file is replaced in one step, so a failure leaves it whole.
    """
    content = encode(model)
    write_whole(checked_path(path), content)


@doing("Reading the model")
def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, or a model typed by hand as JSON. No code in the file is run.

    Returns the kind of object that was saved, and a `Model` for JSON.
    """
    name = checked_path(path)
    return decode(read_file(name, name, lambda head: _check_head(head, name)), name)


@doing("Saving the model")
def encode(model: Saved) -> bytes:
    """The content of the file that `save` writes."""
    if isinstance(model, Arms):
        return pack(arms_archive(model, "arms"))
    if isinstance(model, Policy):
        return pack(_policy_archive(model))
    if not isinstance(model, Model):
        from restive._solvers.pomdp.hidden_index import HiddenIndex
        from restive._storage.index_files import index_archive

        if isinstance(model, HiddenIndex):
            return pack(index_archive(model))
    check_type("model", model, Model, "Call save(model, path) with a Model, Arms or a policy.")
    return pack(_model_archive(model))


def decode(content: bytes, name: str) -> Saved:
    """Like `load`, for the content of the file called `name`."""
    _check_head(content, name)
    if is_archive(content):
        return _restore(unpack(content, name), name)
    return parse_model(content, name)


def _check_head(head: bytes, name: str) -> None:
    if not (is_archive(head) or _is_json(head, name)):
        raise InputError(
            f"{name} is not a restive model, or its start is damaged. Give a file written by "
            "`restive fit` or restive.save, or a model typed as JSON. A log has to be fitted first."
        )


def is_model(head: bytes, name: str) -> bool:
    """Whether the file called `name`, which starts with `head`, is meant as a model, not a log."""
    return is_archive(head) or _is_json(head, name) or name.lower().endswith(".restive")


def _is_json(head: bytes, name: str) -> bool:
    return name.lower().endswith(".json") or head[:HEAD_BYTES].lstrip(_BEFORE_JSON).startswith(b"{")


def checked_path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be text or a Path, not {type(path).__name__}. Name a file.")
    return os.fsdecode(path)


def _model_archive(model: Model) -> Archive:
    check_storable(model)
    archive = arms_archive(model.arms, "model")
    archive.details["notes"] = model.notes
    if model.converged is not None:
        archive.details["converged"] = model.converged
    if model.log_likelihood is not None:
        archive.details["log_likelihood"] = model.log_likelihood
    fitted = {name: getattr(model, name) for name in MODEL_ARRAYS}
    archive.arrays |= {name: array for name, array in fitted.items() if array is not None}
    if model.mixed is not None:
        add_mixed(archive, model.mixed)
    if (units := model.units) is not None:
        archive.arrays |= {name: getattr(units, name) for name in _UNIT_ARRAYS}
        optional = {name: getattr(units, name) for name in _OPTIONAL_UNIT_ARRAYS}
        archive.arrays |= {name: array for name, array in optional.items() if array is not None}
        texts = {name: getattr(units, name).to_list() for name in _UNIT_TEXTS}
        archive.details["units"] = texts | {"period": units.period}
        if units.group_labels is not None:
            archive.details["units"]["group_labels"] = units.group_labels
    return archive


def _policy_archive(policy: Policy) -> Archive:
    if is_own(policy) or policy.runs_user_code:
        raise InputError("A policy of your own cannot be saved in this format. Use pickle for it.")
    if policy.name != "attention":
        raise InputError(
            f"The policy {quoted(policy.name)} has no training to keep. Save the model, and make "
            "the policy again by name."
        )
    from restive._storage.policy_files import policy_archive

    return policy_archive(cast(Any, policy))


def _restore(archive: Archive, name: str) -> Saved:
    restorers: dict[str, Callable[[Archive], Saved]] = {
        "arms": restore_arms,
        "model": _restore_model,
    }
    if archive.kind == "hidden-index":
        from restive._storage.index_files import restore_index

        restorers["hidden-index"] = restore_index
    if archive.kind == "policy":
        from restive._storage.policy_files import restore_policy

        restorers["policy"] = restore_policy
    if archive.kind == "training":
        raise InputError(f"{name} is an unfinished training run. Train again to finish it.")
    if archive.kind not in restorers:
        raise InputError(
            f"{name} holds a {archive.kind!r}, which this release does not know. "
            "Upgrade restive to open it."
        )
    try:
        found = restorers[archive.kind](upgraded(archive))
        return completed(found, archive.version) if isinstance(found, Model) else found
    except _MISFITS as error:
        whole = {"policy": "policy", "hidden-index": "hidden index"}.get(archive.kind, "model")
        raise damaged(name, f"its parts do not make a {whole}") from error


def _restore_model(archive: Archive) -> Model:
    units = None
    if (texts := archive.details.get("units")) is not None:
        ids, last_seen = (pl.Series(texts[name], dtype=pl.String) for name in _UNIT_TEXTS)
        state, since, actions = (
            archive.arrays[name].astype(np.int64, casting="safe") for name in _UNIT_ARRAYS
        )
        optional: dict[str, Any] = {
            name: archive.arrays.get(name) for name in _OPTIONAL_UNIT_ARRAYS
        }
        if "group_labels" in texts:
            optional["group_labels"] = tuple(texts["group_labels"])
        units = Units(ids, state, since, last_seen, actions, texts["period"], **optional)
    notes = tuple(map(str, archive.details["notes"]))
    outcome: dict[str, Any] = {n: archive.details.get(n) for n in ("converged", "log_likelihood")}
    outcome |= {name: archive.arrays.get(name) for name in MODEL_ARRAYS}
    model = Model(
        restore_arms(archive), units, notes=notes, mixed=restore_mixed(archive), **outcome
    )
    check_storable(model)
    return model
