"""Who is left out: now, in the past, and if the programme goes on like this."""

from typing import NamedTuple

import polars as pl

from restive._runtime.arrays import Bools


class Coverage(NamedTuple):
    causes_on: dict[str, int]
    """How many units are on the list for each cause, the commonest first."""
    causes_off: dict[str, int]
    """Likewise for those off it."""
    groups: pl.DataFrame
    """group, units, listed, and the shares now, never_acted and unreached; least served first."""
    waiting: pl.DataFrame
    """The eligible units off the list that have waited, the longest first."""
    never_acted: int | None
    """The units with no action in the log, if there was a log."""
    unreached: int | None
    """The eligible units with no action in a simulated run, if there was one."""
    eligible: int


def coverage(ranked: pl.DataFrame, reached: Bools | None) -> Coverage:
    missed = None if reached is None else pl.Series(~reached[ranked["arm"].to_numpy()])
    is_eligible = pl.col("cause") != "ineligible"
    ranked = ranked.with_columns(unreached=pl.when(is_eligible).then(pl.lit(missed, pl.Boolean)))
    eligible = ranked.filter(is_eligible)
    off = ranked.filter(~pl.col("chosen"))
    groups = pl.DataFrame()
    if "group" in ranked.columns:
        groups = (
            ranked.group_by("group")
            .agg(
                pl.col("never_acted", "unreached").mean(),
                units=pl.len(),
                listed=pl.col("chosen").sum(),
                now=pl.col("chosen").mean(),
            )
            .sort("now", "units", "group", descending=[False, True, False])
        )
    waiting = off.filter(pl.col("waited") > 0, is_eligible)
    return Coverage(
        _causes(ranked.filter("chosen")),
        _causes(off),
        groups,
        waiting.sort("waited", descending=True, maintain_order=True),
        _count(ranked["never_acted"]),
        _count(eligible["unreached"]) if len(eligible) else None,
        len(eligible),
    )


def _causes(units: pl.DataFrame) -> dict[str, int]:
    counts = units.group_by("cause", maintain_order=True).len()
    return dict(counts.sort("len", descending=True, maintain_order=True).iter_rows())


def _count(flags: pl.Series) -> int | None:
    return None if flags.has_nulls() else int(flags.sum())
