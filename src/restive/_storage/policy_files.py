"""A trained attention policy as a saved file. Importing this needs PyTorch."""

from dataclasses import asdict

import numpy as np

from restive._core.problem import Problem
from restive._policies.attention.device import pick_device
from restive._policies.attention.networks import network_with, weights_of
from restive._policies.attention.planner import Outcome, tables_for
from restive._policies.attention.settings import Settings
from restive._policies.attention.training import Attention
from restive._storage.archive import Archive
from restive._storage.arms_files import arms_archive, restore_arms

_TERMS = ("budget", "discount", "spend", "costs")
_WEIGHT = "network."


def problem_archive(problem: Problem, kind: str) -> Archive:
    archive = arms_archive(problem.arms, kind)
    archive.details["problem"] = {name: getattr(problem, name) for name in _TERMS}
    return archive


def policy_archive(policy: Attention) -> Archive:
    archive, outcome = problem_archive(policy.problem, "policy"), asdict(policy.outcome)
    archive.arrays |= {_WEIGHT + name: array for name, array in weights_of(policy.network).items()}
    archive.arrays |= {"start": policy.counts, "residuals": outcome.pop("residuals")}
    archive.details |= {"seed": policy.seed, "settings": asdict(policy.settings)}
    archive.details["outcome"] = outcome
    return archive


def restore_policy(archive: Archive) -> Attention:
    arrays, details = archive.arrays, archive.details
    problem = Problem(restore_arms(archive), **details["problem"])
    settings, counts = Settings(**details["settings"]), arrays["start"].astype(float)
    if not all(np.isfinite(arrays[name]).all() for name in arrays.keys() - {"residuals"}):
        raise ValueError("a weight or a count is not finite")
    if counts.min() < 0 or not 0 < counts.max() <= 2 * problem.arms.n_arms:
        raise ValueError("the start does not count these arms")
    settings.check_suits(problem)
    counts = counts.reshape(problem.arms.n_types, problem.arms.n_states)
    tables = tables_for(problem, settings, counts)
    weights = {n.removeprefix(_WEIGHT): a for n, a in arrays.items() if n.startswith(_WEIGHT)}
    network = network_with(weights, settings, tables, problem.arms.n_arms).to(pick_device("auto"))
    outcome = Outcome(arrays["residuals"], **details["outcome"])
    return Attention(problem, details["seed"], settings, counts, network, outcome, tables)
