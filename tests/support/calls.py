"""The example log of calls."""

import polars as pl

from support.paths import EXAMPLES

LOG = pl.read_csv(EXAMPLES / "simulated_calls.csv", infer_schema=False)

WORTH = {"engaged": 1, "wavering": 0.5, "lapsed": 0}
