"""Small problems, and settings that train on them quickly."""

import json

import numpy as np

import restive as rs
from support.paths import TESTS

SMALL = json.loads((TESTS / "reference" / "small_optima.json").read_text())["cases"]


def sparse_arms(rng, types, size, actions=2, **options):
    shape = (types, actions, size)
    return rs.Arms(rng.dirichlet(np.full(size, 0.2), shape), rng.random(shape), **options)


TINY_PAPER = {"variant": "paper", "steps": 5, "width": 16, "batch_size": 8}

ABLATIONS = [None, "static", "mlp", "no-sigmoid"]


def reference_problem(number):
    case = SMALL[number]
    return rs.Problem(rs.Arms(case["transitions"], case["rewards"]), case["budget"])


def one_state_arms(gains):
    rewards = np.stack([np.zeros(len(gains)), gains], axis=1)[..., np.newaxis]
    return rs.Arms(np.ones((len(gains), 2, 1, 1)), rewards)
