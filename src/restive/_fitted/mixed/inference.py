"""Running the quadrature over units, and choosing some of them."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from restive._fitted.mixed.population import Population
from restive._kernels.mixed.points import OFFSETS, PATTERNS, TRAITS, Points, Space
from restive._kernels.mixed.units import Array, Evidence, Findings, Priors, infer_units
from restive._kernels.simd.lanes import lanes
from restive._runtime.arrays import Floats, Ints
from restive._runtime.threads import map_ranges


class Cohort(NamedTuple):
    """N units: their evidence, their own `covariates` [N,V], and what features add [N,K+C]."""

    evidence: Evidence
    covariates: Floats
    additions: Floats

    def offsets(self, population: Population) -> Floats:
        return self.covariates @ population.slopes + self.additions

    def take(self, units: Ints) -> "Cohort":
        evidence = self.evidence
        spell_edges, spells = runs_of(evidence.spell_edges, units)
        path_edges, paths = runs_of(evidence.path_edges, spells)
        taken = evidence._replace(
            spell_edges=spell_edges,
            groups=evidence.groups[spells],
            counts=evidence.counts[spells],
            drifts=_unless_shared(evidence.drifts, spells),
            path_edges=path_edges,
            spans=evidence.spans[paths],
            path_drifts=_unless_shared(evidence.path_drifts, paths),
        )
        return Cohort(taken, self.covariates[units], self.additions[units])


def runs_of(edges: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The edges of the `chosen` runs once put end to end, and where their entries come from."""
    sizes = edges[chosen + 1] - edges[chosen]
    packed = np.append(0, sizes.cumsum())
    return packed, np.arange(packed[-1]) + (edges[chosen] - packed[:-1]).repeat(sizes)


def _unless_shared(drifts: Array, chosen: Ints) -> Array:
    return drifts[chosen] if len(drifts) > 1 and len(chosen) else drifts[:1]


def infer(
    population: Population,
    cohort: Cohort,
    wanted: Collection[str] = (),
    *,
    targets: Array | None = None,
    picks: Floats | None = None,
    points: Points | None = None,
) -> Findings:
    """`wanted` may hold "scores" and "visits". Rows are found if there are `targets`."""
    points, evidence = points or population.points, cohort.evidence
    offsets, kinds = cohort.offsets(population), population.n_kinds
    units, (spells, states, actions, cells) = len(offsets), evidence.counts.shape
    priors = Priors(
        population.by_action(offsets),
        population.shares(offsets),
        np.empty(0) if picks is None else picks,
        np.ascontiguousarray(evidence.drifts[:0] if targets is None else targets, np.float32),
    )

    def zeros(is_wanted: bool, *shape: int) -> Floats:
        return np.zeros(shape if is_wanted else (0,) * len(shape))

    has_scores, has_visits = "scores" in wanted, "visits" in wanted
    found = Findings(
        log_likelihood=np.empty(units),
        moments=np.empty((units, kinds + TRAITS)),
        scores=zeros(has_scores, units, *population.coefficients.shape),
        scatter_scores=zeros(has_scores, units, 3),
        rows=zeros(targets is not None, spells, states, actions, cells + 1),
        visits=zeros(has_visits, spells, states, actions),
        path_scores=zeros(has_visits, len(evidence.spans), actions, OFFSETS),
        seen=zeros(has_scores, units, *population.emissions.shape),
    )
    lengths = evidence.spans[:, 1] - evidence.spans[:, 0]

    def run(start: int, stop: int) -> None:
        space = _new_space(points, int(lengths.max(initial=0)))
        infer_units(points, evidence, priors, found, space, start, stop)

    cells_each = states * cells * (actions + lengths.sum() / max(units, 1))
    map_ranges(run, units, work_each=20 * points.lifts.shape[-1] * cells_each)
    return found


def _new_space(points: Points, legs: int) -> Space:
    states, actions, cells, blocks = points.lifts.shape
    moves = (actions, states if legs else 0, cells)
    shapes = {
        "weights": (),
        "centres": (actions, cells),
        "links": (cells,),
        "slopes": (actions, cells),
        "scores": (int(points.bands.max()) + 1, actions, PATTERNS),
        "scatter_scores": (3,),
        "moves": moves,
        "expected": moves,
        "forward": (legs, states + 1),
        "backward": (2, states),
    }
    # One allocation, since aligning each would take longer than a small fit's arithmetic.
    sizes = [blocks * math.prod(shape) for shape in shapes.values()]
    whole, parts, start = lanes.empty(sum(sizes)), {}, 0
    for (name, shape), size in zip(shapes.items(), sizes, strict=True):
        parts[name] = whole[start : start + size].reshape(*shape, blocks)
        start += size
    return Space(
        tally=np.empty(2),
        tilts=np.empty((actions + 1, cells)),
        totals=np.empty(actions),
        fresh=np.empty(actions),
        target=np.empty((actions, OFFSETS)),
        **parts,
    )


def without_evidence(population: Population, groups: Ints) -> Evidence:
    """Units of these groups, of which nothing has been seen."""
    _, states, actions, cells = population.base.shape
    return Evidence(
        spell_edges=np.arange(len(groups) + 1),
        groups=groups,
        counts=np.zeros((len(groups), states, actions, cells), np.float32),
        drifts=np.zeros((1, states, actions, OFFSETS), np.float32),
        path_edges=np.zeros(len(groups) + 1, np.int64),
        spans=np.zeros((0, 2), np.int64),
        legs=np.zeros((0, 2), np.int64),
        path_drifts=np.zeros((1, actions, OFFSETS), np.float32),
    )


def joined(first: Evidence, second: Evidence) -> Evidence:
    """The units of both. Where both have paths, they must share their legs."""

    def drifts(name: str, owners: str) -> Array:
        parts = [(getattr(each, name), len(getattr(each, owners))) for each in (first, second)]
        if not any(part.any() for part, _ in parts):
            return np.asarray(parts[0][0][:1])
        return np.concatenate([np.broadcast_to(p[:n], (n, *p.shape[1:])) for p, n in parts])

    return Evidence(
        spell_edges=np.append(first.spell_edges[:-1], second.spell_edges + len(first.groups)),
        groups=np.append(first.groups, second.groups),
        counts=np.concatenate([first.counts, second.counts]),
        drifts=drifts("drifts", "groups"),
        path_edges=np.append(first.path_edges[:-1], second.path_edges + len(first.spans)),
        spans=np.concatenate([first.spans, second.spans]),
        legs=first.legs if len(first.legs) else second.legs,
        path_drifts=drifts("path_drifts", "spans")
        if len(first.spans) + len(second.spans)
        else first.path_drifts,
    )


def by_unit(by_spell: Floats, spell_edges: Ints) -> Floats:
    is_one_each = len(by_spell) == len(spell_edges) - 1
    return by_spell if is_one_each else np.add.reduceat(by_spell, spell_edges[:-1])
