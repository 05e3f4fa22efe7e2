"""Running a kernel over types of one size, on the kind of number and the threads that suit it."""

from collections.abc import Callable

import numpy as np

from restive._kernels.blas import one_blas_thread
from restive._kernels.simd.double_double import double_double
from restive._kernels.simd.generic import Numbers
from restive._kernels.simd.lanes import WIDTH, lanes
from restive._runtime.arrays import Ints
from restive._runtime.threads import map_ranges, thread_count

MOST_LANE_STATES = 40


def solve_each(
    solve: Callable[[Ints, Numbers, int | None], None],
    members: Ints,
    size: int,
    shape: tuple[int, int],
    *,
    in_double_double: bool,
) -> None:
    """Call `solve(some members, space of this shape, BLAS block)` until all are done."""
    in_lanes = not in_double_double and size <= MOST_LANE_STATES
    block = None if in_double_double or in_lanes else _block_length(size)

    def task(start: int, stop: int) -> None:
        space = (
            np.empty(shape)
            if block
            else (double_double if in_double_double else lanes).empty(*shape)
        )
        solve(members[start:stop], space, block)

    work = (size + 3) ** 3 * (3 if in_double_double else 0.15)
    if block is None:
        map_ranges(task, len(members), work_each=work, multiple=WIDTH if in_lanes else 1)
    elif len(members) >= max(thread_count(), 2):
        with one_blas_thread():
            map_ranges(task, len(members), work_each=work)
    elif len(members):
        task(0, len(members))  # too few types to go round, so BLAS shares out each one


def _block_length(size: int) -> int:
    """How many updates to delay: longer blocks make better products but slower steps."""
    return 8 if size < 128 else 16 if size < 400 else 32 if size < 1500 else 64
