"""How many arms must be served now if none is to pass its longest wait.

An arm's deadline is the number of periods for which it may still be put off. The arms that are
served in one period fall due together and fitted the budgets, so only the present arms matter.
"""

import numpy as np

from restive._kernels.arrays import Ints
from restive._model.rules import Limits, Waits


def deadlines(limits: Limits, waits: Waits) -> Ints:
    """[...,N]. Beyond N periods a deadline presses no more than having none."""
    far = len(limits.eligible)
    if limits.longest_wait is None:
        return np.broadcast_to(far, waits.waited.shape)
    return np.where(limits.eligible, np.clip(limits.longest_wait - waits.waited, 0, far), far)


def due_by(limits: Limits, left: Ints, places: int, group_places: Ints) -> Ints:
    """[B,G,D], how many of each group must be served by each deadline, given `left [B,N]`.

    A group with few places has to start early, which is what its later deadlines are moved up for.
    """
    groups = len(group_places)
    sizes = np.bincount(limits.group_of[limits.eligible], minlength=groups)
    slowest = max(-(-sizes.sum() // max(places, 1)), (sizes // np.maximum(group_places, 1)).max())
    span = int(min(left.max(), 2 * slowest + 1, left.shape[1] - 1)) + 1
    # Later deadlines than these leave time enough, and are counted apart in a last column.
    cells = (np.arange(len(left))[:, np.newaxis] * groups + limits.group_of) * (span + 1)
    counts = np.bincount(
        (cells + np.minimum(left, span)).ravel(), minlength=len(left) * groups * (span + 1)
    )
    by_then = counts.reshape(len(left), groups, span + 1)[..., :span].cumsum(axis=-1)
    served = np.minimum(group_places, left.shape[1])[:, np.newaxis] * np.arange(span)
    ahead = np.maximum.accumulate((by_then - served)[..., ::-1], axis=-1)[..., ::-1]
    return np.asarray(ahead + served)


def shortfall(due: Ints, places: int) -> Ints:
    """[B], how many of `due [B,G,D]` the later periods have no places for."""
    return np.asarray((due.sum(axis=1) - places * np.arange(due.shape[-1])).max(axis=-1))


def forced_counts(due: Ints, places: int, group_places: Ints) -> Ints:
    """[B,G], the fewest of each group to serve now, taking the earliest deadlines first."""
    needed = shortfall(due, places)[:, np.newaxis]
    # Each deadline in turn, and within it each group in turn, gives up its arms.
    joining = np.diff(np.minimum(due, group_places[:, np.newaxis]), prepend=0).swapaxes(1, 2)
    queue = np.minimum(joining.reshape(len(due), -1).cumsum(axis=1), needed)
    return np.asarray(np.diff(queue, prepend=0).reshape(joining.shape).sum(axis=1))
