"""One type of hidden arm: its levels of price, and where to spend work to close brackets."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from restive._kernels.belief_tree import AIM, Queries, new_space, search
from restive._kernels.blas import one_blas_thread
from restive._kernels.stopping_rules import backup_work, best_rates, product_work, thin_rules
from restive._runtime.arrays import Floats, Ints
from restive._runtime.threads import Lock, map_ranges
from restive._solvers.pomdp.levels import CALL_WORK, Level, LevelBuilder, new_queries

_MOST_KEPT_RULES = 8192
_FIRST_PRICES = np.linspace(0, 1, 17)
_MOST_CELLS, _MOST_LEVELS, _MOST_BATCH_CELLS = 1 << 25, 4096, 1 << 20
_MOST_ALLOWANCE = 1e9  # for one belief in one call of the kernel, which Ctrl-C cannot interrupt
_FIRST_NODES, _GROWTH = 80, 4
_MOST_BEND, _DEARNESS_POWER = 3.0, 0.15
_LEAST_SAMPLED, _SAMPLE_SHARE = 200, 0.5
_TABLE_ACCURACY, _KEPT_ACCURACY = 0.1, 0.25  # as shares of the width

_LevelUpdate = Callable[[], tuple[Level, float]]


class PriceGrid:
    """Brackets the index of an arm whose rewards lie in [0, 1], and keeps what it learns.

    Attributes:
        prices: Sorted. Two neighbours enclose a band.
        levels: By price, for those that a search has needed.
        rules: [n,2,S], which give nearly the lower bounds found so far.
    """

    def __init__(self, builder: LevelBuilder) -> None:
        self.builder, self.prices = builder, _FIRST_PRICES
        self.levels: dict[float, Level] = {}
        self._debts: dict[float, float] = defaultdict(float)
        self._lock = Lock()
        self.adopt(builder.first_rules)

    def adopt(self, rules: Floats) -> None:
        self.rules, self._columns = rules, np.array(rules.transpose(1, 2, 0), order="C")

    def __getstate__(self) -> dict[str, object]:
        """A copy learns independently of this grid. Arrays are shared, and never written to."""
        with self._lock:
            own = {"levels": self.levels.copy(), "_debts": self._debts.copy(), "_lock": None}
            return vars(self) | own

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=Lock())

    @property
    def cells(self) -> int:
        return sum(level.cells for level in list(self.levels.values()))

    def forget_levels(self) -> None:
        with self._lock:
            self.prices, self.levels = _FIRST_PRICES, {}
            self._debts.clear()
            self.builder.forget_words()

    def floor(self, beliefs: Floats) -> Floats:
        """Lower bounds from the kept rules alone."""
        (rewards, times), rates = self._columns, np.zeros(len(beliefs))

        def task(start: int, stop: int) -> None:
            space, part = np.empty((2, rewards.shape[1])), slice(start, stop)
            best_rates(self.builder.arm, rewards, times, beliefs[part], rates[part], space)

        map_ranges(task, len(beliefs), work_each=3 * product_work(*rewards.shape))
        return rates

    def narrow(
        self, beliefs: Floats, widths: Floats, lower: Floats, upper: Floats, work: float
    ) -> float:
        """Bring the bounds within `widths` in place, if `work` allows. Return the work done."""
        rows = np.flatnonzero(upper - lower > widths)
        spent, waiting = 0.0, len(rows)
        with self._lock:
            for part, weight in _batches(rows, self.builder.size):
                floor = lower[part] if waiting == len(rows) else self.floor(beliefs[part])
                floor = np.maximum(floor, lower[part])
                queries = new_queries(beliefs[part], widths[part], floor, upper[part])
                share = len(part) / waiting if weight == 1 else _SAMPLE_SHARE
                spent += self._narrow(queries, weight, (work - spent) * share)
                self._keep_rules(queries)
                lower[part], upper[part] = queries.lower, queries.upper
                waiting -= len(part)
        return spent

    def _narrow(self, queries: Queries, weight: float, limit: float) -> float:
        """Search and learn in turn, and return the work. Each query stands for `weight` others."""
        node_work = backup_work(self.builder.symbols, self.builder.size, 16)
        patience = np.full(len(queries.beliefs), float(_FIRST_NODES * node_work))
        spent = 0.0
        while spent < limit:
            is_open = queries.upper - queries.lower > queries.widths
            rows = np.flatnonzero(is_open & (patience < _MOST_ALLOWANCE * _GROWTH))
            if not len(rows):
                break
            bands = self._bands(queries, rows)
            spent += self._learn(self._missing_levels(queries, bands), limit - spent)
            fair = min(max((limit - spent) / len(rows), 1), _MOST_ALLOWANCE)
            queries.allowances[rows] = np.minimum(patience[rows], fair)
            stuck, has_room = {}, self.cells < _MOST_CELLS
            for ends, members in bands.items():
                if not all(price in self.levels for price in ends):
                    continue
                spent += self._search(queries, ends, members)
                if not len(failed := members[queries.bends[members] >= 0]):
                    continue
                # A tree hides much of a chord's waste, so only dear failures split a mild bend.
                dearness = (patience[failed] / (_FIRST_NODES * node_work)) ** _DEARNESS_POWER
                is_bent = (queries.bends[failed] * dearness).max() > _MOST_BEND
                if is_bent and has_room and self._split(ends):
                    continue
                stuck[ends] = failed
                patience[failed] *= _GROWTH
            if has_room:
                updates = self._due_levels(queries, stuck, weight, limit - spent)
                spent += self._learn(updates, limit - spent)
        return spent

    def _bands(self, queries: Queries, rows: Ints) -> dict[tuple[float, float], Ints]:
        """The rows whose price to test lies in each band."""
        targets = queries.lower[rows] + AIM * queries.widths[rows]
        # A hair higher, so that a kernel that rounds the sum differently agrees on the top end.
        tops = np.searchsorted(self.prices, targets * (1 + 2.0**-50)).clip(1, len(self.prices) - 1)
        order = np.argsort(tops, kind="stable")
        tops, rows, prices = tops[order], rows[order], self.prices.tolist()
        edges = [0, *(np.flatnonzero(tops[1:] != tops[:-1]) + 1).tolist(), len(rows)]
        return {
            (prices[tops[start] - 1], prices[tops[start]]): rows[start:stop]
            for start, stop in itertools.pairwise(edges)
        }

    def _search(self, queries: Queries, ends: tuple[float, float], members: Ints) -> float:
        below, above = (self.levels[price] for price in ends)
        arm, upper_bounds = self.builder.arm, (below.upper_bound, above.upper_bound)
        rules = np.concatenate([below.rules, above.rules[len(self.builder.first_rules) :]])
        points = max(len(upper_bound.values) for upper_bound in upper_bounds)

        def task(start: int, stop: int) -> None:
            space = new_space(arm, len(rules), points)
            search(arm, upper_bounds, rules, queries, members[start:stop], space)

        map_ranges(task, len(members), work_each=queries.allowances[members].max() / 2)
        return float(queries.work[members].sum()) + CALL_WORK

    def _split(self, ends: tuple[float, float]) -> bool:
        middle = sum(ends) / 2
        if len(self.prices) >= _MOST_LEVELS or middle in ends:
            return False
        self.prices = np.insert(self.prices, np.searchsorted(self.prices, middle), middle)
        return True

    def _missing_levels(
        self, queries: Queries, bands: dict[tuple[float, float], Ints]
    ) -> list[tuple[float, _LevelUpdate]]:
        updates = {}
        for ends, members in bands.items():
            for price in ends:
                if price not in self.levels and price not in updates:
                    nearest = min(self.levels, key=lambda other: abs(other - price), default=None)
                    rules = self.rules[:0] if nearest is None else self.levels[nearest].rules
                    seeds, accuracy = _seeds(queries, members)
                    updates[price] = partial(self.builder.new_level, price, rules, seeds, accuracy)
        return [(self.builder.least_effort, update) for update in updates.values()]

    def _due_levels(
        self, queries: Queries, stuck: dict[tuple[float, float], Ints], weight: float, work: float
    ) -> list[tuple[float, _LevelUpdate]]:
        """A level gets as much work as failed searches have lost on it, once that is a step up."""
        users = defaultdict(list)
        for ends, members in stuck.items():
            for price in ends:
                self._debts[price] += weight * float(queries.work[members].sum()) + CALL_WORK
                users[price].append(members)
        updates: list[tuple[float, _LevelUpdate]] = []
        room = (_MOST_CELLS - self.cells) / max(len(users), 1)
        for price, groups in users.items():
            level, effort = self.levels[price], min(self._debts[price], work / (2 * len(users)))
            if effort > 2 * level.effort:
                self._debts[price] = 0
                terms = *_seeds(queries, np.concatenate(groups)), effort, room
                updates.append((effort, partial(self.builder.improved, level, *terms)))
        return updates

    def _learn(self, updates: Sequence[tuple[float, _LevelUpdate]], work: float) -> float:
        """Take as many of the updates as `work` affords, and return what they cost."""
        if not updates:
            return 0
        efforts = np.cumsum([effort for effort, _ in updates])
        count = min(int(np.searchsorted(efforts, work)) + 1, len(updates))

        def task(start: int, stop: int) -> list[tuple[Level, float]]:
            return [update() for _, update in updates[start:stop]]

        # Small updates are mostly Python, and would only fight over the interpreter.
        work_each = max(efforts[-1] / len(updates) - 10 * CALL_WORK, 0)
        learned = [each for part in map_ranges(task, count, work_each=work_each) for each in part]
        self.levels.update((level.upper_bound.price, level) for level, _ in learned)
        return sum(spent for _, spent in learned)

    def _keep_rules(self, queries: Queries) -> None:
        rows = np.flatnonzero(queries.rules[:, 1, 0])
        wanted = queries.lower[rows] - _KEPT_ACCURACY * queries.widths[rows]
        lacking = self.floor(queries.beliefs[rows]) < wanted
        rows, room = rows[lacking], _MOST_KEPT_RULES - len(self.rules)
        if len(rows) and room > 0:
            found = queries.rules[rows]
            kept = thin_rules(self.builder.arm, found, queries.beliefs[rows], wanted[lacking], room)
            self.adopt(np.concatenate([self.rules, found[:kept]]))


class Refinement(NamedTuple):
    """One type's share of the work: a grid of its own, and the arguments of its `narrow`."""

    grid: PriceGrid
    beliefs: Floats
    widths: Floats
    lower: Floats
    upper: Floats
    work: float


@one_blas_thread()
def refine(task: Refinement) -> tuple[Refinement, float]:
    """The task with what its grid has learned and its narrower bounds, and the work done."""
    return task, task.grid.narrow(task.beliefs, task.widths, task.lower, task.upper, task.work)


def _batches(rows: Ints, size: int) -> Iterator[tuple[Ints, int]]:
    """Rows in batches, with their weights. A sample goes first, to learn for all at less cost."""
    most = max(_MOST_BATCH_CELLS // size, 1)
    if len(rows) >= _LEAST_SAMPLED:
        stride = max(math.isqrt(len(rows)) // 3, len(rows) // most)
        yield rows[::stride], stride
        rows = np.delete(rows, np.s_[::stride])
    for start in range(0, len(rows), most):
        yield rows[start : start + most], 1


def _seeds(queries: Queries, members: Ints) -> tuple[Floats, float]:
    """Beliefs for a level to learn from, and the accuracy that they need of it."""
    return queries.beliefs[members], _TABLE_ACCURACY * float(queries.widths[members].min())
