# The public names. Type checkers read this list, and so does __init__.py.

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

__version__: str
