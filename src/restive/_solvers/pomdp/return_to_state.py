"""The Gittins index of one belief as the value of a problem that may always restart from it.

With D_y the discounted chance of each move together with symbol y, and x₀ the belief,

    V(x) = max(g·x + Σ_y V(xD_y), g·x₀ + Σ_y V(x₀D_y)),

and the index is (1 − β)·V(x₀). For a fixed x₀, each iterate of V is the maximum of finitely many
linear functions (alpha vectors), and restarting is the constant one among them.
"""

import numpy as np
from scipy.spatial import HalfspaceIntersection, QhullError

from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError

MOST_STATES = 6
_MOST_ITERATIONS = 20_000
_MOST_PAIRS = 50_000_000  # of vectors and vertices, in one comparison
_MOST_WORK = 10_000_000_000  # in such pairs, for one belief
_PAIRS_PER_VERTEX = 2000  # what it costs to find one
_ROUNDING = 1e-10


class _TooMuchWork(Exception):
    pass


class _Meter:
    """Counts work, not time, so that the bounds are the same on every machine."""

    def __init__(self) -> None:
        self._left = _MOST_WORK

    def heights(self, vectors: Floats, vertices: Floats) -> Floats:
        self._left -= len(vertices) * (len(vectors) + _PAIRS_PER_VERTEX)
        if self._left < 0 or len(vectors) * len(vertices) > _MOST_PAIRS:
            raise _TooMuchWork
        return vertices @ vectors.T


def bracket(
    branches: Floats, rewards: Floats, belief: Floats, discount: float, tol: float
) -> tuple[float, float]:
    """Bounds on the index, `tol` apart unless a limit on work is reached first.

    `branches [Y,S,S]` are the matrices D_y.
    """
    if len(rewards) > MOST_STATES:
        raise InputError(
            f'The method "return-to-state" takes arms of up to {MOST_STATES} states, and this one '
            f"has {len(rewards)}. Use the default method."
        )
    least, spread = float(rewards.min()), float(np.ptp(rewards))
    if spread == 0:
        return least, least
    gains, wanted = (rewards - least) / spread, max(tol / spread, 4 * _ROUNDING)
    lower, upper = float(gains @ belief), 1.0
    vectors, slack, meter = np.zeros((1, len(gains))), 1e-3, _Meter()
    for _ in range(_MOST_ITERATIONS):
        if (width := upper - lower) <= wanted:
            break
        try:
            improved, restart, lost = _backed_up(vectors, branches, gains, belief, slack, meter)
            fall, rise = _excess(vectors, improved, meter), _excess(improved, vectors, meter) + lost
        except (_TooMuchWork, QhullError):
            break
        # MacQueen's bounds: all later changes lie between this one's least and greatest.
        lower = max(lower, (1 - discount) * restart - discount * fall - _ROUNDING)
        upper = min(upper, (1 - discount) * restart + discount * rise + _ROUNDING)
        is_stalled = upper - lower >= width and lost > width / 20
        slack = min(slack / (1 + is_stalled), (upper - lower) / (8 * len(branches)))
        vectors = improved
    return least + spread * lower, least + spread * upper


def _backed_up(
    vectors: Floats, branches: Floats, gains: Floats, belief: Floats, slack: float, meter: _Meter
) -> tuple[Floats, float, float]:
    """The next vectors, the value of restarting, and the most that pruning lost anywhere."""
    sums, restart, lost = gains[np.newaxis], float(gains @ belief), 0.0
    for branch in branches:
        options = vectors @ branch.T
        restart += float((options @ belief).max())
        options, first_loss = _pruned(options, slack, meter)
        if len(sums) * len(options) * len(gains) > _MOST_PAIRS:
            raise _TooMuchWork
        crossed = (sums[:, np.newaxis] + options).reshape(-1, len(gains))
        sums, second_loss = _pruned(crossed, slack, meter)
        lost += first_loss + second_loss
    kept, last_loss = _pruned(np.vstack([sums, np.full(len(gains), restart)]), 0, meter)
    return kept, restart, lost + last_loss


def _pruned(vectors: Floats, slack: float, meter: _Meter) -> tuple[Floats, float]:
    """Vectors whose maximum is within `slack` of that of all, and how near it is.

    A convex function is farthest above a piecewise linear one at a vertex of the latter.
    """
    kept = np.unique(vectors.argmax(axis=0))
    while True:
        heights = meter.heights(vectors, _vertices(vectors[kept]))
        gaps = heights.max(axis=1) - heights[:, kept].max(axis=1)
        if gaps.max() <= slack + _ROUNDING / 100:
            return vectors[kept], float(gaps.max())
        kept = np.union1d(kept, heights[gaps >= max(slack, gaps.max() / 4)].argmax(axis=1))


def _excess(above: Floats, below: Floats, meter: _Meter) -> float:
    """The most by which the maximum of `above` exceeds that of `below`, over all beliefs."""
    vertices = _vertices(below)
    high, low = (meter.heights(each, vertices).max(axis=1) for each in (above, below))
    return float((high - low).max())


def _vertices(vectors: Floats) -> Floats:
    """The corners of the regions in which each vector is greatest."""
    count, size = vectors.shape
    level = vectors - vectors.mean(axis=0)  # which moves no vertex
    if not (scale := abs(level).max()):
        return np.eye(size)
    level = level / scale
    # In the first S - 1 chances and a height: above every vector, in the simplex, and under a lid.
    faces = np.block(
        [
            [level[:, :-1] - level[:, -1:], -np.ones((count, 1)), level[:, -1:]],
            [-np.eye(size - 1), np.zeros((size - 1, 2))],
            [np.ones((1, size - 1)), np.array([[0, -1]])],
            [np.zeros((1, size - 1)), np.array([[1, -3]])],
        ]
    )
    inside = np.r_[np.full(size - 1, 1 / size), 2]
    chances = HalfspaceIntersection(faces, inside, qhull_options="Q12").intersections[:, :-1]
    beliefs = np.column_stack([chances, 1 - chances.sum(axis=1)]).clip(0)
    return np.asarray(beliefs / beliefs.sum(axis=1, keepdims=True))
