"""The baselines and the index policies."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from restive._core.problem import Problem
from restive._core.rules import Waits
from restive._kernels.constrained_top_k import Priorities
from restive._kernels.simd.masks import Shorts
from restive._kernels.streams import Purpose, fill_uniform, stream
from restive._kernels.top_k import TOP_RANDOM_RANK, act_at_random, new_ranks, rank_at_random
from restive._policies.base import Policy, TablePolicy
from restive._policies.constrained import priorities_as_ranked
from restive._policies.selection import Keys, new_ranking, tie_ranks_of
from restive._policies.situation import Appraisal
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.threads import map_ranges
from restive._runtime.wording import counted
from restive._solvers.indices.whittle import gittins, whittle


def idling_fault(problem: Problem) -> str | None:
    """Why never acting is only a baseline, or None if the problem allows it."""
    if problem.spend == "exactly" and problem.budget:
        return "does not spend the exact budget"
    if problem.constraints and problem.constraints.longest_wait is not None:
        return "breaks the longest wait"
    return None


class Idle(TablePolicy):
    """Never acts. As the baseline, it alone may ignore an exact budget or a longest wait."""

    scores_are_gains = False

    def __init__(self, problem: Problem, seed: int) -> None:
        arms, fault = problem.arms, idling_fault(problem)
        notes = [f"Doing nothing {fault}, so it is only a baseline."] if fault else []
        problem = problem.without_rules()
        nothing = np.zeros((arms.n_types, arms.n_actions, arms.n_states))
        super().__init__(problem, "idle", seed, nothing, notes)

    def binding(self, problem: Problem) -> Problem:
        return replace(problem, budget=0, costs=(), rules=None)

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        return np.zeros((*known.shape[:2], self.problem.arms.n_actions))

    def _decide(self, known: Any) -> Ints:
        return np.zeros(known.shape[:2], np.int64)


class Random(Policy):
    """Spends the budget at random. Each call is a new period, and each row a run of its own."""

    has_memory, scores_are_gains = True, False

    def __init__(self, problem: Problem, seed: int) -> None:
        super().__init__(problem, "random", seed)
        self._key, self._period = stream(self.seed, Purpose.POLICY), 0
        two_actions = problem.arms.n_actions == 2
        self._ranking = (
            new_ranking(problem, np.empty((0, 2)), self.tie_keys) if two_actions else None
        )

    def reset(self) -> None:
        self._period = 0

    def for_draw(self, seed: int) -> Self:
        return type(self)(self.problem, seed)

    def for_block(self, block: range, runs: int) -> Self:
        twin = self.fresh()
        twin._key = stream(self.seed, Purpose.POLICY, block.start)
        return twin

    def appraise_at(self, known: Any, waits: Waits, tie_keys: Keys) -> Appraisal:
        """The draws are dealt by tie key, so the order of the arms does not matter."""
        return Appraisal(self._drawn(0, 1)[0, tie_ranks_of(tie_keys) - 1], None)

    def _decide(self, known: Any) -> Ints:
        (runs, arms), actions = known.shape[:2], np.empty(known.shape[:2], np.int64)

        def fill(start: int, stop: int) -> None:
            place = (self._key, start, self._period)
            if self._ranking is not None:
                act_at_random(*place, self._ranking, new_ranks(1, arms), actions[start:stop])
            else:
                actions[start:stop] = self._choose(self._drawn(start, stop))

        map_ranges(fill, runs, work_each=2 * arms + 50)
        self._period += 1
        return actions

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        drawn = self._drawn(0, len(known))
        self._period += 1
        return drawn

    def priorities(self, states: Shorts, waits: Waits) -> Priorities | None:
        if self._ranking is None:
            return None
        ranks = np.empty_like(states)
        rank_at_random(self._key, self._period, ranks)
        self._period += 1
        return priorities_as_ranked(ranks, TOP_RANDOM_RANK)

    def _drawn(self, first_run: int, last_run: int) -> Floats:
        arms = self.problem.arms
        draws = np.empty((last_run - first_run, arms.n_arms * (arms.n_actions - 1)))
        fill_uniform(self._key, first_run, self._period, draws)
        return _spending_all(self.problem, draws.reshape(len(draws), arms.n_arms, -1))


class RoundRobin(Policy):
    """Takes the arms in turn from arm 0. Each call carries on where the last one stopped.

    Under rules, it takes those that have waited longest.
    """

    has_memory, scores_are_gains = True, False

    def __init__(self, problem: Problem, seed: int) -> None:
        super().__init__(problem, "round-robin", seed)
        self._next_arm = 0

    def reset(self) -> None:
        self._next_arm = 0

    def _decide(self, known: Any) -> Ints:
        actions = super()._decide(known[:1])
        self._next_arm = (self._next_arm + int(np.count_nonzero(actions))) % actions.size
        return actions.repeat(len(known), axis=0)

    def preferences(self, known: Any, waits: Waits | None) -> Floats:
        in_turn = np.arange(self.problem.arms.n_arms)[::-1]
        waited = np.roll(in_turn, self._next_arm) if waits is None else waits.waited
        turns = np.broadcast_to(waited, known.shape[:2])
        shares = turns / (turns.max(axis=1, keepdims=True) + 1)
        return _spending_all(self.problem, shares[..., np.newaxis])

    def priorities(self, states: Shorts, waits: Waits) -> Priorities:
        return priorities_as_ranked(waits.waited + 1, int(waits.waited.max()) + 1)


def myopic(problem: Problem, seed: int) -> TablePolicy:
    """Ranks by what an action adds to this period's reward."""
    rewards = problem.arms.rewards
    with np.errstate(over="ignore"):
        return TablePolicy(problem, "myopic", seed, rewards - rewards[:, :1])


def by_whittle(problem: Problem, seed: int) -> TablePolicy:
    """Ranks by Whittle index.

    A type that has none is ranked by its advantage of acting at the budget's price, before paying
    that price. Like an index, this exceeds the price just where acting is worth it.
    """
    _check_two_actions("whittle", problem)
    arms, found = problem.arms, whittle(problem.arms, problem.discount)
    if found.indexable.all():
        return _index_policy(problem, "whittle", seed, found.values, [])
    scores, notes = np.where(found.indexable[:, np.newaxis], found.values, 0), []
    if len(unranked := np.unique(arms.type_of[~found.indexable[arms.type_of]])):
        from restive._policies.lagrangian import lagrangian

        scores[unranked] = lagrangian(problem.without_rules(), seed).advantages[unranked, 1]
        others = f" and {counted(len(unranked) - 1, 'other')}" * (len(unranked) > 1)
        notes.append(
            f"There is no Whittle index for {arms.describe(int(unranked[0]))}{others} (not "
            f"indexable at discount {problem.discount}), so the score there is the advantage of "
            "acting at the budget's price."
        )
    return _index_policy(problem, "whittle", seed, scores, notes)


def by_gittins(problem: Problem, seed: int) -> TablePolicy:
    """Ranks rested arms by Gittins index."""
    _check_two_actions("gittins", problem)
    scores = gittins(problem.arms, problem.discount).values
    return _index_policy(problem, "gittins", seed, scores, [])


def _index_policy(
    problem: Problem, name: str, seed: int, scores: Floats, notes: list[str]
) -> TablePolicy:
    by_state = np.zeros((*scores.shape, 2))
    by_state[..., 1] = scores
    return TablePolicy(problem, name, seed, by_state.swapaxes(1, 2), notes)


def _check_two_actions(name: str, problem: Problem) -> None:
    if problem.arms.n_actions != 2:
        raise InputError(
            f'The policy "{name}" weighs one action against idling, but these arms have '
            f'{problem.arms.n_actions} actions. Use "auto", "lagrangian" or "lp-update".'
        )


def _spending_all(problem: Problem, preferences: Floats) -> Floats:
    """Advantages that use all of the budget. `preferences [B,N,A-1]`, below 1, say on what."""
    runs, arms, _ = preferences.shape
    most = min(problem.budget, arms * max(problem.costs))
    # An action is worth its cost, and all preferences together less than one unit more.
    advantages = np.zeros((runs, arms, len(problem.costs)))
    advantages[..., 1:] = (preferences + most + 1) * problem.costs[1:]
    return advantages
