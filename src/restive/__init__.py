"""Decide which few of many changing units to act on each period."""

from importlib import import_module
from threading import RLock
from typing import TYPE_CHECKING

from restive._runtime import forks as _forks  # noqa: F401 (it must be here before a fork)

if TYPE_CHECKING:
    from restive import classic as classic
    from restive import gym as gym
    from restive import hidden as hidden
    from restive._core.arms import Arms as Arms
    from restive._core.problem import Problem as Problem
    from restive._core.rules import Rules as Rules
    from restive._data.log import Log as Log
    from restive._data.read import read_log as read_log
    from restive._estimation.fit import fit as fit
    from restive._evaluation.compare import compare as compare
    from restive._evaluation.comparison import Comparison as Comparison
    from restive._fitted.model import Model as Model
    from restive._planning.plan import Plan as Plan
    from restive._planning.plan import plan as plan
    from restive._policies.base import Policy as Policy
    from restive._policies.registry import policy as policy
    from restive._report.report import Report as Report
    from restive._report.report import report as report
    from restive._runtime.errors import InputError as InputError
    from restive._simulation.simulate import Runs as Runs
    from restive._simulation.simulate import simulate as simulate
    from restive._solvers.bounds.bound import Bound as Bound
    from restive._solvers.bounds.bound import bound as bound
    from restive._solvers.indices.whittle import Indices as Indices
    from restive._solvers.indices.whittle import gittins as gittins
    from restive._solvers.indices.whittle import whittle as whittle
    from restive._solvers.joint.optimum import Optimum as Optimum
    from restive._solvers.joint.optimum import optimum as optimum
    from restive._solvers.pomdp.hidden_index import hidden_gittins as hidden_gittins
    from restive._storage.checkpoints import train as train
    from restive._storage.files import load as load
    from restive._storage.files import save as save

# Names load on first use, so that `restive --help` pays for neither Numba nor Polars.
_HOMES = {
    "Arms": "_core.arms",
    "Bound": "_solvers.bounds.bound",
    "Comparison": "_evaluation.comparison",
    "Indices": "_solvers.indices.whittle",
    "InputError": "_runtime.errors",
    "Log": "_data.log",
    "Model": "_fitted.model",
    "Optimum": "_solvers.joint.optimum",
    "Plan": "_planning.plan",
    "Policy": "_policies.base",
    "Problem": "_core.problem",
    "Report": "_report.report",
    "Rules": "_core.rules",
    "Runs": "_simulation.simulate",
    "bound": "_solvers.bounds.bound",
    "compare": "_evaluation.compare",
    "fit": "_estimation.fit",
    "gittins": "_solvers.indices.whittle",
    "hidden_gittins": "_solvers.pomdp.hidden_index",
    "load": "_storage.files",
    "optimum": "_solvers.joint.optimum",
    "plan": "_planning.plan",
    "policy": "_policies.registry",
    "read_log": "_data.read",
    "report": "_report.report",
    "save": "_storage.files",
    "simulate": "_simulation.simulate",
    "train": "_storage.checkpoints",
    "whittle": "_solvers.indices.whittle",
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
