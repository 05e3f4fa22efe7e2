"""What an action did to the next period's reward, on average, and whether the log can tell."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from restive._fitted.association import Association, association
from restive._fitted.evidence import LEVEL, Evidence, moments
from restive._runtime.arrays import Floats
from restive._runtime.wording import quoted

# Steps that could have gone to any state, so that a few alike do not pass for a certainty.
_DOUBT_STEPS = 1.0
# The odds that an action does anything, before the log is seen.
_PRIOR_ODDS = 7.0
_MOST_CELLS_BY_GROUP = 1_000_000


class Effect(NamedTuple):
    action: str
    steps: int
    effect: float
    effect_low: float
    effect_high: float
    detected: bool
    chance_of_none: float


def effects_table(fit: Evidence) -> pl.DataFrame:
    table = pl.DataFrame(effects(fit), list(Effect._fields), orient="row")
    return table.drop("chance_of_none").fill_nan(None)


def effect_notes(fit: Evidence) -> list[str]:
    """An action that was never seen has its own note, and equal rewards show no effect."""
    if not np.ptp(fit.arms.rewards[: len(fit.arms.group_labels), 0], axis=1).any():
        return []
    return [_note(effect) for effect in effects(fit) if effect.steps]


def effects(fit: Evidence) -> list[Effect]:
    """Each acting step is set against idling in its group and state.

    The acting steps are taken as they are: the fit shrinks them toward having no effect, which
    would bias the answer to whether they have one.
    """
    groups = len(fit.arms.group_labels)
    steps, rows = fit.steps[:groups], fit.arms.transitions[:groups]
    worth = fit.arms.rewards[:groups, 0]
    totals, (means, variances) = steps.sum(axis=-1), moments(rows, worth)
    found = []
    for action, label in enumerate(fit.arms.action_labels[1:], 1):
        taken, idled = totals[:, action], totals[:, 0]
        if not (count := float(taken.sum())):
            found.append(Effect(label, 0, math.nan, math.nan, math.nan, False, 0.0))
            continue
        earned = (steps[:, action].sum(axis=1) * worth).sum()
        effect = float(earned - (taken * means[:, 0]).sum()) / count
        variance = (taken * (variances[:, action] + taken * variances[:, 0] / (idled + 1))).sum()
        variance += _DOUBT_STEPS * worth.var(axis=1).mean()
        margin = NormalDist().inv_cdf((1 + LEVEL) / 2) * math.sqrt(variance) / count
        tests = _tests_of_moves(steps[:, [0, action]], rows[:, 0])
        detected = abs(effect) > margin or any(test.is_clear for test in tests)
        if variance:
            tests.append(Association((effect * count) ** 2 / variance, 1, count))
        log_odds = np.logaddexp.reduce([test.log_odds for test in tests])
        if fit.population is not None:  # effects can also cancel over units
            log_odds += fit.population.response_odds[0]
        none = math.exp(-np.logaddexp(0, log_odds + math.log(_PRIOR_ODDS / len(tests))))
        ends = effect - margin, effect + margin
        found.append(Effect(label, round(count), effect, *ends, detected, none))
    return found


def _tests_of_moves(steps: Floats, idle: Floats) -> list[Association]:
    """Effects can cancel over states, and over groups. `steps` [G,2,S,S] are idle and acting."""
    groups, states = idle.shape[:2]

    def test(seen: Floats, expected: Floats) -> Association:
        tables = np.arange(len(seen) * states).reshape(-1, 1, states).repeat(2, axis=1)
        return association(seen.reshape(-1, states), expected.reshape(-1, states), tables.ravel())

    totals = steps.sum(axis=-1)
    tests = [test(steps.sum(axis=0)[None], np.einsum("gas,gst->ast", totals, idle))]
    if groups > 1 and steps.size <= _MOST_CELLS_BY_GROUP:
        tests.append(test(steps, totals[..., None] * idle[:, None]))
    return tests


def _note(found: Effect) -> str:
    margin = found.effect_high - found.effect
    places = min(max(1 - math.floor(math.log10(margin or 1)), 0), 12)
    effect, low, high = (f"{x:+z,.{places}f}" for x in found[2:5])
    size = f"by {effect} on average ({LEVEL:.0%} interval {low} to {high})"
    action = f"Action {quoted(found.action)}"
    if not found.detected:
        return (
            f"{action} has no detectable effect on where units go: it changed a unit's reward in "
            f"the next period {size}, which cannot be told from zero."
        )
    if found.effect_low <= 0 <= found.effect_high:
        return (
            f"{action} changes where units go, but its effects on their reward in the next "
            f"period about cancel: it changed that {size}."
        )
    return f"{action} changed a unit's reward in the next period {size}."
