"""Whether steps that a model treats alike in fact go to different places."""

from typing import NamedTuple

import numpy as np

from restive._runtime.arrays import Floats, Ints

# In standard normal deviates: a chance of about 1 in 1,000.
_CLEAR = 3.1
# Pearson's statistic is too erratic on rarer cells.
_LEAST_EXPECTED = 1.0


class Association(NamedTuple):
    """A chi-square statistic, and the degrees of freedom and steps behind it."""

    statistic: float
    freedom: float
    steps: float

    @property
    def is_clear(self) -> bool:
        return is_clear(self.statistic, self.freedom)

    @property
    def strength(self) -> float:
        """The chi-square beyond chance, for each step."""
        return (self.statistic - self.freedom) / self.steps


def is_clear(statistic: float, freedom: float) -> bool:
    """Whether a chi-square statistic is too large to be luck."""
    if freedom < 0.5:
        return False
    spread = 2 / (9 * freedom)  # the cube root of a chi-square is close to normal
    return bool((statistic / freedom) ** (1 / 3) > 1 - spread + _CLEAR * spread**0.5)


def association(seen: Floats, expected: Floats, table_of: Ints) -> Association:
    """Pearson's test over many tables at once, of rows [R,S] that each belong to one.

    The expected steps are first scaled to each table's totals, so only differences between the
    rows of a table count.
    """
    _, table_of = np.unique(table_of, return_inverse=True)

    def totals(rows: Floats) -> Floats:
        sums = np.zeros((int(table_of.max()) + 1, rows.shape[1]))
        np.add.at(sums, table_of, rows)
        return np.asarray(sums[table_of])

    arrivals, steps = totals(seen), seen.sum(axis=1, keepdims=True)
    expected = expected * arrivals / np.maximum(totals(expected), 1e-300)
    expected *= steps / np.maximum(expected.sum(axis=1, keepdims=True), 1e-300)
    row, _ = cells = np.nonzero(expected >= _LEAST_EXPECTED)
    mean = expected[cells]
    statistic = float(((seen[cells] - mean) ** 2 / mean).sum())
    # With both margins fixed, these are the cells' shares of the degrees of freedom.
    free = (1 - mean / steps[row, 0]) * (1 - steps[row, 0] / arrivals.sum(axis=1)[row])
    return Association(statistic, float(free.sum()), float(steps.sum()))
