"""The result of `compare`, and how it reads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from restive._core.problem import Spend
from restive._display.charts import Bars, Chart, Lines, Series, extent
from restive._display.displayed import Displayed, View
from restive._evaluation.intervals import LEVEL
from restive._runtime.arrays import Floats
from restive._runtime.wording import counted, one_line, printable

_GAIN = "Gain over doing nothing"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Policies set against each other, against idling and against the bound.

    Every estimate `x` in a table comes with `x_low` and `x_high`, its 95% interval.

    Attributes:
        table: A row for each policy, highest return first: policy, return, gain (over idling),
            behind (the best), gap (to the bound) and share (of the attainable gain).
        sweep: A row for each of `budgets`, or None: budget, policy, return, gain, extra (over the
            row above), per_unit (that, for each unit of budget added), share and bound.
        best: The label of the policy that earned most within the budget.
        bound: No policy's expected return over the horizon is higher.
        idle: The exact expected return of never acting.
        returns: For each label, its [runs] returns, as `simulate` gives them.
        budget, spend, discount, horizon, runs, seed: What was compared.
        notes: What the user should know about the figures, one sentence each.
        draws: How many draws of the model the runs were shared among. 0 if it was taken as true.
            With draws, `bound` and `idle` are means over them.
        methods: For each label, the built-in method that ran, or None for your own object.
    """

    table: pl.DataFrame
    sweep: pl.DataFrame | None
    best: str
    bound: float
    idle: float
    returns: Mapping[str, Floats]
    budget: int
    spend: Spend
    discount: float
    horizon: int
    runs: int
    seed: int
    notes: tuple[str, ...]
    draws: int = 0
    methods: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        """The setting and the yardsticks in one line."""
        return (
            f"{counted(self.runs, 'run')} of {counted(self.horizon, 'period')} at a budget of "
            f"{self.spend.replace('-', ' ')} {self.budget:,} and discount {self.discount}, with "
            f"{LEVEL:.0%} intervals. Idling earns {self.idle:,.7g}, and the bound is "
            f"{self.bound:,.7g}"
        )

    def as_text(self) -> str:
        """The tables, rounded and narrow enough for a terminal."""
        tables = [self.table]
        if self.sweep is not None:  # not `drop`, which needs threads that a forked child lacks
            tables.append(
                pl.DataFrame([c for c in self.sweep if c.name not in ("return", "bound")])
            )
        return "\n\n".join(map(_lined_up, tables))

    def _view(self) -> View:
        def charts() -> list[Chart]:
            budgets = budgets_chart(self)
            return [policies_chart(self), *([] if budgets is None else [budgets])]

        return View(f"{self.summary}.", self.table.clone, charts, self.notes)

    def __repr__(self) -> str:
        notes = (f"Note: {note}" for note in self.notes)
        return printable("\n".join((f"{self.summary}.", self.as_text(), *notes)))


def _readable(table: pl.DataFrame) -> pl.DataFrame:
    """The table as text, with each estimate and its interval in one column, as in 12.3 ±0.4."""
    shown: dict[str, pl.Series] = {}
    for column in table:
        name = column.name
        if f"{name}_high" in table.columns:
            shown[name] = _with_margins(column, table[f"{name}_high"] - column, name == "share")
        elif not name.endswith(("_low", "_high")):
            shown[name] = column.cast(pl.String)
    return pl.DataFrame(shown)


def _with_margins(values: pl.Series, margins: pl.Series, percent: bool) -> pl.Series:
    """Rounded to two digits of the widest margin, or to six of the values if that is coarser."""
    if percent:
        form = ".1%"
    else:
        largest = max(values.drop_nulls().abs(), default=0)
        step = max(max(margins.drop_nulls(), default=0), largest * 1e-4) or 1
        places = 1 - math.floor(math.log10(step))
        form = f",.{max(places, 0)}f" if -9 <= places <= 9 else ".5g"
    pairs = [
        None if value is None else (f"{value:z{form}}", f"{margin:z{form}}")
        for value, margin in zip(values, margins, strict=True)
    ]
    width = max((len(pair[0]) for pair in pairs if pair), default=0)
    return pl.Series([f"{pair[0]:>{width}} ±{pair[1]}" if pair else "" for pair in pairs])


def _lined_up(table: pl.DataFrame) -> str:
    columns = [[column.name, *map(one_line, column)] for column in _readable(table)]
    padded = [[cell.ljust(max(map(len, cells))) for cell in cells] for cells in columns]
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def policies_chart(comparison: Comparison) -> Bars:
    gains, bound = _gains(comparison.table), comparison.bound - comparison.idle
    least, most = extent([gains, Series("", np.array([bound]))])
    span = max(least, -most) if most else least, most  # a huge loss would flatten the gains
    return Bars("Policies", _GAIN, comparison.table["policy"].to_list(), gains, span, bound)


def budgets_chart(comparison: Comparison) -> Lines | None:
    if (sweep := comparison.sweep) is None:
        return None
    bound = Series("Upper bound", sweep["bound"].to_numpy() - comparison.idle)
    budgets = sweep["budget"].to_numpy().astype(float)
    return Lines("Budgets", _GAIN, "Budget", budgets, [_gains(sweep), bound])


def _gains(table: pl.DataFrame) -> Series:
    ends = (table[name].to_numpy() for name in ("gain", "gain_low", "gain_high"))
    return Series("Simulated", *ends)
