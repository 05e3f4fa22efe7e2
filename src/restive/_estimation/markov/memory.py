"""Whether the previous state predicts more than a model allows."""

import numpy as np

from restive._core.arms import Arms
from restive._core.quasi_random import golden_sample
from restive._data.log import Log
from restive._estimation.association import association
from restive._estimation.markov.steps import Steps
from restive._runtime.limits import MOST_FITTED_STATES

_MOST_STEPS, _MOST_CELLS = 100_000, 2_000_000
# A long log shows even a trivial memory. This is a chance of a half that moves by 5 points.
_WORTH_SAYING = 0.01


def memory_notes(log: Log, steps: Steps, arms: Arms) -> list[str]:
    """Each step is set against its own unit's model, so known differences are not memory."""
    states = arms.n_states
    rows = golden_sample(len(log.unit), min(_MOST_STEPS, _MOST_CELLS // states))
    follows = (log.unit[rows - 1] == log.unit[rows]) & (
        log.period[rows - 1] == log.period[rows] - 1
    )
    rows = rows[steps.is_step[rows] & follows & (log.state[rows - 1] >= 0)]
    if not len(rows):
        return []
    row, after = log.action[rows].astype(np.int64) * states + log.state[rows], log.state[rows + 1]
    contexts, context = np.unique(row * states + log.state[rows - 1], return_inverse=True)
    size = len(contexts) * states
    seen = np.bincount(context * states + after, minlength=size).astype(np.float64)
    pairs = arms.type_of[log.unit[rows]] * len(contexts) + context
    pairs, times = np.unique(pairs, return_counts=True)
    types, context = np.divmod(pairs, len(contexts))
    chances = arms.transitions.reshape(arms.n_types, -1, states)[types, contexts[context] // states]
    cells = context[:, None] * states + np.arange(states)
    expected = np.bincount(cells.ravel(), (times[:, None] * chances).ravel(), size).astype(float)
    found = association(seen.reshape(-1, states), expected.reshape(-1, states), contexts // states)
    if not found.is_clear or found.strength < _WORTH_SAYING:
        return []
    if log.possible is not None:
        return [
            "The period before the history still predicts a unit's next state, which the model "
            "does not allow for. Try a longer --history."
        ]
    fewer = ", with fewer states" * (states**2 > MOST_FITTED_STATES)
    return [
        "A unit's previous state predicts its next one beyond what its present state does, which "
        f"the model does not allow for. Try --history 2{fewer}, or groups if units differ."
    ]
