"""Many groups of a few units each, whose own rows would hold those units' luck.

A unit would then be judged against its own steps. Its traits would seem smaller than they are, and
what they explain would pass for time. So such groups start from one set of rows, and differ by the
group's term, as the levels of any category do.
"""

from dataclasses import replace

import numpy as np

from restive._estimation.hierarchy.panel import Panel
from restive._fitted.mixed.population import Population
from restive._runtime.arrays import normalised

_FEW_UNITS, _MANY_GROUPS = 5, 50


def with_small_groups_pooled(panel: Panel, alike: Population) -> Population:
    groups = panel.spells[1]
    is_small = np.bincount(groups, minlength=len(alike.base)) <= _FEW_UNITS
    if np.count_nonzero(is_small) < _MANY_GROUPS:
        return alike
    counts = panel.evidence(alike).counts[is_small[groups]].sum(axis=0, dtype=float)
    # What the groups borrowed fills the thin rows, with the weight of a step for each cell.
    borrowed = counts.shape[-1] * alike.base[is_small].mean(axis=0)
    base = alike.base.copy()
    base[is_small] = normalised(counts + borrowed)
    return replace(alike, base=base)
