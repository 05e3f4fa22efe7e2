"""The page's layout, as Chromium measures it."""

import html
import json
import os
import re
import shutil
import subprocess

import polars as pl
import pytest
from support.paths import EXAMPLES

import restive as rs

LOG = EXAMPLES / "simulated_calls.csv"
WIDTHS = (390, 700, 1400)
QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
MEASURE = """<script>onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: {documentElement: page}}) =>
    [page.querySelectorAll("section").length > 0, page.scrollWidth - page.clientWidth]))</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
def test_long_labels_and_large_amounts_do_not_widen_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr("restive._report.briefing.trial._MOST_RUNS", 10)
    long = "Unbroken" * 15
    log = pl.read_csv(LOG).with_columns(
        pl.col("unit", "state", "region") + long,
        pl.col("action").replace_strict({0: "none", 1: long}),
    )
    worth = {f"engaged{long}": 1e9, f"wavering{long}": 5e8, f"lapsed{long}": 0}
    page = rs.report(rs.fit(log, rewards=worth, group="region"), 30, method="whittle").html
    frames = (f'<iframe width="{each}" srcdoc="{html.escape(page)}"></iframe>' for each in WIDTHS)
    (tmp_path / "frames.html").write_text(MEASURE + "".join(frames), "utf-8")
    command = ["chromium", "--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'user'}"]
    command += [f"--disable-{feature}" for feature in QUIET]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += ["--dump-dom", (tmp_path / "frames.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert json.loads(re.search(r"<body>(.*)</body>", shown)[1]) == [[True, 0]] * len(WIDTHS)
