"""Ids that a spreadsheet or an export has altered."""

import polars as pl

from restive._data.formats.table import Column, Table
from restive._runtime.wording import counted, quoted


def read_ids(table: Table) -> Column:
    """The unit column, in which no id is blank or has lost digits."""
    units = table.column("unit")
    table.refuse(units.codes < 0, "the unit is blank. Fill it in on every row, or remove the row.")
    # A spreadsheet shortens numbers from 12 digits on. R writes 100000 as 1e+05, which loses none.
    for at in units.texts.str.contains(r"^\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)$").arg_true().head(1):
        raise table.error(
            units.first_row(at),
            f"unit {quoted(units.texts[at])} is a long number that has lost digits, so units may "
            "have been merged. Export the ids again as text.",
        )
    return units


def loose(ids: pl.Series) -> pl.Series:
    """Ids without what tends to change between files: case, leading zeros, .0 and curly quotes."""
    plain = ids.str.to_lowercase().str.replace_all("\u2019", "'", literal=True)
    return plain.str.replace(r"[.,]0+$", "").str.strip_chars_start("0")


def refuse_near_misses(table: Table, listing: Column, logged: pl.Series, name: str) -> None:
    """A spreadsheet that turns 007 into 7 in the table `name` would make a stranger of a unit."""
    listed = listing.texts
    unlisted = logged.filter(~logged.is_in(listed.implode()))
    is_near = ~listed.is_in(logged.implode()) & loose(listed).is_in(loose(unlisted).implode())
    for at in is_near.arg_true().head(1):
        other = unlisted.filter(loose(unlisted) == loose(listed[at : at + 1])[0])[0]
        raise table.error(
            listing.first_row(at),
            f"unit {quoted(listed[at])} is not in the log, and the log's {quoted(other)} is not in "
            f"the {name}. Ids are text, so write them alike in both.",
        )


def look_alike_notes(ids: pl.Series) -> list[str]:
    keys = loose(ids)
    if not (surplus := len(keys) - keys.n_unique()):
        return []
    one, other = ids.filter(keys == keys.filter(keys.is_duplicated())[0]).head(2)
    more = f" ({counted(surplus, 'such pair')} in all)" * (surplus > 1)
    return [
        f"Ids are text, so {quoted(one)} and {quoted(other)} are two units{more}. "
        "If they are one, write them alike."
    ]
