"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import restive as rs
from restive._cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("restive ")]


def each_page(wanted):
    return pytest.mark.parametrize("page", list(filter(wanted, PAGES)), ids=lambda page: page.name)


@pytest.fixture
def _in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_in_a_clone")
@each_page(lambda page: blocks(page, "python"))
def test_python_examples_run_in_order(page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "__main__"})


@pytest.mark.usefixtures("_in_a_clone")
@pytest.mark.parametrize("page", ["README.md", "docs/command-line.md"])
def test_commands_run_in_order(page):
    if any(arguments[0] == "train" for arguments in commands(ROOT / page)):
        pytest.importorskip("torch")
    results = [CliRunner().invoke(main, arguments) for arguments in commands(ROOT / page)]
    assert {result.exit_code for result in results} == {0}, [r.stderr for r in results]


def test_the_typed_model_plans(tmp_path):
    [text] = blocks(ROOT / "docs" / "model-files.md", "json")
    (tmp_path / "calls.json").write_text(text)
    assert rs.plan(rs.load(tmp_path / "calls.json"), budget=1).chosen == ("A2",)


def test_every_option_is_documented():
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    flags = {flag for c in main.commands.values() for p in c.params for flag in p.opts}
    assert {flag for flag in flags if flag[0] == "-"} <= set(re.findall(r"`(-[-\w]+)", page))


@each_page(lambda page: "](" in page.read_text("utf-8"))
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_example_log_is_what_its_script_writes():
    simulate = runpy.run_path(str(ROOT / "examples" / "simulate_calls.py"))["simulate"]
    stored = (ROOT / "examples" / "simulated_calls.csv").read_text().splitlines()
    assert stored[1:] == [",".join(row) for row in simulate()]
