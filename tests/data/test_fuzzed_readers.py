"""Whatever a file or a frame holds, it gives a usable result or `InputError`, and prints nothing.

For a longer search, set FUZZ_TIMES=20 to try twenty times the cases.
"""

import contextlib
import io
import os
import random
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import fuzzing

import restive as rs
from restive._data.formats import delimited
from restive._storage import archive
from restive._storage.files import decode

CASES = dict.fromkeys(fuzzing.KINDS, 40) | {"workbook": 3, "parquet": 3, "saved_bytes": 200}
CASES["saved_mixed"] = 200
ROWS = [["unit", "period", "state", "action"]] + [
    [f"u{unit}", str(period), str((unit + period) % 3), str(period % 2)]
    for unit in range(3)
    for period in range(4)
]
LINES = [",".join(row) for row in ROWS]


def fit(log):
    return rs.fit(log, rewards=fuzzing.WORTH)


@pytest.mark.parametrize("kind", CASES)
def test_damaged_input_is_used_or_refused_in_silence(kind, tmp_path, capfd):
    for seed in range(CASES[kind] * int(os.environ.get("FUZZ_TIMES", 1))):
        call = fuzzing.case(kind, seed, tmp_path)
        try:
            with contextlib.suppress(rs.InputError):
                call()
            assert capfd.readouterr() == ("", "")
        except BaseException as error:
            error.add_note(f"The seed was {seed}.")
            raise


def test_a_stray_cell_in_the_far_corner_does_not_end_the_process(tmp_path, capfd):
    far = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
    book = fuzzing.with_part(
        fuzzing.as_xlsx(ROWS), "sheet1", lambda xml: xml.replace(b"</sheetData>", far)
    )
    with pytest.raises(rs.InputError, match="stray cell"):
        fit(fuzzing.written(tmp_path, book))
    assert capfd.readouterr() == ("", "")


def test_an_altered_cell_fails_the_workbooks_checksum(tmp_path):
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(fuzzing.as_xlsx(ROWS))) as old,
        zipfile.ZipFile(file, "w") as new,
    ):
        for part in old.namelist():
            new.writestr(part, old.read(part))
    altered = file.getvalue().replace(b'"C2"><v>0', b'"C2"><v>1')
    with pytest.raises(rs.InputError, match="checksum"):
        fit(fuzzing.written(tmp_path, altered))


def test_parquet_that_crashes_its_reader_is_refused_in_silence(tmp_path, capfd):
    """With Polars 2.2 the first damage is a panic, and the second aborts the process."""
    for seed in (1712, 1861):
        rng, file = random.Random(seed), io.BytesIO()
        frame = fuzzing.as_frame(fuzzing.long_rows(rng)).cast({"state": pl.Int64})
        frame.write_parquet(file, compression=rng.choice(["uncompressed", "snappy", "zstd"]))
        path = fuzzing.written(tmp_path, fuzzing.altered_bytes(rng, file.getvalue()))
        with contextlib.suppress(rs.InputError):
            rs.fit(path, reward_column="reward", group="group")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ms"), pl.Datetime("ms", "Asia/Tokyo")])
@pytest.mark.parametrize("role", ["unit", "period"])
def test_a_time_outside_the_calendar_is_named(kind, role):
    count = 2**31 - 1 if kind == pl.Date else 1_709_510_400 * 10**9
    log = fuzzing.as_frame(ROWS).with_columns(pl.lit(count).cast(kind).alias(role))
    with pytest.raises(rs.InputError, match=f'row 0: the time in column "{role}" is outside'):
        fit(log)


def test_odd_frames_are_read_or_explained():
    clean, frame = fit(fuzzing.as_frame(ROWS)), pd.DataFrame(ROWS[1:], columns=ROWS[0])
    for kind in (">i4", np.longdouble):
        odd = frame.assign(state=frame["state"].to_numpy(int).astype(kind))
        np.testing.assert_array_equal(fit(odd).counts, clean.counts)
    with pytest.raises(rs.InputError, match=r"cannot be collected: conversion"):
        fit(fuzzing.as_frame(ROWS).lazy().cast({"unit": pl.Int8}))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_lone_return_late_in_a_file_ends_a_line(tmp_path, end):
    long = [f"{line},{'x' * 100_000}" for line in LINES]
    text = end.join([*long, "(12 rows)\ru0,0,1,0"])
    with pytest.raises(rs.InputError, match=r"line 14: the period is blank"):
        fit(fuzzing.written(tmp_path, text.encode()))


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("shift", range(4))
def test_characters_and_line_ends_may_straddle_the_pieces(tmp_path, mark, shift):
    """Both the check of UTF-8 and the count of lines have a boundary at 2**18."""
    head = mark + f"{LINES[0]},note\r\n{LINES[1]},".encode()
    rest = "\r\n".join(['"two\r\nlines",0,1,0', *LINES[2:], "u0,0,1,0"])
    for tail in ("\U0001f600\r\n", "\r\n"):
        content = head.ljust(2**18 - shift, b"x") + (tail + rest).encode()
        with pytest.raises(rs.InputError, match=r"line 16: .* the other is line 2|line 16: .*2\)"):
            fit(fuzzing.written(tmp_path, content))
        model = fit(fuzzing.written(tmp_path, content.removesuffix(b"u0,0,1,0")))
        assert model.units.ids[0] == "two\nlines"
        assert not any("Windows" in note for note in model.notes)


def test_text_that_starts_like_zlib_is_read_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH_CELLS", 20)
    text = "\n".join(f"x^2,{line}" for line in LINES)
    found = fit(fuzzing.written(tmp_path, text.encode()))
    np.testing.assert_array_equal(found.counts, fit(fuzzing.as_frame(ROWS)).counts)


def put(name, change):
    return lambda found: found.arrays.update({name: change(found.arrays[name])})


@pytest.mark.parametrize(
    ("sample", "change"),
    [
        ("population", put("counts", lambda counts: counts * np.nan)),
        ("population", put("weights", np.negative)),
        ("population", put("group_of_type", lambda homes: homes.astype(float))),
        ("population", put("group_of_type", lambda homes: homes.astype(np.complex64))),
        ("population", put("waited", lambda waited: waited - 5)),
        ("units", put("eligible", lambda flags: flags.astype(np.int8))),
        ("units", lambda found: found.details["units"].update(ids=["P001"] * 12)),
        ("units", lambda found: found.details["units"].update(period=[])),
        ("grounded", put("start", lambda start: start + np.inf)),
        ("hidden_index", lambda found: found.details.update(tol=10**400)),
    ],
)
def test_impossible_values_under_a_good_checksum_are_refused(sample, change):
    if sample == "grounded":
        pytest.importorskip("torch")
    path = fuzzing.ROOT / "tests" / "samples" / f"version_1_{sample}.restive"
    found = archive.unpack(path.read_bytes(), "m")
    change(found)
    with pytest.raises(rs.InputError, match="m is damaged"):
        decode(archive.pack(found), "m")


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    model = fit(fuzzing.as_frame(ROWS))
    with pytest.raises(rs.InputError, match="counts has impossible values"):
        rs.save(replace(model, counts=-model.counts), tmp_path / "m")


def test_stray_quotes_do_not_swallow_rows(tmp_path):
    notes = ["note", '"he said "no"', "fine", 'a 5 1/4"', *["fine"] * 9]
    text = "\n".join(f"{line},{note}" for line, note in zip(LINES, notes, strict=True))
    with pytest.raises(rs.InputError, match="line 2: a quoted value does not end"):
        fit(fuzzing.written(tmp_path, text.encode()))


def test_a_markdown_fence_is_no_unit(tmp_path):
    roster = fuzzing.written(tmp_path, b"```csv\r\nunit\r\nu1\r\n```\r\n")
    assert fit(fuzzing.as_frame(ROWS)).with_roster(roster).units.ids.to_list() == ["u1"]
