"""The states that each run starts from, when some units have not been seen lately."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from restive._core.arms import Arms
from restive._core.beliefs import checked_start
from restive._core.problem import Problem
from restive._fitted.carrying import carried_beliefs
from restive._fitted.model import Model, check_consistent
from restive._fitted.problems import rules_for
from restive._fitted.units import Units
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.wording import counted


def with_start(
    problem: Problem, start: ArrayLike | Units | Model
) -> tuple[Problem, ArrayLike | Units]:
    """A model's units in its place, and the problem with their eligibility and waits."""
    if isinstance(start, Model):
        if start.units is None:
            raise InputError(
                "The model has no units, so the runs have nowhere to start. "
                'Fit it from a log, or give a JSON model "units" with their states.'
            )
        start = start.units
    if isinstance(start, Units):
        check_consistent(Model(problem.arms, start))
        problem = replace(problem, rules=rules_for(start, problem.rules))
    return problem, start


def starts_of(
    arms: Arms, start: ArrayLike | Units, runs: int, seed: int
) -> tuple[Ints | Floats, list[str]]:
    """The start as `simulate` takes it, and notes on what had to be drawn."""
    if not isinstance(start, Units):
        return checked_start(arms, start), []
    if start.beliefs is not None:
        return checked_start(arms, start.beliefs), []
    return _drawn_starts(arms, start, runs, seed)


def _drawn_starts(arms: Arms, units: Units, runs: int, seed: int) -> tuple[Ints, list[str]]:
    """[N] if every unit's state is known, or else [runs,N] draws."""
    unseen = units.last_state < 0
    stale = (units.periods_since_seen > 0) & ~unseen
    if not (unseen | stale).any():
        return units.last_state, []

    rng = np.random.default_rng([seed, 1])  # apart from the streams of the arms and the policies
    starts = np.tile(units.last_state, (runs, 1))
    for members, history, _, beliefs in carried_beliefs(arms, units):
        # History h's cumulative chances run from h to h + 1, so one search serves them all.
        cumulative = beliefs.cumsum(axis=1)
        cumulative = (
            cumulative / cumulative[:, -1:] + np.arange(len(cumulative))[:, np.newaxis]
        ).ravel()
        for start in starts:
            heights = history + rng.uniform(0, 1 - 1e-10, len(members))
            start[members] = cumulative.searchsorted(heights, "right") % arms.n_states

    seen, group = np.flatnonzero(~unseen), units.groups_in(arms)
    peers = seen[np.argsort(group[seen], kind="stable")]
    of_group = np.bincount(group[seen], minlength=arms.n_types)
    like, alone = unseen & (of_group[group] > 0), unseen & (of_group[group] == 0)
    first, count = (of_group.cumsum() - of_group)[group[like]], of_group[group[like]]
    starts[:, like] = np.take_along_axis(
        starts, peers[first + rng.integers(count, size=(runs, len(count)))], axis=1
    )
    sizes = arms.sizes[arms.type_of[alone]]
    starts[:, alone] = rng.integers(sizes, size=(runs, len(sizes)))

    kinds = {
        "last seen in an earlier period: each run draws a start under the model": stale,
        "never seen in any state: each run copies the start of another in the same group": like,
        "never seen in any state, with no others in the same group to go by: started in any "
        "state alike": alone,
    }
    return starts, [
        f"{counted(int(mask.sum()), 'unit')} {text}." for text, mask in kinds.items() if mask.any()
    ]
