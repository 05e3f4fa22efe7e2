"""Policies by name."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar, overload

from restive._core.checks import checked_count
from restive._core.problem import Problem, check_problem
from restive._policies.base import Actor, Policy
from restive._runtime.errors import InputError
from restive._runtime.wording import listed, quoted, suggestion

_Own = TypeVar("_Own", bound=Actor)

# Each loads on first use, so that a simple policy does not pay for a solver's imports.
_FACTORIES = {
    "auto": ("auto", "auto"),
    "idle": ("simple", "Idle"),
    "random": ("simple", "Random"),
    "round-robin": ("simple", "RoundRobin"),
    "myopic": ("simple", "myopic"),
    "whittle": ("simple", "whittle"),
    "gittins": ("simple", "gittins"),
    "gittins-expected": ("simple", "gittins"),
    "gittins-map": ("simple", "gittins"),
    "lagrangian": ("lagrangian", "lagrangian"),
    "lp-update": ("lp_update", "LpUpdate"),
    "attention": ("attention.training", "attention"),
    "optimal": ("optimal", "Optimal"),
}
_FOR_HIDDEN_ARMS = _FACTORIES | {
    "auto": ("on_beliefs", "auto"),
    "myopic": ("on_beliefs", "myopic"),
    "whittle": ("on_beliefs", "whittle"),
    "gittins": ("hidden_gittins", "HiddenGittins"),
    "gittins-expected": ("on_beliefs", "gittins_expected"),
    "gittins-map": ("on_beliefs", "gittins_map"),
    "lagrangian": ("on_beliefs", "lagrangian"),
    "lp-update": ("on_beliefs", "lp_update"),
}
NAMES = tuple(_FACTORIES)
TAKE_START = ("auto", "lagrangian", "lp-update", "attention")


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
    if name not in _FACTORIES:
        raise InputError(
            f"There is no policy {quoted(name)}.{suggestion(name, NAMES)} "
            f"Choose one of {', '.join(map(quoted, NAMES))}."
        )
    factory = factory_of(name, is_hidden=problem.arms.is_hidden)
    check_options(name, factory, options)
    return factory(problem, seed, **options)


def factory_of(name: str, *, is_hidden: bool) -> Callable[..., Policy]:
    module, member = (_FOR_HIDDEN_ARMS if is_hidden else _FACTORIES)[name]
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


def check_options(name: str, factory: Callable[..., object], options: dict[str, Any]) -> None:
    parameters = list(inspect.signature(factory).parameters.values())[2:]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return
    known = [parameter.name for parameter in parameters]
    for option in options:
        if option not in known:
            cure = f"It takes {listed(known)}." if known else "It takes none."
            raise InputError(
                f"The policy {quoted(name)} has no option {quoted(option)}."
                f"{suggestion(option, known)} {cure}"
            )
