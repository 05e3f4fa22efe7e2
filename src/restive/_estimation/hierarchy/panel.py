"""A log's rows as the evidence on each unit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restive._core.quasi_random import golden_shares
from restive._data.formats.table import Codes
from restive._data.log import Log
from restive._fitted.mixed.inference import runs_of
from restive._fitted.mixed.population import Population
from restive._kernels.mixed.counting import count_cells
from restive._kernels.mixed.points import OFFSETS
from restive._kernels.mixed.units import Evidence
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.threads import map_ranges


@dataclass(frozen=True, eq=False)
class Panel:
    """Rows sorted by unit and period, as in a `Log`.

    Attributes:
        edges: [N+1], where each unit's rows begin.
        is_step: [rows], whether a single step that can be used begins there.
        is_open: [rows], whether the unit could be acted on. None if all could.
        stretches: [P,2], the first and last row of each path.
        rows: The place of each row in the whole log. None if this is it.
    """

    edges: Ints
    period: Ints
    state: Codes
    action: Codes
    group: Codes
    is_step: Bools
    is_open: Bools | None
    stretches: Ints
    rows: Ints | None = None

    @property
    def n_units(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def unit(self) -> Ints:
        return np.arange(self.n_units).repeat(np.diff(self.edges))

    @property
    def log_rows(self) -> Ints:
        return np.arange(len(self.period)) if self.rows is None else self.rows

    @cached_property
    def path_units(self) -> Ints:
        return self.edges.searchsorted(self.stretches[:, 0], "right") - 1

    def first_states(self) -> Codes:
        """[N], the first that was seen of each unit, or -1 if none was."""
        states = self.state[self.edges[:-1]]
        if (states < 0).any():
            seen = np.flatnonzero(self.state >= 0)
            units, firsts = np.unique(self.unit[seen], return_index=True)
            states[units] = self.state[seen[firsts]]
        return states

    def sample(self, share: float) -> Ints:
        """About that share of the units, and all of any smaller sample's."""
        return np.flatnonzero(golden_shares(np.arange(self.n_units)) <= share)

    def take(self, units: Ints) -> "Panel":
        if len(units) == self.n_units:
            return self
        edges, rows = runs_of(self.edges, units)
        kept = np.isin(self.path_units, units)
        return Panel(
            edges,
            self.period[rows],
            self.state[rows],
            self.action[rows],
            self.group[rows],
            self.is_step[rows],
            None if self.is_open is None else self.is_open[rows],
            rows.searchsorted(self.stretches[kept]),
            rows if self.rows is None else self.rows[rows],
        )

    def before(self, cuts: Ints, *, splits_paths: bool) -> "Panel":
        """With only what was seen up to each unit's row `cuts` [N]."""
        is_step = self.is_step & (np.arange(len(self.unit)) < cuts[self.unit])
        first, last = self.stretches.T
        ends = np.minimum(last, cuts[self.path_units])
        kept = ends > first if splits_paths else ends == last
        return replace(self, is_step=is_step, stretches=np.column_stack([first, ends])[kept])

    @cached_property
    def spells(self) -> tuple[Ints, Ints, Ints]:
        """The edges [N+1] of the units' spells, their groups, and the first row of each.

        A unit's spell in its latest group is its last.
        """
        starts = self.edges[:-1]
        if self.group.any():
            changes = np.append(True, self.group[1:] != self.group[:-1])
            changes[starts] = True
            starts = np.flatnonzero(changes)
        edges = np.append(starts.searchsorted(self.edges[:-1]), len(starts))
        return edges, self.group[starts].astype(np.int64), np.append(starts, len(self.group))

    def spell_of(self, rows: Ints) -> Ints:
        return self.spells[2].searchsorted(rows, "right") - 1

    def evidence(self, population: Population, drifts: Floats | None = None) -> Evidence:
        """`drifts` [rows,K] are the offsets from what varies over time."""
        edges, groups, starts = self.spells
        _, states, actions, cells = population.base.shape
        counts = np.zeros((len(groups), states, actions, cells), np.float32)
        sums = np.zeros((*counts.shape[:-1], 0 if drifts is None else drifts.shape[1]), np.float32)
        rows = (starts, self.is_step, self.state, self.action, population.cells)
        given = np.empty((0, 0), np.float32) if drifts is None else drifts.astype(np.float32, "C")
        map_ranges(
            lambda start, stop: count_cells(*rows, given, counts, sums, start, stop),
            len(groups),
            work_each=3 * len(self.state) / len(groups),
        )
        spans, legs = self._legs()
        block_drifts = np.zeros((1, states, actions, OFFSETS), np.float32)
        path_drifts = np.zeros((1, actions, OFFSETS), np.float32)
        if drifts is not None:
            means = sums / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
            by_action = population.channels.astype(np.float32).swapaxes(0, 1)
            block_drifts = np.ascontiguousarray((means.swapaxes(1, 2) @ by_action).swapaxes(1, 2))
            if len(spans):
                path_drifts = population.by_action(drifts[self.stretches[:, 0]]).astype("f")
        path_edges = self.stretches[:, 0].searchsorted(starts)
        return Evidence(edges, groups, counts, block_drifts, path_edges, spans, legs, path_drifts)

    def _legs(self) -> tuple[Ints, Ints]:
        """A leg for each period of each path. A period without a row is idle and unseen."""
        first, last = self.stretches.T
        edges = np.append(0, (self.period[last] - self.period[first] + 1).cumsum())
        legs = np.tile([0, -1], (edges[-1], 1))
        sizes = last - first + 1
        rows = np.arange(sizes.sum()) + (first - sizes.cumsum() + sizes).repeat(sizes)
        places = self.period[rows] + (edges[:-1] - self.period[first]).repeat(sizes)
        leads_on = rows < last.repeat(sizes)
        legs[places, 1] = self.state[rows]
        legs[places[leads_on] + 1, 0] = self.action[rows[leads_on]]
        return np.column_stack([edges[:-1], edges[1:]]), legs


def panel_of(log: Log, is_step: Bools, stretches: Ints) -> Panel:
    edges = log.unit.searchsorted(np.arange(len(log.ids) + 1, dtype=log.unit.dtype))
    is_open = None if log.eligible is None else (log.eligible != 0) | (log.action > 0)
    state, action = (np.require(each, np.int32, ("C", "W")) for each in (log.state, log.action))
    period = np.require(log.period, np.int64, ("C", "W"))
    return Panel(edges, period, state, action, log.group, is_step, is_open, stretches)
