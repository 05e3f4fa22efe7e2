"""Gauss-Jordan elimination by columns, for any kind of number.

A tableau stores one column in each row of its array: `tableau[column, row]`.
"""

from restive._kernels.blas import subtract_product
from restive._kernels.compiling import step
from restive._kernels.interrupts import heed_interrupts
from restive._kernels.simd.generic import Number, Numbers, anywhere, larger, like

_LEAST_BLAS_COLUMNS = 8
# Ctrl-C cannot interrupt a product, so the largest are made a slab of columns at a time.
_SLAB_COLUMNS = 512


@step
def divide_by_top(
    tableau: Numbers, size: int, height: int, least_pivot: Number, block: int | None
) -> Number:
    """Turn the stack [A; B], where A is `size` square, into [scratch; B A⁻¹].

    There is no pivoting, so A's leading minors must be positive. Returns the largest reciprocal
    of a pivot. Finished columns merge into blocks as the bits of a counter carry, which is the
    recursive algorithm unrolled: nearly all of the work falls into a few large products.
    They go to BLAS unless `block` is None, as it must be for anything but plain floats.
    """
    growth = like(tableau, 1)
    for done in range(1, size + 1):
        column = tableau[done - 1, done:height]
        reciprocal = 1 / larger(tableau[done - 1, done - 1], least_pivot)
        growth = larger(reciprocal, growth)
        for row in range(len(column)):
            column[row] *= reciprocal
        first = done - 1
        while True:  # clear the block's pivot rows from its sibling, on the left or the right
            span = first & -first
            if first > 0 and (done - first == span or done == size):
                left, right = first - span, first
            else:
                left, right = done, min(2 * done - first, size)
            _clear_rows(tableau, left, right, first, done, height, block)
            if left == done:
                break
            first = left
    return growth


@step
def _clear_rows(
    tableau: Numbers, left: int, right: int, first: int, last: int, height: int, block: int | None
) -> None:
    """Zero rows `first:last` of columns `left:right`, using the finished columns `first:last`."""
    products = (last - first) * (height - last)
    if block is not None and last - first >= _LEAST_BLAS_COLUMNS:
        for slab in range(left, right, _SLAB_COLUMNS):
            targets = tableau[slab : min(slab + _SLAB_COLUMNS, right)]
            subtract_product(
                targets[:, last:height], targets[:, first:last], tableau[first:last, last:height]
            )
            heed_interrupts(0, len(targets) * products // 4)
        return
    for target in range(left, right):
        heed_interrupts(target - left, products)
        weights, column = tableau[target], tableau[target, last:height]
        source = first
        while source + 4 <= last:  # four at a time, because stores are the bottleneck
            of_a, of_b = weights[source], weights[source + 1]
            of_c, of_d = weights[source + 2], weights[source + 3]
            a, b = tableau[source, last:height], tableau[source + 1, last:height]
            c, d = tableau[source + 2, last:height], tableau[source + 3, last:height]
            source += 4
            if anywhere(abs(of_a) + abs(of_b) + abs(of_c) + abs(of_d) > 0):
                for row in range(len(column)):
                    column[row] -= of_a * a[row] + of_b * b[row] + of_c * c[row] + of_d * d[row]
        for rest in range(source, last):
            subtract_multiple(column, weights[rest], tableau[rest, last:height])


@step
def subtract_multiple(target: Numbers, factor: Number, source: Numbers) -> None:
    if anywhere(abs(factor) > 0):
        for row in range(len(target)):
            target[row] -= factor * source[row]
