"""Work that splits gives the local result on a standard executor."""

import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner
from support import split_work
from support.own_policies import Fatal, Greedy, Lowest, Wandering
from support.split_work import START, WORK, local, model, problem

import restive as rs
from restive._cli import main
from restive._runtime import errors
from restive._runtime.progress import activities


class Recording(Executor):
    """Does each call at once, and keeps what it was sent."""

    _max_workers = 3

    def __init__(self):
        self.sent = []

    def submit(self, function, *arguments):
        self.sent.append(pickle.dumps(arguments))
        future = Future()
        future.set_result(function(*arguments))
        return future


@pytest.mark.parametrize("name", WORK)
def test_work_is_split_and_gives_the_local_result(name):
    executor = Recording()
    assert WORK[name](executor) == local(name)
    assert len(executor.sent) > 1


@pytest.mark.parametrize("name", ["policies", "own", "sweep", "under_draws", "hidden_types"])
def test_threads_give_the_local_result(name):
    with ThreadPoolExecutor(5) as executor:
        assert WORK[name](executor) == local(name)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_give_the_local_result_and_their_death_is_explained(tmp_path):
    expected = {name: local(name) for name in ("rules", "under_draws", "hidden_types", "chances")}
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
        assert {name: WORK[name](executor) for name in expected} == expected
        for _ in range(2):
            with pytest.raises(rs.InputError, match=r"The executor has stopped: .*abruptly"):
                rs.simulate(problem(), Fatal(tmp_path / "note"), START, executor=executor)


def test_a_large_problem_is_sent_twice_to_a_worker_without_the_list_of_ids(monkeypatch):
    monkeypatch.setattr("restive._runtime.workers.Workers.copy_bytes", 100)
    executor = Recording()
    split_work.chances(executor)
    assert len(executor.sent) == 2 * 3
    assert model().units.ids[0].encode() not in b"".join(executor.sent)


def test_an_object_that_may_remember_sees_all_its_runs_at_once():
    class Mine(type(rs.policy("random", problem()))):
        def act(self, states):
            shapes.append(states.shape)
            return super().act(states)

    shapes = []
    with ThreadPoolExecutor(2) as executor:
        rs.simulate(problem(), Mine(problem(), 0), START, 2, 8, executor=executor)
    assert shapes == [(8, 6)] * 2


def test_a_fault_names_the_run_among_all_of_them():
    start = np.zeros((9, 6), int)
    start[7, 0] = 3
    with ThreadPoolExecutor(2) as executor, pytest.raises(rs.InputError, match="Period 0, run 7"):
        rs.simulate(problem(), Greedy(), start, 1, 9, executor=executor)


def test_a_policy_that_cannot_be_pickled_is_explained():
    policy = Wandering()
    policy.lock = threading.Lock()
    with pytest.raises(rs.InputError, match=r"A policy cannot be pickled.*lock.*ThreadPool"):
        rs.compare(problem(), START, policy, executor=Recording())


def test_an_address_is_not_an_executor():
    with pytest.raises(rs.InputError, match=r"not str.*Client\(address\)"):
        rs.simulate(problem(), "idle", START, executor="somewhere")


def test_a_report_does_not_hide_a_stopped_executor():
    executor = ThreadPoolExecutor(1)
    executor.shutdown()
    with pytest.raises(rs.InputError, match="The executor has stopped"):
        rs.report(rs.Model(model().arms, model().units), 5, method="whittle", executor=executor)


def test_a_policy_may_simulate_without_waiting_for_its_own_executor():
    class Looking(Lowest):
        def act(self, states):
            rs.simulate(problem(), "myopic", states[0], 1, 2)
            return super().act(states)

    with ThreadPoolExecutor(1) as executor:
        found = split_work.simulated(problem(), Looking, executor)
    assert found == local("own")[1]


def test_progress_counts_the_pieces():
    class Watching(Recording):
        def submit(self, *call):
            shown.update(map(str, activities.get()))
            return super().submit(*call)

    shown, token = set(), activities.set([])
    split_work.intervals(Watching())
    activities.reset(token)
    assert "Finding the indices of each draw: 0 of 20" in shown


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_stops_the_threads(tmp_path):
    with ThreadPoolExecutor(2) as executor:
        split_work.check_ctrl_c_stops_the_workers(executor, tmp_path / "periods")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    result = CliRunner().invoke(main, ["plan", "log.csv", "--scheduler", "nowhere"])
    assert result.exit_code == 2
    assert "--scheduler needs the package distributed" in result.stderr
    assert "restive[dask]" in result.stderr
