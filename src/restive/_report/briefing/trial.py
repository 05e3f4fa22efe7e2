"""The comparison that backs a plan, sized so that a report stays quick."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from restive._core.problem import Problem
from restive._evaluation.candidates import Candidates
from restive._evaluation.compare import compare
from restive._evaluation.comparison import Comparison
from restive._evaluation.starts import starts_of
from restive._fitted.model import Model
from restive._fitted.units import Units
from restive._policies import affordability, registry
from restive._policies.base import Actor
from restive._runtime.arrays import Bools
from restive._runtime.errors import InputError
from restive._simulation.simulate import ever_acted_on

# Unit-periods simulated for each policy. Beliefs and several actions cost more for each.
_STEPS, _SLOW_STEPS = 50_000_000, 6_000_000
_FEWEST_RUNS, _MOST_RUNS = 10, 200
# Following so many beliefs is slow, and their noise evens out within a few runs.
_MANY_BELIEFS, _RUNS_OF_MANY_BELIEFS = 20_000, 4
_SHORTEST, _LONGEST = 52, 2600
# Each budget needs its own bound, whose cost grows with the types times the periods.
_BOUND_WORK = 500_000
FOLLOWED_PERIODS = 52


def units_of(model: Model) -> Units:
    assert model.units is not None  # a plan has been made for them
    return model.units


def trial_size(problem: Problem) -> tuple[int, int]:
    """The horizon and the runs. A patient plan needs longer runs to show what it earns."""
    arms = problem.arms
    reach = round(_SHORTEST * 0.05 / max(1 - problem.discount, 1e-9))  # 52 at the usual 0.95
    is_slow = arms.is_hidden or arms.n_actions > 2
    periods = (_SLOW_STEPS if is_slow else _STEPS) // arms.n_arms
    affordable = min(periods // (2 * _FEWEST_RUNS), _BOUND_WORK // arms.n_types, _LONGEST)
    horizon = max(min(reach, affordable), _SHORTEST)
    fewest = _RUNS_OF_MANY_BELIEFS if _has_many_beliefs(problem) else _FEWEST_RUNS
    return horizon, min(max(periods // horizon, fewest), _MOST_RUNS)


def _has_many_beliefs(problem: Problem) -> bool:
    return problem.arms.is_hidden and problem.arms.n_arms >= _MANY_BELIEFS


def stand_in(model: Model, problem: Problem, method: str, seed: int) -> str:
    """`method`, or the best that can be afforded in every period of every run."""
    horizon, runs = trial_size(problem)
    start, _ = starts_of(problem.arms, units_of(model), 1, seed)
    return affordability.for_a_report(method, problem, seed, start, horizon * runs)


def label_for(comparison: Comparison, *preferred: str | None) -> str | None:
    """The row that stands for the list: that of a `preferred` method, or the best planner's."""
    methods = {label: comparison.methods[label] for label in comparison.table["policy"]}
    planners = [method for method in methods.values() if method not in registry.baselines()]
    wanted = filter(None, (*preferred, *planners))
    return next((label for each in wanted for label in methods if methods[label] == each), None)


def against_baselines(
    model: Model, problem: Problem, own: Sequence[str | Actor], seed: int
) -> Comparison:
    # Given as objects, they cannot take the place of the plan's method at the other budgets.
    others = [
        registry.policy(name, problem, seed) for name in registry.baselines() if name not in own
    ]
    policies = [*own, *others]
    size = trial_size(problem)
    return _with_nearby_budgets(
        problem, lambda budgets: compare(problem, model, policies, *size, seed, budgets=budgets)
    )


def at_other_budgets(model: Model, problem: Problem, method: str, made: Comparison) -> Comparison:
    """The sweep that a user's comparison lacks, in no more runs than a report can afford."""
    method = stand_in(model, problem, method, made.seed)
    horizon, runs = trial_size(problem)
    size = made.horizon, min(max(runs * horizon // made.horizon, _RUNS_OF_MANY_BELIEFS), made.runs)

    def run(budgets: list[int]) -> Comparison:
        if not budgets:
            return made
        return compare(problem, model, method, *size, made.seed, budgets=budgets, draws=made.draws)

    return _with_nearby_budgets(problem, run)


def weighted_periods(comparison: Comparison) -> float:
    """What 1 in every period of a run adds up to."""
    return float(np.sum(comparison.discount ** np.arange(comparison.horizon)))


def _with_nearby_budgets(problem: Problem, run: Callable[[list[int]], Comparison]) -> Comparison:
    """Call `run` with budgets around the problem's, or with none if those cannot be simulated."""
    budget = problem.budget
    is_costly = problem.arms.n_types * _SHORTEST > _BOUND_WORK or _has_many_beliefs(problem)
    factors = (1.5,) if is_costly else (0.5, 1.5, 2)
    wanted = {round(budget * factor) for factor in factors} | {budget + 1 if budget < 2 else 0}
    budgets = [budget]
    for other in sorted(wanted - {0, budget}):
        with contextlib.suppress(InputError):  # a rule, or an exact spend, may not allow it
            budgets.append(replace(problem, budget=other).budget)
    if len(budgets) > 1:
        with contextlib.suppress(InputError):  # any fault that is not the budgets' comes again
            return run(budgets)
    return run([])


def reached(model: Model, problem: Problem, method: str | Actor, seed: int) -> Bools:
    """[N], whether each unit is ever acted on in one simulated run."""
    units, horizon = units_of(model), FOLLOWED_PERIODS
    start, _ = starts_of(problem.arms, units, 1, seed)
    policy = Candidates(start, horizon, seed).make(problem, method).policy
    return ever_acted_on(problem, policy, start, horizon, seed)
