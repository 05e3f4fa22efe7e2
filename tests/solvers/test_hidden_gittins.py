import io
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.belief_trees import tree_value
from support.index_oracles import frozen_index, tree_bounds
from support.paths import TESTS

import restive as rs
from restive._planning.index_table import index_table
from restive._solvers.pomdp.levels import Level, LevelBuilder
from restive._solvers.pomdp.price_grid import PriceGrid
from restive._storage.archive import pack, unpack

HERE = TESTS
CASES = json.loads((HERE / "reference" / "hidden_gittins.json").read_text())["cases"]
CASES = {case["name"]: case for case in CASES}


def arms_of(name, **options):
    case = CASES[name]
    return rs.Arms.rested(case["transition"], case["reward"], emissions=case["emission"], **options)


def random_arm(rng, size, symbols, stickiness=0.5):
    moves = stickiness * np.eye(size) + (1 - stickiness) * rng.dirichlet([0.5] * size, size)
    return moves, rng.dirichlet([0.7] * symbols, size), rng.random(size)


def random_beliefs(count, size, seed=0):
    return np.random.default_rng(seed).dirichlet([1] * size, count)


def assert_holds(found, lower, upper=None, slack=0.0):
    assert (found.lower <= (lower if upper is None else upper) + slack).all()
    assert (found.upper >= lower - slack).all()


def assert_meets_reference(index, name):
    beliefs, lower, upper = (
        np.array([entry[key] for entry in CASES[name]["beliefs"]])
        for key in ("belief", "lower", "upper")
    )
    found = index.at(beliefs)
    assert_holds(found, lower, upper)
    return found


@pytest.mark.parametrize("name", CASES)
def test_reference_brackets_overlap_and_are_narrow(name):
    found = assert_meets_reference(rs.hidden_gittins(arms_of(name), CASES[name]["discount"]), name)
    assert found.converged.all()
    assert (found.upper - found.lower <= 1e-3).all()


@pytest.mark.parametrize("seed", range(24))
def test_fresh_arms_agree_with_a_full_tree(seed):
    rng = np.random.default_rng(seed)
    size, emitted_by = int(rng.integers(2, 7)), ("next", "current")[seed % 2]
    symbols, depth, discount = [(1, 300, 0.95), (2, 14, 0.5), (3, 9, 0.35)][seed % 3]
    moves, shown, rewards = random_arm(rng, size, symbols, rng.choice([0, 0.8, 1]))
    beliefs = np.vstack([rng.dirichlet([0.5] * size, 2), np.eye(size)[rewards.argmin()]])
    exact = [tree_bounds(moves, shown, rewards, x, discount, depth, emitted_by) for x in beliefs]
    arms = rs.Arms.rested(moves, rewards, emissions=shown, emitted_by=emitted_by)
    for tol, max_work in (1e-2, 1e9), (1e-5, 1e9), (1e-9, 3e5):
        found = rs.hidden_gittins(arms, discount, tol, max_work=max_work).at(beliefs)
        assert_holds(found, *np.transpose(exact), slack=1e-12)
        assert found.converged.all() or tol == 1e-9


@pytest.mark.parametrize("size", [2, 3])
def test_frozen_states_agree_with_counting_symbols(size):
    heads, rewards = np.array([0.3, 0.7, 0.5])[:size], np.array([0, 1, 0.6])[:size]
    arms = rs.Arms.rested(np.eye(size), rewards, emissions=np.transpose([heads, 1 - heads]))
    beliefs = random_beliefs(4, size)
    found = rs.hidden_gittins(arms, 0.92, 1e-4).at(beliefs)
    assert found.converged.all()
    assert_holds(
        found, np.array([frozen_index(heads, rewards, x, 0.92) for x in beliefs]), slack=1e-8
    )


@pytest.mark.parametrize("price", [0.3, 0.5, 0.7])
def test_tables_that_are_cut_short_still_lie_above_every_rule(price):
    moves, shown, _ = random_arm(np.random.default_rng(2), 3, 2, 0.95)
    rewards, seeds = np.array([0, 0.4, 1]), random_beliefs(5, 3)
    builder = LevelBuilder(0.99 * moves * shown.T[:, np.newaxis], rewards, 0.99)

    def level_to(accuracy):
        level, _ = builder.new_level(price, builder.first_rules, seeds, accuracy)
        return builder.improved(level, seeds, accuracy, effort=1e7, room=1e4)[0]

    rough, rules = level_to(100).upper_bound, level_to(1e-6).rules
    profits = rules[:, 0] - price * rules[:, 1]
    assert len(rough.values) > 3
    assert (rough.recall[0] >= profits).all()
    assert (rough.values >= profits @ rough.points).all()


@pytest.mark.parametrize("discount", [0, 0.5, 0.95, 0.9999])
def test_perfect_observation_gives_the_ordinary_index(discount):
    moves, _, rewards = random_arm(np.random.default_rng(1), 5, 1)
    arms = rs.Arms.rested(moves, rewards, emissions=np.eye(5))
    found = rs.hidden_gittins(arms, discount, 1e-6).at(np.eye(5))
    assert found.converged.all()
    assert_holds(found, rs.gittins(arms.observed, discount).values[0], slack=1e-11)


@pytest.mark.parametrize("seed", range(6))
def test_a_sticky_arm_that_is_seen_closes_at_a_discount_near_one(seed):
    moves, _, rewards = random_arm(np.random.default_rng(seed), 4, 1, 0.95)
    arms = rs.Arms.rested(moves, rewards, emissions=np.eye(4))
    found = rs.hidden_gittins(arms, 0.999, max_work=1e9).at(np.eye(4))
    assert found.converged.all()
    assert_holds(found, rs.gittins(arms.observed, 0.999).values[0], slack=1e-11)


@pytest.mark.parametrize("discount", [0.9, 0.999])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-12, 0), (1e12, -3e12), (1, 1e6)])
def test_a_frozen_state_once_seen_has_its_closed_form(discount, scale, offset):
    arms = rs.Arms.rested(np.eye(2), [scale + offset, offset], emissions=np.eye(2))
    chance = np.linspace(0, 1, 21)
    found = rs.hidden_gittins(arms, discount, 1e-6 * scale).at(np.transpose([chance, 1 - chance]))
    assert found.converged.all()
    assert_holds(found, offset + scale * chance / (1 - discount + discount * chance))


def test_padding_and_impossible_symbols_change_nothing():
    small, large = CASES["channel2"], CASES["sticky5"]
    arms = rs.Arms.rested(
        [large["transition"], small["transition"]],
        [large["reward"], np.add(small["reward"], 5)],
        emissions=[large["emission"], small["emission"]],
    )
    alone = rs.Arms.rested(
        small["transition"], np.add(small["reward"], 5), emissions=small["emission"]
    )
    beliefs = random_beliefs(9, 2)
    expected = rs.hidden_gittins(alone).at(beliefs)
    for given in beliefs, np.pad(beliefs, [(0, 0), (0, 3)]):
        found = rs.hidden_gittins(arms).at(given, arm_type=1)
        assert np.array_equal([found.lower, found.upper], [expected.lower, expected.upper])


def test_an_idle_reward_is_taken_off_and_acting_may_show_nothing():
    case = CASES["blind3"]
    arms = rs.Arms(
        [[np.eye(3), case["transition"]], [np.eye(2)] * 2],
        [[[2] * 3, np.add(case["reward"], 2)], [[1, 1], [4, 4]]],
        emissions=[np.zeros((2, 3, 1)), np.zeros((2, 2, 1))],
    )
    index = rs.hidden_gittins(arms, case["discount"])
    assert assert_meets_reference(index, "blind3").converged.all()
    constant = index.at([0.5, 0.5], arm_type=1)
    assert [*constant.lower, *constant.upper] == pytest.approx([3, 3], abs=1e-12)


def test_vectors_are_a_lower_bound_that_is_close_where_asked():
    case = CASES["sticky5"]
    arms = rs.Arms.rested(
        case["transition"], np.multiply(case["reward"], 4) - 3, emissions=case["emission"]
    )
    index, beliefs = rs.hidden_gittins(arms, 0.9, 4e-3), random_beliefs(600, 5)
    asked, vectors = index.at(beliefs[:300]), index.vectors()
    rates = (beliefs @ vectors.rewards.T / (beliefs @ vectors.times.T)).max(axis=1)
    assert (rates[:300] >= asked.lower - 1.001e-3).all()
    assert (rates <= rs.hidden_gittins(arms, 0.9, 4e-4).at(beliefs).upper).all()


@pytest.mark.parametrize("max_work", [0, 1e5, 1e7])
def test_the_work_limit_leaves_valid_bounds_and_says_so(max_work):
    index = rs.hidden_gittins(arms_of("sticky20"), 0.9, max_work=max_work)
    found = assert_meets_reference(index, "sticky20")
    assert not found.converged.all()
    assert np.array_equal(found.converged, found.upper - found.lower <= 1e-3)


@pytest.mark.parametrize(("discount", "tol"), [(0.9, 1e-300), (1 - 2**-53, 1e-3)])
def test_what_floats_cannot_settle_is_not_called_converged(discount, tol):
    found = rs.hidden_gittins(arms_of("channel2"), discount, tol, max_work=2e7).at([0.5, 0.5])
    assert not found.converged[0]
    assert 0.72 < found.lower[0] < found.upper[0] < 1.001


@pytest.mark.parametrize("max_work", [2e7, 1e10])
def test_the_thread_count_changes_nothing(monkeypatch, max_work):
    results = []
    for threads in "1", "3":
        monkeypatch.setenv("RESTIVE_THREADS", threads)
        found = rs.hidden_gittins(arms_of("walk10"), 0.9, max_work=max_work).at(
            random_beliefs(300, 10)
        )
        results.append([found.lower, found.upper])
    assert np.array_equal(*results)


def test_threads_can_share_an_index():
    index = rs.hidden_gittins(arms_of("sticky5"), 0.9, 2e-4)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(assert_meets_reference, [index] * 8, ["sticky5"] * 8))
    assert all(found.converged.all() for found in results)


def test_an_index_can_be_pickled_while_it_learns():
    index, file = rs.hidden_gittins(many_types(2), 0.9, 1e-4), io.BytesIO()
    before = index.at([0.2, 0.3, 0.5])

    class Interrupted(pickle.Pickler):
        def reducer_override(self, part):
            for arm_type in (0, 1) if isinstance(part, Level) else ():  # as another thread might
                index.at(np.eye(3), arm_type)
            return NotImplemented

    Interrupted(file).dump(index)
    assert_holds(pickle.loads(file.getvalue()).at([0.2, 0.3, 0.5]), before.lower, before.upper)


@pytest.mark.parametrize("name", ["static2", "walk10"])
def test_a_loaded_index_needs_less_work(tmp_path, name):
    arms, discount, limit = arms_of(name), CASES[name]["discount"], 2e6
    index, beliefs = rs.hidden_gittins(arms, discount), random_beliefs(300, arms.n_states)
    index.at(beliefs)
    rs.save(index, tmp_path / "index")
    for loaded in rs.load(tmp_path / "index"), pickle.loads(pickle.dumps(index)):
        assert np.array_equal(loaded.vectors().times, index.vectors().times)
        assert assert_meets_reference(loaded, name).converged.all()
        loaded.max_work = limit
        assert loaded.at(beliefs[:8]).converged.all()
    assert not rs.hidden_gittins(arms, discount, max_work=limit).at(beliefs[:8]).converged.all()


def test_the_sample_of_format_version_1_loads():
    index = rs.load(HERE / "samples" / "version_1_hidden_index.restive")
    assert len(index.vectors().times) > 2
    assert assert_meets_reference(index, "static2").converged.all()


@pytest.mark.parametrize("change", [{"depth": 20}, {"depth": -1}, {"points": 1}, {"rules": 0}])
def test_tables_that_do_not_fit_are_refused(tmp_path, change):
    archive = unpack((HERE / "samples" / "version_1_hidden_index.restive").read_bytes(), "")
    archive.details["types"][0]["levels"][0] |= change
    (tmp_path / "index").write_bytes(pack(archive))
    with pytest.raises(rs.InputError, match="do not make a hidden index"):
        rs.load(tmp_path / "index")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discount": 1}, "discount below 1"),
        ({"discount": -0.1}, "from 0 to 1"),
        ({"tol": 0}, "tol is 0"),
        ({"tol": np.nan}, "tol is nan"),
        ({"method": "exact"}, "method is 'exact'"),
        ({"max_work": -1}, "max_work is -1"),
        ({"arms": arms_of("channel2").observed}, "states are observed"),
        ({"arms": rs.Arms([np.eye(2)] * 3, np.ones((3, 2)), emissions=np.eye(2))}, "3 actions"),
        ({"arms": rs.Arms([np.eye(2)] * 2, np.ones((2, 2)), emissions=np.eye(2))}, "0 shows"),
        ({"arms": rs.Arms([np.eye(2)] * 2, np.eye(2), emissions=[None, np.eye(2)])}, "0 earns"),
        ({"arms": rs.Arms([1 - np.eye(2)] * 2, np.ones((2, 2)), emissions=np.eye(2))}, "0 moves"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.hidden_gittins(**{"arms": arms_of("channel2")} | options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 0, 0],), "has 2 states"),
        (([[1, 0], [0.5, 0.4]],), "beliefs, row 1"),
        (([np.nan, 1],), "beliefs, row 0"),
        (([1, 0], 1), "type from 0 to 0"),
        (([1, 0], 0, -1), "tol is -1"),
    ],
)
def test_bad_questions_are_refused(arguments, message):
    with pytest.raises(rs.InputError, match=message):
        rs.hidden_gittins(arms_of("channel2")).at(*arguments)


def test_no_beliefs_give_no_bounds():
    assert rs.hidden_gittins(arms_of("channel2")).at(np.empty((0, 2))).upper.shape == (0,)


def test_the_policy_earns_the_joint_optimum():
    frozen = np.eye(2), np.array([[0.95, 0.05], [0.05, 0.95]]), np.array([1.0, 0.0])
    parts = [frozen, (*random_arm(np.random.default_rng(0), 2, 2)[:2], np.array([0.5, 0.4]))]
    moves, shown, rewards = zip(*parts, strict=True)
    discount, depth, tol = 0.4, 10, 1e-4
    problem = rs.Problem(rs.Arms.rested(moves, rewards, emissions=shown), 1, discount=discount)
    starts = np.array([[[chance, 1 - chance], [0.5, 0.5]] for chance in (0.2, 0.41, 0.6)])

    def shortfall(policy):
        return (best - [tree_value(problem, start, depth, policy) for start in starts]).max()

    best = np.array([tree_value(problem, start, depth) for start in starts])
    assert shortfall(rs.policy("gittins", problem, tol=tol)) <= tol
    assert shortfall(rs.policy("gittins-expected", problem)) > 10 * tol


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
@pytest.mark.parametrize("scale", [1, 1e-9])
def test_the_policy_takes_the_highest_indices_at_any_scale(spend, scale):
    rng = np.random.default_rng(3)
    moves, shown, rewards = zip(*(random_arm(rng, 3, 2) for _ in range(2)), strict=True)
    rewards = scale * np.array([[-1, -0.3, 0.3], [0.25, -0.5, -1]])
    arms = rs.Arms.rested(moves, rewards, emissions=shown, type_of=[0, 1, 0, 1, 1, 0])
    problem = rs.Problem(arms, 2, discount=0.9, spend=spend)
    runs = rs.simulate(
        problem, "gittins", rng.dirichlet([1] * 3, (30, 6)), 10, 30, trajectories=True
    )
    beliefs, acted = runs.beliefs[:, :-1].reshape(-1, 6, 3), runs.actions.reshape(-1, 6) == 1
    exact = rs.hidden_gittins(arms, 0.9, 1e-5 * scale)
    values = np.transpose([exact.at(beliefs[:, arm], arms.type_of[arm]).lower for arm in range(6)])
    tol, is_full = 1.32e-3 * scale, acted.sum(axis=1) == 2
    last_in = np.where(is_full, np.where(acted, values, np.inf).min(axis=1), 0)
    assert (np.where(acted, -np.inf, values).max(axis=1) <= last_in + tol).all()
    assert is_full.all() == (spend == "exactly")
    assert (values[acted] > 0).all() == (spend == "at-most")
    scores = rs.policy("gittins", problem).advantages_at(beliefs)
    assert scores[..., 1] == pytest.approx(values, abs=tol, rel=0)


@pytest.fixture
def work_given(monkeypatch):
    """The work of each call, where no type ever gets anywhere."""
    given = []

    def use_up(grid, beliefs, widths, lower, upper, work):
        given.append(work)
        return work

    monkeypatch.setattr(PriceGrid, "narrow", use_up)
    return given


def many_types(count):
    rng = np.random.default_rng(0)
    moves, shown, rewards = zip(*(random_arm(rng, 3, 2) for _ in range(count)), strict=True)
    return rs.Arms.rested(moves, rewards, emissions=shown)


def test_a_table_of_many_types_has_one_work_limit(work_given):
    arms = many_types(5)
    _, [note] = index_table(rs.Model(arms), 0.9, draws=0)
    assert "The work limit left 10 brackets" in note
    assert sum(work_given) == pytest.approx(rs.hidden_gittins(arms).max_work)


@pytest.mark.parametrize("rules", [None, rs.Rules(cooldown=1)])
def test_a_decision_has_a_thirtieth_of_the_work_limit(work_given, rules):
    policy = rs.policy("gittins", rs.Problem(many_types(5), 1, discount=0.9, rules=rules))
    policy.act(random_beliefs(5, 3))
    assert sum(work_given) == pytest.approx(policy.index.max_work / 30)


def test_the_note_on_the_work_limit_goes_once_the_indices_are_known():
    problem, beliefs = rs.Problem(many_types(2), 1, discount=0.9), random_beliefs(2, 3)[np.newaxis]
    policy = rs.policy("gittins", problem)
    for policy.index.max_work in 0, 1e9:
        policy.advantages_at(beliefs)
        assert len(policy.notes) == (policy.index.max_work == 0)


@pytest.mark.parametrize("place", [0, 100])
def test_a_hard_type_gets_the_work_that_easy_ones_leave(place):
    hard = CASES["sticky5"]
    parts = [(np.full((5, 5), 0.2), hard["reward"], np.full((5, 2), 0.5))] * 200
    parts[place] = hard["transition"], hard["reward"], hard["emission"]
    moves, rewards, shown = zip(*parts, strict=True)
    problem = rs.Problem(rs.Arms.rested(moves, rewards, emissions=shown), 1, discount=0.9)
    index = rs.hidden_gittins(problem.arms, 0.9, 1e-4, max_work=1e9)
    policy = rs.policy("gittins", problem, index=index)
    policy.advantages_at(np.full((1, 200, 5), 0.2))
    assert not policy.notes


def test_equal_beliefs_tie_and_the_seed_decides():
    problem = rs.Problem(arms_of("sticky5", type_of=[0] * 4), 1, discount=0.9)
    beliefs = np.full((4, 5), 0.2)
    for seed in range(6):
        policy = rs.policy("gittins", problem, seed)
        policy.act(np.vstack([beliefs[:1], random_beliefs(3, 5)]))
        assert policy.act(beliefs).argmax() == policy.tie_keys.argmin()


def test_one_policy_simulates_alike_whatever_it_has_learned():
    problem = rs.Problem(arms_of("sticky5", type_of=[0] * 4), 1, discount=0.9)
    policy, start = rs.policy("gittins", problem, tol=0.05), random_beliefs(4, 5)
    first = rs.simulate(problem, policy, start, 30, 50)
    policy.index.at(random_beliefs(200, 5))
    assert np.array_equal(first.rewards, rs.simulate(problem, policy, start, 30, 50).rewards)


def test_the_policy_builds_on_an_index_only_for_its_own_problem(tmp_path):
    problem = rs.Problem(arms_of("channel2", type_of=[0, 0]), 1, discount=0.9)
    rs.save(rs.hidden_gittins(arms_of("channel2"), 0.9), tmp_path / "index")
    index = rs.load(tmp_path / "index")
    assert rs.policy("gittins", problem, index=index).act([[0.4, 0.6], [0.5, 0.5]]).tolist() == [
        0,
        1,
    ]
    assert len(index.vectors().times) > 2
    for other, message in (
        (rs.hidden_gittins(problem.arms, 0.8), "for the discount 0.8"),
        (rs.hidden_gittins(arms_of("static2"), 0.9), "other types of arm"),
        ("index", "not str"),
    ):
        with pytest.raises(rs.InputError, match=message):
            rs.policy("gittins", problem, index=other)
