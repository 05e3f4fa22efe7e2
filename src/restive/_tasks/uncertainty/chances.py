"""Each unit's chance of belonging on the list."""

from dataclasses import replace

import numpy as np

from restive._kernels.arrays import Floats
from restive._model.problem import Problem
from restive._model.progress import counting
from restive._policies.registry import TAKE_START
from restive._policies.selection import Keys
from restive._tasks.deciding import decide
from restive._tasks.expectation import expected_counts
from restive._tasks.model import Model, Units
from restive._tasks.uncertainty.draws import draw_arms

DRAWS = 100
# The methods that are cheap enough to run for every draw.
_TABLES = ("whittle", "gittins", "myopic", "lagrangian")


def chances(
    model: Model, units: Units, problem: Problem, method: str, seed: int, tie_keys: Keys
) -> Floats:
    """[N], the share of the model's draws under which each unit would be chosen."""
    if method not in _TABLES:
        method = "whittle" if problem.arms.n_actions == 2 and problem.discount < 1 else "lagrangian"
    chosen, by_key = np.zeros(len(tie_keys)), np.argsort(tie_keys)
    rng, keys = np.random.default_rng([seed, 3]), np.empty_like(tie_keys)
    counts = expected_counts(model.arms, units)
    for arms in counting("Choosing under each draw", draw_arms(model, DRAWS, seed), DRAWS):
        keys[by_key] = rng.permutation(len(keys))  # so that equals share the places they tie for
        if method in TAKE_START:  # the others' tables do not depend on where the units are
            counts = expected_counts(arms, units)
        chosen += decide(replace(problem, arms=arms), units, counts, method, seed, keys).actions > 0
    return chosen / DRAWS
