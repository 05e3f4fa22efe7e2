"""A log as sorted arrays, with one row for each unit and period."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from restive._data.columns.dates import Moments
from restive._data.columns.labels import Labels
from restive._data.columns.periods import Step
from restive._data.formats.table import Codes, Column, Table
from restive._data.settings import ReadSettings
from restive._display.charts import Bars, Series
from restive._display.displayed import Displayed, View
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.pieces import filled
from restive._runtime.wording import counted


@dataclass(frozen=True, eq=False, repr=False)
class Log(Displayed):
    """What `read_log` gives: a row for each unit and period, sorted by unit and then period.

    `to_polars` has the rows under their labels. In the arrays, a blank is -1, or NaN for a reward.

    Attributes:
        name: What messages call the log.
        unit: [rows], positions in `ids`.
        period: [rows], counted so that neighbouring periods differ by one.
        state, action, group: [rows], positions in the `names` of `states`, `actions` and `groups`.
        reward: [rows], or None without a reward column.
        eligible: [rows], 1 or 0. None if the log does not say.
        moments: The number or the day that each row's period was written as.
        step: The length of a period.
        ids: The units' ids, as text.
        states, actions: Each has its labels as `names`. Action 0 is idle.
        scale: [S], each state's place if states are ordered.
        groups: Likewise, or None if the log is pooled, and then every row's group is 0.
        group_columns: The headers of the columns that the groups come from.
        other: The kept columns under their headers, as a Polars frame with the same rows. It is
            empty if none was kept.
        unused: The headers of the columns that have no role and were not kept.
        foreign_numbers: Whether 1.234 in kept text may mean a thousand and more, as in a file
            with semicolons.
        notes: What was inferred or left out.
        has_symbols: Whether the states are taken as symbols of hidden ones, which a row may lack.
        possible: [S,S], the moves that can be made at all. None if any can.
    """

    name: str
    unit: Codes
    period: Ints
    state: Codes
    action: Codes
    group: Codes
    reward: Floats | None
    eligible: Codes | None
    moments: Moments
    step: Step
    ids: pl.Series
    states: Labels
    scale: Ints | None
    actions: Labels
    groups: Labels | None
    group_columns: tuple[str, ...]
    other: pl.DataFrame
    unused: tuple[str, ...]
    foreign_numbers: bool
    notes: tuple[str, ...]
    has_symbols: bool
    _settings: ReadSettings
    possible: Bools | None = None
    # The cells as read, since rewards can change their meaning. `replace` leaves them behind.
    _table: Table | None = field(default=None, init=False)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of groups, actions and states."""
        groups = len(self.groups.names) if self.groups else 1
        return groups, len(self.actions.names), len(self.states.names)

    def gaps(self) -> Ints:
        """[rows], the periods without a row between each row and its unit's previous one."""
        same_unit = self.unit[1:] == self.unit[:-1]
        return np.append(0, (np.diff(self.period) - 1) * same_unit)

    def cells(self) -> Ints:
        """Each row's flat position in an array of `shape`, where its state and action are known."""
        _, actions, states = self.shape

        def cells(rows: slice) -> Ints:
            moves = self.group[rows].astype(np.int64) * actions + self.action[rows]
            return np.asarray(moves * states + self.state[rows])

        return filled(cells, len(self.unit), np.int64)

    def _view(self) -> View:
        groups, actions, states = self.shape
        first, last = (self.moments.written(int(f(self.moments.values))) for f in (np.min, np.max))
        caption = (
            f"Log of {counted(len(self.ids), 'unit')} in {counted(len(self.unit), 'row')}, from "
            f"period {first} to {last}: {counted(states, 'state')}, {counted(actions, 'action')} "
            f"and {counted(groups, 'group')}"
        )
        return View(caption, self._frame, self._charts, self.notes)

    def _frame(self) -> pl.DataFrame:
        def labelled(labels: Labels, codes: Codes) -> pl.Series:
            return Column(pl.Series(labels.names), codes).cells()

        columns = {
            "unit": self.ids.gather(self.unit),
            "period": self.moments.as_series(),
            "state": labelled(self.states, self.state),
            "action": labelled(self.actions, self.action),
        }
        if self.groups:
            columns["group"] = labelled(self.groups, self.group)
        if self.reward is not None:
            columns["reward"] = pl.Series(self.reward, nan_to_null=True)
        if self.eligible is not None:
            columns["eligible"] = pl.Series(self.eligible).replace(-1, None).cast(pl.Boolean)
        for cells in self.other:
            columns[f"{cells.name} (kept)" if cells.name in columns else cells.name] = cells
        return pl.DataFrame(columns)

    def _charts(self) -> list[Bars]:
        counts = np.bincount(self.state[self.state >= 0], minlength=len(self.states.names))
        rows = Series("rows", counts.astype(np.float64))
        return [Bars("Rows in each state", "rows", self.states.names, rows, rows.extent)]
