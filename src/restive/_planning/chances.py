"""Each unit's chance of belonging on the list."""

from dataclasses import dataclass, replace

import numpy as np

from restive._core.posterior import Posterior
from restive._core.problem import Problem
from restive._fitted.expectation import expected_counts
from restive._fitted.model import Model
from restive._fitted.units import Units
from restive._kernels.blas import one_blas_thread
from restive._planning.decision import decide
from restive._policies.affordability import for_every_draw
from restive._policies.registry import METHODS
from restive._policies.selection import Keys
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.child_process import fork_safe
from restive._runtime.executors import spread

DRAWS = 100


def chances(
    model: Model, units: Units, problem: Problem, planned: str | None, seed: int, tie_keys: Keys
) -> Floats:
    """[N], the share of the model's draws under which each unit would be chosen."""
    method = for_every_draw(planned, problem)
    counts = None if METHODS[method].takes_start else expected_counts(model.arms, units)
    unnamed = replace(units, ids=units.ids.clear(len(tie_keys)), last_seen=units.last_seen.clear())
    assert problem.posterior is not None
    task = _Chooser(problem.posterior, unnamed, problem, method, seed, np.argsort(tie_keys), counts)
    chosen = np.zeros(len(tie_keys))
    for found in spread(task.chosen, range(DRAWS), "Choosing under each draw"):
        chosen += found
    return chosen / DRAWS


@dataclass(frozen=True, eq=False)
class _Chooser:
    """`counts` is given where the method's table does not depend on where the units are."""

    posterior: Posterior
    units: Units
    problem: Problem
    method: str
    seed: int
    by_key: Ints
    counts: Floats | None

    @fork_safe
    @one_blas_thread()
    def chosen(self, number: int) -> Bools:
        arms = self.posterior.draw(self.seed, number)
        rng, keys = np.random.default_rng([self.seed, 3, number]), np.empty(arms.n_arms, np.uint64)
        keys[self.by_key] = rng.permutation(len(keys))  # so equals share the places they tie for
        counts = expected_counts(arms, self.units) if self.counts is None else self.counts
        problem = replace(self.problem, arms=arms)
        return decide(problem, self.units, counts, self.method, self.seed, keys).actions > 0
