"""The errors raised for bad input, and for an optional dependency that is missing."""

from importlib.util import find_spec


class InputError(ValueError):
    """Input that cannot be used. The message names the place, the cause and the cure."""

    __module__ = "restive"


class MissingExtra(InputError, ImportError):
    """A feature needs a package that is not installed."""


def require_torch() -> None:
    require("torch", extra="attention", feature="The attention planner")


def require(module: str, *, extra: str, feature: str) -> None:
    if find_spec(module) is None:
        raise MissingExtra(
            f"{feature} needs the package {module}, which comes with restive[{extra}]. "
            f'In a clone of restive, run: pip install ".[{extra}]"'
        )
