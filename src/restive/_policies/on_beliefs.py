"""Policies for hidden arms that are made from policies for observed ones."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from restive._core.beliefs import checked_beliefs
from restive._core.problem import Problem
from restive._core.rules import Waits
from restive._policies import simple
from restive._policies.base import Policy, TablePolicy
from restive._policies.lagrangian import WaitingTable, lagrangian
from restive._policies.lp_update import LpUpdate
from restive._policies.selection import Keys
from restive._policies.situation import Appraisal, Counts, Situation
from restive._runtime.arrays import Floats, Ints
from restive._solvers.bounds.augmentation import StateDistribution
from restive._solvers.pomdp.belief_chain import chain_problem

_AS_GOOD_AS_CERTAIN = 0.99


class Expected(Policy):
    """Ranks by the expectation of the advantages that `known` would use if it saw the states."""

    def __init__(self, problem: Problem, name: str, known: TablePolicy) -> None:
        super().__init__(problem, name, known.seed, known.notes)
        self._table = np.ascontiguousarray(known.advantages[problem.arms.type_of])

    def preferences(self, beliefs: Floats, waits: Waits | None) -> Floats:
        # A BLAS product would round a run differently according to how many there are.
        return np.asarray(np.einsum("nas,bns->bna", self._table, np.ascontiguousarray(beliefs)))


class Likeliest(Expected):
    """Ranks by those advantages in the likeliest state, and the many ties by expectation."""

    def preferences(self, beliefs: Floats, waits: Waits | None) -> Floats:
        likeliest = self._table[np.arange(len(self._table)), :, beliefs.argmax(axis=-1)]
        return np.asarray(likeliest + 1e-10 * (super().preferences(beliefs, waits) - likeliest))


class OnChain(Policy):
    """Runs a policy for observed arms on the chain of beliefs.

    Attributes:
        chain: The chain.
        inner: The policy on it.
    """

    has_memory = True

    def __init__(
        self,
        make: Callable[[Problem, Counts | None], Policy],
        problem: Problem,
        start: ArrayLike | None,
    ) -> None:
        observed, chain = chain_problem(problem, start)
        counts = None
        if start is not None:
            beliefs = checked_beliefs(problem.arms, start, "start")
            counts = Counts(chain.counts(chain.mixtures(beliefs)))
        self.chain, self.inner = chain, make(observed, counts)
        super().__init__(problem, self.inner.name, self.inner.seed, self.inner.notes + chain.notes)

    def reset(self) -> None:
        self.inner = self.inner.fresh()

    def blocks(self, runs: int, wanted: int) -> list[range]:
        return self.inner.blocks(runs, wanted)

    def for_block(self, block: range, runs: int) -> Self:
        twin = copy.copy(self)
        twin.inner = self.inner.for_block(block, runs)
        return twin

    def with_ties(self, tie_keys: Keys) -> Self:
        twin = super().with_ties(tie_keys)
        twin.inner = self.inner.with_ties(tie_keys)
        return twin

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        mixtures = self.chain.mixtures(known)
        if not isinstance(self.inner, TablePolicy):
            return self.inner.preferences(mixtures.heaviest, waits)
        advantages = np.zeros((*known.shape[:2], self.problem.arms.n_actions))
        if isinstance(self.inner, WaitingTable):
            for corner in range(mixtures.states.shape[-1]):
                gains = self.inner.preferences(mixtures.states[..., corner], waits)
                advantages += mixtures.weights[..., corner, np.newaxis] * gains
            return advantages
        for action in range(1, advantages.shape[-1]):
            advantages[..., action] = mixtures.mean(self.inner.advantages[:, action])
        return advantages

    def appraise_at(self, known: Any, waits: Waits, tie_keys: Keys) -> Appraisal:
        if isinstance(self.inner, TablePolicy):
            return super().appraise_at(known, waits, tie_keys)
        mixtures = self.chain.mixtures(known)
        is_held = mixtures.weights > 0
        spread = (is_held.nonzero()[0], mixtures.states[is_held], mixtures.weights[is_held])
        is_exact = mixtures.weights.max(axis=1).min() > _AS_GOOD_AS_CERTAIN
        situation = Situation(
            states=mixtures.heaviest if is_exact else None,
            counts=self.chain.counts(mixtures),
            mean=mixtures.mean,
            distribution=lambda: StateDistribution(*spread),
            waits=waits,
            tie_keys=tie_keys,
        )
        return self.inner.appraise(situation)

    def _decide(self, beliefs: Floats) -> Ints:
        if isinstance(self.inner, TablePolicy):
            return super()._decide(beliefs)
        return self.inner.act(self.chain.mixtures(beliefs).heaviest)


def myopic(problem: Problem, seed: int) -> Policy:
    return Expected(problem, "myopic", simple.myopic(_as_if_seen(problem), seed))


def gittins_expected(problem: Problem, seed: int) -> Policy:
    return Expected(problem, "gittins-expected", simple.by_gittins(_as_if_seen(problem), seed))


def gittins_map(problem: Problem, seed: int) -> Policy:
    return Likeliest(problem, "gittins-map", simple.by_gittins(_as_if_seen(problem), seed))


def whittle(problem: Problem, seed: int, *, start: ArrayLike | None = None) -> Policy:
    return OnChain(lambda chain, _: simple.by_whittle(chain, seed), problem, start)


def by_lagrangian(problem: Problem, seed: int, *, start: ArrayLike | None = None) -> Policy:
    return OnChain(lambda chain, at: lagrangian(chain, seed, start=at), problem, start)


def lp_update(
    problem: Problem,
    seed: int,
    *,
    lookahead: int | None = None,
    start: ArrayLike | None = None,
    seconds: float = 1.0,
) -> Policy:
    def make(chain: Problem, at: Counts | None) -> Policy:
        return LpUpdate(chain, seed, lookahead=lookahead, start=at, seconds=seconds)

    return OnChain(make, problem, start)


def _as_if_seen(problem: Problem) -> Problem:
    return replace(problem, arms=problem.arms.observed)
