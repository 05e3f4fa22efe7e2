"""Files and frames as people keep them give the model that a clean file does."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import restive as rs

HEADER = "unit,period,state,action,gain"
ROWS = [
    "007,1,good,0,1.5",
    "007,2,bad,1,-0.5",
    "007,3,good,,1.5",
    "7,1,bad,0,0.25",
    "7,2,bad,0,0.25",
    "7,3,,,",
    "José,1,good,1,0.75",
    "José,2,good,0,1.5",
    "José,3,bad,,0.25",
]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"


@pytest.fixture
def fit_file(tmp_path):
    def fit(content, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return rs.fit(path, reward_column="gain", **options)

    return fit


def assert_is_the_clean_model(model):
    assert [name.lower() for name in model.arms.state_labels] == ["bad", "good"]
    assert model.arms.action_labels == ("0", "1")
    assert model.counts.tolist() == [[[[1, 0], [2, 0]], [[0, 1], [0, 1]]]]
    np.testing.assert_allclose(model.arms.rewards, [[[0.25, 1.5], [-0.5, 0.75]]])
    assert model.units.ids.to_list() == ["007", "7", "José"]
    assert model.units.last_state.tolist() == [1, 0, 0]
    assert model.units.last_seen.to_list() == ["3", "2", "3"]
    assert model.units.period == "3"


def each_line(change):
    return "\n".join(map(change, CLEAN.splitlines()))


VARIANTS = {
    "clean": CLEAN,
    "reversed rows": "\n".join([HEADER, *reversed(ROWS)]),
    "repeated rows": CLEAN + "\n".join(ROWS),
    "a repeat that is partly blank": CLEAN + "007,2,bad,,\n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "a comma in a name": CLEAN.replace(",", ";").replace("gain", "gain;age, years"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "title rows": 'State of each unit, by "period\n\nExported;today\n' + CLEAN,
    "empty rows": CLEAN.replace("\n7,1", "\n\n,,,,\n  \n7,1") + "\n\n",
    "stray spaces": each_line(lambda line: " , ".join(line.split(",")) + "\xa0"),
    "quotes": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "spaced quotes": each_line(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "an inch mark": CLEAN.replace("gain", "gain,note").replace("-0.5", '-0.5,5" pipe'),
    "spare separators": HEADER + "\n" + ",,\n".join(ROWS),
    "letter case": CLEAN.replace(HEADER, HEADER.upper()).replace("1,good", "1,Good"),
    "yes and no": CLEAN.replace("d,0,", "d,No,").replace("d,1,", "d,YES,"),
    "points in whole numbers": CLEAN.replace(",1,", ",1.0,").replace(",0,", ",0.0,"),
    "missing markers": CLEAN.replace("7,3,,,", "7,3,NA,n/a,#N/A").replace("d,,", "d,-,"),
    "minus sign": CLEAN.replace("-", "−"),
    "accountants' negatives": CLEAN.replace("-0.5", "(0.5)"),
    "a currency": CLEAN.replace(",1.5", ",$1.5").replace("-0.5", "($0.5)"),
    "totals": CLEAN + "Total,,,3,6.5\n",
    "footers": CLEAN + "\n(9 rows)\n,Exported today\n\x1a",
    "an SQL client's rule": CLEAN.replace("gain\n", "gain\n----,------,-----,------,----\n"),
    "two files joined": CLEAN + "\ufeff" + CLEAN,
    "ids guarded as text": CLEAN.replace("007", '"=""007"""'),
    "marks after names": CLEAN.replace("state,action", "State:,Action?"),
    "combining accent": CLEAN.replace("José,1", "Jose\u0301,1"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_gives_the_clean_model(fit_file, name):
    assert_is_the_clean_model(fit_file(VARIANTS[name]))


def test_what_was_left_out_or_kept_apart_is_noted(fit_file):
    notes = " ".join(fit_file(CLEAN.replace("gain", "gain,Is eligible") + "(9 rows)").notes)
    assert 'log.csv: "(9 rows)".' in notes
    assert '"007" and "7" are two units' in notes
    assert 'Column "Is eligible"' in notes


def test_a_roster_has_no_unit_for_a_blank_or_a_repeated_header(fit_file, tmp_path):
    model, path = fit_file(CLEAN), tmp_path / "roster.csv"
    path.write_text("unit,Eligible?\n007,no\nunit,Eligible?\n7,yes\n")
    assert model.with_roster(path).units.eligible.tolist() == [False, True]
    assert model.with_roster(["7", None, np.nan, pd.NA]).units.ids.to_list() == ["7"]


def test_a_full_stop_does_not_make_another_group(fit_file):
    content = each_line(lambda line: f"{line},North").replace("gain,North", "gain,site") + "."
    assert fit_file(content, group="site").group_labels == ("North",)


def test_valid_utf8_is_never_read_as_windows_text(fit_file):
    model = fit_file(f"{HEADER}\na,1,x,0,−10.25\na,2,x,0,−10.25\n")
    assert model.arms.rewards[0, 0, 0] == -10.25


def test_frames_give_the_clean_model(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(CLEAN, encoding="utf-8")
    polars = pl.read_csv(path, schema_overrides={"unit": pl.String})
    pandas = pd.read_csv(path, dtype={"unit": str})
    frames = [
        polars,
        polars.lazy(),
        polars.cast({"state": pl.Categorical, "action": pl.Boolean}),
        pandas,
        pandas.set_index(["unit", "period"]),
        pandas.astype({"state": "category", "action": "Int64"}),
        pandas.astype(object),
    ]
    for frame in frames:
        assert_is_the_clean_model(rs.fit(frame, reward_column="gain"))


def test_fit_needs_no_heavy_library():
    code = """
import sys
sys.modules["pyarrow"] = None
import restive as rs
rs.fit
assert not {"pandas", "scipy.optimize", "scipy.special", "scipy.stats"} & set(sys.modules)
import pandas as pd
log = pd.DataFrame({"unit": "a", "period": [1, 2], "state": ["x", "y"], "action": [0, None]})
assert rs.fit(log, rewards={"x": 0, "y": 1}).counts[0, 0, 0, 1] == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_conflict_names_the_true_line(fit_file):
    content = f'Title\n\n{HEADER},note\n\nA17,1,good,0,1,"two\nlines"\n\nA17,1,bad,0,1\n'
    with pytest.raises(rs.InputError) as caught:
        fit_file(content)
    assert str(caught.value).endswith(
        'log.csv, line 8: unit "A17" has two rows for period 1, with different states. '
        "Keep one row for each unit and period (the other is line 5)."
    )


FAULTS = [
    ("", "is empty"),
    (HEADER, "no rows"),
    (CLEAN.replace("state", "stat"), r'no column "state".*Did you mean "stat"\?.*state option'),
    (CLEAN.replace("gain", "gain,state"), 'columns 3 and 6 are both named "state"'),
    (CLEAN.replace("-0.5", "-0,5"), "line 3: the row has 6 cells"),
    (CLEAN.replace("7,2,bad,0", '7,2,"bad,0'), "line 6: a quoted value does not end"),
    (CLEAN + ",4,good,0,1", "line 11: the unit is blank"),
    (CLEAN + "7,,good,,5", "line 11: the period is blank"),
    (CLEAN + "9.19877E+11,1,good,0,1", "line 11: .* has lost digits"),
    (CLEAN.replace("1.5", "$1.5").replace("0.25", "€0.25"), "line 2: .* not a finite number"),
    (CLEAN + "7,\x1b[0m,,,", r'line 11: period "\\x1b\[0m" is not'),
    (CLEAN + "007,2,bad,0,-0.5", "line 11: .* different actions"),
    (CLEAN + "007,2,bad,1,9", "line 11: .* different rewards"),
    (CLEAN.replace("-0.5", "inf"), 'line 3: the reward "inf" is not a finite number'),
    (CLEAN.replace("-0.5", "1e308"), 'line 3: the reward "1e308" is not a finite number'),
    (CLEAN.replace("-0.5", "NaN"), 'line 3: the reward "NaN" is not a finite number'),
    (f'{HEADER}\na,1,x,0,"1,234"\na,2,x,0,7', "line 2: .* could mean 1.234 or 1234"),
    ("just some words", "is not a row of column names"),
]


@pytest.mark.parametrize(("content", "message"), FAULTS)
def test_fault_is_named(fit_file, content, message):
    with pytest.raises(rs.InputError, match=message):
        fit_file(content)


def test_what_is_not_a_table_is_refused(tmp_path):
    (tmp_path / "log.xlsx").write_bytes(b"PK\x03\x04")
    nested = pl.DataFrame({"unit": [[1]], "period": 1, "state": 1, "action": 0})
    for source, message in [
        (tmp_path / "absent.csv", "cannot be read"),
        (tmp_path, "cannot be read"),
        (tmp_path / "log.xlsx", "Save it as CSV"),
        ([1, 2], "must be a path or"),
        (nested, 'column "unit" holds List'),
    ]:
        with pytest.raises(rs.InputError, match=message):
            rs.fit(source, rewards={1: 1})


DAMAGE = st.binary(max_size=3) | st.sampled_from(
    [b'"', b",", b";", b"\n", b"\0", b"1e999", b"9" * 30, b"2024-02-30", b"-", "٣²".encode()]
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 4), DAMAGE), max_size=3))
def test_damaged_file_fits_or_raises_input_error(tmp_path_factory, edits):
    content = bytearray(CLEAN.encode())
    for at, length, damage in edits:
        content[at : at + length] = damage
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(content)
    try:
        outcome = rs.fit(path, reward_column="gain").notes
    except rs.InputError as error:
        outcome = (str(error),)
    assert all(sentence.isprintable() for sentence in outcome)
