"""The hierarchy and the posterior that arms and problems carry."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.paths import SAMPLES

import restive as rs
from restive._core.posterior import posterior_for
from restive._storage.archive import pack, unpack
from restive._storage.files import decode, encode

# The second would pass for a unit of the first, if labels were read.
GROUPS = ("north", "north: unit é")
HOMES = np.arange(20) % 2
IDS = [f"é{unit:02}" for unit in range(20)]


@pytest.fixture(scope="module")
def model():
    rng, unit = np.random.default_rng(0), np.arange(20).repeat(30)
    log = {
        "unit": np.array(IDS)[unit],
        "period": np.tile(np.arange(30), 20),
        "state": (rng.random(600) < 0.1 + unit / 25).astype(int),
        "action": rng.integers(2, size=600),
        "site": np.array(GROUPS)[HOMES[unit]],
    }
    return rs.fit(pl.DataFrame(log), rewards={0: 0, 1: 1}, group="site", pooling="units")


def capped(arms, group):
    rules = rs.Rules(group_budgets={group: 1})
    return rs.Problem(arms, 3, rules=rules).constraints.group_of == 0


def test_bare_arms_keep_their_groups(model):
    arms = model.arms
    rebuilt = rs.Arms(*arms.stored, type_of=arms.type_of, hierarchy=model.hierarchy)
    for each in (arms, rebuilt, next(model.draws(1)), decode(encode(arms), "arms")):
        assert_array_equal(capped(each, "north"), HOMES == 0)
        labels = [each.type_labels[kind] for kind in (0, 1, *each.type_of[:2])]
        assert labels == [*GROUPS, "north: unit é00", "north: unit é: unit é01"]
    swapped = arms.with_types([arms.type_of[1], arms.type_of[0], 0])
    assert capped(swapped, "north").tolist() == [False, True, True]


def test_labels_are_made_only_when_asked_for(model):
    fresh = decode(encode(model), "model")
    rs.plan(fresh, 3, method="whittle", rules=rs.Rules(group_budgets={"north": 1}))
    next(fresh.draws(1))
    encode(fresh)
    assert "type_labels" not in vars(fresh.hierarchy)


def test_a_missing_or_foreign_hierarchy_is_refused(model):
    moves, rewards = model.arms.stored
    with pytest.raises(rs.InputError, match="hierarchy has 22 types"):
        rs.Arms(moves[:2], rewards[:2], hierarchy=model.hierarchy)
    with pytest.raises(rs.InputError, match=r"hierarchy=model\.hierarchy"):
        replace(model, arms=rs.Arms(moves, rewards, type_of=model.arms.type_of)).effects()


@pytest.mark.parametrize("name", ["version_1_units", "version_1_population"])
def test_bare_arms_of_format_1_get_the_hierarchy_that_their_model_stored(name):
    old = unpack((SAMPLES / f"{name}.restive").read_bytes(), name)
    homes, clusters = old.arrays.pop("group_of_type"), old.arrays.pop("cluster_of_type", None)
    arms = decode(pack(replace(old, kind="arms")), name)
    assert_array_equal(arms.hierarchy.group_of_type, homes)
    assert_array_equal(arms.hierarchy.cluster_of_type, clusters)
    assert list(decode(encode(arms), name).type_labels) == old.details["type_labels"]


@pytest.mark.parametrize(
    ("last", "clusters"), [("b: cluster 2", [0, 0, 1, 2]), ("c: cluster 2", None)]
)
def test_clusters_of_format_1_are_read_only_in_the_layout_of_a_fit(last, clusters):
    labels = ["a", "b", "a: cluster 1", last]
    arms = rs.Arms(np.ones((4, 2, 1, 1)), np.zeros((4, 2, 1)), type_labels=labels)
    found = decode(pack(replace(unpack(encode(arms), "a"), version=1)), "a").hierarchy
    assert (found and found.cluster_of_type.tolist()) == clusters


def test_a_problem_keeps_its_posterior_only_with_its_arms(model):
    problem, drawn = model.problem(3), list(model.draws(2, seed=5))[1]
    for posterior in (
        replace(problem, budget=4).posterior,
        pickle.loads(pickle.dumps(model.posterior)),
    ):
        assert_array_equal(posterior.draw(5, 1).transitions, drawn.transitions)
    assert replace(problem, arms=drawn).posterior is None
    assert pickle.dumps(problem) == pickle.dumps(replace(problem, posterior=None))
    assert rs.Model(model.arms).posterior is None


def test_draws_follow_a_problems_own_rewards_and_units(model):
    arms = rs.Arms(model.arms.transitions, model.arms.rewards * 3, type_of=[4, 5])
    drawn = posterior_for(arms, model.posterior).draw(0, 0)
    assert_allclose(drawn.rewards, arms.rewards)
    assert_array_equal(drawn.transitions, next(model.draws(1)).transitions)
    assert drawn.type_of.tolist() == [4, 5]
