"""Shrinking a hidden model's thin actions and groups toward the rest of the log.

Expected counts overstate what noisy symbols show, so they are not shrunk afterwards as observed
counts are. The shrinkage is a prior inside EM, and its strength is chosen on held-out symbols.
"""

from dataclasses import replace

import numpy as np

from restive._core.quasi_random import golden_shares
from restive._estimation.hmm.em import EmFits, EmSettings, run_em
from restive._estimation.hmm.sequences import Parameters, Sequences, expect
from restive._runtime.arrays import Floats, normalised

# How many steps of its own an action needs before they outweigh the guess that it does nothing.
_NO_EFFECT_STEPS = 4.0
_STRENGTHS = 4.0 ** np.arange(1, 7)
# With little to judge by, a group's strength stays near 64 steps: a log-normal prior.
_STRENGTH_LOG_PRIOR = -0.5 * (np.log(_STRENGTHS / 64) / 1.5) ** 2
_HELD_RUN, _HELD_ONE_IN = 4, 4
_ROUNDS = 2
_ROUGH = EmSettings(max_iterations=60, least_gain=0.1)
# Ratios between chances smaller than this are mostly noise.
_CUSHION = 0.01


def shrunk_fit(sequences: Sequences, groups: int, pooled: EmFits, weak: Parameters) -> EmFits:
    """Refit a `pooled` model for each group, with the emissions shared."""
    found = pooled
    if groups == 1:
        for settings in (_ROUGH, EmSettings()):
            found = run_em(sequences, found.models, _toward_idle(found.models, weak), settings)
        return found
    strength, models = _choose_strength(sequences, _spread(pooled.models, groups), weak)
    for settings in (*[_ROUGH] * _ROUNDS, EmSettings()):
        prior = _toward_population(expect(sequences, models)[1], weak, strength)
        found = run_em(sequences, models, prior, settings)
        models = found.models
    return found


def _toward_idle(models: Parameters, weak: Parameters) -> Parameters:
    steps = weak.transitions.copy()
    steps[:, :, 1:] = _NO_EFFECT_STEPS * models.transitions[:, :, :1]
    return weak._replace(transitions=steps)


def _spread(pooled: Parameters, groups: int) -> Parameters:
    initial, transitions, emissions = pooled
    return Parameters(initial.repeat(groups, 1), transitions.repeat(groups, 1), emissions)


def _toward_population(counts: Parameters, weak: Parameters, strength: float) -> Parameters:
    """A group idles as the population does, and an action changes that as it does elsewhere."""
    steps = counts.transitions[0]
    usual = normalised(steps[:, 0].sum(axis=0) + weak.transitions[0, 0, 0])
    idle = normalised(steps[:, :1] + strength * usual)
    # An action is set against how the very units that got it would have moved if left idle.
    # Otherwise a group that fares unusually when idle would seem to feel the action.
    takers = steps[:, 1:].sum(axis=-1, keepdims=True) + 1e-9
    theirs = normalised((takers * idle).sum(axis=0))
    acting = normalised(steps[:, 1:].sum(axis=0) + _NO_EFFECT_STEPS * theirs)
    tilted = (idle + _CUSHION) * (acting + _CUSHION) / (theirs + _CUSHION) - _CUSHION
    centres = np.empty(steps.shape)
    centres[:, 0], centres[:, 1:] = usual, normalised(np.maximum(tilted, idle * acting / 10))
    first = normalised(counts.initial.sum(axis=1, keepdims=True) + weak.initial)
    first = first.repeat(len(steps), axis=1)
    return Parameters(strength * first, strength * centres[np.newaxis], weak.emissions)


def _choose_strength(
    sequences: Sequences, pooled: Parameters, weak: Parameters
) -> tuple[float, Parameters]:
    """The strength whose fit best predicts runs of symbols that it was not shown, and that fit."""
    run = (sequences.symbols >= 0).cumsum() // _HELD_RUN
    held = golden_shares(run) < 1 / _HELD_ONE_IN
    shown = replace(sequences, symbols=np.where(held, -1, sequences.symbols))
    models = pooled.take(np.zeros(len(_STRENGTHS), dtype=np.int64))
    for _ in range(_ROUNDS):
        counts = expect(shown, models)[1]
        priors = [
            _toward_population(counts.take([at]), weak, strength)
            for at, strength in enumerate(_STRENGTHS)
        ]
        prior = Parameters(*map(np.concatenate, zip(*priors, strict=True)))
        found = run_em(shown, models, prior, replace(_ROUGH, max_iterations=20))
        models = found.models
    foreseen: Floats = expect(sequences, models)[0] - found.log_likelihood
    best = int(np.argmax(foreseen + _STRENGTH_LOG_PRIOR))
    return float(_STRENGTHS[best]), models.take([best])
