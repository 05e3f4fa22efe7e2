"""Policies side by side on common random numbers, between idling and the bound."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from restive._core.checks import checked_count
from restive._core.posterior import posterior_for
from restive._core.problem import Problem, check_problem
from restive._evaluation.candidates import Candidate, Candidates, Policies
from restive._evaluation.comparison import Comparison
from restive._evaluation.intervals import UNDEFINED
from restive._evaluation.starts import starts_of, with_start
from restive._evaluation.trial import Trial
from restive._fitted.model import Model, not_carried
from restive._fitted.units import Units
from restive._policies.affordability import is_affordable
from restive._policies.simple import idling_fault
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._runtime.executors import AnyExecutor, takes_executor
from restive._runtime.limits import MOST_BUDGETS, check_runs, short_list
from restive._runtime.progress import doing
from restive._runtime.wording import listed


@takes_executor
@doing("Comparing the policies")
def compare(
    problem: Problem,
    start: ArrayLike | Units | Model,
    policies: Policies | None = None,
    horizon: int = 52,
    runs: int = 200,
    seed: int = 0,
    *,
    budgets: Iterable[int] | None = None,
    draws: int = 40,
    executor: AnyExecutor | None = None,
) -> Comparison:
    """Simulate policies on common random numbers, against idling, the best and the bound.

    Args:
        problem: The arms, the budget and the discount.
        start: [N], the arms' first states, or [runs,N]; or a model's `units`, in which case each
            run draws the states of those not seen lately. For hidden arms, beliefs [N,S].
            Or the fitted model itself, which gives its units and also its uncertainty.
        policies: Names, results of `restive.policy` or objects with `act`; or a mapping from
            labels to them. By default, the built-in ones that apply and are affordable.
        horizon: The number of periods in a run.
        runs: The number of runs of each policy.
        seed: Fixes the arms' moves, and is the seed of the policies given by name.
        budgets: Budgets at which to run the best of the policies given by name. A single one is
            set against the problem's own.
        draws: If `start` is a model, the runs are shared among this many draws of it, with at
            least two runs each. 0 takes the model as true.
        executor: Shares out runs, budgets and draws. A `concurrent.futures` executor
            or a Dask `Client`.
    """
    check_problem(problem)
    horizon, runs = checked_count("horizon", horizon, least=1), checked_count("runs", runs, least=2)
    check_runs(runs, horizon, problem.arms.n_arms)
    seed, draws = checked_count("seed", seed), checked_count("draws", draws)
    model, doubts = _doubted(problem, start if isinstance(start, Model) else None, draws)
    if model is not None and (posterior := model.posterior) is not None:
        problem = replace(problem, posterior=posterior_for(problem.arms, posterior))
    problem, start = with_start(problem, start)
    states, notes = starts_of(problem.arms, start, runs, seed)
    swept = _swept_problems(problem, budgets)
    trial = Trial(problem, states, (horizon, runs, seed), model, draws)
    maker = Candidates(states, runs * horizon, seed)
    if policies is None:
        candidates, left_out = maker.defaults(problem)
        notes += left_out
    else:
        candidates = maker.chosen(problem, policies)
    if swept and all(candidate.name in (None, "idle") for candidate in candidates):
        raise InputError(
            "budgets needs a policy given by name, as an object is made for one budget only. "
            'Add a name such as "auto" to policies, or call compare once for each budget.'
        )

    found = trial.run([(problem, candidate) for candidate in candidates])
    returns = {candidate.label: each for candidate, each in zip(candidates, found, strict=True)}
    ranked = sorted(candidates, key=lambda candidate: -returns[candidate.label].mean())
    rivals = [candidate for candidate in ranked if not _is_infeasible(problem, candidate)] or ranked
    best = rivals[0].label
    rows = [
        {
            "policy": label,
            **trial.earnings(returns[label]),
            **trial.mean(returns[best] - returns[label]).columns("behind"),
            **trial.gap(returns[label], problem.budget).columns("gap"),
            **trial.share(returns[label], problem.budget).columns("share"),
        }
        for label in (candidate.label for candidate in ranked)
    ]
    sweep = None
    if swept:
        known = _sweeper([*rivals, *ranked], swept)
        sweep = _sweep(trial, maker, swept, known, returns[known.label])
    return Comparison(
        table=_table(rows),
        sweep=sweep,
        best=best,
        bound=trial.bound(problem.budget),
        idle=trial.idle,
        returns=returns,
        budget=problem.budget,
        spend=problem.spend,
        discount=problem.discount,
        horizon=horizon,
        runs=runs,
        seed=seed,
        notes=(*notes, *doubts, *trial.notes(), *_policy_notes(trial, rivals, returns)),
        draws=trial.draws,
        methods={candidate.label: candidate.method for candidate in candidates},
    )


def _doubted(problem: Problem, model: Model | None, draws: int) -> tuple[Model | None, list[str]]:
    """The model whose uncertainty is to be carried, if any; and notes."""
    if model is None or not draws:
        return None, []
    if draws == 1:
        raise InputError("draws is 1. Give 2 or more, or 0 to take the model as true.")
    if notes := not_carried(model):
        return None, notes
    if not np.array_equal(problem.arms.transitions, model.arms.transitions):
        raise InputError(
            "The problem's transitions are not the model's, so the model's uncertainty does not "
            "apply to them. Build the problem from model.arms, or start from model.units."
        )
    note = "Each unit's cluster is taken as known, so the intervals are somewhat too narrow."
    return model, [note] * (model.cluster_of_type is not None)


def _swept_problems(problem: Problem, budgets: Iterable[int] | None) -> list[Problem]:
    if budgets is None:
        return []
    budgets = budgets if isinstance(budgets, Iterable) else [budgets]
    given = short_list("budgets", budgets, MOST_BUDGETS, "Space them further apart.")
    distinct = {checked_count(f"budgets[{place}]", each) for place, each in enumerate(given)}
    if len(distinct) == 1:
        distinct.add(problem.budget)
    return [replace(problem, budget=budget) for budget in sorted(distinct)]


def _sweeper(ranked: Sequence[Candidate], swept: Sequence[Problem]) -> Candidate:
    """The best policy that has a name, passing over any that would not suit the other budgets."""
    unsuitable = {"idle"}
    if not all(is_affordable("optimal", problem) for problem in swept):
        unsuitable.add("optimal")
    return min((each for each in ranked if each.name), key=lambda each: each.name in unsuitable)


def _sweep(
    trial: Trial,
    maker: Candidates,
    swept: Sequence[Problem],
    known: Candidate,
    known_returns: Floats,
) -> pl.DataFrame:
    label = known.given_label
    others = [problem for problem in swept if problem.budget != trial.problem.budget]
    entries = [(problem, maker.make(problem, str(known.name), label)) for problem in others]
    results = {trial.problem.budget: (known.label, known_returns)}
    for (problem, candidate), returns in zip(entries, trial.run(entries), strict=True):
        results[problem.budget] = (candidate.label, returns)
    rows: list[dict[str, object]] = []
    below: tuple[int, Floats] | None = None
    for budget in (problem.budget for problem in swept):
        policy, returns = results[budget]
        extra = per_unit = UNDEFINED
        if below is not None:
            extra = trial.mean(returns - below[1])
            per_unit = trial.mean((returns - below[1]) / (budget - below[0]))
        below = (budget, returns)
        rows.append(
            {
                "budget": budget,
                "policy": policy,
                **trial.earnings(returns),
                **extra.columns("extra"),
                **per_unit.columns("per_unit"),
                **trial.share(returns, budget).columns("share"),
                "bound": trial.bound(budget),
            }
        )
    return _table(rows)


def _table(rows: Sequence[Mapping[str, object]]) -> pl.DataFrame:
    # Not `fill_nan`, which needs Polars' threads, and those do not survive a fork.
    return pl.DataFrame(
        [
            pl.Series(c.name, c.to_numpy(), nan_to_null=True) if c.dtype.is_float() else c
            for c in pl.DataFrame(rows)
        ]
    )


def _is_infeasible(problem: Problem, candidate: Candidate) -> bool:
    return candidate.method == "idle" and idling_fault(problem) is not None


def _policy_notes(
    trial: Trial, rivals: Sequence[Candidate], returns: Mapping[str, Floats]
) -> list[str]:
    notes = [f"{each.label}: {note}" for each in rivals for note in each.policy.notes]
    best, *others = (candidate.label for candidate in rivals)
    gain = trial.gain(returns[best])
    if trial.draws and gain.margin and abs(gain.value) <= gain.margin:
        notes.append(
            f"The gain of the best policy, {listed([best])}, cannot be told from zero: the log "
            "does not show that acting pays."
        )
    leads = {label: trial.mean(returns[best] - returns[label]) for label in others}
    if close := [label for label, lead in leads.items() if lead.value <= lead.margin]:
        notes.append(f"These runs cannot tell {listed([best])} apart from {listed(close)}.")
    return notes
