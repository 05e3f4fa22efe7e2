"""Decide which few of many changing units to act on each period."""

from importlib import import_module
from threading import RLock
from typing import TYPE_CHECKING

from restive._model import forks as _forks  # noqa: F401 (it must be here before a fork)

if TYPE_CHECKING:
    from restive import classic as classic
    from restive import gym as gym
    from restive import hidden as hidden
    from restive._model.arms import Arms as Arms
    from restive._model.errors import InputError as InputError
    from restive._model.problem import Problem as Problem
    from restive._model.rules import Rules as Rules
    from restive._policies.base import Policy as Policy
    from restive._policies.registry import policy as policy
    from restive._report.report import Report as Report
    from restive._report.report import report as report
    from restive._simulation.simulate import Runs as Runs
    from restive._simulation.simulate import simulate as simulate
    from restive._solvers.bound import Bound as Bound
    from restive._solvers.bound import bound as bound
    from restive._solvers.hidden_index.index import hidden_gittins as hidden_gittins
    from restive._solvers.indices import Indices as Indices
    from restive._solvers.indices import gittins as gittins
    from restive._solvers.indices import whittle as whittle
    from restive._solvers.optimum import Optimum as Optimum
    from restive._solvers.optimum import optimum as optimum
    from restive._tasks.compare import compare as compare
    from restive._tasks.comparing.comparison import Comparison as Comparison
    from restive._tasks.files import load as load
    from restive._tasks.files import save as save
    from restive._tasks.fit import fit as fit
    from restive._tasks.model import Model as Model
    from restive._tasks.plan import Plan as Plan
    from restive._tasks.plan import plan as plan
    from restive._tasks.train import train as train

# Names load on first use, so that `restive --help` pays for neither Numba nor Polars.
_HOMES = {
    "Arms": "_model.arms",
    "Bound": "_solvers.bound",
    "Comparison": "_tasks.comparing.comparison",
    "Indices": "_solvers.indices",
    "InputError": "_model.errors",
    "Model": "_tasks.model",
    "Optimum": "_solvers.optimum",
    "Plan": "_tasks.plan",
    "Policy": "_policies.base",
    "Problem": "_model.problem",
    "Report": "_report.report",
    "Rules": "_model.rules",
    "Runs": "_simulation.simulate",
    "bound": "_solvers.bound",
    "compare": "_tasks.compare",
    "fit": "_tasks.fit",
    "gittins": "_solvers.indices",
    "hidden_gittins": "_solvers.hidden_index.index",
    "load": "_tasks.files",
    "optimum": "_solvers.optimum",
    "plan": "_tasks.plan",
    "policy": "_policies.registry",
    "report": "_report.report",
    "save": "_tasks.files",
    "simulate": "_simulation.simulate",
    "train": "_tasks.train",
    "whittle": "_solvers.indices",
}
# Threads that enter NumPy or Numba by different modules at once can each find it half loaded.
_loading = RLock()

if not TYPE_CHECKING:
    __all__ = sorted([*_HOMES, "classic", "hidden"])

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in (*__all__, "gym"):  # it needs an extra, so no listing has it
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with _loading:
            module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
        value = globals()[name] = getattr(module, name) if name in _HOMES else module
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
