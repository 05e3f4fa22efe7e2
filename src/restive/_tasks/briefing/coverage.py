"""Who is left out: now, in the past, and if the programme goes on like this."""

from typing import NamedTuple

import polars as pl

from restive._kernels.arrays import Bools


class Coverage(NamedTuple):
    causes: dict[str, int]
    """How many units are off the list for each cause, the commonest first."""
    groups: pl.DataFrame
    """group, units, listed, and the shares now, never_acted and unreached; least served first."""
    waiting: pl.DataFrame
    """The eligible units off the list that have waited, the longest first."""
    never_acted: int | None
    """The units with no action in the log, if there was a log."""
    unreached: int | None
    """The units with no action in a simulated run, if there was one."""


def coverage(standing: pl.DataFrame, reached: Bools | None) -> Coverage:
    missed = None if reached is None else pl.Series(~reached[standing["arm"].to_numpy()])
    standing = standing.with_columns(unreached=pl.lit(missed, pl.Boolean))
    off = standing.filter(~pl.col("chosen"))
    causes = off.group_by("cause", maintain_order=True).len()
    groups = pl.DataFrame()
    if "group" in standing.columns:
        groups = (
            standing.group_by("group")
            .agg(
                pl.col("never_acted", "unreached").mean(),
                units=pl.len(),
                listed=pl.col("chosen").sum(),
                now=pl.col("chosen").mean(),
            )
            .sort("now", "units", "group", descending=[False, True, False])
        )
    waiting = off.filter(pl.col("waited") > 0, pl.col("cause") != "ineligible")
    return Coverage(
        dict(causes.sort("len", descending=True, maintain_order=True).iter_rows()),
        groups,
        waiting.sort("waited", descending=True, maintain_order=True),
        *(_count(standing[name]) for name in ("never_acted", "unreached")),
    )


def _count(flags: pl.Series) -> int | None:
    return None if flags.has_nulls() else int(flags.sum())
