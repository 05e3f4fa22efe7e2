"""One type's share of the narrowing, which needs nothing of the other types."""

from typing import NamedTuple

from restive._kernels.blas import one_blas_thread
from restive._runtime.arrays import Floats
from restive._solvers.pomdp.price_grid import PriceGrid


class Errand(NamedTuple):
    """A ladder of its own, and the arguments of `PriceGrid.narrow` in that ladder's units."""

    ladder: PriceGrid
    work: float
    beliefs: Floats
    widths: Floats
    lower: Floats
    upper: Floats


@one_blas_thread()
def run_errand(errand: Errand) -> tuple[Errand, float]:
    """The errand with what its ladder has learned and its narrower bounds, and the work done."""
    ladder, work, beliefs, widths, lower, upper = errand
    return errand, ladder.narrow(beliefs, widths, lower, upper, work)
