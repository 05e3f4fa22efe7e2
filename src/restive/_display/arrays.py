"""Views of the results that are plain arrays: indices and runs."""

from typing import TYPE_CHECKING

import numpy as np

from restive._display.charts import Chart, Lines, Series, by_state
from restive._display.displayed import View
from restive._runtime.arrays import Bools, Floats
from restive._runtime.wording import counted

if TYPE_CHECKING:
    import polars as pl

_MOST_TYPES = 8


def indices_view(values: Floats, indexable: Bools) -> View:
    types, states = values.shape

    def table() -> "pl.DataFrame":
        import polars as pl

        # In a type that has an index, a blank is padding and not a state.
        kind, state = np.nonzero(~(np.isnan(values) & indexable[:, np.newaxis]))
        index = pl.Series(values[kind, state] + 0.0, nan_to_null=True)
        return pl.DataFrame(
            {"type": kind, "state": state, "index": index, "indexable": indexable[kind]}
        )

    def charts() -> list[Chart]:
        series = [Series(f"Type {kind}", row) for kind, row in enumerate(values[:_MOST_TYPES])]
        return by_state("", "Index", [*map(str, range(states))], series)

    caption = f"Indices of {counted(types, 'type')} with up to {counted(states, 'state')}"
    left_off = f"The first {_MOST_TYPES} of {types:,} types" if types > _MOST_TYPES else ""
    return View(caption, table, charts, left_off=left_off)


def runs_view(rewards: Floats, caption: str) -> View:
    def table() -> "pl.DataFrame":
        import polars as pl

        run, period = np.indices(rewards.shape).reshape(2, -1)
        return pl.DataFrame({"run": run, "period": period, "reward": rewards.ravel()})

    def charts() -> list[Chart]:
        series = Series("", rewards.mean(axis=0), *np.quantile(rewards, (0.05, 0.95), axis=0))
        periods = np.arange(rewards.shape[1], dtype=float)
        return [
            Lines("The mean, and the middle 90% of runs", "Reward", "Period", periods, [series])
        ]

    return View(caption, table, charts)
