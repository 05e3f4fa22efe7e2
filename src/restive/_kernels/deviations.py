"""The posterior of units' normal deviations from their group's rows."""

import math

from restive._kernels.compiling import kernel, step
from restive._runtime.arrays import Floats, Ints


@kernel
def infer_deviations(
    homes: Ints,
    loadings: Floats,
    ties: Floats,
    own: Floats,
    precisions: Floats,
    deviations: Floats,
    variances: Floats,
    normals: Floats,
    scratch: Floats,
    each_action: tuple[int, ...],
) -> None:
    """Each of B units deviates in cell (a,s,t) by `loadings . traits + ties * habit + noise`.

    Its Z = 2A traits, and its habit in each (s,t), are standard normal. The noise has the variance
    `own[a]`. `loadings [H,A,S,S,Z]` and `ties [H,A,S,S]` are those of the unit's home.

    `deviations [B,A,S,S]` holds what was observed times its row's `precisions [B,A,S]`, and becomes
    the posterior mean. `variances`, of that shape, becomes the posterior's, unless it is empty.
    `normals [B,Z]`, unless it is empty, draws the traits, and both results are then given those.
    With (A+1)SS more columns it draws the rest too. `scratch` is [Z+3,Z].

    `each_action` is any A numbers. Its length is known when compiling, so the loops are unrolled.
    """
    actions = len(each_action)
    size = 2 * actions
    for unit in range(len(homes)):
        model = loadings[homes[unit]], ties[homes[unit]], own, precisions[unit], actions
        _weigh_traits(*model, deviations[unit], scratch)
        _factor(scratch, size)
        traits = scratch[size]
        _solve_lower(scratch, traits, size)
        if len(normals):
            for j in range(size):
                traits[j] += normals[unit, j]
        for j in range(size - 1, -1, -1):
            for k in range(j + 1, size):
                traits[j] -= scratch[k, j] * traits[k]
            traits[j] *= scratch[j, j]
        if len(variances):
            _spread(*model, variances[unit], scratch, len(normals) == 0)
        luck = normals[unit, size:] if len(normals) else traits[:0]
        _settle(*model, deviations[unit], traits, luck)


@step
def _weigh_traits(
    loadings: Floats,
    ties: Floats,
    own: Floats,
    precisions: Floats,
    actions: int,
    seen: Floats,
    scratch: Floats,
) -> None:
    """The traits' precision (lower half) and, in row Z, its product with their mean.

    The noise thins each observation, and a habit takes a rank-one share of those in its cell.
    """
    states, size = len(loadings[0]), 2 * actions
    pull, tied = scratch[size], scratch[size + 1]
    for j in range(size):
        pull[j] = 0
        for k in range(size):
            scratch[j, k] = j == k
    for state in range(states):
        for target in range(states):
            habit_precision, habit_pull = 1.0, 0.0
            for j in range(size):
                tied[j] = 0
            for action in range(actions):
                if precisions[action, state] == 0 and seen[action, state, target] == 0:
                    continue
                kept = 1 / (1 + precisions[action, state] * own[action])
                weight, pulled = (
                    kept * precisions[action, state],
                    kept * seen[action, state, target],
                )
                load, tie = loadings[action, state, target], ties[action, state, target]
                habit_precision += weight * tie * tie
                habit_pull += pulled * tie
                for j in range(size):
                    pull[j] += pulled * load[j]
                    tied[j] += weight * tie * load[j]
                    for k in range(j + 1):
                        scratch[j, k] += weight * load[j] * load[k]
            for j in range(size):
                share = tied[j] / habit_precision
                pull[j] -= share * habit_pull
                for k in range(j + 1):
                    scratch[j, k] -= share * tied[k]


@step
def _factor(scratch: Floats, size: int) -> None:
    """Cholesky's factor in place, with the reciprocal of its diagonal."""
    for j in range(size):
        for k in range(j + 1):
            rest = scratch[j, k]
            for m in range(k):
                rest -= scratch[j, m] * scratch[k, m]
            scratch[j, k] = 1 / math.sqrt(rest) if j == k else rest * scratch[k, k]


@step
def _solve_lower(factor: Floats, vector: Floats, size: int) -> None:
    for j in range(size):
        for k in range(j):
            vector[j] -= factor[j, k] * vector[k]
        vector[j] *= factor[j, j]


@step
def _spread(
    loadings: Floats,
    ties: Floats,
    own: Floats,
    precisions: Floats,
    actions: int,
    out: Floats,
    scratch: Floats,
    with_traits: bool,
) -> None:
    """Variances add: the noise's, the habit's given the traits, and that of the traits."""
    states, size = len(loadings[0]), 2 * actions
    tied, reach = scratch[size + 1], scratch[size + 2]
    for state in range(states):
        for target in range(states):
            habit_precision = 1.0
            for j in range(size):
                tied[j] = 0
            for action in range(actions):
                tie, precision = ties[action, state, target], precisions[action, state]
                weight = tie * precision / (1 + precision * own[action])
                habit_precision += weight * tie
                for j in range(size):
                    tied[j] += weight * loadings[action, state, target, j]
            for action in range(actions):
                share = ties[action, state, target] / habit_precision
                for j in range(size):
                    reach[j] = loadings[action, state, target, j] - share * tied[j]
                _solve_lower(scratch, reach, size)
                prior = share * ties[action, state, target]
                for j in range(size):
                    prior += reach[j] * reach[j] * with_traits
                kept = 1 / (1 + precisions[action, state] * own[action])
                out[action, state, target] = kept * (own[action] + kept * prior)


@step
def _settle(
    loadings: Floats,
    ties: Floats,
    own: Floats,
    precisions: Floats,
    actions: int,
    cells: Floats,
    traits: Floats,
    normals: Floats,
) -> None:
    """The habits given the traits, then the noise given both."""
    states, size = len(loadings[0]), 2 * actions
    for state in range(states):
        for target in range(states):
            habit_precision, habit = 1.0, 0.0
            first = (state * states + target) * (actions + 1)
            for action in range(actions):
                tie, precision = ties[action, state, target], precisions[action, state]
                kept, usual = 1 / (1 + precision * own[action]), 0.0
                for j in range(size):
                    usual += loadings[action, state, target, j] * traits[j]
                habit_precision += kept * precision * tie * tie
                habit += kept * tie * (cells[action, state, target] - precision * usual)
                cells[action, state, target] = usual + own[action] * cells[action, state, target]
            if len(normals):
                habit += math.sqrt(habit_precision) * normals[first + actions]
            habit /= habit_precision
            for action in range(actions):
                kept = 1 / (1 + precisions[action, state] * own[action])
                cell = kept * (cells[action, state, target] + ties[action, state, target] * habit)
                if len(normals):
                    cell += math.sqrt(kept * own[action]) * normals[first + action]
                cells[action, state, target] = cell
