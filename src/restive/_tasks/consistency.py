"""Checking that a model's parts belong together, as one built or edited by hand may not."""

import numpy as np

from restive._model.arms import Arms
from restive._model.beliefs import checked_beliefs
from restive._model.checks import check_type
from restive._model.errors import InputError
from restive._tasks.model import MODEL_ARRAYS, Model, Units


def check_consistent(model: Model) -> None:
    arms, units = model.arms, model.units
    check_type("model.arms", arms, Arms, "Build it with restive.Arms.")
    for name, axes in MODEL_ARRAYS.items():
        array = getattr(model, name)
        if array is not None and array.shape != arms.transitions.shape[:axes]:
            raise InputError(
                f"model.{name} has shape {array.shape}, but the transitions have shape "
                f"{arms.transitions.shape}. Give the {name} of these arms, or None."
            )
    if model.population is not None and not model.population.suits(arms.transitions):
        raise InputError("model.population is not that of these arms. Give their own, or None.")
    if units is None:
        return
    for name in (
        "ids",
        "last_state",
        "periods_since_seen",
        "last_seen",
        "eligible",
        "waited",
        "acted_before",
        "group",
    ):
        if getattr(units, name) is not None and getattr(units, name).shape != (arms.n_arms,):
            raise InputError(
                f"model.units.{name} has shape {getattr(units, name).shape}, but there are "
                f"{arms.n_arms} arms. Give the arms a type_of with one entry for each unit."
            )
    if not _groups_agree(model, units):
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


def _groups_agree(model: Model, units: Units) -> bool:
    if units.group is None:
        return model.group_of_type is None
    count = min(len(units.group_labels or ()), model.arms.n_types)
    if model.group_of_type is not None and (
        units.group_labels != model.group_labels
        or (model.group_of_type[model.arms.type_of] != units.group).any()
    ):
        return False
    return bool(units.group.min() >= 0 and units.group.max() < count)
