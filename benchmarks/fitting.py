"""The accuracy and speed of `fit`: python benchmarks/fitting.py [ROWS]"""

import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_time, in_processes

import restive as rs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import fit_worlds as worlds
from support import unit_worlds

WEEKS = 50
BRIDGES = Path(__file__).parents[2] / "shared" / "data" / "ontario_bridges" / "log.csv"


def report_accuracy() -> None:
    print("| Model | Steps | `fit` | Raw counts | Laplace |\n|---|--:|--:|--:|--:|")
    for world in (worlds.wear, worlds.nudge, worlds.regions, worlds.dense, worlds.spiky):
        for units in (40, 4000):
            errors = " | ".join(f"{error:.3f}" for error in worlds.errors(world, units, seeds=20))
            print(f"| {world.__name__} | {7 * units:,} | {errors} |")


def report_gaps(path: Path) -> None:
    print("\n| Groups | Gaps used | Gaps dropped | Standard error of the difference |")
    print("|---|--:|--:|--:|")
    for name, options in (("None", {}), ("By year built", {"group": "group"})):
        used, dropped = (
            worlds.later_inspections(path, 2009, gaps=g, **options) for g in ("use", "drop")
        )
        error = (used - dropped).std() / np.sqrt(len(used))
        print(f"| {name} | {used.mean():.3f} | {dropped.mean():.3f} | {error:.3f} |")


def report_pooling() -> None:
    print("\n| Units | Number | Default | One model | Raw counts | True models |")
    print("|---|--:|--:|--:|--:|--:|")
    for world in unit_worlds.WORLDS:
        for units in (100, 1000):
            each = in_processes(unit_worlds.earnings, world, units, seeds=range(1000, 1040))
            means = " | ".join(f"{mean:.1f}" for mean in np.mean(each, axis=0))
            print(f"| `{world.__name__}` | {units:,} | {means} |")


def report_speed(rows: int, groups: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    log = worlds.simulate(rng, worlds.regions(rng, groups=groups), rows // WEEKS, WEEKS)
    mondays = pl.Series([date(2024, 1, 1) + timedelta(weeks=week) for week in range(WEEKS)])
    log.with_columns(unit=pl.format("U{}", "unit"), period=mondays[log["period"]]).write_csv(path)
    bare = best_time(lambda: pl.read_csv(path, infer_schema=False))
    ours = best_time(lambda: rs.fit(path, rewards={0: 0, 1: 1, 2: 2}, group="group"))
    print(f"| {rows:,} | {groups:,} | {ours:.2f} s | {bare:.2f} s |")


if __name__ == "__main__":
    report_accuracy()
    report_pooling()
    if BRIDGES.exists():
        report_gaps(BRIDGES)
    print("\n| Rows | Groups | `fit` | Polars, reading as text |\n|--:|--:|--:|--:|")
    most = int(sys.argv[1]) if len(sys.argv) > 1 else 5_000_000
    with tempfile.TemporaryDirectory() as folder:
        for rows, groups in ((most // 10, 10), (most, 10), (most, most // 1000)):
            report_speed(rows, groups, Path(folder) / "log.csv")
