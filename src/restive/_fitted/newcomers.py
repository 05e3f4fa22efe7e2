"""Types for the units on a roster, from what is now known of their features."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._core.hierarchy import Hierarchy, PackedIds
from restive._fitted.mixed.additive import GROUP, Feature
from restive._fitted.mixed.model import MixedModel
from restive._fitted.roster import Enrolment
from restive._runtime.arrays import Floats, Ints, frozen
from restive._runtime.wording import counted, listed


class Tailored(NamedTuple):
    """A model's parts, with `arrays` as in `MODEL_ARRAYS`, and all the notes on the roster."""

    arms: Arms
    mixed: MixedModel | None
    arrays: dict[str, Floats]
    notes: list[str]


def usable_features(arms: Arms, mixed: MixedModel | None) -> tuple[Feature, ...]:
    """The user's features if each unit is a type, and so the member with that number."""
    if mixed is None or arms.hierarchy is None or arms.hierarchy.kind != "units":
        return ()
    is_each = np.array_equal(mixed.types[mixed.n_groups :], np.arange(mixed.n_groups, arms.n_types))
    return mixed.own_features if is_each else ()


def with_others(mixed: MixedModel, ids: pl.Series, values: Floats) -> MixedModel:
    """Keep the `values` [n,features] of units that the log lacks, for a roster that lists them."""
    known = np.flatnonzero(~np.isnan(values).all(axis=1))
    if not len(known):
        return mixed
    bins = _binned(mixed.own_features, values[known])
    return replace(mixed, other_ids=tuple(ids.gather(known)), other_bins=bins)


def tailored(
    now: Enrolment, before: Arms, mixed: MixedModel | None, arrays: dict[str, Floats]
) -> Tailored:
    """Give a type to each unit that has features and none, and revise those whose features moved.

    `before` are the arms as they were without the roster.
    """
    if mixed is None or not (features := usable_features(before, mixed)):
        return Tailored(now.arms, mixed, arrays, now.notes)
    blanks = np.array([[feature.blank] for feature in features])
    old = _recorded_bins(now, before, mixed)
    given = _binned(features, now.features)
    bins = np.where(given == blanks, old, given)
    has_type = now.arms.type_of >= mixed.n_groups
    new = np.flatnonzero(~has_type & (bins != blanks).any(axis=0))
    revised = np.flatnonzero(has_type & (bins != old).any(axis=0))
    notes = _notes(now, features, len(new), len(revised))
    if not len(new) + len(revised):
        return Tailored(now.arms, mixed, arrays, notes)

    type_of = now.arms.type_of.copy()
    type_of[new] = before.n_types + np.arange(len(new))
    mixed = mixed.with_members(now.group[new], bins[:, new])  # which has bins of its own to write
    mixed.bins[GROUP + 1 :, type_of[revised]] = bins[:, revised]
    changed = np.append(revised, new)
    types = type_of[changed]
    rows, doubts = mixed.member_rows(types)

    transitions, rewards = (
        np.concatenate([each, each[now.group[new]]])
        for each in (before.transitions, before.rewards)
    )
    transitions[types] = mixed.transitions(rows, before.transitions[now.group[changed]])
    arrays = {
        name: np.pad(array, [(0, len(new)), *[(0, 0)] * (array.ndim - 1)])
        for name, array in arrays.items()
    }
    if "weights" in arrays:
        arrays["weights"][types] = mixed.of_members(types).type_weights(doubts)
    assert before.hierarchy is not None
    arms = Arms(
        transitions,
        rewards,
        type_of=type_of,
        state_labels=before.state_labels,
        action_labels=before.action_labels,
        hierarchy=_extended(before.hierarchy, now.group[new], now.units.ids.gather(new)),
    )
    return Tailored(arms, mixed, {name: frozen(array) for name, array in arrays.items()}, notes)


def _binned(features: tuple[Feature, ...], values: Floats) -> Ints:
    return np.stack([each.bins(column) for each, column in zip(features, values.T, strict=True)])


def _recorded_bins(now: Enrolment, before: Arms, mixed: MixedModel) -> Ints:
    """[features,N], those of each unit's own member, or else of the units table, or else blank."""
    members = np.where(now.known < 0, now.group, before.type_of[now.known])
    bins = mixed.bins[GROUP + 1 :, members]
    if mixed.other_ids:
        lacking, others = np.flatnonzero(members < mixed.n_groups), pl.Series(mixed.other_ids)
        ids = now.units.ids.gather(lacking)
        places = ids.replace_strict(others, range(len(others)), default=-1).to_numpy()
        bins[:, lacking[places >= 0]] = mixed.other_bins[:, places[places >= 0].astype(int)]
    return bins


def _extended(hierarchy: Hierarchy, groups: Ints, ids: pl.Series) -> Hierarchy:
    if (packed := hierarchy.unit_ids) is not None:
        ends = packed.edges[-1] + ids.str.len_chars().to_numpy().cumsum(dtype=np.int64)
        packed = PackedIds(packed.text + "".join(ids), np.append(packed.edges, ends))
    homes = np.append(hierarchy.group_of_type, groups)
    return replace(hierarchy, group_of_type=homes, unit_ids=packed)


def _notes(now: Enrolment, features: tuple[Feature, ...], new: int, revised: int) -> list[str]:
    *notes, summary = now.notes
    if new:
        summary += f" {counted(new, 'unit')} got a model from {_their(new)} features."
    if revised:
        summary += (
            f" {counted(revised, 'unit')} had {_their(revised)} model revised for new values."
        )
    is_unseen = (now.features < 0) & [each.levels is not None for each in features]
    if is_unseen.any():
        names = [features[at].name for at in np.flatnonzero(is_unseen.any(axis=0))]
        notes.append(
            f"For {counted(int(is_unseen.any(axis=1).sum()), 'unit')}, the roster has a value of "
            f"{listed(names)} that the fit never saw, which is taken as a blank."
        )
    return [*notes, summary]


def _their(count: int) -> str:
    return "its" if count == 1 else "their"
