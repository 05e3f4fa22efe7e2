"""Checking rows of probabilities, and their rewards, while copying them."""

from restive._kernels.compiling import kernel
from restive._kernels.simd.generic import Numbers, anywhere, lane, lane_numbers, like, pick, smaller
from restive._kernels.simd.lanes import WIDTH, lanes
from restive._runtime.arrays import Floats, frozen
from restive._runtime.threads import map_ranges

MOST_REWARD = 1e100  # so that sums and differences cannot overflow
ROW_SUM_TOLERANCE = 1e-6
# Allows for the rounding in the sum itself, so that three times 0.333333 passes.
_LIMIT = ROW_SUM_TOLERANCE * (1 + 1e-6)
_ROUNDING = 2.0**-52
_LANES = lanes.empty(0)


def copy_checked(moves: Floats, gains: Floats, new_moves: Floats, new_gains: Floats) -> int:
    """Copy `moves [..., S]` and `gains [...]`, scaling each row of moves to sum to one.

    Returns the first row, counted flat, that is no distribution or has a bad gain, or -1.
    """
    width = moves.shape[-1]
    given = frozen(moves.reshape(-1)), frozen(gains.reshape(-1))
    copies = new_moves.reshape(-1), new_gains.reshape(-1)
    bad_rows = map_ranges(
        lambda start, stop: _copy_rows(*given, *copies, width, start, stop, _LANES),
        gains.size,
        work_each=1 + width,
    )
    return next((row for row in bad_rows if row >= 0), -1)


@kernel
def _copy_rows(
    moves: Floats,
    gains: Floats,
    new_moves: Floats,
    new_gains: Floats,
    width: int,
    start: int,
    stop: int,
    kind: Numbers,
) -> int:
    block = WIDTH * (1 + 256 // width)  # small enough to be checked while it is still in cache
    for first in range(start, stop, block):
        last = min(first + block, stop)
        source, target = moves[first * width : last * width], new_moves[first * width :]
        rewards, new_rewards = gains[first:last], new_gains[first:]
        suspect = False
        for entry in range(len(source)):
            target[entry] = source[entry]
            suspect |= not source[entry] >= 0
        for row in range(len(rewards)):
            new_rewards[row] = rewards[row]
            suspect |= not abs(rewards[row]) <= MOST_REWARD
        for group in range(0, len(rewards), WIDTH):
            starts = smaller(lane_numbers(kind) + group, len(rewards) - 1) * width
            total = like(kind, 0)
            for column in range(width):
                total += pick(source[column:], starts)
            if suspect or anywhere(abs(total - 1) > width * _ROUNDING):
                for row in range(group, min(group + WIDTH, len(rewards))):
                    row_sum = lane(total, row - group)
                    if not (abs(row_sum - 1) <= _LIMIT and abs(rewards[row]) <= MOST_REWARD):
                        return first + row
                    # A row that is right up to rounding is left alone, so that copies are exact.
                    divisor = row_sum if abs(row_sum - 1) > width * _ROUNDING else 1.0
                    for entry in range(row * width, (row + 1) * width):
                        if source[entry] < 0:
                            return first + row
                        target[entry] /= divisor
    return -1
