"""A real `dask scheduler` and two `dask worker` processes, on loopback."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import split_work
from support.manual import blocks
from support.own_policies import Fatal, Greedy, Lowest, Wandering
from support.paths import TESTS
from support.split_work import START, WORK, compared, local, model, problem, wait_until

import restive as rs
from restive._cli import main

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
MACHINES = TESTS.parent / "examples" / "machines.json"


class Cluster:
    """Whatever a test kills is started again for the next that needs it."""

    def __init__(self, folder):
        self.folder, self.scheduler, self.client, self.workers = folder, None, None, {}

    def ready(self, workers):
        if self.scheduler is None or self.scheduler.poll() is not None:
            self.stop()
            file = self.folder / "scheduler.json"
            file.unlink(missing_ok=True)
            self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
            wait_until(lambda: file.exists() and file.read_text().endswith("}"))
            self.address = json.loads(file.read_text())["address"]
            self.client = distributed.Client(self.address, set_as_default=False)
        for threads in range(1, workers + 1):  # the workers differ in every count of threads
            if threads not in self.workers or self.workers[threads].poll() is not None:
                options = [self.address, "--no-nanny", "--nthreads", str(threads)]
                self.workers[threads] = self._start("worker", *options, threads=2 * threads - 1)
        alive = sum(worker.poll() is None for worker in self.workers.values())
        wait_until(lambda: len(self.client.nthreads()) == alive)
        return self

    def kill(self, processes):
        for process in processes:
            process.kill()
            process.wait()

    def stop(self):
        if self.client is not None:
            self.client.close()
        self.kill(filter(None, [*self.workers.values(), self.scheduler]))

    def _start(self, *arguments, threads=1):
        path = os.pathsep.join([str(TESTS), str(Path(rs.__file__).parents[1])])
        settings = dict.fromkeys(["RESTIVE_THREADS", "OMP_NUM_THREADS"], str(threads))
        settings |= {"PYTHONPATH": path, "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    yield cluster
    cluster.stop()


@pytest.fixture
def cluster(shared):
    return shared.ready(2)


def refusal(*arguments):
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    [message] = result.stderr.splitlines()
    return message


@pytest.mark.parametrize("name", WORK)
def test_a_cluster_gives_the_local_result(cluster, name):
    assert local(name) == WORK[name](cluster.client.get_executor())


def test_both_workers_take_part_and_a_local_class_travels(cluster, tmp_path):
    class Signing(Lowest):
        def act(self, states):
            (tmp_path / str(os.getpid())).touch()
            return super().act(states)

    assert split_work.simulated(problem(), Signing, cluster.client) == local("own")[1]
    assert {int(file.name) for file in tmp_path.iterdir()} == {
        worker.pid for worker in cluster.workers.values()
    }


def test_a_large_problem_is_sent_once(cluster, monkeypatch):
    def submit(function, *arguments, **options):
        sizes.append(sum(len(each) for each in arguments if isinstance(each, bytes)))
        return distributed.Client.submit(cluster.client, function, *arguments, **options)

    sizes, policy = [], Lowest()
    policy.weights = bytes(12_000_000)  # past the size at which Dask warns
    monkeypatch.setattr(cluster.client, "submit", submit)
    assert split_work.simulated(problem(), policy, cluster.client) == local("own")[1]
    assert len(sizes) > 4
    assert 12_000_000 < sum(sizes) < 13_000_000


def test_a_command_gives_the_local_output_and_report(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("restive._report.briefing.trial._MOST_RUNS", 4)
    rs.save(model(), saved := tmp_path / "calls.restive")
    command = f"compare {saved} --budget 5 --policy whittle --horizon 4 --runs 4 --report".split()
    here = CliRunner().invoke(main, [*command, f"{tmp_path}/here.html"])
    with distributed.get_task_stream(cluster.client) as tasks:
        there = CliRunner().invoke(
            main, [*command, f"{tmp_path}/there.html", "--scheduler", cluster.address]
        )
    assert (there.exit_code, there.stdout) == (0, here.stdout)
    assert (tmp_path / "there.html").read_text() == (tmp_path / "here.html").read_text()
    assert "Simulating whittle at a budget of 5." in there.stderr
    assert len(tasks.data) > 10


def test_the_example_in_the_manual_runs_while_the_dashboards_port_is_taken(monkeypatch):
    monkeypatch.chdir(TESTS.parent)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # it is taken already
            stack.enter_context(socket.create_server(("127.0.0.1", 8787)))
        exec("".join(blocks(TESTS.parent / "docs" / "scaling.md", "python")), {})


def test_faults_on_a_worker_are_explained(cluster, monkeypatch):
    with pytest.raises(rs.InputError, match=r"^Period 0, run 0: the policy spent 6"):
        rs.simulate(problem(), Greedy(), START * 0 + 3, executor=cluster.client)
    policy = Wandering()
    policy.lock = threading.Lock()
    with pytest.raises(rs.InputError, match="A policy cannot be pickled"):
        rs.simulate(problem(), policy, START, executor=cluster.client)

    monkeypatch.setitem(sys.modules, "only_here", sys.modules["support.own_policies"])
    monkeypatch.setattr(Lowest, "__module__", "only_here")
    with pytest.raises(rs.InputError, match="A worker cannot load a policy: No module named 'only"):
        rs.simulate(problem(), Lowest(), START, executor=cluster.client)


def test_other_versions_are_refused(cluster, monkeypatch):
    monkeypatch.setattr("restive._runtime.cluster.versions", lambda: {"numpy": "1.0"})
    with pytest.raises(rs.InputError, match=r"A worker has numpy 2.*, but this process has 1\.0"):
        rs.simulate(problem(), "idle", START, executor=cluster.client)
    monkeypatch.setattr("distributed.versions._version_cached", lambda package: "1.0")
    message = refusal("index", "log.csv", "--scheduler", cluster.address)
    assert re.match(
        r"Error: The scheduler has distributed 20.*, but this process has 1\.0", message
    )


def test_a_worker_is_not_a_scheduler(cluster):
    worker, _ = cluster.client.nthreads()
    assert "No Dask scheduler answers" in refusal("index", "log.csv", "--scheduler", worker)


def test_ctrl_c_stops_the_workers(cluster, tmp_path):
    split_work.check_ctrl_c_stops_the_workers(cluster.client, tmp_path / "periods")


def test_a_worker_killed_midway_changes_nothing(cluster, tmp_path):
    def run(executor):
        policies = [Fatal(tmp_path / "victim"), "lp-update", "random"]
        return compared(rs.compare(problem(), START, policies, 12, 8, executor=executor))

    assert run(None) == run(cluster.client)
    victim = int((tmp_path / "victim").read_text())  # written from inside its tenth period
    [killed] = [worker for worker in cluster.workers.values() if worker.pid == victim]
    assert killed.wait(10) == -signal.SIGKILL


def test_the_loss_of_the_scheduler_is_one_message(shared):
    shared.ready(0 if any(each.poll() is None for each in shared.workers.values()) else 1)
    options = ["--budget", "2", "--policy", "lp-update", "--runs", "5000", "--scheduler"]
    command = [sys.executable, "-m", "restive", "compare", MACHINES, *options, shared.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Simulating lp-update"))
        shared.kill([shared.scheduler])
        said = [line for line in process.stderr if not line.endswith(" s)\n")]
    assert process.returncode == 2
    assert len(said) == 1
    assert said[0].startswith(f"Error: The scheduler at {shared.address} has gone")


def test_a_scheduler_without_workers_is_explained(shared, monkeypatch):
    shared.kill(shared.workers.values())
    monkeypatch.setattr("restive._runtime.cluster._JOIN_SECONDS", 0.1)
    message = refusal("fit", "log.csv", "--scheduler", shared.ready(0).address)
    assert (
        f"has had no workers for 0.1 s. Start some with `dask worker {shared.address}`" in message
    )


def test_an_address_without_a_scheduler_is_explained(monkeypatch):
    monkeypatch.setattr("restive._runtime.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert "No Dask scheduler answers" in refusal("plan", "log.csv", "--scheduler", address)
        deaf.listen()
        assert "No Dask scheduler answers" in refusal("plan", "log.csv", "--scheduler", address)
        wrong = refusal("plan", "log.csv", "--scheduler", f"http://{address}")
    assert "Write it as in tcp://" in wrong
