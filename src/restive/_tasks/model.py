"""A model: arms, and what is known of the units that they stand for."""

from dataclasses import dataclass

import polars as pl

from restive._kernels.arrays import Floats, Ints
from restive._model.arms import Arms


@dataclass(frozen=True, eq=False)
class Units:
    """What is known of N units at the period to be planned. Unit i is arm i.

    Attributes:
        ids: [N] text, unique.
        last_state: [N], the state in which each was last seen, or -1 if it never was.
        periods_since_seen: [N], 0 for a unit seen in the planned period, or never seen.
        last_seen: [N] text, the period in which each was last seen, null if it never was.
        actions_since_seen: [M,3] rows of (unit, periods before the planned one, action), for
            every recorded action other than idle from the unit's last sighting on.
        period: The period to be planned, as text. None in a model that names no period.
        beliefs: [N,S] for hidden arms: each unit's chance of each state in the planned period.
            `last_state` then holds the last symbol.
    """

    ids: pl.Series
    last_state: Ints
    periods_since_seen: Ints
    last_seen: pl.Series
    actions_since_seen: Ints
    period: str | None
    beliefs: Floats | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """Arms with their units, as `fit` and `load` return them.

    Attributes:
        arms: The dynamics and rewards, with labels. Each group is one type.
        units: The units and where they stand. None if the model describes dynamics only.
        counts: [K,A,S,S], the one-period steps seen in the log. None if there was no log.
            For hidden states, the steps that are expected to have been made.
        notes: What the user should know about the fit, one sentence each.
        converged: Whether EM converged. None unless hidden states were fitted.
        log_likelihood: Of the log's symbols, given its actions. None likewise.
    """

    arms: Arms
    units: Units | None = None
    counts: Floats | None = None
    notes: tuple[str, ...] = ()
    converged: bool | None = None
    log_likelihood: float | None = None
