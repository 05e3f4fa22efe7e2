"""Policies side by side on the same luck, between idling and the bound."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from restive._kernels.arrays import Floats, Ints
from restive._model.checks import checked_count
from restive._model.errors import InputError
from restive._model.problem import Problem, check_problem
from restive._model.wording import listed
from restive._policies.base import Policy
from restive._policies.simple import Idle
from restive._simulation.simulate import simulate
from restive._solvers.bound import bound_from, observed_form
from restive._solvers.optimum import joint_work
from restive._tasks.comparing.comparison import Comparison
from restive._tasks.comparing.entrants import SETUP_SECONDS, Entrant, Entry, Policies
from restive._tasks.comparing.intervals import UNDEFINED, Estimate, mean, mean_less_luck
from restive._tasks.comparing.starts import starts_of
from restive._tasks.model import Units
from restive._tasks.problems import rules_for

_log = logging.getLogger("restive")


def compare(
    problem: Problem,
    start: ArrayLike | Units,
    policies: Policies | None = None,
    horizon: int = 52,
    runs: int = 200,
    seed: int = 0,
    *,
    budgets: Iterable[int] | None = None,
) -> Comparison:
    """Simulate policies on the same luck, and set each against idling, the best and the bound.

    Args:
        problem: The arms, the budget and the discount.
        start: [N], the arms' first states, or [runs,N]; or a model's `units`, in which case each
            run draws the states of those not seen lately. For hidden arms, beliefs [N,S].
        policies: Names, results of `restive.policy` or objects with `act`; or a mapping from
            labels to them. By default, the built-in ones that apply and are affordable.
        horizon: The number of periods in a run.
        runs: The number of runs of each policy.
        seed: Fixes the arms' luck, and is the seed of the policies given by name.
        budgets: Budgets at which to run the best of the policies given by name. A single one is
            set against the problem's own.
    """
    check_problem(problem)
    horizon, runs = checked_count("horizon", horizon, least=1), checked_count("runs", runs, least=2)
    seed = checked_count("seed", seed)
    states, notes = starts_of(problem.arms, start, runs, seed)
    if isinstance(start, Units):
        problem = replace(problem, rules=rules_for(start, problem.rules))
    swept = _swept_problems(problem, budgets)
    trial, entry = _Trial(problem, states, horizon, runs, seed), Entry(states, runs * horizon, seed)
    if policies is None:
        entrants, left_out = entry.defaults(problem)
        notes += left_out
    else:
        entrants = entry.chosen(problem, policies)
    if swept and all(entrant.name in (None, "idle") for entrant in entrants):
        raise InputError(
            "budgets needs a policy given by name, as an object is made for one budget only. "
            'Add a name such as "auto" to policies, or call compare once for each budget.'
        )

    returns = {entrant.label: trial.returns(problem, entrant) for entrant in entrants}
    ranked = sorted(entrants, key=lambda entrant: -returns[entrant.label].mean())
    rivals = [entrant for entrant in ranked if not _is_infeasible(problem, entrant)] or ranked
    best, ceiling = rivals[0].label, trial.bound(problem)
    rows = [
        {
            "policy": label,
            **trial.earnings(returns[label]),
            **mean(returns[best] - returns[label]).columns("behind"),
            **trial.gap(returns[label], ceiling).columns("gap"),
            **trial.share(returns[label], ceiling).columns("share"),
        }
        for label in (entrant.label for entrant in ranked)
    ]
    sweep = None
    if swept:
        known = _sweeper([*rivals, *ranked], swept)
        sweep = _sweep(trial, entry, swept, known, returns[known.label])
    return Comparison(
        table=_table(rows),
        sweep=sweep,
        best=best,
        bound=ceiling,
        idle=trial.idle,
        returns=returns,
        budget=problem.budget,
        spend=problem.spend,
        discount=problem.discount,
        horizon=horizon,
        runs=runs,
        seed=seed,
        notes=(*notes, *trial.notes(ceiling), *_policy_notes(rivals, returns)),
    )


class _Trial:
    """The runs that every policy and budget shares, and their yardsticks."""

    def __init__(
        self, problem: Problem, start: Ints | Floats, horizon: int, runs: int, seed: int
    ) -> None:
        self.problem, self._horizon = problem, horizon
        self._setting = (start, horizon, runs, seed)
        self._idle_returns = simulate(problem, "idle", *self._setting).returns
        observed, self._whereabouts = observed_form(problem, start)
        self._observed = observed.arms
        self._bounds: dict[int, float] = {}
        self.idle = _expected_idle_return(
            observed, self._whereabouts.counts(observed.arms), horizon
        )
        stake = problem.arms.n_arms * float(np.ptp(problem.arms.rewards))
        periods = float(np.sum(problem.discount ** np.arange(horizon)))
        self._negligible = 1e-10 * stake * periods + 1e-13 * abs(self.idle)

    def returns(self, problem: Problem, entrant: Entrant) -> Floats:
        if isinstance(entrant.actor, Idle):
            return self._idle_returns
        _log.info("Simulating %s at a budget of %s.", entrant.label, f"{problem.budget:,}")
        return simulate(problem, entrant.actor, *self._setting).returns

    def bound(self, problem: Problem) -> float:
        if problem.budget == 0:
            return self.idle
        if problem.budget not in self._bounds:
            _log.info("Finding the bound at a budget of %s.", f"{problem.budget:,}")
            found = bound_from(
                replace(problem, arms=self._observed), self._whereabouts, self._horizon
            )
            self._bounds[problem.budget] = found.value
        return self._bounds[problem.budget]

    def earnings(self, returns: Floats) -> dict[str, float]:
        gains = returns - self._idle_returns
        return {**mean(returns).columns("return"), **mean(gains).columns("gain")}

    def gap(self, returns: Floats, ceiling: float) -> Estimate:
        gain = self._expected_gain(returns)
        return Estimate(ceiling - self.idle - gain.value, gain.margin)

    def share(self, returns: Floats, ceiling: float) -> Estimate:
        attainable, gain = ceiling - self.idle, self._expected_gain(returns)
        if attainable <= self._negligible:
            return UNDEFINED
        return Estimate(gain.value / attainable, gain.margin / attainable)

    def notes(self, ceiling: float) -> list[str]:
        notes = []
        if self.problem.spend == "exactly" and self.problem.budget:
            notes.append(
                "Idling does not spend the budget, so it is the baseline but cannot be the best."
            )
        elif self.problem.limits and self.problem.limits.longest_wait is not None:
            notes.append(
                "Idling breaks the longest wait, so it is the baseline but cannot be the best. "
                "The bound leaves that rule out, so part of every gap is the rule's cost."
            )
        if ceiling < self.idle - self._negligible:
            notes.append(
                "Every way to spend the whole budget earns less than idling, so there is no gain "
                'to take a share of: consider spending "at-most".'
            )
        elif ceiling <= self.idle + self._negligible:
            notes.append("No policy can beat idling, so there is no gain to take a share of.")
        return notes

    def _expected_gain(self, returns: Floats) -> Estimate:
        # The bound has no luck to pair with, but idling's exact value shows the runs' luck.
        return mean_less_luck(returns - self._idle_returns, self._idle_returns, self.idle)


def _expected_idle_return(problem: Problem, counts: Floats, horizon: int) -> float:
    moves, rewards = problem.arms.transitions[:, 0], problem.arms.rewards[:, 0]
    terms = []
    for period in range(horizon):
        terms.append(problem.discount**period * float((counts * rewards).sum()))
        counts = np.einsum("ki,kij->kj", counts, moves)
    return math.fsum(terms)


def _swept_problems(problem: Problem, budgets: Iterable[int] | None) -> list[Problem]:
    if budgets is None:
        return []
    given = list(budgets) if isinstance(budgets, Iterable) else [budgets]
    distinct = {checked_count(f"budgets[{place}]", each) for place, each in enumerate(given)}
    if len(distinct) == 1:
        distinct.add(problem.budget)
    return [replace(problem, budget=budget) for budget in sorted(distinct)]


def _sweeper(ranked: Sequence[Entrant], swept: Sequence[Problem]) -> Entrant:
    """The best policy that has a name, passing over any that would not suit the other budgets."""
    unsuitable = {"idle"}
    if max(map(joint_work, swept)) > SETUP_SECONDS:
        unsuitable.add("optimal")
    return min((each for each in ranked if each.name), key=lambda each: each.name in unsuitable)


def _sweep(
    trial: _Trial, entry: Entry, swept: Sequence[Problem], known: Entrant, known_returns: Floats
) -> pl.DataFrame:
    rows: list[dict[str, object]] = []
    below: tuple[int, Floats] | None = None
    for problem in swept:
        if problem.budget == trial.problem.budget:
            entrant, returns = known, known_returns
        else:
            label = None if known.label.startswith("auto (") else known.label
            entrant = entry.make(problem, str(known.name), label)
            returns = trial.returns(problem, entrant)
        extra = per_unit = UNDEFINED
        if below is not None:
            extra = mean(returns - below[1])
            per_unit = mean((returns - below[1]) / (problem.budget - below[0]))
        ceiling, below = trial.bound(problem), (problem.budget, returns)
        rows.append(
            {
                "budget": problem.budget,
                "policy": entrant.label,
                **trial.earnings(returns),
                **extra.columns("extra"),
                **per_unit.columns("per_unit"),
                **trial.share(returns, ceiling).columns("share"),
                "bound": ceiling,
            }
        )
    return _table(rows)


def _table(rows: Sequence[Mapping[str, object]]) -> pl.DataFrame:
    return pl.DataFrame(rows).fill_nan(None)


def _is_infeasible(problem: Problem, entrant: Entrant) -> bool:
    must_act = problem.spend == "exactly" and problem.budget > 0
    must_act |= problem.limits is not None and problem.limits.longest_wait is not None
    return isinstance(entrant.actor, Idle) and must_act


def _policy_notes(rivals: Sequence[Entrant], returns: Mapping[str, Floats]) -> list[str]:
    notes = [
        f"{entrant.label}: {note}"
        for entrant in rivals
        if isinstance(entrant.actor, Policy)
        for note in entrant.actor.notes
    ]
    best, *others = (entrant.label for entrant in rivals)
    leads = {label: mean(returns[best] - returns[label]) for label in others}
    if close := [label for label, lead in leads.items() if lead.value <= lead.margin]:
        notes.append(f"These runs cannot tell {listed([best])} apart from {listed(close)}.")
    return notes
