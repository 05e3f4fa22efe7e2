"""From logs of symbols to hidden models, and on to plans."""

import io
import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from support.hidden_worlds import MOVES, SIGNALS, WORTH, as_log, simulate

import restive as rs
from restive._cli import commands, main
from restive._estimation.hmm import shrinkage
from restive._estimation.hmm.em import EmSettings

STATES, SYMBOLS, ACTIONS = simulate(1500, 40)
LUCK = np.random.default_rng(1).random((2, *SYMBOLS.shape))
SMALL = as_log(SYMBOLS[:100], ACTIONS[:100])
UNMOVED = np.array([[[0.6, 0.4], [0.05, 0.95]]] * 2)


def fit(log, states=2, **options):
    return rs.fit(log, hidden_states=states, **{"rewards": WORTH, **options})


def noted(model, text):
    return any(text in note for note in model.notes)


@pytest.mark.parametrize(
    ("seen", "emitted_by", "rates", "error"),
    [
        (SYMBOLS >= 0, "next", [1, 1], 0.02),
        (ACTIONS == 1, "current", [0, 1], 0.05),
        (np.roll(ACTIONS, 1, axis=1) == 1, "next", [0, 1], 0.1),
        (LUCK[0] < 0.6, "next", [0.6, 0.6], 0.03),
        ((ACTIONS == 1) & (LUCK[0] < 0.8), "current", [0, 0.8], 0.06),
    ],
    ids=["always", "on a call", "after a call", "now and then", "on most calls"],
)
def test_each_way_of_seeing_is_recovered_from_a_file(tmp_path, seen, emitted_by, rates, error):
    as_log(np.where(seen, SYMBOLS, -1), ACTIONS).write_csv(tmp_path / "log.csv")
    model = fit(tmp_path / "log.csv", action_cost=0.25)
    arms, shown = model.arms, np.multiply.outer(rates, SIGNALS)
    assert (model.converged, arms.emitted_by) == (True, emitted_by)
    assert arms.state_labels == ("mostly missed", "mostly took")
    assert arms.symbol_labels[2:] == ("(nothing seen)",) * (max(rates) < 1)
    assert arms.emissions[0, 0].any() == (rates[0] > 0)
    np.testing.assert_allclose(arms.transitions[0], MOVES, atol=error)
    np.testing.assert_allclose(arms.emissions[0, ..., :2], shown, atol=error)
    np.testing.assert_allclose(arms.rewards[0], SIGNALS[:, 1] - [[0], [0.25]], atol=error)


def test_acting_on_a_symbol_is_not_taken_for_seeing_by_acting():
    symbols = np.where(LUCK[0] < 0.6, SYMBOLS, -1)[:200]
    assert fit(as_log(symbols, (symbols == 0).astype(int))).arms.emitted_by == "next"


def test_one_lucky_sighting_does_not_make_an_action_revealing():
    symbols, actions = np.where(LUCK[0] < 0.6, SYMBOLS, -1)[:50], np.zeros((50, 40), dtype=int)
    actions[0, 3], symbols[0, 3:5] = 1, 1
    idle, acting = fit(as_log(symbols, actions)).arms.emissions[0]
    np.testing.assert_array_equal(acting, idle)


@pytest.mark.parametrize("on_calls", [False, True])
@pytest.mark.parametrize("pending", [False, True])
def test_beliefs_are_the_filters_in_the_planned_period(on_calls, pending):
    actions = ACTIONS[:100].copy()
    if pending:
        actions[:, -1] = np.arange(100) % 2 - 1  # some idle, the rest undecided
    symbols = np.where((actions == 1) | (not on_calls), SYMBOLS[:100], -1)
    model = fit(as_log(symbols, actions))
    assert model.units.period == ("39" if pending else "40")
    if not on_calls:  # an action's symbol is on the next row
        symbols = np.pad(symbols[:, 1:], ((0, 0), (0, 1)), constant_values=-1)
    steps = slice(39 if pending else 40)
    start = np.full((100, 2), 0.5)  # forgotten long before the end
    beliefs = rs.hidden.filter_beliefs(model.arms, start, actions.T[steps], symbols.T[steps])
    np.testing.assert_allclose(model.units.beliefs, beliefs[-1], atol=1e-4)


def test_a_period_without_a_row_is_idle_and_blank():
    symbols, actions = SYMBOLS[:300].copy(), ACTIONS[:300].copy()
    absent = (np.arange(40) > 5) & (np.arange(40) < 6 + np.arange(300)[:, None] % 45)
    symbols[absent], actions[absent] = -1, 0
    log = as_log(symbols, actions)
    whole, gapped = fit(log), fit(log.filter(~absent.ravel()))
    assert gapped.log_likelihood == pytest.approx(whole.log_likelihood, abs=0.01)
    np.testing.assert_allclose(gapped.arms.transitions, whole.arms.transitions, atol=1e-3)
    np.testing.assert_allclose(gapped.units.beliefs, whole.units.beliefs, atol=1e-3)
    assert noted(gapped, "as idle with nothing seen")


def test_a_register_of_calls_alone_will_do():
    model = fit(as_log(SYMBOLS, ACTIONS).filter(pl.col("action") == 1))
    assert (model.arms.emitted_by, model.arms.informs.tolist()) == ("current", [[False, True]])
    np.testing.assert_allclose(model.arms.transitions[0], MOVES, atol=0.05)


def test_a_vast_gap_neither_costs_nor_stalls():
    early = (pl.col("unit") == "u00001") & (pl.col("period") < 20)
    model = fit(SMALL.with_columns(period=pl.col("period") - 10**12 * early.cast(pl.Int64)))
    assert model.converged
    np.testing.assert_allclose(model.arms.transitions, fit(SMALL).arms.transitions, atol=0.005)


def test_unknown_actions_are_a_blend():
    model = fit(as_log(SYMBOLS, np.where(LUCK[1] < 0.4, -1, ACTIONS)))
    np.testing.assert_allclose(model.arms.transitions[0], MOVES, atol=0.03)
    assert noted(model, "as unknown")


def test_groups_share_symbols_and_thin_ones_borrow():
    parts = {
        "helped": simulate(600, 40),
        "thin": simulate(1, 3, seed=1),
        "unmoved": simulate(600, 40, moves=UNMOVED, seed=2),
    }
    log = pl.concat(as_log(*rows[1:], prefix=name, region=name) for name, rows in parts.items())
    arms = fit(log, group="region").arms
    np.testing.assert_allclose(arms.transitions[[0, 2]], [MOVES, UNMOVED], atol=0.07)
    assert (arms.emissions == arms.emissions[0]).all()
    recovery = arms.transitions[:, :, 0, 1]
    effects = recovery[:, 1] - recovery[:, 0]
    assert effects[0] > effects[1] > effects[2]


def test_a_group_that_fares_well_when_idle_gets_no_effect_from_that():
    useless = np.stack([MOVES[0]] * 2)
    tried = as_log(*simulate(600, 40, moves=useless)[1:], region="a")
    untried = as_log(*simulate(600, 40, moves=UNMOVED, acting=0)[1:], prefix="b", region="b")
    moves = fit(pl.concat([tried, untried]), group="region").arms.transitions
    np.testing.assert_allclose(moves[1, 1], moves[1, 0], atol=0.06)


def test_groups_that_are_alike_are_pooled():
    log = as_log(SYMBOLS[:400], ACTIONS[:400]).with_columns(region=pl.col("unit").str.tail(2))
    assert np.abs(fit(log, group="region").arms.transitions - MOVES).max() < 0.08


def test_an_action_with_little_or_no_evidence_has_little_or_no_effect():
    _, symbols, actions = simulate(100, 30, acting=0)
    actions[:, -1] = 1
    model = fit(as_log(symbols, actions))
    np.testing.assert_array_equal(model.arms.transitions[0, 1], model.arms.transitions[0, 0])
    assert noted(model, "never seen with its outcome")
    actions[0, 3] = 1
    model = fit(as_log(symbols, actions))
    assert np.abs(np.diff(model.arms.transitions[0], axis=0)).max() < 0.2
    assert noted(model, "shrunk toward none")


def test_nothing_is_impossible_next_week():
    symbols = np.tile(np.arange(20)[:, None] % 2, 10)
    arms = fit(as_log(symbols, ACTIONS[:20, :10], names="01"), rewards={0: 0, 1: 1, 2: 5}).arms
    assert arms.n_symbols == 3
    assert min(arms.transitions.min(), arms.emissions.min()) > 1e-6


@pytest.mark.parametrize("on_calls", [0, 1])
@pytest.mark.parametrize("earner", ["state", "symbol"])
def test_a_reward_column_may_follow_the_state_or_the_symbol(earner, on_calls):
    earned = 10 * (STATES if earner == "state" else SYMBOLS) - 2 * ACTIONS + LUCK[1] - 0.5
    log = as_log(np.where(on_calls > ACTIONS, -1, SYMBOLS), ACTIONS, pay=pl.Series(earned.ravel()))
    worth = 10 * (np.arange(2) if earner == "state" else SIGNALS[:, 1])
    rewards = fit(log, rewards=None, reward_column="pay").arms.rewards[0]
    np.testing.assert_allclose(rewards, [worth, worth - 2], atol=0.5)


@pytest.mark.parametrize("on_calls", [0, 1])
@pytest.mark.parametrize("earner", ["state", "symbol"])
def test_a_reward_column_may_pay_only_for_acting_and_differ_by_group(earner, on_calls):
    scale = 1 + np.arange(len(STATES))[:, np.newaxis] % 2
    earned = (STATES if earner == "state" else SYMBOLS) * ACTIONS * scale
    columns = {"pay": earned.ravel(), "band": scale.repeat(STATES.shape[1])}
    columns = {name: pl.Series(values) for name, values in columns.items()}
    log = as_log(np.where(on_calls > ACTIONS, -1, SYMBOLS), ACTIONS, **columns)
    model = fit(log, rewards=None, reward_column="pay", group="band")
    worth = np.arange(2) if earner == "state" else model.arms.emissions[0, 1, :, 1]
    expected = [[0 * worth, worth], [0 * worth, 2 * worth]]
    np.testing.assert_allclose(model.arms.rewards, expected, atol=0.1)
    assert not noted(model, "reward column")


def test_an_action_without_any_recorded_reward_gets_a_note():
    log = SMALL.with_columns(pay=pl.when(action=1).then((pl.col("state") == "took") * 1.0))
    assert noted(fit(log, rewards=None, reward_column="pay"), 'no value for action "0"')


def test_the_order_of_rows_and_the_seed_do_not_matter():
    model, shuffled = fit(SMALL), fit(SMALL.sample(fraction=1, shuffle=True, seed=0))
    np.testing.assert_array_equal(shuffled.arms.transitions, model.arms.transitions)
    np.testing.assert_array_equal(shuffled.units.beliefs, model.units.beliefs)
    for seed in (1, 2):
        moves = fit(SMALL, seed=seed).arms.transitions
        np.testing.assert_allclose(moves, model.arms.transitions, atol=1e-3)


def test_notes_speak_up_only_when_the_fit_is_doubtful(monkeypatch):
    assert len(fit(SMALL).notes) == 1  # on the planned period
    assert noted(fit(SMALL, 3), "2 hidden states would do as well as 3")
    assert noted(fit(SMALL, 7), "restarts disagree")
    coins = fit(as_log((LUCK[0, :300] < 0.5).astype(int), ACTIONS[:300]))
    assert noted(coins, "1 hidden state would do as well")
    assert noted(fit(as_log(SYMBOLS[:500], ACTIONS[:500]), 4), "cannot be told apart")
    monkeypatch.setattr(shrinkage, "EmSettings", lambda: EmSettings(max_iterations=2))
    stopped = fit(SMALL)
    assert (stopped.converged, noted(stopped, "did not converge")) == (False, True)


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_the_commands_go_from_a_log_to_a_plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    as_log(np.where(ACTIONS, SYMBOLS, -1)[:100], ACTIONS[:100]).write_csv("log.csv")
    fitting = ("log.csv", "--hidden-states=2", "--reward=took=1", "--reward=missed=0")
    shown = json.loads(run("fit", *fitting, "--fit-seed=0", "--json", "-o", "calls.restive"))
    model = rs.load("calls.restive")
    assert (model.converged, model.log_likelihood) == (True, fit("log.csv").log_likelihood)
    assert (shown["converged"], shown["log_likelihood"]) == (True, model.log_likelihood)
    chances = model.arms.emissions[0, 1].ravel().tolist()
    assert [row["probability"] for row in shown["emissions"]] == chances
    table = pl.read_csv(io.StringIO(run("fit", *fitting)))
    assert table.drop_nulls("symbol")["probability"].to_list() == chances

    plan = run("plan", *fitting, "--budget=10")
    assert plan == run("plan", "calls.restive", "--budget=10")
    doubt = pl.read_csv(io.StringIO(plan))["P(mostly missed)"]
    assert doubt[:10].mean() > doubt[10:].mean()
    assert "whittle" in run("compare", *fitting, "--budget=10", "--runs=4", "--policies=whittle")
    monkeypatch.setattr(commands, "on_terminal", lambda: True)
    assert "state,action,symbol,probability" in run("fit", *fitting)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (SMALL, {"states": 1}, "hidden states is 1"),
        (SMALL, {"states": 2.5}, "whole number"),
        ("absent.csv", {"states": 17}, "the limit is 16"),
        (SMALL, {"states": None, "restarts": 3}, "for hidden states only"),
        (SMALL, {"seed": -1}, "seed is -1"),
        (SMALL, {"rewards": None}, 'each symbol \\("missed", "took"\\)'),
        (SMALL, {"rewards": {"took": 1}}, 'no reward for state "missed"'),
        (SMALL, {"states": 16, "restarts": 1000}, "the limit is 500,000"),
        (SMALL.filter(pl.col("state") == "took"), {}, "the only symbol"),
        (SMALL.filter(pl.col("period") == 0), {}, "no unit has symbols in two periods"),
        (SMALL.with_columns(action=1), {}, "no symbol shows what follows the idle action"),
        (SMALL.with_columns(pl.col("action").replace(0, None)), {}, "A blank means unknown"),
    ],
)
def test_bad_input(log, options, message):
    with pytest.raises(rs.InputError, match=message):
        fit(log, **options)
