"""Write simulated_calls.csv, the log of an invented call programme, and enrolment.csv beside it.

Each week a participant is engaged, wavering or lapsed, and is called or not at random. A call
helps the wavering most, and helps more in the north. The last week's calls are left blank,
because they are the decision to be made. The enrolment table gives each participant an age and a
language, which play no part. No real people are in either file.

    python examples/simulate_calls.py [FILE]
"""

import csv
import datetime
import random
import sys
from collections.abc import Iterator
from pathlib import Path

PARTICIPANTS = 120
WEEKS = 26
FIRST_WEEK = datetime.date(2025, 1, 6)
CALL_CHANCE = 0.25
UNREPORTED_CHANCE = 0.04
STATES = ("engaged", "wavering", "lapsed")

# The chances of next week's state, one row for each state this week.
UNCALLED = ((0.85, 0.13, 0.02), (0.15, 0.50, 0.35), (0.04, 0.08, 0.88))
CALLED = {
    "north": ((0.90, 0.09, 0.01), (0.65, 0.30, 0.05), (0.10, 0.15, 0.75)),
    "south": ((0.87, 0.11, 0.02), (0.35, 0.45, 0.20), (0.05, 0.10, 0.85)),
}


def simulate(seed: int = 0) -> Iterator[tuple[str, str, str, str, str]]:
    chance = random.Random(seed)
    for number in range(1, PARTICIPANTS + 1):
        region = "north" if number % 3 == 0 else "south"
        [state] = chance.choices(range(len(STATES)))
        for week in range(WEEKS):
            called = chance.random() < CALL_CHANCE
            yield (
                f"P{number:03}",
                str(FIRST_WEEK + datetime.timedelta(weeks=week)),
                "" if chance.random() < UNREPORTED_CHANCE else STATES[state],
                "" if week == WEEKS - 1 else str(int(called)),
                region,
            )
            moves = CALLED[region] if called else UNCALLED
            [state] = chance.choices(range(len(STATES)), moves[state])


def enrolment(seed: int = 1) -> Iterator[tuple[str, str, str]]:
    chance = random.Random(seed)
    for number in range(1, PARTICIPANTS + 1):
        yield f"P{number:03}", str(chance.randint(20, 69)), chance.choice(("English", "Hindi"))


def write(path: Path, *rows: tuple[str, ...]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    log = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("simulated_calls.csv")
    write(log, ("unit", "period", "state", "action", "region"), *simulate())
    write(log.with_name("enrolment.csv"), ("unit", "age", "language"), *enrolment())
