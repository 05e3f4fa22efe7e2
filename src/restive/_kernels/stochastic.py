"""Checking rows of probabilities while copying them."""

from restive._kernels.arrays import Floats
from restive._kernels.compiling import kernel

ROW_SUM_TOLERANCE = 1e-6
# Allows for the rounding in the sum itself, so that three times 0.333333 passes.
_LIMIT = ROW_SUM_TOLERANCE * (1 + 1e-6)


@kernel(reorder_sums=True)
def copy_stochastic(
    source: Floats, target: Floats, first_action: int, start: int, stop: int
) -> int:
    """Copy rows `start:stop` of `source [K,A,S,S]` into `target[:, first_action:]`.

    Rows are counted flat, and each is scaled to sum to one unless it does so up to rounding.
    Returns the first row that is not a probability distribution, or -1.
    """
    _, actions, states, width = source.shape
    arm, action, state = start // states // actions, start // states % actions, start % states
    for row in range(start, stop):
        total = 0.0
        negative = False
        for column in range(width):
            entry = source[arm, action, state, column]
            target[arm, first_action + action, state, column] = entry
            total += entry
            negative |= entry < 0
        miss = abs(total - 1)
        if negative or not miss <= _LIMIT:
            return row
        if miss > width * 2.3e-16:
            for column in range(width):
                target[arm, first_action + action, state, column] /= total
        state += 1
        if state == states:
            state, action = 0, action + 1
            if action == actions:
                action, arm = 0, arm + 1
    return -1
