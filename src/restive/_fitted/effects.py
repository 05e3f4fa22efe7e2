"""The table of what each action did to the next period's reward, and the notes on it."""

import math
from statistics import NormalDist

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._core.checks import checked_count
from restive._data.formats.header import name_key
from restive._fitted.mixed.additive import GROUP, SHOCK, Feature
from restive._fitted.mixed.effects import Effects, Strata
from restive._fitted.mixed.model import MixedModel
from restive._fitted.posterior import LEVEL
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.wording import listed, quoted, suggestion

MARGIN = NormalDist().inv_cdf((1 + LEVEL) / 2)
_USUAL_BINS = 4
_CALENDAR = {"month": "%Y-%m", "quarter": "%Y-Q%q", "year": "%Y"}


def effects_table(arms: Arms, mixed: MixedModel, by: str | None, bins: int | None) -> pl.DataFrame:
    effects, actions = mixed.effects, arms.action_labels[1:]
    if by is None:
        if bins is not None:
            raise InputError('bins goes with by, as in effects(by="age", bins=3).')
        # An action that moves units and was never taken is one whose moves were stated.
        means = np.where((effects.steps > 0) | effects.moves, effects.means, np.nan)
        found = _intervals(effects, effects.steps, means, effects.errors)
        detected = pl.col("detected") | pl.Series(effects.moves)
        return found.insert_column(0, pl.Series("action", actions)).with_columns(detected)
    bins = None if bins is None else checked_count("bins", bins, least=1)
    return effects_at(arms, mixed, *_place(mixed, str(by)), bins)


def effects_at(arms: Arms, mixed: MixedModel, at: int, by: str, bins: int | None) -> pl.DataFrame:
    """The effects by the model's feature number `at`, whose values go in the column `by`."""
    effects, actions = mixed.effects, arms.action_labels[1:]
    strata, names, merged = _strata(arms, mixed, at, by, bins)
    steps, totals, scores, information = (
        np.column_stack([np.bincount(merged, column, len(names)) for column in part.T])
        for part in strata
    )
    # Each stratum's response is given a wide prior of its own, about that of all.
    overall = strata.information.sum(axis=0)
    scores = scores - information * strata.scores.sum(axis=0) / np.maximum(overall, 1e-9)
    means = totals / np.maximum(steps, 1e-9) + effects.slopes * scores / (information + 1)
    means = np.where(steps > 0, means, np.nan)
    own = (1 / (information + 1) - 1 / (overall + 1)).clip(0)
    errors = np.hypot(effects.errors, effects.slopes * np.sqrt(own))
    found = _intervals(effects, steps.T.ravel().astype(float), means.T.ravel(), errors.T.ravel())
    header = by if by not in (*found.columns, "action") else f"by_{by}"
    keys = {"action": np.repeat(actions, len(names)), header: names * len(actions)}
    table = pl.DataFrame(keys, dict.fromkeys(keys, pl.String)).hstack(found)
    return table.filter(pl.col("steps").sum().over(pl.nth(1)) > 0)


def _intervals(effects: Effects, steps: Floats, means: Floats, errors: Floats) -> pl.DataFrame:
    ends = (means + side * MARGIN * errors for side in (0, -1, 1))
    effect, low, high = (end.clip(-effects.span, effects.span) for end in ends)
    columns = {"effect": effect, "effect_low": low, "effect_high": high}
    table = pl.DataFrame({"steps": steps.round().astype(np.int64), **columns}, nan_to_null=True)
    return table.with_columns(detected=pl.Series((low > 0) | (high < 0)))


def _place(mixed: MixedModel, by: str) -> tuple[int, str]:
    """The feature's number, and its name as the model spells it."""
    places = {each.name: at for at, each in enumerate(mixed.features) if at > GROUP}
    places = {"group": GROUP, **dict.fromkeys(("period", *_CALENDAR), SHOCK), **places}
    if by not in places:
        by = {name_key(name): name for name in places}.get(name_key(by), by)
    if by not in places:
        raise InputError(
            f"Effects cannot be given by {quoted(by)}.{suggestion(by, list(places))} "
            f"Choose from {listed(list(places))}, or fit the model with it as a feature."
        )
    return places[by], by


def _strata(
    arms: Arms, mixed: MixedModel, at: int, by: str, bins: int | None
) -> tuple[Strata, list[str], Ints]:
    """The sums over each bin, the names of the strata to show, and which each bin is in."""
    effects = mixed.effects
    if at == GROUP and len(arms.group_labels) == 1:
        whole = effects.steps, effects.steps * effects.means, 0 * effects.steps, 0 * effects.steps
        return Strata(*(each[None] for each in whole)), list(arms.group_labels), np.zeros(1, int)
    if at not in effects.strata:
        raise InputError(f"The model has no record of its effects by {by}. Fit it again.")
    strata, feature = effects.strata[at], mixed.features[at]
    if at == SHOCK:
        names, merged = _spans(effects.periods, by, bins)
    elif feature.levels is not None:
        names, merged = list(feature.levels), np.arange(len(feature.levels))
    else:
        names, merged = _ranges(feature, strata.steps[:-1].sum(axis=1), bins or _USUAL_BINS)
    return strata, [*names, "(blank)"], np.append(merged, len(names))


def _spans(periods: tuple[str, ...], by: str, bins: int | None) -> tuple[list[str], Ints]:
    if by in _CALENDAR:
        days = pl.Series([f"{period}-01"[:10] for period in periods]).str.to_date(
            "%F", strict=False
        )
        if days.has_nulls():
            raise InputError(
                f'The periods are not days or months, so they have no {by}. Use by="period", '
                "with bins to join them."
            )
        names, merged = np.unique(days.dt.strftime(_CALENDAR[by]).to_list(), return_inverse=True)
        return names.tolist(), merged
    merged = np.arange(len(periods)) * min(bins or len(periods), len(periods)) // len(periods)
    return [_span(periods[first], periods[last]) for first, last in _runs(merged)], merged


def _ranges(feature: Feature, steps: Floats, bins: int) -> tuple[list[str], Ints]:
    """Runs of the feature's bins that hold about equally many actions."""
    merged = np.arange(len(steps))
    if len(steps) > bins:
        shares = (steps.cumsum() - steps / 2) / (steps.sum() or 1)
        merged = np.unique((shares * bins).clip(max=bins - 1).astype(int), return_inverse=True)[1]
    ends = feature.ranges
    return [_span(f"{ends[a, 0]:.6g}", f"{ends[b, 1]:.6g}") for a, b in _runs(merged)], merged


def _runs(merged: Ints) -> list[tuple[int, int]]:
    firsts = np.flatnonzero(np.diff(merged, prepend=-1))
    return list(zip(firsts, np.append(firsts[1:], len(merged)) - 1, strict=True))


def _span(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


def effect_notes(arms: Arms, mixed: MixedModel) -> list[str]:
    """An action that was never seen has its own note, and equal rewards show no effect."""
    if not mixed.effects.span:
        return []
    rows = effects_table(arms, mixed, None, None).drop_nulls().rows()
    return [_note(*row) for row in rows]


def _note(action: str, steps: int, effect: float, low: float, high: float, detected: bool) -> str:
    places = min(max(1 - math.floor(math.log10((high - low) / 2 or 1)), 0), 12)
    shown = [f"{x:+z,.{places}f}" for x in (effect, low, high)]
    size = f"by {shown[0]} on average ({LEVEL:.0%} interval {shown[1]} to {shown[2]})"
    subject = f"Action {quoted(action)}"
    if detected and not steps:
        return f"{subject} would have changed a unit's reward in the next period {size}."
    if not detected:
        return (
            f"{subject} has no detectable effect on where units go: it changed a unit's reward in "
            f"the next period {size}, which cannot be told from zero."
        )
    if low <= 0 <= high:
        return (
            f"{subject} changes where units go, but its effects on their reward in the next "
            f"period about cancel: it changed that {size}."
        )
    return f"{subject} changed a unit's reward in the next period {size}."
