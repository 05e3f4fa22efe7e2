import dataclasses
import errno
import json
import os
import pickle
import stat
import threading

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from support.paths import SAMPLES

import restive as rs
from restive._fitted.units import Units
from restive._storage import archive
from restive._storage.files import decode, encode

SAMPLE = SAMPLES / "version_1.restive"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def sample_model():
    """What the stored sample of format version 1 holds. Never change either of them."""
    arms = rs.Arms(
        [
            [[[0.5, 0.5], [0, 1]], [[1, 0], [0.75, 0.25]]],
            [[[0.5, 0.25, 0.25], [0, 0.5, 0.5], [0, 0, 1]], [[1, 0, 0], [1, 0, 0], [0.5, 0, 0.5]]],
        ],
        [[[1, 0], [0.5, -0.5]], [[2, 1, 0], [1, 0, -1]]],
        type_of=[1, 0, 1],
        state_labels=["good", "usé", "broken"],
        action_labels=["run", "fix"],
        type_labels=["small", "large"],
    )
    units = Units(
        ids=pl.Series(["007", "7", "=機"]),
        last_state=np.array([2, -1, 0]),
        periods_since_seen=np.array([0, 0, 3]),
        last_seen=pl.Series(["2025-04", None, "2025-01"]),
        actions_since_seen=np.array([[2, 2, 1]]),
        period="2025-04",
    )
    counts = np.arange(36.0).reshape(3, 3, 2, 2).T  # transposed in memory
    return rs.Model(arms, units, counts, ("First note.", "Second note."))


def assert_same_arms(got, wanted):
    for name in ("transitions", "rewards", "type_of", "sizes"):
        np.testing.assert_array_equal(getattr(got, name), getattr(wanted, name), strict=True)
    for name in ("state_labels", "action_labels", "type_labels", "is_rested"):
        assert getattr(got, name) == getattr(wanted, name)


def assert_same_model(got, wanted):
    assert_same_arms(got.arms, wanted.arms)
    np.testing.assert_array_equal(got.counts, wanted.counts, strict=True)
    assert got.notes == wanted.notes
    for field in dataclasses.fields(Units):
        mine, theirs = getattr(got.units, field.name), getattr(wanted.units, field.name)
        assert type(mine) is type(theirs)
        np.testing.assert_array_equal(mine, theirs, strict=True)


def test_a_model_comes_back_exactly(tmp_path):
    rs.save(sample_model(), tmp_path / "model")
    assert_same_model(rs.load(str(tmp_path / "model")), sample_model())


def test_format_version_1_still_opens():
    assert_same_model(rs.load(SAMPLE), sample_model())


@pytest.mark.parametrize("states", [1, 3, 50])
def test_bare_arms_come_back_as_arms_to_the_last_bit(tmp_path, states):
    rng = np.random.default_rng(states)
    moves = rng.dirichlet(np.ones(states), (20, 3, states)) * (1 + 5e-7)  # Arms rescales these
    rewards = rng.normal(size=(20, 3, states))
    for arms in (rs.Arms(moves, rewards), rs.Arms.rested(moves[:, 0], rewards[:, 0])):
        rs.save(arms, tmp_path / "arms")
        assert_same_arms(rs.load(tmp_path / "arms"), arms)


def test_a_model_without_units_or_counts_stays_so():
    model = decode(encode(rs.Model(sample_model().arms)), "m")
    assert (model.units, model.counts, model.notes) == (None, None, ())


def test_saving_twice_gives_the_same_bytes():
    assert encode(sample_model()) == encode(decode(encode(sample_model()), "m"))


def test_every_truncation_is_refused():
    content = SAMPLE.read_bytes()
    for length in range(len(content)):
        with pytest.raises(rs.InputError, match=r"^m\.restive is .*damaged"):
            decode(content[:length], "m.restive")


def test_every_altered_byte_is_refused():
    content = SAMPLE.read_bytes()
    for position in range(len(content)):
        altered = bytearray(content)
        altered[position] ^= 1 << position % 8
        with pytest.raises(rs.InputError, match=r"^m\.restive"):
            decode(bytes(altered), "m.restive")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"unit,period,state,action\n", "not a restive model"),
        (pickle.dumps({"a": 1}), "not a restive model"),
        (safetensors.numpy.save({"weights": np.ones(2)}), "not one that restive saved"),
        (archive.pack(archive.Archive("oracle")), "holds a 'oracle'.*Upgrade"),
        (archive.pack(archive.Archive("model")), "do not make a model"),
    ],
    ids=["log", "pickle", "weights", "later kind", "empty model"],
)
def test_foreign_files_are_named_as_such(content, cause):
    with pytest.raises(rs.InputError, match=cause):
        decode(content, "m")


def test_a_newer_version_asks_for_an_upgrade():
    about = {"restive": json.dumps({"version": archive.VERSION + 1})}
    with pytest.raises(rs.InputError, match=f"format version {archive.VERSION + 1}.*Upgrade"):
        decode(safetensors.numpy.save({}, metadata=about), "m")


def test_bad_arguments_are_input_errors(tmp_path):
    model = sample_model()
    mismatched = dataclasses.replace(model, arms=rs.Arms.rested([[1]], [1]), counts=None)
    for call, cause in [
        (lambda: rs.load(tmp_path / "absent"), "absent cannot be read"),
        (lambda: rs.load(tmp_path), "cannot be read"),
        (lambda: rs.load(3), "path must be"),
        (lambda: rs.save(tmp_path / "m", model), r"save\(model, path\)"),
        (lambda: rs.save(model, tmp_path), "name of a file"),
        (lambda: rs.save(model, f"{tmp_path}/new/"), "name of a file"),
        (lambda: rs.save(model, ""), "name of a file"),
        (lambda: rs.save(model, tmp_path / "absent" / "m"), "Create its folder"),
        (lambda: rs.save(mismatched, tmp_path / "m"), "there are 1 arms"),
    ]:
        with pytest.raises(rs.InputError, match=cause):
            call()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "Full"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file_and_no_litter(tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    path = tmp_path / "model"
    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        rs.save(sample_model(), path)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


@posix_only
def test_a_new_file_honours_the_umask_and_an_old_one_keeps_its_mode(tmp_path):
    path = tmp_path / ("m" * 250)
    earlier_mask = os.umask(0o027)
    try:
        rs.save(sample_model(), path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o640
        path.chmod(0o606)
        rs.save(sample_model(), path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o606
    finally:
        os.umask(earlier_mask)


@posix_only
def test_saving_follows_a_link(tmp_path):
    link = tmp_path / "latest"
    link.symlink_to("model")
    for notes in ("dangling",), ("resolved",):
        rs.save(dataclasses.replace(sample_model(), notes=notes), link)
        assert link.is_symlink()
        assert rs.load(tmp_path / "model").notes == notes


@posix_only
def test_a_model_goes_through_a_named_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    writer = threading.Thread(target=rs.save, args=(sample_model(), pipe), daemon=True)
    writer.start()
    assert_same_model(rs.load(pipe), sample_model())
    writer.join()
    assert pipe.is_fifo()


def test_hidden_and_per_unit_models_of_format_version_1():
    samples = SAMPLES
    hidden = rs.load(samples / "version_1_hidden.restive")
    assert (hidden.arms.emitted_by, hidden.arms.symbol_labels[1]) == ("current", "took doses")
    assert hidden.arms.emissions[0].tolist() == [[[0, 0], [0, 0]], [[1, 0], [0, 1]]]
    assert hidden.units.beliefs[1].tolist() == [0.55, 0.45]
    each = rs.load(samples / "version_1_units.restive")
    assert (each.group_labels, each.weights.shape) == (("north", "south"), (14, 2, 3))
    assert each.units.ids.filter(~each.units.eligible).to_list() == ["P003"]
    assert each.units.waited.tolist() == [1, 0, 1, 0, 4, 1, 1, 2, 2, 0, 0, 5]
