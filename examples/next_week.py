"""Play one week of the invented call programme: python examples/next_week.py LOG.csv PLAN.csv

It adds to the log what a real programme would: the calls that the plan asked for, and the states
that the participants report a week later.
"""

import csv
import datetime
import random
import sys
from pathlib import Path

from simulate_calls import CALLED, STATES, UNCALLED


def read(path: str) -> list[dict[str, str]]:
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def main(log: str, plan: str) -> None:
    rows, planned = read(log), {row["unit"]: row for row in read(plan)}
    week = max(row["period"] for row in rows)
    next_week = str(datetime.date.fromisoformat(week) + datetime.timedelta(weeks=1))
    chance = random.Random(week)
    for row in [row for row in rows if row["period"] == week]:
        own = planned[row["unit"]]
        row["action"] = own["action"]
        moves = CALLED[row["region"]] if own["action"] == "1" else UNCALLED
        [state] = chance.choices(STATES, moves[STATES.index(own["state"])])
        rows.append(row | {"period": next_week, "state": state, "action": ""})
    with Path(log).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
