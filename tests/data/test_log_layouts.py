"""Workbooks, Parquet, wide tables and legacy encodings give the plan that a clean log does."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from click.testing import CliRunner

import restive as rs
from restive._cli import main

WORTH = {"good": 1, "bad": 0}
IDS = ["007", 7, 123456789012345, "NA", *(f"u{number}" for number in range(8))]
DAYS = [dt.date(2024, 3, 4) + dt.timedelta(weeks=week) for week in range(6)]
_rng = np.random.default_rng(0)
STATES = _rng.choice(["good", "bad"], (12, 6)).tolist()
ACTIONS = [[*row, None] for row in _rng.integers(2, size=(12, 5)).tolist()]
UNITS = list(zip(IDS, STATES, ACTIONS, strict=True))


def paired(one, other):
    return [cell for pair in zip(one, other, strict=True) for cell in pair]


LONG = [["unit", "period", "state", "action"]] + [
    [unit, *row] for unit, *rest in UNITS for row in zip(DAYS, *rest, strict=True)
]
PAIRS = [[unit, *paired(states, actions)] for unit, states, actions in UNITS]
WIDE_STATES = [["unit", *DAYS]] + [[unit, *states] for unit, states, _ in UNITS]
WIDE_ACTIONS = [["unit", *DAYS]] + [[unit, *actions] for unit, _, actions in UNITS]
LAYOUTS = {
    "long": LONG,
    "titles and empty rows": [[], ["Calls"], [], *LONG[:9], [], *LONG[9:]],
    "pairs": [["unit", *(f"{word} {day}" for day in DAYS for word in ("state", "action"))], *PAIRS],
    "pairs, with totals": [
        ["unit", *(f"{word} ({day})" for day in DAYS for word in ("state", "action"))],
        *PAIRS,
        ["Total", *[None, 7] * 6],
    ],
    "pairs, period first": [
        ["Unit", *(f"{day}_{word}" for day in DAYS for word in ("State", "Action"))],
        *PAIRS,
    ],
    "periods over measures": [
        [None, *paired(DAYS, [None] * 6)],
        ["unit", *["state", "action"] * 6],
        *PAIRS,
    ],
    "measures over periods": [
        ["unit", "state", *[None] * 5, "action", *[None] * 5],
        [None, *DAYS, *DAYS],
        *([unit, *states, *actions] for unit, states, actions in UNITS),
    ],
    "a row for each measure": [
        ["unit", "what", *DAYS],
        *(row for u, s, a in UNITS for row in ([u, "State", *s], [None, "Action", *a])),
    ],
}


def write_csv(path, rows, encoding="utf-8"):
    lines = (",".join("" if cell is None else str(cell) for cell in row) for row in rows)
    path.write_text("\n".join(lines), encoding=encoding)
    return path


def write_book(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 1, row)
    return path


def facts(model):
    units = model.units
    arrays = (model.counts, model.arms.rewards, units.last_state, units.waited)
    return units.ids.to_list(), units.period, [array.tolist() for array in arrays]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return facts(rs.fit(write_csv(tmp_path_factory.mktemp("log") / "log.csv", LONG), rewards=WORTH))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_the_clean_model(tmp_path, clean, layout):
    rows = LAYOUTS[layout]
    book = write_book(tmp_path / "log.xlsx", Notes=[["Ask Ana"]], Calls=rows, Empty=[])
    for path in (book, write_csv(tmp_path / "log.csv", rows)):
        assert facts(rs.fit(path, rewards=WORTH)) == clean


def test_a_unit_with_nothing_recorded_stays_enrolled(tmp_path):
    header, *rows = LAYOUTS["pairs"]
    rows = [[*header, "state 2024-04-15"], *rows, ["new"], [], ["Source: call centre"]]
    units = rs.fit(write_csv(tmp_path / "log.csv", rows), rewards=WORTH).units
    assert (units.last_state[units.ids.index_of("new")], units.period) == (-1, "2024-04-08")
    assert len(units.ids) == len(IDS) + 1


def test_actions_in_a_second_table(tmp_path, clean):
    book = write_book(tmp_path / "log.xlsx", Actions=WIDE_ACTIONS, Weekly=WIDE_STATES)
    assert facts(rs.fit(book, rewards=WORTH)) == clean
    states = write_csv(tmp_path / "states.csv", WIDE_STATES)
    register = write_csv(tmp_path / "calls.csv", [row[:2] for row in LONG if row[3]])
    for actions in (f"{book}#actions", register):
        assert facts(rs.fit(states, actions=actions, rewards=WORTH)) == clean
    marks = [WIDE_ACTIONS[0]] + [[u, *("x" if a else None for a in row)] for u, _, row in UNITS]
    marks = write_csv(tmp_path / "marks.csv", marks)
    assert facts(rs.fit(states, actions=marks, idle="", rewards=WORTH)) == clean
    with pytest.raises(rs.InputError, match='idle option as ""'):
        rs.fit(states, actions=marks, rewards=WORTH)


def test_parquet_and_pivoted_frames(tmp_path, clean):
    frame = pl.DataFrame([[str(u), *rest] for u, *rest in LONG[1:]], LONG[0], orient="row")
    typed = frame.cast({"period": pl.Datetime, "state": pl.Categorical, "action": pl.Boolean})
    typed.with_columns(tags=pl.lit([1, 2])).write_parquet(tmp_path / "log")
    pivoted = pd.DataFrame(frame.to_dict(as_series=False)).pivot(index="unit", columns="period")
    for source in (tmp_path / "log", pivoted, frame.pivot("period", index="unit")):
        assert facts(rs.fit(source, rewards=WORTH)) == clean
    (tmp_path / "cut").write_bytes((tmp_path / "log").read_bytes()[:-30])
    with pytest.raises(rs.InputError, match="cannot be read as Parquet"):
        rs.fit(tmp_path / "cut", rewards=WORTH)


def test_pandas_pivot_with_dates_and_its_exports(tmp_path, clean):
    frame = pd.DataFrame([[str(u), *rest] for u, *rest in LONG[1:]], columns=LONG[0])
    pivoted = frame.astype({"period": "datetime64[s]"}).pivot(index="unit", columns="period")
    for table in (pivoted, pivoted.swaplevel(axis=1)):
        table.to_csv(tmp_path / "log.csv")
        table.to_excel(tmp_path / "log.xlsx", engine="xlsxwriter")
        for source in (table, tmp_path / "log.csv", tmp_path / "log.xlsx"):
            assert facts(rs.fit(source, rewards=WORTH)) == clean


def test_a_column_of_an_extension_type_is_read_as_stored():
    weeks = pl.Series([2827, 2828]).ext.to(pl.Extension("pandas.period", pl.Int64))
    log = pl.DataFrame({"unit": "a", "period": weeks, "state": ["good", "bad"], "action": 0})
    assert rs.fit(log, rewards=WORTH).counts.sum() == 1


def test_actions_for_ids_that_the_log_lacks():
    log = pl.DataFrame({"unit": "007", "period": [1, 2, 3], "state": ["good", "bad", "bad"]})
    with pytest.raises(rs.InputError, match=r'actions, row 0: unit "7" .* "007"'):
        rs.fit(log, actions=pl.DataFrame({"unit": [7], "period": 1}), rewards=WORTH)
    model = rs.fit(log, actions=pl.DataFrame({"unit": ["007", "8"], "period": 1}), rewards=WORTH)
    assert any('not in the log: unit "8"' in note for note in model.notes)


def test_formulas_that_were_never_calculated_are_noted(tmp_path):
    for action, is_noted in (("=0+1", True), (1, False)):
        book = write_book(
            tmp_path / "log.xlsx", Log=[*LONG, ["x", DAYS[0], "bad", action]], B=[[1]]
        )
        assert any("has formulas" in note for note in rs.fit(book, rewards=WORTH).notes) == is_noted


def test_one_workbook_holds_log_rewards_and_roster(tmp_path):
    rewards = [["state", "reward"], *WORTH.items()]
    roster = [["unit"], ["007"], [7], ["u1"], ["Total"]]
    book = write_book(tmp_path / "a.xlsx", Old=LONG[:20], New=LONG, Worth=rewards, Now=roster)
    plain = [write_csv(tmp_path / f"{at}.csv", t) for at, t in enumerate((LONG, rewards, roster))]

    def run(log, rewards, roster, *more, **piped):
        options = [log, "--rewards", rewards, "--roster", roster, "--method", "myopic", *more]
        return CliRunner().invoke(main, ["plan", *map(str, options)], **piped)

    expected = run(*plain).stdout
    assert len(expected.splitlines()) == 4
    assert run(book, book, f"{book}#Now", "--sheet", "new").stdout == expected
    assert run("-", *plain[1:], "--sheet", "New", input=book.read_bytes()).stdout == expected
    assert run(f"{book}#New", "-", plain[2], input=book.read_bytes()).stdout == expected
    assert (
        '"Old", "New" could each be the log. Name one with the sheet'
        in run(book, book, book).stderr
    )
    assert 'as in "a.xlsx#Old"' in run(plain[0], book, book).stderr
    assert 'Did you mean "New"?' in run(book, book, book, "--sheet", "Neww").stderr
    assert run(*plain[:2], f"{book}#Now", "-o", book).exit_code == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[], ["Title"], *LONG[:3], [], [None, 3, "good"]], 'sheet "S", row 7: the unit is blank'),
        ([*LAYOUTS["pairs"][:2], [None, None, 1]], 'row 3, column "action 2024-03-04": the unit'),
        (
            [*LAYOUTS["a row for each measure"][:3], [None, "State", "bad"]],
            "row 4, .*unit is blank",
        ),
        (WIDE_STATES, "which cells are actions.* actions option"),
        ([["unit", "Jan", "Feb"], ["a", "good", "bad"]], "In a wide table.* with the year"),
        ([*LAYOUTS["a row for each measure"], ["x", "Stat", "bad"]], 'row 26: .* mean "State"'),
        ([["id", "what", 1, 2], ["a", "state", "bad", "bad"]], 'row 1: .* among "id", "what"'),
        ([["unit", "day", "state", "action", 1, 2], ["a", 1, 1, 0]], 'no column "period"'),
        ([], "is empty"),
    ],
)
def test_fault_in_a_sheet_is_named(tmp_path, rows, message):
    with pytest.raises(rs.InputError, match=message):
        rs.fit(write_book(tmp_path / "log.xlsx", S=rows), rewards=WORTH)


def named_log(path, names, encoding):
    rows = [[name, period, "good", 0] for name in names for period in (1, 2)]
    return write_csv(path / "log.csv", [LONG[0], *rows], encoding)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["Иванов", "Пётр"]),
        ("shift_jis", ["さとう", "田中"]),
        ("shift_jis", ["スズキ"]),
        ("gbk", ["张三", "李四"]),
    ],
)
def test_other_scripts_need_their_encoding(tmp_path, encoding, names):
    log = named_log(tmp_path, names, encoding)
    with pytest.raises(rs.InputError, match=r"line 2: .* encoding option"):
        rs.fit(log, rewards={"good": 1})
    assert rs.fit(log, rewards={"good": 1}, encoding=encoding).units.ids.to_list() == names
    roster = write_csv(tmp_path / "roster.csv", [["unit"], names[:1]], encoding)
    options = ["--reward", "good=1", "--roster", str(roster), "--encoding", encoding]
    result = CliRunner().invoke(main, ["plan", str(log), "--method", "myopic", *options])
    assert result.stdout.splitlines()[1].startswith(f"1,{names[0]},")
    for wrong, message in [("ascii", "line 2: this is not ascii"), ("hex", "no encoding")]:
        with pytest.raises(rs.InputError, match=message):
            rs.fit(log, rewards={"good": 1}, encoding=wrong)


@pytest.mark.parametrize(
    "name", ["CONCEIÇÃO", "Þórður", "Jääskeläinen", "O\u2019Neil", "Å", "Nº 5"]
)
def test_western_names_need_no_option(tmp_path, name):
    model = rs.fit(named_log(tmp_path, [name], "cp1252"), rewards={"good": 1})
    assert model.units.ids.to_list() == [name]
