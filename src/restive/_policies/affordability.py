"""Which methods there is time for. Times are estimated from sizes, so every machine agrees."""

from restive._core.problem import Problem
from restive._policies import registry
from restive._policies.lp_update import decides_within
from restive._policies.situation import Start
from restive._solvers.joint.optimum import joint_work

# The seconds that `auto` may take over all of the decisions in each kind of job.
ACT_SECONDS, PLAN_SECONDS, REPORT_SECONDS, COMPARE_SECONDS = 0.02, 1.0, 2.0, 30.0
# The seconds for making a policy: the one that `auto` picks, and a rival in a comparison.
_AUTO_SETUP_SECONDS, _RIVAL_SETUP_SECONDS = 1, 5


def is_affordable(method: str, problem: Problem, seconds: float | None = None) -> bool:
    """As `auto`'s choice, with so many `seconds` for a decision; or else as a rival."""
    setup, arms = _RIVAL_SETUP_SECONDS if seconds is None else _AUTO_SETUP_SECONDS, problem.arms
    match method:
        case "optimal":
            return joint_work(problem) <= setup
        case "lp-update":
            return seconds is not None and decides_within(problem, seconds)
        case "whittle" | "gittins":
            return 1e-10 * arms.n_types * arms.n_states**3 <= setup
    return True


def rivals(problem: Problem) -> list[str]:
    """The methods that a comparison sets beside `auto` by default."""
    arms = problem.arms
    names = ["lagrangian"] if problem.constraints else ["optimal", "lagrangian"]
    if arms.n_actions == 2:
        names.append("gittins" if arms.is_rested else "whittle")
    names = [name for name in names if is_affordable(name, problem)]
    if arms.is_hidden and "gittins" in names:
        names += ["gittins-expected", "gittins-map"]
    return [*names, *registry.baselines()]


def for_every_draw(method: str | None, problem: Problem) -> str:
    """`method`, or a table that is quick enough to be made again under each draw of a model."""
    if method in registry.METHODS and registry.METHODS[method].is_table:
        return method
    return "whittle" if problem.arms.n_actions == 2 and problem.discount < 1 else "lagrangian"


def for_a_report(method: str, problem: Problem, seed: int, start: Start, decisions: int) -> str:
    """`method`, or the best that a report can afford to simulate for so many `decisions`."""
    if not registry.METHODS[method].is_costly:
        return method
    return registry.make("auto", problem, seed, start, REPORT_SECONDS / decisions).name
