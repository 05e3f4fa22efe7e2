"""A written plan is safe to open in a spreadsheet, and can be read back."""

import csv
import zipfile

import fastexcel
import polars as pl
import pytest
from click.testing import CliRunner

import restive as rs
from restive._cli import main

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
