"""What is known of each unit and each step: the user's features, the group, and time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restive._data.features import FeatureColumn
from restive._estimation.hierarchy.bases import MOST_BINS, Binned, BinnedPeriod, binned
from restive._estimation.hierarchy.panel import Panel
from restive._fitted.mixed.additive import (
    GROUP,
    MOMENTUM,
    PERIOD,
    SHOCK,
    SINCE_ACTION,
    SPACING,
    STATE,
    TENURE,
    TIMES,
    Feature,
)
from restive._kernels.mixed.counting import summarise_pasts
from restive._kernels.mixed.units import Array
from restive._runtime.arrays import Floats, Ints
from restive._runtime.threads import map_ranges

# In a unit's recent past, each state counts for this much of the next.
_KEEP = 0.85
# An action this many periods ago is as good as none.
_LONG_AGO = 13
_MOST_SHOCKS = 5000


@dataclass(frozen=True, eq=False)
class Covariates:
    """The `TIMES`, the state, the group, then the user's `columns`, binned on the `sample`."""

    whole: Panel
    sample: Panel
    columns: Sequence[FeatureColumn]
    group_labels: tuple[str, ...]
    worth: Floats
    planned: int

    @cached_property
    def _starts(self) -> Ints:
        """The rows of the sample in which a step or a path began, or else its first."""
        rows = np.append(np.flatnonzero(self.sample.is_step), self.sample.stretches[:, 0])
        return rows if len(rows) else np.zeros(1, np.int64)

    @cached_property
    def periods(self) -> Ints:
        return np.unique(self.sample.period[self._starts])[-_MOST_SHOCKS:]

    @cached_property
    def _spacing(self) -> float:
        """The usual time between sightings, which the next is taken to keep to."""
        gaps = np.diff(self.sample.period[self.sample.stretches])[:, 0]
        return float(np.median(np.append(gaps, np.ones(len(self._starts) - len(gaps)))))

    @cached_property
    def binned(self) -> list[Binned]:
        found = []
        for at, name in enumerate(TIMES):
            levels = tuple(map(str, self.periods)) if at == SHOCK else None
            found.append(
                binned(name, self._time(self.sample, at)[self._starts], levels, varies=True)
            )
        period = found[PERIOD]
        found[PERIOD] = BinnedPeriod(**vars(period), planned=self.planned - self.periods[0])
        found.append(
            binned("state", self.worth[self.sample.state[self._starts]], None, varies=True)
        )
        groups = self.whole.group[self.whole.edges[1:] - 1].astype(float)
        found.append(binned("group", groups, self.group_labels, varies=False))
        return found + [binned(c.name, c.values, c.levels, varies=c.varies) for c in self.columns]

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(each.feature for each in self.binned)

    @property
    def state_bins(self) -> Ints:
        return self.features[STATE].bins(self.worth)

    @property
    def lasting(self) -> list[int]:
        own = [at for at in range(GROUP + 1, len(self.features)) if not self.features[at].varies]
        return own + [GROUP] * (len(self.group_labels) > 1)

    @property
    def times(self) -> list[int]:
        """Those that add to the period. Shocks do only where periods have to share its bins."""
        is_staggered = np.ptp(self.sample.period[self.sample.edges[:-1]]) > 0
        adds = {TENURE: is_staggered, SHOCK: len(self.periods) > MOST_BINS}
        return [at for at in range(len(TIMES)) if adds.get(at, True)]

    @property
    def varying(self) -> list[int]:
        return [at for at in range(GROUP + 1, len(self.features)) if self.features[at].varies]

    def row_bins(self, panel: Panel, wanted: Collection[int]) -> Ints:
        """[F,rows], filled in for the `wanted` features."""
        bins: Array = np.zeros((len(self.features), len(panel.period)), np.int32)
        for at in wanted:
            if at < len(TIMES):
                bins[at] = self.features[at].bins(self._time(panel, at)[: len(panel.period)])
            elif at == STATE:
                bins[at] = self.state_bins[panel.state]
            elif self.features[at].varies:
                values = self.columns[at - GROUP - 1].values
                bins[at] = self.features[at].bins(_at(values, panel.rows))
            else:
                bins[at] = self.lasting_bins(panel, at).repeat(np.diff(panel.edges))
        return bins

    def bins_now(self, panel: Panel, times: Collection[int]) -> Ints:
        """[F,N] in the planned period, filled in for these `times` and all other features."""
        bins: Array = np.zeros((len(self.features), panel.n_units), np.int32)
        for at in times:
            bins[at] = self.features[at].bins(self._time(panel, at)[len(panel.period) :])
        for at in range(GROUP, len(bins)):
            bins[at] = self.lasting_bins(panel, at)
        return bins

    def lasting_bins(self, panel: Panel, at: int) -> Ints:
        """[N]. A feature that varies has its latest value."""
        last = panel.edges[1:] - 1
        if at == GROUP:
            return panel.group[last].astype(np.int64)
        column = self.columns[at - GROUP - 1]
        places = last if panel.rows is None else panel.rows[last]
        if not column.varies:
            places = self.whole.edges.searchsorted(places, "right") - 1
        return self.features[at].bins(column.values[places])

    def newcomer(self) -> Ints:
        """[F], the bins of a unit that enrols in the planned period, and is otherwise unknown."""
        values = np.full(len(self.features), np.nan)
        values[[TENURE, SINCE_ACTION, MOMENTUM, SPACING]] = 0, _LONG_AGO, 0, self._spacing
        return np.concatenate([f.bins(v[None]) for f, v in zip(self.features, values, strict=True)])

    def _time(self, panel: Panel, at: int) -> Floats:
        """[rows+N], on each row and then in each unit's planned period."""
        if at in (SINCE_ACTION, MOMENTUM):
            pasts = np.empty((2, len(panel.period) + panel.n_units))
            given = (panel.edges, panel.period, panel.state, panel.action, self.worth, _KEEP)
            map_ranges(
                lambda start, stop: summarise_pasts(*given, self.planned, pasts, start, stop),
                panel.n_units,
                work_each=5 * len(panel.period) / panel.n_units,
            )
            return np.asarray(pasts[1] if at == MOMENTUM else np.fmin(pasts[0], _LONG_AGO))
        if at == SPACING:
            spacings = np.append(np.ones(len(panel.period)), np.full(panel.n_units, self._spacing))
            spacings[panel.stretches[:, 0]] = np.diff(panel.period[panel.stretches])[:, 0]
            return spacings
        periods = np.append(panel.period, np.full(panel.n_units, self.planned))
        if at == SHOCK:
            places = self.periods.searchsorted(periods).clip(max=len(self.periods) - 1)
            return np.where(self.periods[places] == periods, places, np.nan)
        if at == PERIOD:
            return np.append(panel.period - self.periods[0], np.full(panel.n_units, np.nan))
        enrolled = panel.period[panel.edges[:-1]]
        return (periods - np.append(enrolled.repeat(np.diff(panel.edges)), enrolled)).astype(float)


def _at(values: Floats, places: Ints | None) -> Floats:
    return values if places is None else values[places]
