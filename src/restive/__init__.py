"""Decide which few of many changing units to act on each period."""

import ast
from importlib import import_module
from pathlib import Path
from threading import RLock

from restive._runtime import forks as _forks  # noqa: F401 (it must be here before a fork)

# The stub lists the public names. They load on first use, so that `restive --help` pays for
# neither Numba nor Polars.
_HOMES = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}
# Threads that enter NumPy or Numba by different modules at once can each find it half loaded.
_loading = RLock()

__all__ = sorted(_HOMES.keys() - {"gym"})  # it needs an extra, so no listing has it


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    is_module = _HOMES[name] == __name__
    with _loading:
        module = import_module(f"{__name__}.{name}" if is_module else _HOMES[name])
    value = globals()[name] = module if is_module else getattr(module, name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
