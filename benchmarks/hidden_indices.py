"""The hidden Gittins index against SARSOP: python benchmarks/hidden_indices.py PATH_TO_POMDPSOL

Both close a gap of 1e-3 in the index, on one core, and are timed in CPU seconds. SARSOP solves the
restart form, whose value is the index over 1 − discount. That form depends on the belief, so it
needs one run for each.
"""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["RESTIVE_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from timing import duration, row, table

import restive as rs

REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "hidden_gittins.json"
GAP, BATCH = 1e-3, 1000
MOST_SECONDS, SAMPLE_SECONDS, MOST_SAMPLE = 10, 15, 20
PROGRESS = re.compile(r"^ *\S+ +\d+ +\d+ +(\S+) +(\S+) +\S+ +\d+ +\d+ *$", re.M)


def restart_form(case, belief):
    """In Cassandra's format. Restarting acts as continuing would from `belief`."""
    moves, shown, rewards = (np.array(case[name]) for name in ("transition", "emission", "reward"))

    def text(rows):
        return "\n".join(" ".join(f"{x:.17f}" for x in line) for line in np.atleast_2d(rows))

    lines = [
        f"discount: {case['discount']}\nvalues: reward\nstates: {len(rewards)}",
        f"actions: continue restart\nobservations: {shown.shape[1]}\nstart: {text(belief)}",
        f"T: continue\n{text(moves)}\nT: restart\n{text([belief @ moves] * len(moves))}",
        f"O: *\n{text(shown)}\nR: restart : * : * : * {belief @ rewards:.17f}",
        *(f"R: continue : {state} : * : * {gain:.17f}" for state, gain in enumerate(rewards)),
    ]
    return "\n".join(lines) + "\n"


def sarsop(program, case, belief):
    """The CPU seconds and the bounds on the index, with MOST_SECONDS as the limit."""
    horizon = 1 / (1 - case["discount"])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "arm.pomdp").write_text(restart_form(case, belief))
        limits = ["--precision", str(GAP * horizon), "--timeout", str(MOST_SECONDS)]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(
            [program, "arm.pomdp", *limits], cwd=folder, capture_output=True, text=True, check=True
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    lower, upper = (float(value) / horizon for value in PROGRESS.findall(done.stdout)[-1])
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, lower, upper


def ours(case, beliefs):
    """The least CPU seconds from a new index, of up to three tries, and the brackets."""
    arms = rs.Arms.rested(case["transition"], case["reward"], emissions=case["emission"])
    times = []
    while len(times) < 3 and sum(times) < 2:
        start = time.process_time()
        found = rs.hidden_gittins(arms, case["discount"], GAP).at(beliefs)
        times.append(time.process_time() - start)
    assert found.converged.all()
    return min(times), found


def against_sarsop(program, case, beliefs):
    """Table cells. SARSOP's time for the batch is scaled up from its first few beliefs."""
    seconds, found = ours(case, beliefs)
    times, cut_short = [], False
    for belief, low, high in zip(beliefs[:MOST_SAMPLE], found.lower, found.upper, strict=False):
        taken, lower, upper = sarsop(program, case, belief)
        assert max(low, lower) <= min(high, upper) + 1e-5, (
            case["name"],
            belief,
        )  # it prints 6 digits
        times.append(taken)
        cut_short |= upper - lower > 1.01 * GAP
        if sum(times) > SAMPLE_SECONDS:
            break
    peer, over = np.mean(times) * len(beliefs), "over " * cut_short
    ratio = f"{peer / seconds:,.0f}" if peer > 10 * seconds else f"{peer / seconds:.1f}"
    shown = f"{peer:,.0f} s" if peer >= 100 else duration(peer)
    return duration(seconds), over + shown, f"{over}{ratio}×", len(times)


def main(program):
    cases = json.loads(REFERENCE.read_text())["cases"]
    for case in cases:  # compiles, or loads what is compiled
        ours(case, case["beliefs"][0]["belief"])
    print(f'SARSOP is stopped after {MOST_SECONDS} s for a belief; "over" marks where it was.')
    print("Its times include starting its process, reading the arm and writing a policy.")
    print("Ours are the best of up to three new indices, in a process that is already running.")
    batch = (f"{BATCH:,} beliefs", "SARSOP", "Speed-up", "SARSOP's sample")
    table("Arm", "States", "One belief", "SARSOP", "Speed-up", *batch)
    for case in cases:
        size = len(case["reward"])
        one = against_sarsop(program, case, np.array([case["beliefs"][0]["belief"]]))
        many = against_sarsop(program, case, np.random.default_rng(0).dirichlet([1] * size, BATCH))
        row(f"`{case['name']}`", size, *one[:3], *many)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
