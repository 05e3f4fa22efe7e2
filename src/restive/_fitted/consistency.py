"""Checking that a model's parts belong together, as one built or edited by hand may not."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restive._core.arms import Arms
from restive._core.beliefs import checked_beliefs
from restive._core.checks import check_type
from restive._fitted.mixed.checks import check_mixed
from restive._fitted.mixed.model import MixedModel
from restive._fitted.units import Units
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError

# A model's optional arrays, and how many leading axes of the transitions each has.
MODEL_ARRAYS = {"counts": 4, "gap_counts": 4, "weights": 3, "reward_precisions": 3}

_WHOLE = (np.int32, np.int64)
_AMOUNTS = ((np.float64, *_WHOLE), 0, 1e100)
_COUNTS = (_WHOLE, 0, 2**62)
# The types that an array may have, and its least and greatest value.
_RANGES: dict[str, tuple[tuple[type, ...], float, float]] = {
    **dict.fromkeys(("counts", "gap_counts", "weights", "beliefs"), _AMOUNTS),
    **dict.fromkeys(("group", "waited"), _COUNTS),
    **dict.fromkeys(("periods_since_seen", "actions_since_seen"), _COUNTS),
    **dict.fromkeys(("eligible", "acted_before", "has_left"), ((np.bool_,), 0, 1)),
    "reward_precisions": ((np.float64,), 0, sys.float_info.max),
}


def check_fit(arms: Arms, arrays: Mapping[str, Floats], mixed: MixedModel | None) -> None:
    check_type("model.arms", arms, Arms, "Build it with restive.Arms.")
    for name, array in arrays.items():
        if array.shape != arms.transitions.shape[: MODEL_ARRAYS[name]]:
            raise InputError(
                f"model.{name} has shape {array.shape}, but the transitions have shape "
                f"{arms.transitions.shape}. Give the {name} of these arms, or None."
            )
    if mixed is None:
        return
    if arms.hierarchy is None and arms.n_types > mixed.n_groups:
        raise InputError(
            "model.arms do not say which of their types are units or clusters. "
            "Build them with hierarchy=model.hierarchy."
        )
    shape = len(arms.group_labels), arms.n_states, arms.n_actions
    if shape != mixed.base_weights.shape or arms.n_types > mixed.n_types:
        raise InputError("model.mixed is not that of these arms. Give their own, or None.")


def check_units(arms: Arms, units: Units, *, is_own: bool) -> None:
    """Units that are a fit's own must also be in the groups of their types."""
    for name in (
        "ids",
        "last_state",
        "periods_since_seen",
        "last_seen",
        "eligible",
        "waited",
        "acted_before",
        "group",
        "has_left",
    ):
        if getattr(units, name) is not None and getattr(units, name).shape != (arms.n_arms,):
            raise InputError(
                f"model.units.{name} has shape {getattr(units, name).shape}, but there are "
                f"{arms.n_arms} arms. Give the arms a type_of with one entry for each unit."
            )
    if not _groups_agree(arms, units, is_own=is_own):
        raise InputError(
            "model.units has groups that its types do not belong to. "
            "Use the units of the model that the arms came from."
        )
    if (units.beliefs is not None) != arms.is_hidden:
        raise InputError(
            "model.units must have beliefs if the arms' states are hidden, and only then. "
            "Use the units of the model that the arms came from."
        )
    if units.beliefs is None:
        arms.checked_states(np.where(units.last_state == -1, 0, units.last_state), "model.units")
    elif (
        checked_beliefs(arms, units.beliefs, "model.units.beliefs").shape
        != (units.beliefs.shape[-2:])
        or not np.isin(units.last_state, range(-1, arms.n_symbols)).all()
    ):
        raise InputError("model.units needs one belief for each unit, and a last symbol or -1.")
    unit, before, action = units.actions_since_seen.reshape(-1, 3).T
    impossible = (np.minimum(unit, action) < 0) | (unit >= arms.n_arms) | (action >= arms.n_actions)
    if impossible.any() or (before < 0).any() or (units.periods_since_seen < 0).any():
        raise InputError(
            "model.units has a history that these arms cannot have. "
            "Use the units of the model that the arms came from."
        )


def check_values(
    fitted: Mapping[str, Floats], units: Units | None, mixed: MixedModel | None
) -> None:
    arrays = {**fitted, **(vars(units) if units else {})}
    for name, (kinds, least, most) in _RANGES.items():
        if (array := arrays.get(name)) is not None and not _is_within(array, kinds, least, most):
            raise InputError(f"The model's {name} has impossible values. Use those of a fit.")
    if mixed is not None:
        check_mixed(mixed)
    if units is None:
        return
    texts = [*(units.group_labels or ()), *[units.period] * (units.period is not None)]
    if not all(
        isinstance(text, str) and text.encode(errors="replace").decode() == text for text in texts
    ):
        raise InputError("model.units must have text for its period and its group labels.")
    if units.ids.has_nulls() or units.ids.n_unique() < len(units.ids):
        raise InputError("model.units.ids has a blank or a repeat. Give each unit its own id.")


def _is_within(array: NDArray[Any], kinds: tuple[type, ...], least: float, most: float) -> bool:
    return array.dtype in kinds and bool(
        least <= array.min(initial=0) <= array.max(initial=0) <= most
    )


def _groups_agree(arms: Arms, units: Units, *, is_own: bool) -> bool:
    must_match = is_own and arms.hierarchy is not None
    if units.group is None:
        return not must_match
    if must_match and (
        units.group_labels != arms.group_labels or (arms.group_of != units.group).any()
    ):
        return False
    count = min(len(units.group_labels or ()), arms.n_types)
    return bool(units.group.min() >= 0 and units.group.max() < count)
