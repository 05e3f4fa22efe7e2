"""Merging types that are the same."""

from dataclasses import replace

import numpy as np

from restive._kernels.arrays import Ints
from restive._model.arms import Arms
from restive._model.problem import Problem


def merge_types(problem: Problem) -> tuple[Problem, Ints]:
    """The same problem with each distinct type once, and [K], what each type has become."""
    arms = problem.arms
    moves, gains = (part.reshape(arms.n_types, -1) for part in (arms.transitions, arms.rewards))
    # Types can be equal only if a few of their numbers are, and that is far quicker to rule out.
    sample = moves[:, :: 1 + moves.shape[1] // 4].sum(axis=1) + gains[:, -1]
    if len(np.unique(sample)) == arms.n_types:
        return problem, np.arange(arms.n_types)
    rows = np.column_stack([moves, gains, arms.sizes])
    whole_rows = rows.view(f"V{rows.strides[0]}").ravel()
    _, kept, merged_as = np.unique(whole_rows, return_index=True, return_inverse=True)
    if len(kept) == arms.n_types:
        return problem, np.arange(arms.n_types)
    sized = list(zip(kept, arms.sizes[kept], strict=True))
    merged = Arms(
        [arms.transitions[kind, :, :size, :size] for kind, size in sized],
        [arms.rewards[kind, :, :size] for kind, size in sized],
        type_of=merged_as[arms.type_of],
    )
    return replace(problem, arms=merged), merged_as
