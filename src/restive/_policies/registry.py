"""Policies by name."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, TypeVar, overload

from restive._core.checks import checked_count
from restive._core.problem import Problem, check_problem
from restive._policies.base import Actor, Policy, check_options
from restive._policies.own import adapted
from restive._policies.situation import Start
from restive._runtime.errors import InputError
from restive._runtime.wording import listed, quoted, suggestion

_Own = TypeVar("_Own", bound=Actor)


class Method(NamedTuple):
    """A built-in policy. It loads on first use, so that a simple one does not pay for a solver.

    Attributes:
        factory: "file.name" in this package, of a callable of the problem, the seed and options.
        hidden: The same for hidden arms, if those need another.
        takes_start: Whether `plan` and `compare` tell it where the arms begin.
        takes_seconds: Whether they tell it how long a decision may take.
        is_table: Whether its scores are a table that is quick to make.
        is_costly: Whether it may be too slow to simulate for a report.
        is_baseline: Whether it is a yardstick in every default comparison.
    """

    factory: str
    hidden: str | None = None
    takes_start: bool = False
    takes_seconds: bool = False
    is_table: bool = False
    is_costly: bool = False
    is_baseline: bool = False


METHODS = {
    "auto": Method("auto.auto", "auto.auto_hidden", takes_start=True, takes_seconds=True),
    "myopic": Method("simple.myopic", "on_beliefs.myopic", is_table=True, is_baseline=True),
    "round-robin": Method("simple.RoundRobin", is_baseline=True),
    "random": Method("simple.Random", is_baseline=True),
    "idle": Method("simple.Idle", is_baseline=True),
    "whittle": Method("simple.by_whittle", "on_beliefs.whittle", is_table=True),
    "gittins": Method("simple.by_gittins", "hidden_gittins.HiddenGittins", is_table=True),
    "gittins-expected": Method("simple.by_gittins", "on_beliefs.gittins_expected", is_table=True),
    "gittins-map": Method("simple.by_gittins", "on_beliefs.gittins_map", is_table=True),
    "lagrangian": Method(
        "lagrangian.lagrangian", "on_beliefs.by_lagrangian", takes_start=True, is_table=True
    ),
    "lp-update": Method(
        "lp_update.LpUpdate", "on_beliefs.lp_update", takes_start=True, is_costly=True
    ),
    "attention": Method("attention.training.attention", takes_start=True, is_costly=True),
    "optimal": Method("optimal.Optimal", is_costly=True),
}


@overload
def policy(name: str, problem: Problem, seed: int = 0, **options: Any) -> Policy: ...
@overload
def policy(name: _Own, problem: Problem, seed: int = 0) -> _Own: ...
def policy(name: str | Actor, problem: Problem, seed: int = 0, **options: Any) -> Actor:
    """Make a policy for a problem.

    Args:
        name: "auto", "idle", "random", "round-robin", "myopic", "whittle", "gittins",
            "gittins-expected", "gittins-map", "lagrangian", "lp-update", "attention" or "optimal".
            An object with `act` is returned as it is.
        problem: The arms, the budget and the objective.
        seed: Settles ties, and any other chance in the method.
        options: The method's own settings.
    """
    check_problem(problem)
    seed = checked_count("seed", seed)
    if not isinstance(name, str):
        _check_own(name, options)
        return name
    if name not in METHODS:
        raise InputError(
            f"There is no policy {quoted(name)}.{suggestion(name, list(METHODS))} "
            f"Choose one of {', '.join(map(quoted, METHODS))}."
        )
    factory = factory_of(name, is_hidden=problem.arms.is_hidden)
    check_options(name, factory, options)
    return factory(problem, seed, **options)


def make(given: str | Actor, problem: Problem, seed: int, start: Start, seconds: float) -> Policy:
    """What `plan` and `compare` run for a name or an object, with `seconds` for a decision."""
    if not isinstance(given, str):
        if isinstance(given, Policy):
            given = given.for_problem(problem, start)
        return resolve(given, problem, seed)
    options: dict[str, Any] = {}
    if (method := METHODS.get(given)) and method.takes_start:
        options["start"] = start
    if method and method.takes_seconds:
        options["seconds"] = seconds
    return policy(given, problem, seed, **options)


def resolve(given: str | Actor, problem: Problem, seed: int) -> Policy:
    """A name or any object with `act` as a `Policy`, with the default options."""
    return adapted(policy(given, problem, seed), problem, seed)


def baselines() -> list[str]:
    return [name for name, method in METHODS.items() if method.is_baseline]


def factory_of(name: str, *, is_hidden: bool) -> Callable[..., Policy]:
    method = METHODS[name]
    module, _, member = ((is_hidden and method.hidden) or method.factory).rpartition(".")
    factory: Callable[..., Policy] = getattr(import_module(f"{__package__}.{module}"), member)
    return factory


def _check_own(own: object, options: dict[str, Any]) -> None:
    if isinstance(own, type):
        raise InputError(f"policy is the class {own.__name__}. Pass an instance of it.")
    if not callable(getattr(own, "act", None)):
        raise InputError(
            f"policy must be a name or an object with act(states), not {type(own).__name__}. "
            'Try "auto".'
        )
    if options:
        raise InputError(
            f"Options ({listed(list(options))}) go with a policy's name, not with one that is "
            "already made. Leave them out."
        )
