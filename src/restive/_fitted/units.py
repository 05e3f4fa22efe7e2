"""The units that a model's arms stand for."""

from dataclasses import dataclass

import polars as pl

from restive._core.arms import Arms
from restive._runtime.arrays import Bools, Floats, Ints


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
        eligible: [N], whether each may be acted on. None if all may.
        waited: [N], the periods in a row without an action, before the planned one.
        acted_before: [N], whether that wait began with an action, and not with the first row.
        group, group_labels: [N] positions among the G labels. None where the types are the groups.
        has_left: [N], whether each has reached an end or stopped appearing. Those are never acted
            on, and plans do not list them. None if all are present.
    """

    ids: pl.Series
    last_state: Ints
    periods_since_seen: Ints
    last_seen: pl.Series
    actions_since_seen: Ints
    period: str | None
    beliefs: Floats | None = None
    eligible: Bools | None = None
    waited: Ints | None = None
    acted_before: Bools | None = None
    group: Ints | None = None
    group_labels: tuple[str, ...] | None = None
    has_left: Bools | None = None

    def groups_in(self, arms: Arms) -> Ints:
        """[N], the type that stands for each unit's group."""
        return arms.group_of if self.group is None else self.group
