"""Trained policies in files, plans and commands."""

import contextvars
import json
import runpy
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from support import joint
from support.paths import ROOT

torch = pytest.importorskip("torch")

from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from support.problems import ABLATIONS, TINY_PAPER, reference_problem

import restive as rs
from restive._cli import main
from restive._fitted.units import Units
from restive._policies.attention.training import Training
from restive._runtime.progress import activities
from restive._storage import checkpoints as train
from restive._storage.archive import pack, unpack

LOG = [str(ROOT / "examples" / "simulated_calls.csv"), "--group", "region", "--budget", "10"]
LOG += ["--reward", "engaged=1", "--reward", "wavering=0.5", "--reward", "lapsed=0"]
EACH_KIND = pytest.mark.parametrize(
    "options",
    [{"steps": 60}, *({**TINY_PAPER, "ablation": ablation} for ablation in ABLATIONS)],
    ids=["grounded", *map(str, ABLATIONS)],
)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def interrupt_at(monkeypatch, step):
    advance = Training._advance

    def advance_or_stop(training):
        if training.step == step:
            raise KeyboardInterrupt
        advance(training)

    monkeypatch.setattr(train, "_LEAST_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(train, "_MOST_SAVING_SHARE", np.inf)
    monkeypatch.setattr(Training, "_advance", advance_or_stop)


@EACH_KIND
def test_a_reloaded_policy_acts_identically(options, tmp_path):
    policy = rs.policy("attention", reference_problem(8), 3, **options)
    rs.save(policy, tmp_path / "policy.restive")
    loaded, states = rs.load(tmp_path / "policy.restive"), joint.all_states(policy.problem)
    assert policy.outcome.kept_step
    assert_array_equal(loaded.act(states), policy.act(states))
    assert_allclose(loaded.inspect(states[9]).weights, policy.inspect(states[9]).weights)
    assert (loaded.settings, loaded.seed) == (policy.settings, 3)
    assert loaded.for_problem(policy.problem) is loaded


@pytest.mark.parametrize("variant", ["grounded", "paper"])
def test_a_policy_of_format_version_1(variant):
    samples = ROOT / "tests" / "samples"
    policy = rs.load(samples / f"version_1_{variant}.restive")
    expected = json.loads((samples / "version_1_advantages.json").read_text())[variant]
    assert_allclose(policy.inspect([0, 1, 2, 3, 0]).advantages[:, 1], expected, atol=1e-4)


@EACH_KIND
def test_a_resumed_run_equals_an_unbroken_one(options, tmp_path, monkeypatch):
    problem, path = reference_problem(8), tmp_path / "policy.restive"
    rs.train(problem, save_to=tmp_path / "unbroken.restive", **options)
    with monkeypatch.context() as patch:
        interrupt_at(patch, options["steps"] * 3 // 5)
        with pytest.raises(KeyboardInterrupt):
            rs.train(problem, save_to=path, **options)
    interrupt_at(monkeypatch, 0)  # which a resumed run never reaches
    rs.train(problem, save_to=path, **options)
    assert path.read_bytes() == (tmp_path / "unbroken.restive").read_bytes()
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    "mode",
    [torch.inference_mode, lambda: torch.autocast("cpu"), lambda: torch.device("meta")],
    ids=["inference", "autocast", "default device"],
)
@pytest.mark.parametrize("options", [{"steps": 5}, TINY_PAPER], ids=["grounded", "paper"])
def test_the_callers_pytorch_mode_changes_nothing(mode, options, tmp_path, monkeypatch):
    """No tensor may be made on the default device, which also holds the GPU path to its own."""
    problem, path = reference_problem(8), tmp_path / "policy.restive"
    plain, states = rs.train(problem, **options), joint.all_states(problem)
    with mode():
        with monkeypatch.context() as patch:
            interrupt_at(patch, 4)
            with pytest.raises(KeyboardInterrupt):
                rs.train(problem, save_to=path, **options)
        rs.train(problem, save_to=path, **options)
        loaded = rs.load(path)
        actions, values = loaded.act(states), loaded.inspect(states[9]).values
    assert_array_equal(loaded.outcome.residuals, plain.outcome.residuals)
    assert_array_equal(actions, plain.act(states))
    assert_allclose(values, plain.inspect(states[9]).values, rtol=1e-5)


def test_the_command_resumes_only_the_same_run(tmp_path, monkeypatch):
    path = tmp_path / "policy.restive"
    path.write_text("last week's")
    interrupt_at(monkeypatch, 3)
    stopped = run("train", *LOG, "--steps", 6, "-o", path)
    assert (stopped.exit_code, path.read_text()) == (130, "last week's")
    assert "to resume from" in stopped.stderr
    monkeypatch.undo()
    assert "unfinished training" in run("plan", *LOG, "--policy", f"{path}.partial").stderr
    other = run("train", *LOG, "--steps", 6, "--seed", 1, "-o", path)
    assert (other.exit_code, "with other settings" in other.stderr) == (2, True)
    finished = []

    class Watched(list):
        def remove(self, activity):
            finished.append(str(activity))

    context = contextvars.copy_context()
    context.run(activities.set, Watched())
    resumed = context.run(run, "train", *LOG, "--steps", 6, "-o", path)
    assert (resumed.exit_code, resumed.stdout) == (0, "")
    assert "Resuming from step 3 of 6" in resumed.stderr
    assert "Training: 6 of 6" in finished


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    (tmp_path / "p.restive.partial").write_text("mine")
    with pytest.raises(rs.InputError, match="not a training checkpoint"):
        rs.train(reference_problem(0), save_to=tmp_path / "p.restive", steps=1)
    assert (tmp_path / "p.restive.partial").read_text() == "mine"


def test_a_damaged_checkpoint_has_its_own_cure(tmp_path, monkeypatch):
    path, kept = tmp_path / "p.restive", tmp_path / "p.restive.partial"
    interrupt_at(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        rs.train(reference_problem(0), save_to=path, steps=2)
    kept.write_bytes(kept.read_bytes()[:-9])
    with pytest.raises(rs.InputError, match=r"partial is damaged.* Delete it"):
        rs.train(reference_problem(0), save_to=path, steps=2)


def test_a_saved_policy_in_plan_and_compare(tmp_path):
    path = tmp_path / "policy.restive"
    assert run("train", *LOG, "--steps", 4, "-o", path).exit_code == 0
    plan = json.loads(run("plan", *LOG, "--policy", path, "--json").stdout)
    assert (plan["method"], len(plan["chosen"])) == ("attention", 10)
    table = run("compare", *LOG, "--policies", f"{path},idle", "--runs", 4, "--horizon", 4)
    assert [line.split(",")[0] for line in table.stdout.splitlines()[1:]] == ["attention", "idle"]
    for arguments, message in [
        (
            ["plan", ROOT / "examples" / "machines.json", "--policy", path],
            "was trained on 3 states",
        ),
        (["plan", path], "name this file with --policy"),
        (["plan", *LOG, "--policy", ROOT / "examples" / "machines.json"], "not a policy"),
        (["plan", *LOG, "--policy", tmp_path / "absent.restive"], "cannot be read"),
        (["plan", *LOG, "--policy", path, "-o", path], "would overwrite"),
        (["train", *LOG], "Add -o attention.restive"),
    ]:
        result = run(*arguments)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_a_plan_is_the_policys_decision():
    policy = rs.policy("attention", reference_problem(8), steps=60)
    states = np.array([0, 1, 2, 3, 0])
    ids, never = pl.Series([f"a{arm}" for arm in range(5)]), np.zeros((0, 3), int)
    units = Units(ids, states, np.zeros(5, int), ids.clear(5), never, None)
    plan = rs.plan(rs.Model(policy.problem.arms, units), 1, method=policy)
    assert plan.chosen == (f"a{policy.act(states).argmax()}",)
    assert_allclose(plan.table.sort("unit")["score"], policy.inspect(states).advantages[:, 1])


def test_units_not_seen_lately_are_scored_by_expectation():
    worth = {"engaged": 1, "wavering": 0.5, "lapsed": 0}
    model = rs.fit(LOG[0], rewards=worth, group="region")
    untrained = rs.train(rs.Problem(model.arms, 10), model.units, steps=0)
    ours, expected = (
        rs.plan(model, 10, method=method).table.sort("unit") for method in (untrained, "lagrangian")
    )
    assert model.units.periods_since_seen.any()
    assert_allclose(ours["score"], expected["score"])
    assert ours["action"].equals(expected["action"])


def test_only_a_trained_policy_is_saved(tmp_path):
    with pytest.raises(rs.InputError, match="no training to keep"):
        rs.save(rs.policy("whittle", reference_problem(0)), tmp_path / "policy.restive")


def test_a_policy_whose_parts_do_not_match(tmp_path):
    archive = unpack((ROOT / "tests" / "samples" / "version_1_grounded.restive").read_bytes(), "")
    archive.details["settings"]["width"] *= 2
    (tmp_path / "policy.restive").write_bytes(pack(archive))
    with pytest.raises(rs.InputError, match="damaged: its parts do not make a policy"):
        rs.load(tmp_path / "policy.restive")


def test_without_pytorch():
    code = f"""
import sys
sys.modules["torch"] = None
import restive as rs
model = rs.load({str(ROOT / "examples" / "machines.json")!r})
rs.plan(model, 1)
sample = {str(ROOT / "tests" / "samples" / "version_1_paper.restive")!r}
problem = rs.Problem(model.arms, 1)
for call in (lambda: rs.policy("attention", problem), lambda: rs.train(problem),
             lambda: rs.load(sample)):
    try:
        call()
    except rs.InputError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.count('pip install ".[attention]"') == 3, done.stderr


def test_the_study_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr(sys, "argv", ["study", str(tmp_path), "--quick"])
    runpy.run_path(str(ROOT / "benchmarks" / "attention_study.py"), run_name="__main__")
    assert len(list(tmp_path.glob("*.png"))) == 4
    assert capsys.readouterr().out.count("| bound |") == 6
