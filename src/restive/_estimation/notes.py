"""Notes on a log that hold whether its states are observed or hidden."""

import numpy as np

from restive._data.log import Log
from restive._runtime.wording import counted, quoted


def never_seen(action: str) -> str:
    return (
        f"Action {quoted(action)} was never seen with its outcome, so its effect is unknown "
        "and the model gives it none."
    )


def group_notes(log: Log) -> list[str]:
    changes = (log.group[1:] != log.group[:-1]) & (log.unit[1:] == log.unit[:-1])
    if not changes.any():
        return []
    return [
        f"{counted(len(np.unique(log.unit[1:][changes])), 'unit')} changed group: each step "
        "counts for the group it began in, and a unit is planned in its latest group."
    ]
