"""Who responds: the features, groups and times by which an action's effect differs."""

from typing import NamedTuple

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._fitted.effects import MARGIN, effects_at
from restive._fitted.mixed.additive import GROUP, PERIOD, SHOCK, Feature
from restive._fitted.mixed.model import MixedModel
from restive._kernels.mixed.points import RESPONSE

_SPANS = 6
# Differences are clear if chance alone would make them less often than this, in any split.
_LUCK = 0.02
_FLAGS = {"0": "no", "1": "yes"}


class Split(NamedTuple):
    """One action's effects by something, as in `Model.effects`, with its values under `value`.

    Attributes:
        kind: "feature", "group" or "period".
        is_clear: Whether the effects differ by more than their errors.
        matters: Whether they do, or the model's response depends on this all the same.
    """

    action: str
    kind: str
    name: str
    table: pl.DataFrame
    is_clear: bool
    matters: bool


def splits(arms: Arms, mixed: MixedModel) -> list[Split]:
    """By each feature, the leading ones first; by group; and by period if the model has time."""
    responses, names = mixed.leading_features(responses=True), [f.name for f in mixed.own_features]
    tried = [
        ("feature", name, GROUP + 1 + names.index(name), name in responses)
        for name in dict.fromkeys([*leading_features(mixed), *names])
    ]
    if len(arms.group_labels) > 1:
        tried.append(("group", "group", GROUP, False))
    if timed := [term for term in mixed.drifting_terms if {PERIOD, SHOCK} & {*term.features}]:
        tried.append(("period", "period", SHOCK, any(term.channel >= RESPONSE for term in timed)))

    found = []
    for kind, name, at, is_in_model in tried:
        if at not in mixed.effects.strata:
            continue
        table = effects_at(arms, mixed, at, "value", _SPANS if at == SHOCK else None).drop_nulls()
        if _is_flag(mixed.features[at]):
            table = table.with_columns(pl.col("value").replace(_FLAGS))
        for (action,), rows in table.group_by("action", maintain_order=True):
            is_clear = _chance_of_differences(rows) < _LUCK / len(tried)
            found.append(Split(action, kind, name, rows, is_clear, is_clear or is_in_model))
    return found


def leading_features(mixed: MixedModel) -> list[str]:
    """Those of the response first. The rest can change an effect too, through the room to gain."""
    both = (mixed.leading_features(responses=each) for each in (True, False))
    return list(dict.fromkeys(name for names in both for name in names))


def value_name(feature: Feature, at: int) -> str | None:
    """What the values in a bin have in common. A number's last bin takes any larger value too."""
    if at == feature.blank:
        return None
    if feature.levels is not None:
        return feature.levels[at]
    low, high = (
        np.format_float_positional(x, 6, fractional=False, trim="-") for x in feature.ranges[at]
    )
    if _is_flag(feature):
        return _FLAGS[low]
    if at == feature.blank - 1:
        return f"{low} or more"
    if low == high:
        return low
    return f"{low} to {high}" if at else f"up to {high}"


def _is_flag(feature: Feature) -> bool:
    return feature.levels is None and feature.ranges.tolist() == [[0, 0], [1, 1]]


def _chance_of_differences(rows: pl.DataFrame) -> float:
    """The p-value of Cochran's Q test of heterogeneity."""
    from scipy.special import chdtrc

    effects, low, high = rows.select("effect", "effect_low", "effect_high").to_numpy().T
    # One end may have been cut off at what the rewards allow.
    errors = np.maximum(high - effects, effects - low) / MARGIN
    if len(rows) < 2 or not errors.all():
        return 1.0
    mean = np.average(effects, weights=errors**-2)
    return float(chdtrc(len(rows) - 1, (((effects - mean) / errors) ** 2).sum()))
