"""Real logs, forward in time, against boosted trees: python benchmarks/forecasts.py

Both are fitted on the earlier periods, and then predict each later sighting from the one before it
and the actions between. The trees get the same features, and summaries of each unit's past.
"""

from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from timing import row, table

import restive as rs

DATA = Path(__file__).parents[2] / "shared" / "data"
# Each log's features, and those of its units table.
LOGS = {
    "sales_calls": (["general", "specialist"], []),
    "heartsteps": (
        [],
        ["age", "gender", "household_size", "education", "conscientiousness", "self_efficacy"],
    ),
    "ontario_bridges": (
        ["year_built"],
        ["highway", "latitude", "longitude", "spans", "deck_length"],
    ),
}
SHARES = (0.5, 0.75)


def sightings(log: pl.DataFrame) -> pl.DataFrame:
    """Each sighting, with the unit's past up to it, and what followed until the next."""
    log = log.sort("unit", "period").with_columns(
        acted=pl.col("action").fill_null(0).cum_sum().shift(fill_value=0).over("unit")
    )
    state, so_far = pl.col("state"), pl.int_range(1, pl.len() + 1)
    stays = (state == state.shift()).fill_null(False).cum_sum()
    return log.drop_nulls("state").with_columns(
        after=state.shift(-1).over("unit"),
        until=pl.col("period").shift(-1).over("unit"),
        actions=pl.col("acted").diff().shift(-1).over("unit"),
        level=(state.cum_sum() / so_far).over("unit"),
        lately=state.ewm_mean(half_life=4).over("unit"),
        stays=(stays / so_far).over("unit"),
        rate=(pl.col("acted") / so_far).over("unit"),
    )


def by_trees(seen: pl.DataFrame, cut: int, later: pl.DataFrame, features: list[str]) -> np.ndarray:
    past = ["level", "lately", "stays", "rate"]
    now = seen.filter(pl.col("period") <= cut).group_by("unit").last().select("unit", *past)
    later = later.drop(past).join(now, "unit", "left", maintain_order="left")
    earlier = seen.filter(pl.col("until") <= cut)
    levels = {
        name: seen[name].unique().sort() for name in features if seen[name].dtype == pl.String
    }

    def design(steps: pl.DataFrame) -> np.ndarray:
        codes = (pl.col(n).cast(pl.Enum(v.drop_nulls())).to_physical() for n, v in levels.items())
        steps = steps.with_columns(*codes, gap=pl.col("until") - pl.col("period"))
        return steps.select(
            *features, *past, "state", "action", "actions", "gap", "period"
        ).to_numpy()

    held = (earlier["unit"].rank("dense") % 5 == 0).to_numpy()
    x, y = design(earlier), earlier["after"].to_numpy()
    train = lightgbm.Dataset(x[~held], y[~held], categorical_feature=[*map(features.index, levels)])
    settings = {"objective": "multiclass", "num_class": seen["state"].max() + 1, "verbose": -1}
    settings |= {"learning_rate": 0.05, "num_leaves": 8, "min_data_in_leaf": 50, "lambda_l2": 1}
    stopping = [lightgbm.early_stopping(20, verbose=False)]
    trees = lightgbm.train(
        settings, train, 400, [train.create_valid(x[held], y[held])], callbacks=stopping
    )
    return trees.predict(design(later))[np.arange(len(later)), later["after"].to_numpy()]


def by_restive(log: pl.DataFrame, cut: int, later: pl.DataFrame, features: list[str]) -> np.ndarray:
    states = log["state"].max() + 1
    earlier = log.filter(pl.col("period") <= cut)
    earlier = earlier.with_columns(pl.when(pl.col("period") < cut).then("action"))
    rewards = dict(enumerate(np.linspace(0, 1, states)))
    model = rs.fit(earlier, rewards=rewards, **({"features": features} if features else {}))
    moves = dict(zip(model.units.ids, model.arms.transitions[model.arms.type_of], strict=True))
    acted = set(log.filter(action=1).select("unit", "period").rows())
    chances = []
    for unit, period, until, state, after in later[
        "unit", "period", "until", "state", "after"
    ].rows():
        belief = np.eye(states)[state]
        for each in range(period, until):
            belief = belief @ moves[unit][int((unit, each) in acted)]
        chances.append(belief[after])
    return np.array(chances)


def report(name: str) -> None:
    own, others = LOGS[name]
    text = {"unit": pl.String, "highway": pl.String}
    log = pl.read_csv(DATA / name / "log.csv", schema_overrides=text)
    if others:
        units = pl.read_csv(DATA / name / "units.csv", schema_overrides=text)
        log = log.join(units, "unit", "left")
    seen = sightings(log)
    for share in SHARES:
        cut = int(log["period"].quantile(share))
        known = pl.col("unit").is_in(seen.filter(pl.col("period") <= cut)["unit"].implode())
        later = seen.filter(pl.col("period") >= cut, known).drop_nulls("after")
        ours = np.log(by_restive(log, cut, later, own + others))
        trees = np.log(by_trees(seen, cut, later, own + others))
        by_unit = np.bincount(later["unit"].rank("dense"), ours - trees - (ours - trees).mean())
        error = np.linalg.norm(by_unit) / len(later)
        figures = (f"{x:.3f}" for x in (ours.mean(), trees.mean(), error))
        row(f"`{name}`", f"{share:.0%}", f"{len(later):,}", *figures)


if __name__ == "__main__":
    table("Log", "Fitted on", "Predicted", "`fit`", "Boosted trees", "Error of the difference")
    for name in LOGS:
        report(name)
