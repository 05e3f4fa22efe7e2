"""What `features.py` times. A case takes a size, and gives a task and its baseline."""

import multiprocessing
import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import inputs
import numpy as np
import polars as pl

import restive as rs

RUNS, HORIZON = 8, 52
RULES = rs.Rules(cooldown=2, longest_wait=30)
BY_REGION = ["--group", "region", *(f"--reward={s}={v}" for s, v in inputs.REWARDS.items())]
COSTS = {"costs": (0, 1, 3)}
opened = ExitStack()


def file(name, units):
    path = Path(os.environ["BENCHMARK_FILES"], f"{units}-{name}")
    if not path.exists():  # made elsewhere, so that this process stays small
        writer = multiprocessing.get_context("spawn").Process(
            target=inputs.write, args=(name, units, path)
        )
        writer.start()
        writer.join()
    return path


def scratch(name):
    return Path(os.environ["BENCHMARK_FILES"], name)


# Baselines


def solving(arms):
    """One linear system for each type: the value of a single policy, by LAPACK."""
    systems = [
        (np.eye(size) - 0.95 * arms.transitions[kinds, -1, :size, :size], np.ones((size, 1)))
        for size, kinds in arms.types_by_size
    ]
    return lambda: [np.linalg.solve(*system) for system in systems]


def sorting(count):
    return partial(np.argsort, np.random.default_rng(0).random(count))


def drawing(count, times):
    """One uniform number for each arm and period, from NumPy."""
    random, draws = np.random.default_rng(0), np.empty(count)
    return lambda: [random.random(out=draws) for _ in range(times)]


def reading(path):
    readers = {".parquet": pl.read_parquet, ".xlsx": pl.read_excel}
    return partial(readers.get(path.suffix, partial(pl.read_csv, infer_schema=False)), path)


def python(*arguments):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, **quiet)


# Cases


def problem_of(make, count, **options):
    arms = made if isinstance(made := make(count), rs.Arms) else rs.Arms(*made)
    start = np.random.default_rng(0).integers(arms.sizes[arms.type_of])
    return rs.Problem(arms, count // 10, **options), start


def index(make, discount=0.95):
    def case(count):
        given = make(count)
        return lambda: rs.whittle(rs.Arms(*given), discount), solving(rs.Arms(*given))

    return case


def gittins(count):
    moves, rewards = (part[:, 1].copy() for part in inputs.sparse(count))
    arms = partial(rs.Arms.rested, moves, rewards)
    return lambda: rs.gittins(arms()), solving(arms())


def hidden_gittins(count):
    arms, beliefs = inputs.hidden(count, rested=True)
    return lambda: rs.hidden_gittins(arms, 0.9).at(beliefs), sorting(count)


def bound(make, horizon=None, **options):
    def case(count):
        problem, start = problem_of(make, count, **options)
        baseline = solving(problem.arms) if problem.arms.n_types > 1 else sorting(count)
        return partial(rs.bound, problem, start, horizon), baseline

    return case


def optimum(count):
    problem = rs.Problem(rs.Arms(*inputs.sparse(round(np.log10(count)))), 1)
    return partial(rs.optimum, problem), sorting(count)


def arrays_to_plan(count):
    given, start = inputs.dense(count), np.arange(count) % 2

    def task():
        problem = rs.Problem(rs.Arms(*given), count // 10)
        return rs.policy("auto", problem).act(start), rs.bound(problem, start)

    return task, lambda: rs.whittle(rs.Arms(*given))


def arrays_to_list(count):
    given, states = inputs.dense(count), np.arange(count) % 2
    return (
        lambda: rs.plan(rs.Arms(*given), count // 10, states=states),
        lambda: rs.whittle(rs.Arms(*given)),
    )


def decision(name, make, **options):
    def case(count):
        problem, start = problem_of(make, count, **options)
        baseline = solving(problem.arms) if problem.arms.n_types > 1 else sorting(count)
        return lambda: rs.policy(name, problem).act(start), baseline

    return case


def simulation(name, make, **options):
    def case(count):
        problem, start = problem_of(make, count, **options)
        task = partial(rs.simulate, problem, rs.policy(name, problem), start, HORIZON, RUNS)
        return task, drawing(count, RUNS * HORIZON)

    return case


def hidden_simulation(name, **options):
    def case(count):
        arms, beliefs = inputs.hidden(count, **options)
        problem = rs.Problem(arms, count // 10)
        return (
            lambda: rs.simulate(problem, rs.policy(name, problem), beliefs, HORIZON, RUNS),
            drawing(count, RUNS * HORIZON),
        )

    return case


def comparison(count):
    problem, start = problem_of(inputs.sparse, count)
    return partial(rs.compare, problem, start), drawing(count, 200 * HORIZON)


def episode(count):
    problem, start = problem_of(inputs.sparse, count)
    env, action = rs.gym.Env(problem, start, HORIZON), np.arange(count) < problem.budget
    return (
        lambda: [env.reset(seed=0), *(env.step(action.astype(int))[1] for _ in range(HORIZON))],
        drawing(count, HORIZON),
    )


def on_dask(count):
    from distributed import Client

    problem, start = problem_of(inputs.sparse, count)
    task = partial(rs.compare, problem, start, ["whittle", "random"])
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    client = opened.enter_context(Client(n_workers=2, threads_per_worker=1, **local))
    task(executor=client, runs=4)  # so that the workers have loaded the kernels
    return partial(task, executor=client), task


def fit(name, **options):
    def case(units):
        path = file(name, units)
        return partial(inputs.fitted, path, **options), reading(path)

    return case


def on_model(name, task, **options):
    def case(units):
        model = rs.load(file(name, units))
        return partial(task, model, units // 100, **options), sorting(units)

    return case


def save_and_load(units):
    path, copy = file("different.restive", units), scratch("copy.restive")
    model, content = rs.load(path), path.read_bytes()

    def plain():
        with copy.open("wb") as target:
            target.write(content)
            os.fsync(target.fileno())
        copy.read_bytes()

    return lambda: (rs.save(model, copy), rs.load(copy)), plain


def command(verb, name, *options, output="out.csv"):
    def case(units):
        path = file(name, units)
        given = [*options, *(BY_REGION if path.suffix == ".csv" else ())]
        given += ["--budget", units // 100] if verb not in ("fit", "index") else []
        given = [scratch(each) if each == "page.html" else each for each in given]
        task = python("-m", "restive", verb, path, *given, "-o", scratch(output))
        if path.suffix == ".csv":
            return task, python("-c", f"import polars as p; p.read_csv(r'{path}', infer_schema=0)")
        return task, python("-c", "import numpy, numba, polars")

    return case


three_actions = partial(inputs.sparse, actions=3)
EVENTS = {"events": "last", "step": "week", "bins": 3, "state_order": inputs.STATES}
# Each table: its heading, and rows of a name, the smaller size, the baseline's name and the case.
TABLES = {
    "Solvers": [
        ("`whittle`, sparse, 10 states", 10_000, "solve", index(inputs.sparse)),
        ("The same, average reward", 10_000, "solve", index(inputs.sparse, 1)),
        ("`whittle`, banded, 50 states", 500, "solve", index(inputs.banded)),
        ("The same, average reward", 500, "solve", index(inputs.banded, 1)),
        ("`whittle`, 2 to 21 states", 5000, "solve", index(inputs.mixed)),
        ("`gittins`, sparse", 10_000, "solve", gittins),
        ("`hidden_gittins`, 3 states", 10_000, "sort", hidden_gittins),
        ("`bound`, sparse", 10_000, "solve", bound(inputs.sparse)),
        ("`bound`, banded", 500, "solve", bound(inputs.banded)),
        ("`bound`, 2 to 21 states", 5000, "solve", bound(inputs.mixed)),
        ("`bound`, 3 actions", 10_000, "solve", bound(three_actions, **COSTS)),
        ("`bound`, one type", 1_000_000, "sort", bound(inputs.one_type)),
        ("`bound`, rules", 2000, "solve", bound(inputs.sparse, rules=RULES)),
        ("`bound`, 52 periods", 1000, "solve", bound(inputs.sparse, HORIZON)),
        ("`optimum`, by joint states", 10_000, "sort", optimum),
    ],
    "Deciding": [
        ("Arrays to `auto` and `bound`, 2 states", 100_000, "`whittle`", arrays_to_plan),
        ("Arrays to `plan`, 2 states", 100_000, "`whittle`", arrays_to_list),
        ("`auto`, sparse", 10_000, "solve", decision("auto", inputs.sparse)),
        ("`auto`, one type", 1_000_000, "sort", decision("auto", inputs.one_type)),
        ("`auto`, 3 actions", 10_000, "solve", decision("auto", three_actions, **COSTS)),
        ("`auto`, rules", 2000, "solve", decision("auto", inputs.sparse, rules=RULES)),
        ("`lp-update`, sparse", 1000, "solve", decision("lp-update", inputs.sparse)),
        ("`lp-update`, one type", 100_000, "sort", decision("lp-update", inputs.one_type)),
        ("`attention`, with training", 100, "solve", decision("attention", inputs.sparse)),
    ],
    "Simulating": [
        ("`whittle`, sparse", 10_000, "draw", simulation("whittle", inputs.sparse)),
        ("`whittle`, banded", 500, "draw", simulation("whittle", inputs.banded)),
        ("`whittle`, 2 to 21 states", 5000, "draw", simulation("whittle", inputs.mixed)),
        ("`whittle`, one type", 100_000, "draw", simulation("whittle", inputs.one_type)),
        ("`whittle`, rules", 10_000, "draw", simulation("whittle", inputs.sparse, rules=RULES)),
        ("`auto`, 3 actions", 10_000, "draw", simulation("auto", three_actions, **COSTS)),
        ("`auto`, hidden", 1000, "draw", hidden_simulation("auto")),
        ("`gittins`, hidden", 1000, "draw", hidden_simulation("gittins", rested=True)),
        ("`compare`, sparse", 1000, "draw", comparison),
        ("`compare` on two Dask workers", 2000, "threads", on_dask),
        ("`gym.Env`, an episode", 10_000, "draw", episode),
    ],
    "Logs and models": [
        ("`fit`, CSV", 20_000, "read", fit("alike.csv")),
        ("`fit`, shuffled", 20_000, "read", fit("shuffled.csv")),
        ("`fit`, wide", 20_000, "read", fit("wide.csv")),
        ("`fit`, Parquet", 20_000, "read", fit("alike.parquet")),
        ("`fit`, xlsx", 500, "read", fit("alike.xlsx")),
        ("`fit`, units differ", 20_000, "read", fit("different.csv")),
        ("`fit`, 30% missing", 20_000, "read", fit("gaps.csv")),
        ("`fit`, clusters", 20_000, "read", fit("different.csv", clusters="auto")),
        ("`fit`, 2 periods of history", 20_000, "read", fit("alike.csv", history=2)),
        ("`fit`, events in bins", 20_000, "read", fit("events.csv", **EVENTS)),
        ("`fit`, 3 hidden states", 2000, "read", fit("alike.csv", hidden_states=3)),
        ("`plan`, by group", 20_000, "sort", on_model("alike.restive", rs.plan)),
        ("`plan`, units differ", 20_000, "sort", on_model("different.restive", rs.plan)),
        (
            "The same, rules",
            20_000,
            "sort",
            on_model("different.restive", rs.plan, rules=rs.Rules(cooldown=2)),
        ),
        ("The same, `chance`", 2000, "sort", on_model("different.restive", rs.plan, chance=True)),
        ("`report`, units differ", 20_000, "sort", on_model("different.restive", rs.report)),
        ("`save` and `load`", 20_000, "copy", save_and_load),
    ],
    "Commands": [
        ("`plan`, CSV", 20_000, "read", command("plan", "alike.csv")),
        ("`plan`, units differ", 20_000, "read", command("plan", "different.csv")),
        ("`plan --cooldown`", 20_000, "read", command("plan", "alike.csv", "--cooldown=2")),
        ("`plan --report`", 20_000, "read", command("plan", "alike.csv", "--report", "page.html")),
        ("`fit`, CSV", 20_000, "read", command("fit", "alike.csv", output="out.restive")),
        ("`plan`, a model", 20_000, "imports", command("plan", "different.restive")),
        (
            "The same, to JSON",
            20_000,
            "imports",
            command("plan", "different.restive", output="out.json"),
        ),
        (
            "The same, to xlsx",
            20_000,
            "imports",
            command("plan", "different.restive", output="out.xlsx"),
        ),
        ("`index`, units differ", 2000, "imports", command("index", "different.restive")),
        ("`compare`, by group", 2000, "imports", command("compare", "alike.restive")),
        ("`compare`, units differ", 2000, "imports", command("compare", "different.restive")),
        (
            "`train`, by group",
            200,
            "imports",
            command("train", "alike.restive", output="out.restive"),
        ),
    ],
}
