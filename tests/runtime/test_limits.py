"""Past a stated limit, input is refused before it takes much memory."""

import io
import json
import os
import re
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from click.testing import CliRunner
from support import fuzzing
from support.paths import ROOT

import restive as rs
from restive._cli import main
from restive._core.stacking import padded_size
from restive._runtime import limits

PAGE = ROOT / "docs" / "limits.md"
WORTH = {0: 0, 1: 1}
ROW = np.arange(3000)
LOG = pl.DataFrame(
    {"unit": ROW // 10, "period": ROW % 10, "state": ROW // 3 % 2, "action": ROW % 2}
).with_columns(
    noise=np.random.default_rng(0).random(len(ROW)),
    stamp=pl.Series(ROW * 10**9).cast(pl.Datetime("us")),
    id="row " + pl.Series(ROW).cast(pl.String),
)


def refused(call, message):
    tracemalloc.start()
    try:
        with pytest.raises(rs.InputError, match=message):
            call()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def model():
    return rs.fit(LOG, rewards=WORTH, pooling="groups")


def test_the_page_states_every_limit_once():
    found = re.findall(r"\| ([\d,]+)( GB)? <!-- (\w+) -->", PAGE.read_text("utf-8"))
    stated = [(name, int(n.replace(",", "")) * (10**9 if gb else 1)) for n, gb, name in found]
    assert sorted(stated) == sorted(each for each in vars(limits).items() if "MOST_" in each[0])


def test_real_use_is_within_the_limits():
    assert limits.MOST_ROWS >= 10**8
    assert limits.MOST_FILE_BYTES >= 60 * 10**8
    for shape in ((10**7, 2, 2, 2), (1, 2, 10_000, 10_000), (200_000, 3, 12, 12)):
        limits.check_dense("arms", padded_size(np.broadcast_to(0.5, shape)))
    limits.check_runs(200, 52, 10**7)


@pytest.mark.parametrize("column", ["noise", "stamp", "id"])
@pytest.mark.parametrize("role", ["state", "action", "group"])
def test_a_measurement_a_time_or_an_id_in_the_wrong_role(model, role, column):
    refused(
        lambda: rs.fit(LOG, rewards=WORTH, **{role: column}),
        rf'column "{column}": .*3,000 different {role}s.* {role} option',
    )


@pytest.mark.parametrize("role", ["state", "action", "group", "period"])
def test_a_long_logs_first_rows_are_enough_to_refuse_it(monkeypatch, role):
    monkeypatch.setattr(limits, "MOST_GROUPS", 1000)
    monkeypatch.setattr(limits, "MOST_DATES", 1000)
    log = pl.concat([LOG] * 10).with_columns(noise=np.random.default_rng(0).random(10 * len(LOG)))
    refused(lambda: rs.fit(log, rewards=WORTH, **{role: "noise"}), '"noise": (over|values such)')


def test_many_timestamps_and_measurements_are_fine_in_their_place(monkeypatch):
    monkeypatch.setattr(limits, "MOST_DATES", 1000)
    log = pl.concat([LOG] * 10).with_columns(
        noise=np.random.default_rng(0).random(10 * len(LOG)),
        stamp=pl.Series(np.arange(10 * len(LOG)) * 10**8).cast(pl.Datetime("us")),
    )
    options = {"state": "noise", "bins": 2, "period": "stamp", "events": "carry", "step": "day"}
    fitted = rs.fit(log, rewards={"bin1": 0, "bin2": 1}, pooling="groups", **options)
    assert fitted.arms.n_arms == 300


def test_each_unit_may_be_a_group():
    assert len(rs.fit(LOG, rewards=WORTH, group="unit").group_labels) == 300


@pytest.mark.parametrize(
    ("limit", "options", "message"),
    [
        ("MOST_ROWS", {}, "has 3,000 rows, and the limit is 3"),
        ("MOST_COLUMNS", {}, "has 7 columns"),
        ("MOST_DATES", {"period": "id"}, 'such as "row 0"'),
        ("MOST_EVENT_ROWS", {"events": "carry", "step": 1}, "longer step"),
    ],
)
def test_tables(monkeypatch, tmp_path, limit, options, message):
    monkeypatch.setattr(limits, limit, 3)
    LOG.write_csv(tmp_path / "log.csv")
    for log in (LOG, tmp_path / "log.csv"):
        refused(lambda log=log: rs.fit(log, rewards=WORTH, **options), message)


def test_a_history_of_many_groups_is_refused_before_its_rewards_are_spread():
    refused(lambda: rs.fit(LOG, rewards=WORTH, group="unit", history=10), "Use fewer groups")


@pytest.mark.parametrize("option", ["edges", "state_order"])
def test_a_vast_range_is_not_listed(option):
    refused(lambda: rs.fit(LOG, rewards=WORTH, **{option: range(10**10)}), "over 2,000 values")


def test_a_long_header_over_empty_rows(tmp_path):
    path = fuzzing.written(tmp_path, b"unit,period,state,action" + b",x" * 5000 + b"\n" * 10**6)
    refused(lambda: rs.fit(path, rewards=WORTH), "leave out at least")


@pytest.mark.skipif(os.name != "posix", reason="needs sparse files and /dev/zero")
def test_huge_files_and_endless_streams(tmp_path, monkeypatch):
    huge = fuzzing.written(tmp_path, b"")
    os.truncate(huge, limits.MOST_FILE_BYTES + 10**9)
    monkeypatch.setattr(limits, "MOST_PIPED_BYTES", 3 * 10**6)
    for path, message in ((huge, "has 9 GB, and the limit is 8 GB"), ("/dev/zero", "goes on past")):
        refused(lambda path=path: rs.load(path), message)
        refused(lambda path=path: rs.fit(path, rewards=WORTH), message)
    with Path("/dev/zero").open("rb") as endless:
        result = CliRunner().invoke(main, ["plan", "-", "--budget", "1"], input=endless)
    assert result.exit_code == 2
    assert "standard input goes on past" in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs sparse files")
@pytest.mark.parametrize("head", [b"", b"\x1f\x8b" + np.random.default_rng(0).bytes(5000)], ids=len)
def test_a_large_file_of_the_wrong_kind_is_not_read(tmp_path, head):
    path = fuzzing.written(tmp_path, head)
    os.truncate(path, 10**9)
    refused(lambda: rs.load(path), "is not a restive model")
    refused(lambda: rs.fit(path, rewards=WORTH), "is not a table")


def test_compressed_files_that_expand(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_WORKBOOK_MEMORY", 3 * 10**9)
    book = bytearray(fuzzing.as_xlsx([LOG.columns]))
    size = book.index(b"PK\x01\x02") + 24  # of the first part, in the table of contents
    book[size : size + 4] = (4 * 10**9).to_bytes(4, "little")
    refused(lambda: rs.fit(fuzzing.written(tmp_path, book), rewards=WORTH), "expands to 4")

    file, rows = io.BytesIO(), limits.MOST_ROWS + 1
    pl.select(unit=pl.repeat(None, rows)).write_parquet(file, row_group_size=rows)
    path = fuzzing.written(tmp_path, file.getvalue())
    refused(lambda: rs.fit(path, rewards=WORTH), "200,000,001 rows")


def test_a_header_that_claims_a_huge_array(tmp_path):
    claim = {"dtype": "F64", "shape": [10**6, 10**6], "data_offsets": [0, 8 * 10**12]}
    about = json.dumps({"version": 1, "kind": "arms", "sha256": ""})
    header = json.dumps({"__metadata__": {"restive": about}, "transitions": claim}).encode()
    path = fuzzing.written(tmp_path, len(header).to_bytes(8, "little") + header)
    refused(lambda: rs.load(path), "damaged")


def test_arms_that_would_be_huge_when_dense():
    huge, large, small = (scipy.sparse.eye_array(n, format="csr") for n in (10**5, 3000, 2))
    row = [0.0] * 10**5
    for transitions in (
        [huge, huge],
        [[small, small], [huge, huge]],
        [[small, small]] * 1000 + [[large, large]],
        [[row] * len(row)] * 2,
        np.broadcast_to(0.5, (10**9, 2, 2, 2)),
    ):
        refused(lambda given=transitions: rs.Arms(given, [[0, 1]] * 2), "transitions: stored dense")
    refused(lambda: rs.Arms.rested(huge, row), "transitions: stored densely")
    refused(lambda: rs.Arms([small] * 2, [[0, 1]] * 2, emissions=[None, huge]), "emissions: stored")
    moves, signals = np.full((10**4, 2, 2), 0.5), np.full((2, 10**5), 1e-5)
    refused(lambda: rs.Arms.rested(moves, moves[:, 0], emissions=signals), "emissions: stored")


@pytest.mark.parametrize(("states", "types"), [(20_000, 1), (1000, 1000)])
def test_json_that_would_be_huge_when_dense(tmp_path, states, types):
    typed = {
        "transitions": [[{"0": 1}] * states] * 2,
        "rewards": [0] * states,
        "types": {str(name): {} for name in range(types)},
    }
    path = fuzzing.written(tmp_path, json.dumps(typed).encode())
    refused(lambda: rs.load(path), "transitions: stored densely")


def test_runs_horizons_and_draws(model):
    problem, start = model.problem(5), model.units.last_state
    for call, message in [
        (lambda: rs.simulate(problem, "idle", start, runs=10**7, horizon=1), "fewer runs"),
        (lambda: rs.simulate(problem, "idle", start, runs=1, horizon=10**8), "horizon is"),
        (lambda: rs.simulate(problem, "idle", start, horizon=10**5, trajectories=True), "leave"),
        (lambda: rs.compare(problem, model, runs=10**9), "fewer runs"),
        (lambda: rs.bound(problem, start, horizon=10**10), "the limit is"),
        (lambda: rs.policy("lp-update", problem, lookahead=10**9), "the limit is"),
        (lambda: rs.compare(problem, start, budgets=range(10**10)), "over 1,000 values"),
        (lambda: model.index_intervals(draws=10**10), "the limit is"),
    ]:
        refused(call, message)
