"""A written plan is safe to open in a spreadsheet, and can be read back."""

import csv
import zipfile

import fastexcel
import polars as pl
import pytest
from click.testing import CliRunner

import restive as rs
from restive._cli import main
from restive._cli.terminal import print_table

IDS = ["=1+1", "+1", "-x", "@a", "<script>", "007", "-5", "a;=2", "b\t=3", "{=4}", "'q", "<r>&</r>"]


@pytest.fixture
def write_plan(tmp_path):
    rows = [(unit, period, "=s", 0, "@g") for unit in IDS for period in (1, 2)]
    log = pl.DataFrame(rows, ["unit", "period", "state", "action", "site"], orient="row")
    model = rs.fit(log, rewards={"=s": 1}, action_cost=0.5, group="site")
    rs.save(model, tmp_path / "model.restive")

    def write(name, *more):
        options = [tmp_path / "model.restive", "--method", "myopic", "-o", tmp_path / name, *more]
        return tmp_path / name, CliRunner().invoke(main, ["plan", *map(str, options)]), model

    return write


def test_workbook_has_text_cells_and_no_formulas(write_plan):
    path, result, _ = write_plan("plan.xlsx")
    sheet = fastexcel.read_excel(path).load_sheet("plan").to_polars()
    assert sorted(sheet["unit"].str.strip_chars(" ")) == sorted(IDS)
    assert sheet["score"].to_list() == [-0.5] * len(IDS)
    with zipfile.ZipFile(path) as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")
    assert "spreadsheet" not in result.stderr
    assert write_plan("plan.xlsx", "--json")[1].exit_code == 2


def test_csv_quotes_other_separators_and_warns_of_ids_that_would_change(write_plan):
    path, result, _ = write_plan("plan.csv")
    text = path.read_text()
    assert '"a;=2"' in text
    assert '"b\t=3"' in text
    assert {row["score"] for row in csv.DictReader(text.splitlines())} == {"-0.5"}
    assert "plan.xlsx" in result.stderr


@pytest.mark.parametrize("name", ["plan.csv", "plan.xlsx"])
def test_plan_reads_back_as_a_roster(write_plan, name):
    path, _, model = write_plan(name)
    assert model.with_roster(path).units.ids.to_list() == sorted(IDS)


@pytest.mark.parametrize("name", ["plan.csv", "plan.json", "plan.xlsx", "plan.txt"])
def test_plan_write_gives_what_the_command_writes(write_plan, name, tmp_path, caplog):
    path, result, _ = write_plan(name)
    own = tmp_path / f"own_{name}"
    rs.plan(rs.load(tmp_path / "model.restive"), method="myopic").write(own)
    if name.endswith("xlsx"):  # a workbook also holds the time at which it was made
        with zipfile.ZipFile(path) as first, zipfile.ZipFile(own) as second:
            for part in set(first.namelist()) - {"docProps/core.xml"}:
                assert first.read(part) == second.read(part)
    else:
        assert own.read_bytes() == path.read_bytes()
    assert ("own_plan.xlsx" in caplog.text) == ("A spreadsheet changes" in result.stderr)


def test_plan_write_disarms_formulas_and_refuses_other_formats(write_plan, tmp_path):
    plan = rs.plan(write_plan("plan.csv")[2], 2)
    plan.write(tmp_path / "own.csv")
    assert "'=1+1" in pl.read_csv(tmp_path / "own.csv")["unit"]
    with pytest.raises(rs.InputError, match=r"not as \.parquet"):
        plan.write(tmp_path / "own.parquet")
    assert not (tmp_path / "own.parquet").exists()


@pytest.mark.parametrize("command", [["plan"], ["compare", "--runs", "2", "--policy", "myopic"]])
def test_a_command_says_when_the_budget_was_only_the_default(write_plan, command, tmp_path):
    write_plan("plan.csv")
    for more in ([], ["--budget", "50"]):
        result = CliRunner().invoke(main, [*command, str(tmp_path / "model.restive"), *more])
        assert result.exit_code == 0
        assert ("budget of 50 is only the default" in result.stderr) == (not more)


def test_a_state_in_a_header_stays_text_on_the_terminal(capsys):
    labels = ["[/x]", "\x1b[2J\n"]
    arms = rs.Arms.rested([[1, 0], [0, 1]], [0, 1], emissions=[[1, 0], [0, 1]], state_labels=labels)
    print_table(rs.plan(arms, 1, states=[[0.5, 0.5]], method="myopic").table[:, -2:])
    assert capsys.readouterr().out.split()[:2] == ["P([/x])", r"P(\x1b[2J\n)"]
