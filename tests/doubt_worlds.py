"""Whether a fit's intervals hold the truth, in programmes whose units are known."""

import polars as pl


def with_untried_action(log):
    """Action 2 is taken only in the last period, so nothing is seen to follow it."""
    return log.with_columns(action=pl.when(period=19).then(2).otherwise("action"))
