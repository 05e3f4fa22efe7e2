"""Indices of a long chain with few moves from each state, such as a queue, in Decimals.

The charge rises from one breakpoint to the next, as in the index kernel. But each policy is valued
afresh by sparse elimination, and all the states that turn within a hair of a breakpoint are found
together, by policy iteration just past it. In a queue at discount 1 that is nearly all of them.
"""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from restive._kernels.parametric import INDEXABLE, NOT_INDEXABLE
from restive._kernels.simd.generic import Numbers
from restive._runtime.arrays import Bools, Floats
from restive._runtime.threads import stop_if_abandoned
from restive._solvers.indices.as_typed import as_decimal, typed_chance

_MOST_ENTRIES_PER_STATE = 24
_HAIR = Decimal("1e-9")


@dataclass(frozen=True)
class Orders:
    """Orders of the states: one whose elimination fills in little, and one along the chain."""

    elimination: list[int]
    sweep: list[int]


def sparse_orders(transitions: Floats) -> Orders | None:
    """The orders for `transitions [2,S,S]`, or None if they are not sparse enough."""
    from scipy.sparse import csc_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    linked = (transitions[0] + transitions[1]) > 0
    most = _MOST_ENTRIES_PER_STATE * len(linked)
    if np.count_nonzero(linked) > most:
        return None
    np.fill_diagonal(linked, True)
    pattern = csc_array(linked | linked.T).astype(float)
    pattern.setdiag(2 * len(linked))
    factors = splu(pattern, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    if factors.L.nnz + factors.U.nnz > most:
        return None
    return Orders(
        np.argsort(factors.perm_c).tolist(), reverse_cuthill_mckee(csc_array(pattern)).tolist()
    )


class SparseArm:
    """One type at the discount 1 − `leak`. Advantages below `tie` are ties."""

    def __init__(
        self, transitions: Floats, rewards: Numbers, orders: Orders, leak: Decimal, tie: Decimal
    ) -> None:
        self._rewards, self._orders, self._leak, self._tie = rewards.tolist(), orders, leak, tie
        self._size = len(orders.sweep)
        # Discounted chances of moving to another state, by action and state.
        self._moves: list[list[dict[int, Decimal]]] = [[{} for _ in rows] for rows in transitions]
        for action, state, target in np.argwhere(transitions).tolist():
            if target != state:
                chance = as_decimal(typed_chance(transitions[action, state, target]))
                self._moves[action][state][target] = (1 - leak) * chance

    def indices(self, ordinary: Decimal) -> tuple[int, Floats]:
        """The verdict and the indices, given the size of an `ordinary` reward."""
        index, is_active = np.full(self._size, np.nan), np.ones(self._size, bool)
        never_acting = self._evaluate(~is_active)[0]
        earned, spent = self._evaluate(is_active)
        gain, work = self._advantages(earned, self._rewards), self._advantages(spent, None)
        while is_active.any():
            turning = np.where(is_active, work > self._tie, work < -self._tie)
            breakpoint_ = (gain[turning] / work[turning]).min()
            charge = breakpoint_ + _HAIR * max(abs(breakpoint_), ordinary)
            tie, was_active = self._tie * (ordinary + abs(charge)), is_active
            while (((margin := gain - charge * work) > tie) != is_active).any():
                # One state at a time is the usual turn. More than that may be a long run.
                if is_active is was_active or (abs(margin) <= tie).any():
                    is_active = margin > tie
                else:
                    is_active = self._swept(
                        np.maximum(earned - charge * spent, never_acting), charge
                    )
                earned, spent = self._evaluate(is_active)
                gain, work = self._advantages(earned, self._rewards), self._advantages(spent, None)
            if (is_active & ~was_active).any():
                return NOT_INDEXABLE, index
            is_zero = abs(breakpoint_) <= ordinary / 2**44
            index[was_active & ~is_active] = 0 if is_zero else float(breakpoint_)
        return INDEXABLE, index

    def _evaluate(self, is_active: Bools) -> tuple[Numbers, Numbers]:
        """The reward and the work to go. Pivots are sums, as Grassmann, Taksar and Heyman's are."""
        stop_if_abandoned()
        actions = is_active.astype(int).tolist()
        rows = [dict(self._moves[action][state]) for state, action in enumerate(actions)]
        earned = [self._rewards[action][state] for state, action in enumerate(actions)]
        spent, leaks = list(map(Decimal, actions)), [self._leak] * self._size
        sources: list[set[int]] = [set() for _ in rows]
        for state, row in enumerate(rows):
            for target in row:
                sources[target].add(state)

        for state in self._orders.elimination:
            row = rows[state]
            stay = 1 / sum(row.values(), leaks[state])
            earned[state] *= stay
            spent[state] *= stay
            leaks[state] *= stay
            for target in row:
                row[target] *= stay
                sources[target].remove(state)
            for source in sources[state]:
                chance = rows[source].pop(state)
                earned[source] += chance * earned[state]
                spent[source] += chance * spent[state]
                leaks[source] += chance * leaks[state]
                for target, onward in row.items():
                    if target != source:
                        rows[source][target] = rows[source].get(target, 0) + chance * onward
                        sources[target].add(source)

        for state in reversed(self._orders.elimination):
            for target, chance in rows[state].items():
                earned[state] += chance * earned[target]
                spent[state] += chance * spent[target]
        return np.array(earned), np.array(spent)

    def _advantages(self, values: Numbers, rewards: list[list[Decimal]] | None) -> Numbers:
        """What acting once adds to `values` in each state. Without `rewards` it is the work."""
        found, later = [], values.tolist()
        for state, (idle, active) in enumerate(zip(*self._moves, strict=True)):
            total = rewards[1][state] - rewards[0][state] if rewards else Decimal(1)
            for target in idle.keys() | active.keys():
                if change := active.get(target, 0) - idle.get(target, 0):
                    total += change * (later[target] - later[state])
            found.append(total)
        return np.array(found)

    def _swept(self, values: Numbers, charge: Decimal) -> Bools:
        """A policy worth `values` or more, by Gauss-Seidel sweeps both ways along the chain."""
        later, is_active = values.tolist(), np.empty(self._size, bool)
        for state in self._orders.sweep + self._orders.sweep[::-1]:
            worths = []
            for action in (0, 1):
                row = self._moves[action][state]
                total = self._rewards[action][state] - action * charge
                total += sum(chance * later[target] for target, chance in row.items())
                worths.append(total / sum(row.values(), self._leak))
            later[state], is_active[state] = max(worths), worths[1] > worths[0]
        return is_active
