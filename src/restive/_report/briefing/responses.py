"""The charts of who responds."""

from typing import NamedTuple

import polars as pl

from restive._display.charts import Bars, Series, extent, titled
from restive._fitted.charting import action_name
from restive._fitted.model import Model, why_certain
from restive._fitted.responders import Split, splits

# Effects are shown for this many actions, since that of one is often a small fraction.
PER_ACTIONS = 100
_MOST_BARS, _MOST_FEATURES = 8, 4


class Panel(NamedTuple):
    """A split that matters, with the rows that its chart shows."""

    split: Split
    rows: pl.DataFrame
    chart: Bars


class Responses(NamedTuple):
    """`others` are features that matter but have no panel. By those `alike`, no effect differs."""

    panels: list[Panel]
    others: list[str]
    alike: list[str]

    @property
    def groups_differ(self) -> bool:
        return any(panel.split.kind == "group" for panel in self.panels)


def responses(model: Model) -> Responses | None:
    """None if the model has no record of what its actions did to rewards."""
    mixed = model.mixed
    if mixed is None or why_certain(model) or not (mixed.effects.span and mixed.effects.strata):
        return None
    tried = splits(model.arms, mixed)
    differing = [split for split in tried if split.matters]
    features = [*dict.fromkeys(split.name for split in differing if split.kind == "feature")]
    others = features[_MOST_FEATURES:]
    kept = [split for split in differing if split.name not in others]
    shown = [_commonest(split.table) for split in kept]
    series = [Series("", *rows.select("^effect.*$").to_numpy().T) for rows in shown]
    panels = [
        Panel(split, rows, Bars(_title(model, split), "", [*rows["value"]], each, extent(series)))
        for split, rows, each in zip(kept, shown, series, strict=True)
    ]
    names = dict.fromkeys(split.name for split in tried if split.kind != "period")
    alike = [name for name in names if all(split.name != name for split in differing)]
    return Responses(panels, others, alike)


def _commonest(table: pl.DataFrame) -> pl.DataFrame:
    rows = table.filter(pl.col("steps").rank("ordinal", descending=True) <= _MOST_BARS)
    return rows.with_columns(pl.col("^effect.*$") * PER_ACTIONS)


def _title(model: Model, split: Split) -> str:
    arms = model.arms
    action = action_name(arms, arms.action_labels.index(split.action)) * (arms.n_actions > 2)
    return titled("Over time" if split.kind == "period" else f"By {split.name}", action)
