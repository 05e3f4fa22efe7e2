"""State augmentation: arms carry eligibility in their types, and rules' clocks in their states."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from restive._core.arms import Arms
from restive._core.merging import arms_from_padded
from restive._core.problem import Problem
from restive._core.rules import Constraints, Waits
from restive._kernels.simd.masks import Shorts
from restive._runtime.arrays import Bools, Floats, Ints

_MOST_STATES, _MOST_ENTRIES = 120, 2**24
# Rough seconds for the relaxed problem, for each type and cubed state.
_RELAXING_SECONDS = 1e-8
_WAIT_SECONDS = 0.1
_MOST_GROUPS = 30


class StateDistribution(NamedTuple):
    """The chance that an arm starts in a state, as three lists of one length."""

    arms: Ints
    states: Ints
    chances: Floats

    def counts(self, arms: Arms) -> Floats:
        """[K,S], the expected number of arms in each state."""
        cells, size = arms.type_of[self.arms] * arms.n_states + self.states, arms.rewards[:, 0].size
        return np.asarray(np.bincount(cells, self.chances, size), float).reshape(arms.n_types, -1)


class Clock(NamedTuple):
    """An arm's stages: first free, with each wait up to the longest, and then resting."""

    cooldown: int
    longest_wait: int | None

    @property
    def free_stages(self) -> int:
        return (self.longest_wait or 0) + 1

    @property
    def stages(self) -> int:
        return self.free_stages + self.cooldown

    def fine(self, arms: Arms) -> float:
        """For breaking a rule: far more than a turn is usually worth."""
        return 4 * (self.stages + 5) * float(np.ptp(arms.rewards))

    def stage_of(self, waits: Waits) -> Shorts:
        last = self.free_stages - 1
        resting = np.minimum(waits.resting, self.cooldown)
        return np.asarray(np.where(resting > 0, last + resting, np.minimum(waits.waited, last)))

    def next_stages(self) -> tuple[Ints, int]:
        """The stage that follows each by idling, and the one that follows an action."""
        free, resting = np.arange(self.free_stages), np.arange(self.cooldown)
        waited = np.concatenate([free + 1, self.cooldown - resting])
        idled = Waits(waited.astype(np.int32), np.append(0 * free, resting).astype(np.int32))
        return self.stage_of(idled).astype(np.int64), (self.stages - 1) * (self.cooldown > 0)


def affordable_clock(arms: Arms, constraints: Constraints, seconds: float | None = None) -> Clock:
    """As much of the cooldown as fits, and the longest wait if that is quick, and within `seconds`.

    A shorter cooldown is a looser rule, but a shorter wait is not.
    """
    whole, seconds = (
        Clock(constraints.cooldown, constraints.longest_wait),
        min(seconds or 1, _WAIT_SECONDS),
    )
    kinds = np.count_nonzero(np.bincount(_kinds(arms, constraints)))
    if _RELAXING_SECONDS * kinds * (arms.n_states * whole.stages) ** 3 <= seconds:
        return whole
    states = min(_MOST_STATES, int((_MOST_ENTRIES / kinds / arms.n_actions) ** 0.5))
    return Clock(max(min(constraints.cooldown, states // arms.n_states - 1), 0), None)


def augmented(
    problem: Problem,
    constraints: Constraints,
    clock: Clock,
    start: StateDistribution,
    members: Bools,
) -> tuple[Problem, Floats]:
    """The problem of some of the arms, without rules, and their start [K,S].

    State s at stage c becomes state s * stages + c. A forbidden action does what idling does, and
    idling when due is fined. Any fine keeps a bound valid, since no lawful policy pays it.
    """
    arms, size, stages = problem.arms, problem.arms.n_states, clock.stages
    kinds, type_of = np.unique(_kinds(arms, constraints)[members], return_inverse=True)
    types, is_eligible = np.divmod(kinds, 2)
    taken = np.arange(arms.n_actions) * is_eligible[:, np.newaxis]
    moves, gains = (part[types[:, np.newaxis], taken] for part in (arms.transitions, arms.rewards))

    all_moves: Floats = np.zeros((len(kinds), arms.n_actions, size, stages, size, stages))
    earned: Floats = np.empty(all_moves.shape[:4])
    after_idling, after_acting = clock.next_stages()
    for stage, following in enumerate(after_idling):
        idle = slice(1 if stage < clock.free_stages else arms.n_actions)
        active = slice(idle.stop, None)
        all_moves[:, idle, :, stage, :, following] = moves[:, :1]
        all_moves[:, active, :, stage, :, after_acting] = moves[:, active]
        earned[:, idle, :, stage], earned[:, active, :, stage] = gains[:, :1], gains[:, active]
    if problem.spend == "exactly":  # or forbidden actions would be a harmless way to spend it
        earned[:, 1:, :, clock.free_stages :] -= clock.fine(arms)
        earned[is_eligible == 0, 1:, :, : clock.free_stages] -= clock.fine(arms)
    if clock.longest_wait is not None:
        earned[is_eligible > 0, 0, :, clock.longest_wait] -= clock.fine(arms)
    all_moves = all_moves.reshape(len(kinds), arms.n_actions, size * stages, -1)
    earned = earned.reshape(all_moves.shape[:3])
    part = arms_from_padded(all_moves, earned, stages * arms.sizes[types], type_of=type_of)

    inside = members[start.arms]
    who, state, chance = start.arms[inside], start.states[inside], start.chances[inside]
    state = state * stages + clock.stage_of(constraints.first_waits)[who]
    counts = StateDistribution(members.cumsum()[who] - 1, state, chance).counts(part)
    spend = problem.spend if members.all() else "at-most"
    return replace(problem, arms=part, spend=spend, rules=None), counts


def rule_relaxations(
    problem: Problem, start: StateDistribution, seconds: float | None
) -> list[list[tuple[Problem, Floats]]]:
    """Relaxations of the rules, each a list of problems without rules and their starts [K,S].

    The first keeps the whole budget. A second, if any, has each group alone with its own budget.
    """
    assert problem.constraints is not None
    constraints, everyone = problem.constraints, np.ones(problem.arms.n_arms, bool)
    clock = affordable_clock(problem.arms, constraints, seconds)
    ways = [[augmented(problem, constraints, clock, start, everyone)]]
    groups = np.unique(constraints.group_of)
    budgets = np.minimum(constraints.group_budgets[groups], problem.budget).tolist()
    if min(budgets) < problem.budget and len(groups) <= _MOST_GROUPS:
        parts = (
            augmented(problem, constraints, clock, start, constraints.group_of == group)
            for group in groups
        )
        ways.append(
            [
                (replace(part, budget=budget, spend="at-most"), counts)
                for (part, counts), budget in zip(parts, budgets, strict=True)
            ]
        )
    return ways


def _kinds(arms: Arms, constraints: Constraints) -> Ints:
    return np.asarray(2 * arms.type_of + constraints.eligible)
