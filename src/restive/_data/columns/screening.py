"""A quick look at a long log's first rows, for a measurement or an id in the wrong role.

The full checks find the same, but only after cleaning millions of different texts.
"""

from collections.abc import Collection

import polars as pl

from restive._data.columns.dates import names_period
from restive._data.formats.table import Table, trimmed
from restive._runtime import limits
from restive._runtime.errors import InputError
from restive._runtime.wording import quoted

# Far more than any state or action column has, even with every value spelled several ways.
_MOST_SPELLINGS = 10 * limits.MOST_FITTED_STATES
_TRIED_PERIODS = 100


def screen_labels(table: Table, roles: Collection[str]) -> None:
    """Refuse any of `roles` that has far more values than its limit."""
    checks = {
        "state": (limits.MOST_FITTED_STATES, _MOST_SPELLINGS),
        "action": (limits.MOST_FITTED_ACTIONS, _MOST_SPELLINGS),
        "group": (limits.MOST_GROUPS, limits.MOST_GROUPS),
    }
    for column in sorted(roles):
        role = column.split()[0]  # crossed groups are numbered
        most, too_many = checks.get(role, (0, 0))
        if most and _has_over(table.cells[column], too_many):
            bins = ", or cut it into a few bins with the bins option" * (role == "state")
            raise InputError(
                f"{table.place(column)}: over {too_many:,} different {role}s look like a "
                f"continuous measurement, a time or an id, and the limit is {most:,}. "
                f"Name another column with the {role} option{bins}."
            )


def screen_periods(table: Table) -> None:
    cells = table.cells["period"]
    if not _has_over(cells, limits.MOST_DATES):
        return
    texts = trimmed(cells.head(_TRIED_PERIODS).cast(pl.String)).drop_nulls()
    numbers = texts.str.replace(",", ".").cast(pl.Float64, strict=False)
    if len(texts) and not any(map(names_period, texts)) and not (numbers % 1 == 0).any():
        raise InputError(
            f"{table.place('period')}: values such as {quoted(texts[0])} are not whole numbers "
            "or dates. Name another column with the period option, or if they are times, give the "
            "length of one period with the step option."
        )


def _has_over(cells: pl.Series, most: int) -> bool:
    """Whether the first rows alone have more than `most` different values."""
    return len(cells) > most and cells.head(2 * most).n_unique() > most
