"""What is known of one type of hidden arm at one price, and how to learn more."""

from dataclasses import dataclass, replace

import numpy as np

from restive._kernels.belief_tree import Queries, UpperBound, new_space, search
from restive._kernels.simplex import space_shape
from restive._kernels.stopping_rules import Arm, backup_work, improve_rules, product_work, walk
from restive._kernels.upper_bounds import mixing_work, settle_mixtures, settle_recall
from restive._runtime.arrays import Floats

CALL_WORK = 40_000
"""What Python spends around a kernel."""

MOST_RECALL_DEPTH = 24
_MOST_RULES, _MOST_POINTS, _MOST_RECALL_CELLS = 512, 2048, 1 << 21
_MOST_CALL_WORK = 1e9
_USUAL_SWEEPS = 20
_LAGGARD_SHARE = 0.2
_TRIAL_BELIEFS = 3
_PATIENT_LEAK = 0.02


@dataclass(frozen=True, eq=False)
class Level:
    """Bounds on the profit at one price: `upper_bound`, and `rules [n,2,S]` from below."""

    upper_bound: UpperBound
    rules: Floats
    effort: float
    """The work that it was last given."""

    @property
    def cells(self) -> int:
        return self.upper_bound.recall.size + self.upper_bound.points.size + self.rules.size


def new_queries(beliefs: Floats, widths: Floats, lower: Floats, upper: Floats) -> Queries:
    count, size = beliefs.shape
    allowances, work, profits, bends = np.zeros((4, count))
    rules = np.zeros((count, 2, size))
    return Queries(
        beliefs, widths, lower, upper, rules, 9 * widths, allowances, work, profits, bends
    )


class LevelBuilder:
    """Builds the levels of one arm, from `branches [Y,S,S]` and `rewards [S]` in [0, 1]."""

    def __init__(self, branches: Floats, rewards: Floats, discount: float) -> None:
        self.symbols, self.size = symbols, size = len(branches), len(rewards)
        rounding = 2.0**-52 * (symbols * size + 2 * size + 8)
        leak = max(1 - discount - rounding, 1e-100)
        forward = np.array(branches.swapaxes(0, 1), order="C").reshape(size, -1)
        self.arm = Arm(
            forward, np.array(branches.swapaxes(1, 2), order="C"), rewards, leak, rounding
        )
        once = np.array([rewards, np.ones(size)])
        self.first_rules = np.array([self._never_stopping(branches.sum(axis=0), once), once])
        self.least_effort = max(1e5, _USUAL_SWEEPS * self._sweep_work(0))
        self._branches, self._corners = branches, np.eye(size)
        self.forget_words()

    def forget_words(self) -> None:
        self._words = 0, self.first_rules[1, :, :, np.newaxis]

    def count_words(self, depth: int) -> int:
        return sum(self.symbols**length for length in range(depth + 1))

    def new_level(
        self, price: float, rules: Floats, seeds: Floats, accuracy: float
    ) -> tuple[Level, float]:
        """A first level, from any `rules` and for beliefs like `seeds`, and the work it took."""
        unknown, effort = np.full((1, self.size), 1 / self.arm.leak), self.least_effort
        upper_bound = UpperBound(price, unknown, 0, self._corners, unknown[0], False)
        depth = self._affordable_depth(0, effort, _MOST_RECALL_CELLS)
        upper_bound, work = self._recalled(upper_bound, depth, effort, accuracy, from_below=True)
        upper_bound = upper_bound._replace(values=upper_bound.recall[0].copy())
        level = Level(upper_bound, np.concatenate([self.first_rules, rules]), effort)
        rules, on_rules = self._better_rules(level, self._starts(seeds), effort / 2, accuracy)
        return replace(level, rules=rules), work + on_rules

    def improved(
        self, level: Level, seeds: Floats, accuracy: float, effort: float, room: float
    ) -> tuple[Level, float]:
        """Spend about `effort`, mostly on the table that serves better, in `room` more cells."""
        effort, starts, old = (
            min(effort, 2 * _MOST_CALL_WORK),
            self._starts(seeds),
            level.upper_bound,
        )
        for_recall = effort * (_LAGGARD_SHARE if old.mixes else 1)
        for_points = effort * (1 if old.mixes else _LAGGARD_SHARE)
        upper_bound, work = self._deepened(old, for_recall, accuracy, min(room, _MOST_RECALL_CELLS))
        level = replace(level, upper_bound=upper_bound, effort=effort)
        rules, on_rules = self._better_rules(level, starts, effort / 4, accuracy)
        level = replace(level, rules=rules)
        upper_bound, on_points = self._interpolated(level, starts, for_points, accuracy)
        level, on_trial = self._with_better_table(
            replace(level, upper_bound=upper_bound), seeds, accuracy
        )
        return level, work + on_rules + on_points + on_trial

    def _never_stopping(self, moves: Floats, once: Floats) -> Floats:
        """That rule, moved to the safe side by what the residual of its equations allows."""
        if self.arm.leak < 1e-13:
            return once
        rule = np.linalg.solve(np.eye(self.size) - moves, once.T).T
        residual = np.abs(once + rule @ moves.T - rule).max() + self.arm.rounding * rule.max()
        error = residual / self.arm.leak
        return np.array([np.maximum(rule[0] - error, 0), rule[1] + error])

    def _starts(self, seeds: Floats) -> Floats:
        """Seeds and corners in turn: mixtures lean on the corners, so their paths matter too."""
        turns = np.arange(max(self.size, min(len(seeds), 64)))
        starts = np.empty((2 * len(turns), self.size))
        starts[0::2] = seeds[turns * len(seeds) // len(turns)]
        starts[1::2] = self._corners[turns % self.size]
        return starts

    def _space(self, columns: int) -> Floats:
        return np.empty((4, max(columns, self.symbols * self.size)))

    def _walked(self, level: Level, starts: Floats, known: Floats, count: int) -> Floats:
        """Up to `count` points [G,S], beginning with those `known`."""
        points, roots = np.empty((count, self.size)), np.zeros((self.size, count))
        points[: len(known)], roots[:, : len(known)] = known, np.sqrt(known.T)
        space = self._space(max(count, len(level.rules)))
        bounds = _profits(level), level.upper_bound.recall[0]
        return points[: walk(self.arm, *bounds, starts, points, len(known), roots, space)]

    def _better_rules(
        self, level: Level, starts: Floats, effort: float, accuracy: float
    ) -> tuple[Floats, float]:
        # Every node of a search tries every rule. Beside a mixture that costs next to nothing, but
        # otherwise more rules than the accuracy needs only slow the search.
        beside_points = len(level.upper_bound.values) / 2 if level.upper_bound.mixes else 0
        wanted = max(0.4 / accuracy**0.5, effort ** (1 / 3) / 6, beside_points)
        count, most = 12, min(wanted, _MOST_RULES)
        sweeps = effort / _USUAL_SWEEPS
        while count < most and count * backup_work(self.symbols, self.size, count) < sweeps:
            count += count // 3
        points = self._walked(level, starts, starts[:1], count)
        total = len(level.rules) + len(points)
        rules, useful = np.empty((total + 1, 2, self.size)), np.zeros(total + 1, bool)
        rules[: len(level.rules)], useful[: len(self.first_rules)] = level.rules, True
        allowance = min(max(4 * effort, self.least_effort), _MOST_CALL_WORK)
        spaces = np.empty((self.size, total)), self._space(total)
        price = level.upper_bound.price
        work = improve_rules(self.arm, price, points, rules, accuracy, allowance, useful, *spaces)
        return rules[useful], 1.2 * work + 2 * CALL_WORK

    def _sweep_work(self, depth: int) -> float:
        words = self.symbols**depth
        return float(self.size * (self.symbols * (product_work(self.size, words) + words) + words))

    def _prefixed(self, columns: Floats) -> Floats:
        """From D_w v for each word w, as `columns [...,S,words]`, to words one symbol longer."""
        longer = self._branches @ columns[..., np.newaxis, :, :]
        return longer.swapaxes(-2, -3).reshape(*columns.shape[:-1], -1)

    def _words_up_to(self, depth: int) -> Floats:
        """[2,S,words], the reward and the weight of e_s D_w for each word of up to that length."""
        known, words = self._words
        for length in range(known, depth):
            longest = self._prefixed(words[..., -(self.symbols**length) :])
            words = np.concatenate([words, longest], axis=-1)
            self._words = length + 1, words
        return np.array(words[..., : self.count_words(depth)], order="C")

    def _affordable_depth(self, depth: int, effort: float, cells: float) -> int:
        while (
            depth < MOST_RECALL_DEPTH
            and self.symbols ** (depth + 1) * self.size <= cells
            and _USUAL_SWEEPS * self._sweep_work(depth + 1) <= effort
        ):
            depth += 1
        return depth

    def _deepened(
        self, old: UpperBound, effort: float, accuracy: float, cells: float
    ) -> tuple[UpperBound, float]:
        if self.arm.leak >= _PATIENT_LEAK:
            depth = self._affordable_depth(old.depth, effort, cells)
            return self._recalled(old, depth, effort, accuracy, from_below=False)
        # From above, a sweep gains only the leak. From below, a table that has not settled is
        # nearly useless, so the old depth first shows how many sweeps a deeper one must afford.
        old, work = self._recalled(old, old.depth, effort, accuracy, from_below=True)
        slowness = max((work - CALL_WORK) / self._sweep_work(old.depth) / (3 * _USUAL_SWEEPS), 1)
        if (depth := self._affordable_depth(old.depth, effort / slowness, cells)) == old.depth:
            return old, work
        deeper, more = self._recalled(old, depth, effort, accuracy, from_below=True)
        return deeper, work + more

    def _recalled(
        self, old: UpperBound, depth: int, effort: float, accuracy: float, *, from_below: bool
    ) -> tuple[UpperBound, float]:
        if from_below:
            guess, known = (self.first_rules[0, 0] - old.price * self.first_rules[0, 1])[:, None], 0
        else:
            guess, known = old.recall[-(self.symbols**old.depth) :].T, old.depth
        for _ in range(known, depth):
            guess = self._prefixed(guess)
        earned, masses = self._words_up_to(depth)
        table, space = np.empty(earned.shape[::-1]), np.empty(self.symbols ** (depth + 1))
        sweeps = max(int(min(4 * effort, 2 * _MOST_CALL_WORK) / self._sweep_work(depth)), 1)
        guess = np.array(guess, order="C")
        done = settle_recall(
            self.arm, old.price, depth, earned, masses, guess, accuracy, sweeps, table, space
        )
        np.minimum(table[: len(old.recall)], old.recall, out=table[: len(old.recall)])
        return old._replace(recall=table, depth=depth), done * self._sweep_work(depth) + CALL_WORK

    def _linking_work(self, count: int) -> float:
        return count * self.symbols * mixing_work(self.size, count)

    def _interpolated(
        self, level: Level, starts: Floats, effort: float, accuracy: float
    ) -> tuple[UpperBound, float]:
        old, known = level.upper_bound, len(level.upper_bound.values)
        count = known
        while count < _MOST_POINTS and 2 * self._linking_work(count + count // 4 + 1) <= effort:
            count += count // 4 + 1
        if 2 * self._linking_work(count) > effort:
            return old, 0
        points = np.array(self._walked(level, starts, old.points.T, count).T, order="C")
        count = points.shape[1]
        floor = (points.T @ _profits(level)).max(axis=1)
        best = old.recall[0] @ points + self.arm.rounding / self.arm.leak
        best[:known] = np.minimum(best[:known], old.values)
        # The floor is flat in places. Curving it makes the first mixtures prefer near points.
        costs = floor + ((best - floor)[:known].mean() + accuracy) * (points**2).sum(axis=0)
        links, (height, width) = (count, self.symbols, self.size), space_shape(self.size, count)
        spaces = (
            np.empty(links, np.int64),
            np.empty(links),
            np.empty(count),
            np.empty((self.symbols + 1) * self.size),
            np.empty((height + 1, width)),
        )
        sweep_work = count * self.symbols * (self.size + 3)
        sweeps = max(int(min(2 * effort, _MOST_CALL_WORK) / sweep_work), 1)
        work = 4.0 * CALL_WORK
        for _ in range(2):
            values = floor.copy()
            done = settle_mixtures(
                self.arm, old.price, points, costs, values, accuracy, sweeps, *spaces
            )
            costs = best = np.minimum(best, values)
            work += done * sweep_work + self._linking_work(count)
        return old._replace(points=points, values=best), work

    def _with_better_table(self, level: Level, seeds: Floats, width: float) -> tuple[Level, float]:
        """Give each table the same work on a few seeds, and adopt the one that does better."""
        if len(level.upper_bound.values) == self.size:
            return level, 0
        beliefs = seeds[:: -(-len(seeds) // _TRIAL_BELIEFS)].copy()
        count, space = (
            len(beliefs),
            new_space(self.arm, len(level.rules), len(level.upper_bound.values)),
        )
        totals, work = [], 0.0
        for mixes in (False, True):
            trial = new_queries(
                beliefs, np.full(count, 10 * width), np.zeros(count), np.ones(count)
            )
            trial.allowances[:] = level.effort / (20 * count)
            upper_bound = level.upper_bound._replace(mixes=mixes)
            search(
                self.arm, (upper_bound, upper_bound), level.rules, trial, np.arange(count), space
            )
            totals.append(trial.profits.sum())
            work += trial.work.sum() + CALL_WORK
        return replace(
            level, upper_bound=level.upper_bound._replace(mixes=bool(totals[1] < totals[0]))
        ), work


def _profits(level: Level) -> Floats:
    return np.array((level.rules[:, 0] - level.upper_bound.price * level.rules[:, 1]).T, order="C")
