"""`restive fit --effects-by`."""

import io
import json

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal
from support.paths import EXAMPLES

import restive as rs
from restive._cli import main, terminal
from restive._display import formats

FIT = ["fit", EXAMPLES / "simulated_calls.csv", "--rewards", EXAMPLES / "call_rewards.csv"]


def run(*arguments, status=0):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def test_a_log_and_its_saved_model_give_the_librarys_table(tmp_path):
    saved, asked = tmp_path / "model.restive", ["--effects-by=age", "--effects-bins=3"]
    features = ["--units", EXAMPLES / "enrolment.csv", "--features=age"]
    shown = run(*FIT, *features, *asked, "-o", saved).stdout
    expected = rs.load(saved).effects("age", bins=3)
    assert len(expected) == 3
    assert_frame_equal(pl.read_csv(io.StringIO(shown), schema=expected.schema), expected)
    assert run("fit", saved, *asked).stdout == shown
    found = json.loads(run("fit", saved, *asked, "--json").stdout)
    assert (found["by"], found["effects"]) == ("age", expected.to_dicts())
    assert "add --effects-by" in run("fit", saved, status=2).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--effects-by=gruop"], 'cannot be given by "gruop"'),
        (["--effects-bins=2"], "--effects-bins goes with --effects-by"),
        (["--effects-by=period", "--effects-bins=0"], "--effects-bins"),
        (["--effects-by=group", "-o", "-"], "would mix a binary model with text"),
    ],
)
def test_bad_options_are_refused(options, message):
    assert message in run(*FIT, *options, status=2).stderr


def test_a_features_name_stays_text_as_a_header(capsys):
    assert formats.as_csv(pl.DataFrame({"=1+1": [2]})) == b"'=1+1\n2\n"
    terminal.print_table(pl.DataFrame({"[/b]\x1b": [2]}))
    assert r"[/b]\x1b" in capsys.readouterr().out
