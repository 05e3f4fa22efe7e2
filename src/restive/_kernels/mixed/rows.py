"""The single steps that a unit made from one state, when its rows are Dirichlet.

The idle row scatters around its centre. An acting row's centre is tilted by a share `link` of
the idle row's departure, and the row scatters around that. Where the link is 1 and acting rows
have no scatter of their own, this is exactly one Dirichlet row that both actions share.
"""

import math
from typing import Any

from numpy.typing import NDArray

from restive._kernels.compiling import step
from restive._kernels.mixed.points import (
    RUN,
    Points,
    Space,
    add_scores,
    fill_row,
    make_room,
    tilt_of,
)
from restive._kernels.simd.generic import Numbers, lane_sum, like
from restive._runtime.arrays import Floats

Array = NDArray[Any]
_MOST_SHARE = 0.9


@step
def count_steps(counts: Array, totals: Floats) -> float:
    steps = 0.0
    for action in range(len(counts)):
        totals[action] = 0.0
        for cell in range(counts.shape[1]):
            totals[action] += counts[action, cell]
        steps += totals[action]
    return steps


@step
def _linked(points: Points, idle_steps: float) -> tuple[float, float, float]:
    """What one idle step adds to the link, and the acting row's inherited and whole variance."""
    idle, own, link = points.scatter[0], points.scatter[1], points.scatter[2]
    inherited = link * link * idle / (1 + idle * (idle_steps + 1))
    return link * idle / (1 + idle * idle_steps), inherited, min(inherited + own, _MOST_SHARE)


@step
def fill_centres(
    points: Points,
    space: Space,
    place: tuple[int, int],
    counts: Array,
    offsets: tuple[Array, Array],
) -> None:
    """The centres of a state's rows. Those of actions allow for the idle steps."""
    (group, state), centres, links = place, space.centres, space.links
    factors = space.tilts[-1]
    for action in range(len(counts)):
        for cell in range(len(factors)):
            tilt = tilt_of(points, state, action, cell, offsets[0][action])
            tilt += tilt_of(points, state, action, cell, offsets[1][action])
            space.tilts[action, cell] = tilt
            factors[cell] = points.base[group, state, action, cell] * math.exp(tilt)
        if action == 0:
            fill_row(points.lifts[state, 0], factors, centres[0])
            gain = _linked(points, space.totals[0])[0]
            kept = 1 - gain * space.totals[0]
            for cell in range(len(factors)):
                for block in range(links.shape[1]):
                    links[cell, block] = kept + gain * counts[0, cell] / centres[0, cell, block]
        else:
            for cell in range(len(factors)):
                for block in range(links.shape[1]):
                    lift = points.lifts[state, action, cell, block]
                    centres[action, cell, block] = lift * links[cell, block]
            fill_row(centres[action], factors, centres[action])


@step
def _weigh_row(
    space: Space, counts: Array, spread: float, centre: Numbers, slopes: Numbers
) -> float:
    """Multiply the weights by the Polya urn's chance of `counts` [M], where `spread` is 1 / weight.

    `slopes` gets the derivatives in the log of each chance. Their sum, taken from the returned
    number, is the derivative in the log of `spread`.
    """
    steps = 0
    for cell in range(len(counts)):
        count = int(counts[cell])
        steps += count
        for block in range(centre.shape[1]):
            slopes[cell, block] = like(slopes, 0)
        for first in range(0, count, RUN):
            last = min(first + RUN, count)
            make_room(space, last - first)
            for block in range(centre.shape[1]):
                chance = centre[cell, block]
                product, derivative = chance + first * spread, like(slopes, 1)
                for earlier in range(first + 1, last):
                    factor = chance + earlier * spread
                    derivative = derivative * factor + product
                    product = product * factor
                space.weights[block] = space.weights[block] * product
                slopes[cell, block] = slopes[cell, block] + chance * derivative / product
    fresh, divisor = 0.0, 1.0
    for earlier in range(steps):
        fresh += 1 / (1 + earlier * spread)
        divisor *= 1 + earlier * spread
        if divisor > 1e200 or earlier == steps - 1:
            space.tally[0] -= math.log(divisor)
            divisor = 1.0
    return fresh


@step
def weigh_state(points: Points, space: Space, counts: Array) -> None:
    """Multiply the weights by the chance of `counts` [A,M]. `space.fresh` is for `score_state`."""
    share = _linked(points, space.totals[0])[2]
    for action in range(len(counts)):
        if action == 0 or space.totals[action] > 0:
            spread = share / (1 - share) if action else points.scatter[0]
            centre, slopes = space.centres[action], space.slopes[action]
            space.fresh[action] = _weigh_row(space, counts[action], spread, centre, slopes)


@step
def score_state(points: Points, space: Space, state: int, counts: Array) -> None:
    """Add up the scores of the steps that `weigh_state` has just weighed."""
    centres, slopes, links, by_scatter = (
        space.centres,
        space.slopes,
        space.links,
        space.scatter_scores,
    )
    idle, idle_steps, cells = points.scatter[0], space.totals[0], counts.shape[1]
    gain, inherited, share = _linked(points, idle_steps)
    scores = space.scores[points.bands[state]]
    for block in range(links.shape[1]):
        total = by_scatter[0, block] + space.fresh[0]
        for cell in range(cells):
            total -= slopes[0, cell, block]
        by_scatter[0, block] = total

    for action in range(1, len(counts)):
        if space.totals[action] == 0:
            continue
        row, slope = centres[action], slopes[action]
        per_share = (share < _MOST_SHARE) / (share * (1 - share) + 1e-300)
        for block in range(links.shape[1]):
            total, by_gain = like(links, 0), like(links, 0)
            for cell in range(cells):
                total += slope[cell, block]
            for cell in range(cells):
                own = slope[cell, block] - row[cell, block] * total
                slope[cell, block] = own
                unlinked = own / links[cell, block]
                by_gain -= unlinked
                slopes[0, cell, block] += unlinked * (1 - gain * idle_steps) - own
            by_share = (space.fresh[action] - total) * per_share
            by_scatter[0, block] += by_gain * (1 / (1 + idle * idle_steps))
            by_scatter[0, block] += by_share * (inherited / (1 + idle * (idle_steps + 1)))
            by_scatter[1, block] += by_share * points.scatter[1]
            by_scatter[2, block] += by_gain + by_share * (2 * inherited)
        add_scores(points, state, action, slope, scores[action])

    for block in range(links.shape[1]):
        total = like(links, 0)
        for cell in range(cells):
            total += slopes[0, cell, block]
        for cell in range(cells):
            slopes[0, cell, block] -= centres[0, cell, block] * total
    add_scores(points, state, 0, slopes[0], scores[0])


@step
def _update_centres(points: Points, space: Space, counts: Array) -> None:
    """Turn the centres into posterior means, but for their sums. Acting steps inform idling too."""
    centres, link = space.centres, points.scatter[2]
    _, inherited, share = _linked(points, space.totals[0])
    spread, back = share / (1 - share), min(inherited / (link * share + 1e-300), 1.0)
    for cell in range(counts.shape[1]):
        for block in range(centres.shape[2]):
            centres[0, cell, block] += counts[0, cell] * points.scatter[0]
    for action in range(1, len(counts)):
        if space.totals[action] == 0:
            continue
        gain = back * spread / (1 + spread * space.totals[action])
        for cell in range(counts.shape[1]):
            for block in range(centres.shape[2]):
                before = centres[action, cell, block]
                centres[action, cell, block] = before + counts[action, cell] * spread
                surprise = counts[action, cell] / before - space.totals[action]
                centres[0, cell, block] *= 1 + gain * surprise


@step
def average_rows(
    points: Points, space: Space, state: int, counts: Array, target: Array, rows: Floats
) -> None:
    """`rows` [A,M+1] gets the posterior means at the offsets `target`, then their mean square."""
    _update_centres(points, space, counts)
    factors, weights = space.tilts[-1], space.weights
    for action in range(len(counts)):
        for cell in range(len(factors)):
            tilt = tilt_of(points, state, action, cell, target[action]) - space.tilts[action, cell]
            factors[cell] = 1.0 if abs(tilt) < 1e-12 else math.exp(tilt)
        row, squares = space.centres[action], like(weights, 0)
        fill_row(row, factors, row)
        for cell in range(len(factors)):
            total = like(weights, 0)
            for block in range(len(weights)):
                part = weights[block] * row[cell, block]
                total += part
                squares += part * row[cell, block]
            rows[action, cell] = lane_sum(total)
        rows[action, -1] = lane_sum(squares)
