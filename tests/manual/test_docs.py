"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from support.manual import blocks, commands, fenced, shell_lines
from support.paths import ROOT

import restive as rs
from restive._cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
HOW_TOS = [page for page in PAGES if page.parent.name == "how-to"]


def follow(page):
    """Run a page's Python and shell examples in order. Returns the variables, and what was said."""
    variables, said = {"__name__": "__main__"}, ""
    for language, text in fenced(page):
        if language in ("python", "sh") and re.search(r"\btrain\b|attention", text):
            pytest.importorskip("torch")
        if language == "python":
            exec(compile(text, page.name, "exec"), variables)
        for program, *arguments in shell_lines(text) if language == "sh" else ():
            if program == "restive":  # in this process, which has loaded the kernels already
                result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                assert result.exit_code == 0, result.stderr
                said += result.output
            else:
                assert program in ("cp", "python"), "Put what tests cannot run in a console block."
                program = sys.executable if program == "python" else program
                subprocess.run([program, *arguments], check=True)
    return variables, said


def anchors(page):
    """Those that GitHub gives to a page's headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)
    found = Counter(
        re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-")
        for heading in re.findall(r"^#+ (.*)", prose, re.M)
    )
    return {"", *found, *(f"{name}-{n}" for name, count in found.items() for n in range(1, count))}


def links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8"))
    return [((page.parent / path).resolve() if path else page, part) for path, part in targets]


def each_page(wanted):
    return pytest.mark.parametrize("page", list(filter(wanted, PAGES)), ids=lambda page: page.name)


@pytest.fixture
def _in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_in_a_clone")
@each_page(lambda page: page not in [*HOW_TOS, TUTORIAL] and fenced(page))
def test_examples_run_in_order(page):
    assert {kind for kind, _ in fenced(page)} <= {"python", "sh", "console", "json", "text"}
    follow(page)


@each_page(lambda page: page in HOW_TOS)
def test_how_tos_use_real_options(page):
    """test_how_to.py runs them, but only where their data are."""
    for name, *arguments in commands(page):
        flags = {flag for parameter in main.commands[name].params for flag in parameter.opts}
        assert {word for word in arguments if word[0] == "-"} <= flags


@each_page(lambda page: blocks(page, "console"))
def test_commands_that_are_not_run_name_real_scripts_and_targets(page):
    for program, first, *_ in shell_lines("".join(blocks(page, "console"))):
        if program == "make":
            assert f"\n{first}:" in (ROOT / "Makefile").read_text()
        elif program == "python" and first.endswith(".py"):
            assert (ROOT / first).exists()


@pytest.mark.usefixtures("_in_a_clone")
def test_the_tutorial_gives_what_it_says():
    variables, said = follow(TUTORIAL)
    shown = "".join(blocks(TUTORIAL, "text")).splitlines()
    files = "".join(path.read_text() for path in Path("examples").glob("*.csv"))
    assert [line for line in shown if line not in files + " ".join(said.split())] == []

    model = rs.load("calls.restive")
    north, south = model.effects("group").to_dicts()
    assert [round(each["effect"], 2) for each in (north, south)] == [0.16, 0.05]
    assert north["effect_low"] > south["effect_high"]
    wavering, engaged = map(model.arms.state_labels.index, ("wavering", "engaged"))
    indices = rs.whittle(model.arms).values.round()
    assert indices[:, [wavering, engaged]].tolist() == [[2, 0], [1, 0]]
    assert set(rs.plan(model, 10).table["state"][:10]) == {"wavering"}
    found = rs.compare(model.problem(10), model, ["whittle", "round-robin"], budgets=[10, 20, 30])
    gains, extras = found.table["gain"], found.sweep["extra"]
    assert round(gains[0] / gains[1]) == 4
    assert found.table["share"][0] > 0.9
    assert gains[0] > extras[1] > extras[2] > 0

    called = pl.read_csv("week.csv").filter(action=1)["unit"].to_list()
    after = pl.read_csv("next.csv")
    assert after.filter(pl.col("unit").is_in(called))["rule"].to_list() == ["cooldown"] * 10
    assert variables["plan"].chosen == tuple(after.filter(action=1)["unit"])


@pytest.mark.usefixtures("_in_a_clone")
def test_the_readme_picture_shows_what_its_caption_says(monkeypatch, capsys):
    monkeypatch.syspath_prepend("examples")
    runpy.run_path("examples/plot_calls.py")["main"]("calls.png")
    ranked, in_turn, uncalled = map(int, re.findall(r": (\d+)", capsys.readouterr().out))
    assert ranked > in_turn > uncalled
    assert Path("calls.png").stat().st_size


def test_the_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs" / "write_reference.py"))["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text("utf-8") == written, "Run: make reference"


def test_the_typed_model_plans(tmp_path):
    [text] = blocks(ROOT / "docs" / "model-files.md", "json")
    (tmp_path / "calls.json").write_text(text)
    assert rs.plan(rs.load(tmp_path / "calls.json"), budget=1).chosen == ("A2",)


def test_every_option_is_documented():
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    flags = {flag for c in main.commands.values() for p in c.params for flag in p.opts}
    assert {flag for flag in flags if flag[0] == "-"} <= set(re.findall(r"`(-[-\w]+)", page))


@each_page(links)
def test_links_lead_to_files_and_headings(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [(path, part) for path, part in links(page) if part and part not in anchors(path)] == []


def test_the_readme_links_every_page():
    assert set(PAGES[1:]) <= {path for path, _ in links(ROOT / "README.md")}


@pytest.mark.parametrize(
    ("name", "maker"), [("simulated_calls.csv", "simulate"), ("enrolment.csv", "enrolment")]
)
def test_the_example_tables_are_what_their_script_writes(name, maker):
    rows = runpy.run_path(str(ROOT / "examples" / "simulate_calls.py"))[maker]()
    stored = (ROOT / "examples" / name).read_text().splitlines()
    assert stored[1:] == [",".join(row) for row in rows]
