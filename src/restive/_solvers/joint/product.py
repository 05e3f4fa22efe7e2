"""One period of all the arms together, without the joint matrix.

Given an action vector the arms move independently, so the joint expectation is one small matrix
product along each axis of the table of values. Action vectors are visited in dictionary order,
and those with a common prefix share that prefix's products.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any, TypeVar

import numpy as np

from restive._core.problem import Problem
from restive._runtime.arrays import Floats, Ints
from restive._runtime.threads import map_ranges, stop_if_abandoned, thread_count

_Result = TypeVar("_Result")

# Small arms share an axis, because a product with a 2 × 2 matrix costs as much as with 16 × 16.
_MOST_AXIS_STATES = 27
_MOST_AXIS_OPTIONS = 64
_LEAST_THREADED_STATES = 30_000


@dataclass(frozen=True)
class _Axis:
    """Neighbouring arms. An option gives each of them an action."""

    arms: range
    size: int
    options: list[tuple[int, ...]]
    costs: list[int]


class JointSpace:
    """The axes of the table of joint states, arm 0 fastest, and the actions within budget."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.sizes: list[int] = problem.arms.sizes[problem.arms.type_of].tolist()
        self.n_states = math.prod(self.sizes)
        self.axes = [self._axis(arms) for arms in self._neighbours()]
        # Bit c of entry i says whether the axes from i on can spend exactly c.
        self._spendable = [1]
        for axis in reversed(self.axes):
            shifted = (self._spendable[0] << cost for cost in set(axis.costs))
            self._spendable.insert(0, reduce(int.__or__, shifted))

    def prefix_counts(self) -> Iterator[int]:
        """For each axis, how many feasible ways there are to act on it and those before it."""
        ways = Counter({0: 1})
        for level, axis in enumerate(self.axes):
            earlier, ways = ways, Counter[int]()
            for (spent, count), cost in product(earlier.items(), axis.costs):
                if self._can_finish(level + 1, spent + cost):
                    ways[spent + cost] += count
            yield ways.total()

    def vectors(self) -> list[tuple[int, ...]]:
        """Every feasible action vector, as an option for each axis, in dictionary order."""
        prefixes: list[tuple[tuple[int, ...], int]] = [((), 0)]
        for level, axis in enumerate(self.axes):
            prefixes = [
                ((*prefix, option), spent + cost)
                for prefix, spent in prefixes
                for option, cost in enumerate(axis.costs)
                if self._can_finish(level + 1, spent + cost)
            ]
        return [vector for vector, _ in prefixes]

    def _can_finish(self, level: int, spent: int) -> bool:
        left = self.problem.budget - spent
        if left < 0:
            return False
        return self.problem.spend == "at-most" or bool(self._spendable[level] >> left & 1)

    def _neighbours(self) -> Iterator[range]:
        first = 0
        for arm in range(1, len(self.sizes)):
            if (
                math.prod(self.sizes[first : arm + 1]) > _MOST_AXIS_STATES
                or self.problem.arms.n_actions ** (arm + 1 - first) > _MOST_AXIS_OPTIONS
            ):
                yield range(first, arm)
                first = arm
        yield range(first, len(self.sizes))

    def _axis(self, arms: range) -> _Axis:
        costs = self.problem.costs
        every = product(range(len(costs)), repeat=len(arms))
        cost_of = {option: sum(costs[action] for action in option) for option in every}
        kept = {option: cost for option, cost in cost_of.items() if cost <= self.problem.budget}
        size = math.prod(self.sizes[arms.start : arms.stop])
        return _Axis(arms, size, list(kept), list(kept.values()))


class JointStep:
    """Expectations and greedy choices over flat tables of joint states.

    Args:
        space: The joint states and actions.
        rewards: For each arm, its [A,S] rewards, in the units of the values.

    Attributes:
        actions: [V,N], the feasible action vectors. A choice is a row number.
    """

    def __init__(self, space: JointSpace, rewards: Sequence[Floats]) -> None:
        arms = space.problem.arms
        moves = [
            arms.transitions[arm_type, :, :size, :size]
            for arm_type, size in zip(arms.type_of, space.sizes, strict=True)
        ]
        self.n_states = space.n_states
        self._moves = [_combined(axis, moves, np.kron) for axis in space.axes]
        self._rewards = [_combined(axis, rewards, _outer_sum) for axis in space.axes]
        self._vectors = space.vectors()
        options = np.array(self._vectors).T
        self.actions: Ints = np.hstack(
            [np.array(axis.options)[own] for axis, own in zip(space.axes, options, strict=True)]
        )
        self._spent: Ints = np.array(space.problem.costs)[self.actions].sum(axis=1)

    def greedy(self, values: Floats) -> tuple[Floats, Ints]:
        """Each state's most reward plus expected `values`, and a choice that earns it."""

        def best_of(choices: Sequence[int]) -> tuple[Floats, Ints]:
            best, chosen = np.full(self.n_states, -np.inf), np.zeros(self.n_states, np.int64)
            for choice, worth in self._worths(values, choices):
                np.putmask(chosen, worth > best, choice)
                np.maximum(best, worth, out=best)
            return best, chosen

        (best, chosen), *others = self._in_parts(best_of, range(len(self._vectors)))
        for worth, choices in others:
            np.putmask(chosen, worth > best, choices)
            np.maximum(best, worth, out=best)
        return best, chosen

    def cheapest(self, values: Floats, enough: Floats) -> Ints:
        """Each state's cheapest choice among those whose worth reaches `enough`."""
        chosen = np.zeros(self.n_states, np.int64)
        spent = np.full(self.n_states, np.inf)
        for choice, worth in self._worths(values, range(len(self._vectors))):
            better = np.flatnonzero((worth >= enough) & (spent > self._spent[choice]))
            chosen[better], spent[better] = choice, self._spent[choice]
        return chosen

    def following(self, chosen: Ints) -> Callable[[Floats], Floats]:
        """The map from values to their expectation a period later, under these choices."""
        order = np.argsort(chosen, kind="stable")
        used, firsts = np.unique(chosen[order], return_index=True)
        states_of = dict(zip(used.tolist(), np.split(order, firsts[1:]), strict=True))

        def expect(values: Floats) -> Floats:
            expected = np.empty(self.n_states)

            def fill(choices: Sequence[int]) -> None:
                for choice, table in self._all_but_last_axis(values, choices, rewarded=False):
                    states, moves = states_of[choice], self._moves[-1][self._vectors[choice][-1]]
                    rows = table.reshape(-1, len(moves))
                    if len(states) < len(rows):  # too few states to pay for the whole product
                        own, rest = np.divmod(states, len(rows))
                        expected[states] = np.vecdot(moves.take(own, 0), rows.take(rest, 0))
                    else:
                        expected[states] = (moves @ rows.T).take(states)

            self._in_parts(fill, list(states_of))
            return expected

        return expect

    def _worths(self, values: Floats, choices: Sequence[int]) -> Iterator[tuple[int, Floats]]:
        for choice, table in self._all_but_last_axis(values, choices, rewarded=True):
            yield choice, self._along(table, -1, self._vectors[choice][-1], rewarded=True)

    def _all_but_last_axis(
        self, values: Floats, choices: Sequence[int], *, rewarded: bool
    ) -> Iterator[tuple[int, Floats]]:
        tables, previous = [values], (-1,) * len(self._moves)
        for choice in choices:
            stop_if_abandoned()
            vector = self._vectors[choice]
            shared = next(level for level, option in enumerate(vector) if option != previous[level])
            del tables[shared + 1 :]
            for level in range(shared, len(vector) - 1):
                tables.append(self._along(tables[-1], level, vector[level], rewarded=rewarded))
            previous = vector
            yield choice, tables[-1]

    def _along(self, table: Floats, level: int, option: int, *, rewarded: bool) -> Floats:
        # The fastest axis becomes the slowest, so a turn through every axis restores the order.
        moves = self._moves[level][option]
        moved = moves @ table.reshape(-1, len(moves)).T
        if rewarded:  # later products leave this alone, as their rows sum to 1
            moved += self._rewards[level][option][:, np.newaxis]
        return moved.ravel()

    def _in_parts(
        self, task: Callable[[Sequence[int]], _Result], choices: Sequence[int]
    ) -> list[_Result]:
        # Each part holds tables of its own, so there are no more parts than threads.
        parts = thread_count() if self.n_states >= _LEAST_THREADED_STATES else 1
        return map_ranges(
            lambda start, stop: task(choices[start:stop]),
            len(choices),
            work_each=4 * self.n_states,
            multiple=-(-len(choices) // parts),
        )


def _combined(
    axis: _Axis, by_arm: Sequence[Floats], join: Callable[[Any, Any], Any]
) -> list[Floats]:
    """For each option, its arms' arrays joined into one, with the first arm fastest."""
    return [
        reduce(join, [by_arm[arm][a] for arm, a in zip(axis.arms, option, strict=True)][::-1])
        for option in axis.options
    ]


def _outer_sum(slow: Floats, fast: Floats) -> Floats:
    return (slow[:, np.newaxis] + fast).ravel()
