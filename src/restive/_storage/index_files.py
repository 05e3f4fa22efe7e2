"""A hidden Gittins index, with what it has learned, as a saved file."""

import math

import numpy as np

from restive._kernels.belief_tree import UpperBound
from restive._runtime.arrays import Floats
from restive._solvers.pomdp.hidden_index import HiddenIndex
from restive._solvers.pomdp.levels import MOST_RECALL_DEPTH, Level
from restive._solvers.pomdp.price_grid import PriceGrid
from restive._storage.archive import Archive
from restive._storage.arms_files import arms_archive, restore_arms

_SETTINGS = ("discount", "tol", "method")


def index_archive(index: HiddenIndex) -> Archive:
    """Every table goes into one flat array, because a header has room for only so many names."""
    archive, types = arms_archive(index.arms, "hidden-index"), []
    tables: list[Floats] = [np.empty(0)]
    for arm_type, grid in sorted(index.copy().grids.items()):
        tables += [grid.prices, grid.rules]
        levels = []
        for price, level in grid.levels.items():
            upper_bound = level.upper_bound
            tables += [level.rules, upper_bound.recall, upper_bound.points, upper_bound.values]
            counts = {
                "rules": len(level.rules),
                "depth": upper_bound.depth,
                "points": len(upper_bound.values),
            }
            levels.append(
                counts | {"price": price, "mixes": upper_bound.mixes, "effort": level.effort}
            )
        counts = {"prices": len(grid.prices), "rules": len(grid.rules)}
        types.append(counts | {"type": arm_type, "levels": levels})
    archive.arrays["tables"] = np.concatenate([table.ravel() for table in tables])
    archive.details |= {name: getattr(index, name) for name in _SETTINGS}
    archive.details["max_work"] = None if index.max_work == math.inf else index.max_work
    archive.details["types"] = types
    return archive


def restore_index(archive: Archive) -> HiddenIndex:
    details, tables = archive.details, _Tables(archive.arrays["tables"])
    max_work = math.inf if details["max_work"] is None else details["max_work"]
    settings = {name: details[name] for name in _SETTINGS}
    index = HiddenIndex(restore_arms(archive), **settings, max_work=max_work)
    for about in details["types"]:
        if about["type"] not in range(index.arms.n_types):
            raise ValueError("no such type")
        grid = index.grid(about["type"])
        grid.prices = tables.take(about["prices"])
        if grid.prices[0] != 0 or grid.prices[-1] != 1 or (np.diff(grid.prices) <= 0).any():
            raise ValueError("the prices do not rise from 0 to 1")
        grid.adopt(tables.take(about["rules"], 2, grid.builder.size))
        grid.levels = {float(each["price"]): _level(grid, each, tables) for each in about["levels"]}
    return index


class _Tables:
    """Hands out a flat array piece by piece. Kernels trust shapes, so a misfit must raise here."""

    def __init__(self, flat: Floats) -> None:
        self._rest = flat.astype(float, casting="equiv")
        if not np.isfinite(self._rest).all():
            raise ValueError("a table is not finite")

    def take(self, *shape: int) -> Floats:
        if min(shape) < 1:
            raise ValueError("a table is empty")
        piece, self._rest = np.split(self._rest, [math.prod(shape)])
        return piece.reshape(shape)


def _level(grid: PriceGrid, about: dict[str, int], tables: _Tables) -> Level:
    size, depth, count = grid.builder.size, about["depth"], about["points"]
    if depth not in range(MOST_RECALL_DEPTH + 1) or count < size:
        raise ValueError("a table has an impossible size")
    rules = tables.take(about["rules"], 2, size)
    recall = tables.take(grid.builder.count_words(depth), size)
    points, values = tables.take(size, count), tables.take(count)
    upper_bound = UpperBound(
        float(about["price"]), recall, depth, points, values, bool(about["mixes"])
    )
    return Level(upper_bound, rules, float(about["effort"]))
