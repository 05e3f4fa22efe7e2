"""The sizes past which input is refused. docs/limits.md states each, and a test compares the two.

They lie above real use, and are there to stop an accident before it fills the memory.
"""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from restive._runtime.errors import InputError
from restive._runtime.wording import counted

_Item = TypeVar("_Item")

GIGABYTE = 10**9

# Files
MOST_FILE_BYTES = 8 * GIGABYTE
MOST_PIPED_BYTES = 4 * GIGABYTE
MOST_JSON_BYTES = 1 * GIGABYTE
MOST_WORKBOOK_MEMORY = 4 * GIGABYTE
MOST_PARQUET_MEMORY = 12 * GIGABYTE

# Tables
MOST_ROWS = 200_000_000
MOST_COLUMNS = 50_000
MOST_OMITTED_CELLS = 100_000_000
MOST_DATES = 200_000
MOST_EVENT_ROWS = 50_000_000

# Fits
MOST_FITTED_STATES = 2000
MOST_FITTED_ACTIONS = 100
MOST_GROUPS = 1_000_000
MOST_FITTED_PROBABILITIES = 100_000_000
MOST_FEATURES = 200
MOST_CLUSTERS = 50
MOST_HIDDEN_STATES = 16
MOST_RESTARTS = 1000
MOST_HIDDEN_PROBABILITIES = 500_000
MOST_HIDDEN_WORK = 1_000_000_000
MOST_SEQUENCE_PROBABILITIES = 4_000_000

# Arms and problems
MOST_PROBABILITIES = 500_000_000
MOST_COST = 1000
MOST_JOINT_ARMS = 64
MOST_JOINT_STATES = 2**21
MOST_JOINT_SECONDS = 300
MOST_ATTENTION_ARMS = 250_000
MOST_ATTENTION_STATES = 1_000_000

# Runs
MOST_HORIZON = 10_000_000
MOST_LOOKAHEAD = 1000
MOST_BUDGETS = 1000
MOST_DRAWS = 100_000
MOST_RUN_PERIODS = 500_000_000
MOST_KEPT_NUMBERS = 2_000_000_000


def check_size(subject: str, size: int, noun: str, most: int, cure: str) -> None:
    """The message reads "`subject` `size` `noun`, and the limit is `most`. `cure`"."""
    if size > most:
        raise InputError(f"{subject} {size:,} {noun}, and the limit is {most:,}. {cure}")


def short_list(name: str, given: Iterable[_Item], most: int, cure: str) -> list[_Item]:
    """Reads no further than the limit, since `given` may be a vast range."""
    items = list(islice(given, most + 1))
    if len(items) > most:
        raise InputError(f"{name} has over {most:,} values, which is the limit. {cure}")
    return items


def check_dense(name: str, size: int) -> None:
    """Call this before making an array of `size` probabilities or rewards."""
    check_size(
        f"{name}: stored densely, with every type as large as the largest, this makes",
        size,
        "numbers",
        MOST_PROBABILITIES,
        "Use fewer states, or let arms that are alike share a type.",
    )


def check_runs(runs: int, horizon: int, arms: int, *, trajectories: bool = False) -> None:
    subject = f"In memory, {counted(runs, 'run')} of {counted(horizon, 'period')}"
    cure = "Ask for fewer runs, or a shorter horizon."
    check_size(f"{subject} would hold", runs * horizon, "rewards", MOST_RUN_PERIODS, cure)
    check_size("The horizon is", horizon, "periods", MOST_HORIZON, "Use a shorter one.")
    check_size(
        f"{subject} with {counted(arms, 'arm')} would hold",
        runs * arms * (2 * horizon + 1 if trajectories else 1),
        "states and actions" if trajectories else "states",
        MOST_KEPT_NUMBERS,
        f"Ask for fewer runs{', or leave out the trajectories' * trajectories}.",
    )
