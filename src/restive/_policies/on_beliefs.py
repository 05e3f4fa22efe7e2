"""Policies for hidden arms that are made from policies for observed ones."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from restive._core.beliefs import checked_beliefs
from restive._core.problem import Problem
from restive._core.rules import Waits
from restive._policies import registry, simple
from restive._policies.base import BeliefPolicy, Policy, TablePolicy
from restive._policies.lagrangian import Counts
from restive._runtime.arrays import Floats, Ints
from restive._solvers.pomdp.belief_chain import chain_problem, is_revealing


class Expected(BeliefPolicy):
    """Ranks by the expectation of the advantages that `known` would use if it saw the states."""

    def __init__(self, problem: Problem, name: str, known: TablePolicy) -> None:
        super().__init__(problem, name, known.seed, known.notes)
        self._table = np.ascontiguousarray(known.advantages[problem.arms.type_of])

    def advantages_at(self, beliefs: Floats) -> Floats:
        # A BLAS product would round a run differently according to how many there are.
        return np.asarray(np.einsum("nas,bns->bna", self._table, np.ascontiguousarray(beliefs)))


class Likeliest(Expected):
    """Ranks by those advantages in the likeliest state, and the many ties by expectation."""

    def advantages_at(self, beliefs: Floats) -> Floats:
        likeliest = self._table[np.arange(len(self._table)), :, beliefs.argmax(axis=-1)]
        return np.asarray(likeliest + 1e-10 * (super().advantages_at(beliefs) - likeliest))


class OnChain(Policy):
    """Runs a policy for observed arms on the chain of beliefs.

    Attributes:
        chain: The chain.
        inner: The policy on it.
    """

    def __init__(
        self, name: str, problem: Problem, seed: int, start: ArrayLike | None, **options: Any
    ) -> None:
        observed, self.chain = chain_problem(problem, start)
        if start is not None and name in registry.TAKE_START:
            mixtures = self.chain.mixtures(checked_beliefs(problem.arms, start, "start"))
            options["start"] = Counts(self.chain.counts(mixtures))
        self.inner = registry.policy(name, observed, seed, **options)
        super().__init__(problem, self.inner.name, seed, (*self.inner.notes, *self.chain.notes))

    def fresh(self) -> Self:
        twin = copy.copy(self)
        twin.inner = self.inner.fresh()
        return twin

    def blocks(self, runs: int, wanted: int) -> list[range]:
        return self.inner.blocks(runs, wanted)

    def for_block(self, block: range, runs: int) -> Self:
        twin = copy.copy(self)
        twin.inner = self.inner.for_block(block, runs)
        return twin

    def preferences(self, known: Any, waits: Waits | None = None) -> Floats:
        mixtures = self.chain.mixtures(known)
        if not isinstance(self.inner, TablePolicy):
            assert waits is not None
            return self.inner.preferences(mixtures.heaviest, waits)
        advantages = np.zeros((*known.shape[:2], self.problem.arms.n_actions))
        for action in range(1, advantages.shape[-1]):
            advantages[..., action] = mixtures.mean(self.inner.advantages[:, action])
        return advantages

    def _decide_on_beliefs(self, beliefs: Floats) -> Ints:
        if isinstance(self.inner, TablePolicy):
            return self._choose(self.preferences(beliefs))
        return self.inner.act(self.chain.mixtures(beliefs).heaviest)


def myopic(problem: Problem, seed: int) -> Policy:
    return Expected(problem, "myopic", simple.myopic(_as_if_seen(problem), seed))


def gittins_expected(problem: Problem, seed: int) -> Policy:
    return Expected(problem, "gittins-expected", simple.gittins(_as_if_seen(problem), seed))


def gittins_map(problem: Problem, seed: int) -> Policy:
    return Likeliest(problem, "gittins-map", simple.gittins(_as_if_seen(problem), seed))


def whittle(problem: Problem, seed: int, *, start: ArrayLike | None = None) -> Policy:
    return OnChain("whittle", problem, seed, start)


def lagrangian(problem: Problem, seed: int, *, start: ArrayLike | None = None) -> Policy:
    return OnChain("lagrangian", problem, seed, start)


def lp_update(
    problem: Problem,
    seed: int,
    *,
    lookahead: int | None = None,
    start: ArrayLike | None = None,
    seconds: float = 1.0,
) -> Policy:
    return OnChain("lp-update", problem, seed, start, lookahead=lookahead, seconds=seconds)


def auto(
    problem: Problem, seed: int, *, start: ArrayLike | None = None, seconds: float = 0.02
) -> Policy:
    """gittins for rested arms, the best on the chain if that is close, and otherwise lagrangian."""
    arms = problem.arms
    if arms.is_rested and arms.n_actions == 2 and problem.discount < 1:
        return registry.policy("gittins", problem, seed)
    if is_revealing(arms):
        return OnChain("auto", problem, seed, start, seconds=seconds)
    return lagrangian(problem, seed, start=start)


def _as_if_seen(problem: Problem) -> Problem:
    return replace(problem, arms=problem.arms.observed)
