"""The fitted mixed model: each type's posterior mean, and draws from the posterior."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from restive._core.quasi_random import golden_sample
from restive._fitted.mixed.additive import GROUP, STATE, Feature, Term, cells_of, summed
from restive._fitted.mixed.effects import Effects
from restive._fitted.mixed.imputation import imputed
from restive._fitted.mixed.inference import Cohort, infer, joined
from restive._fitted.mixed.population import Population
from restive._kernels.mixed.points import OFFSETS, PATTERNS, RESPONSE, TRAITS
from restive._kernels.mixed.units import Evidence
from restive._runtime.arrays import Bools, Floats, Ints, normalised
from restive._runtime.pieces import in_pieces

# A draw keeps this much of the estimate, so that a possible move never rounds to an impossible one.
_KEPT = 1e-4
_TINY = 1e-300
_DRAWN_UNITS, _DRAWN_IN_A_GROUP = 1000, 50
# Pieces of this size keep temporaries in the cache.
_PIECE_NUMBERS = 50_000
# A feature is worth naming if its part of the log odds has this standard deviation.
_NOTABLE, _SAMPLED = 0.08, 5000
_MOST_COMPARED = 50_000


@dataclass(frozen=True, eq=False)
class MixedModel:
    """The population and its n members: a newcomer for each of the G groups, and then units.

    The first G types are the means of their groups' members, and any others those of their own.

    Attributes:
        root: [P,X]. The error of the population's vector is standard normal numbers times this.
        drift_root: [K,K], likewise for the offsets of the planned period.
        base_weights: [G,S,A], the steps behind the population's base.
        evidence, covariates: As in a `Cohort`.
        bins: [F,n], of the `features` in the planned period.
        state_bins: [S], each state's bin.
        types: [n], the type other than its group's that each member belongs to, or -1.
        presence: [n,S], its weight in a type's rows: the periods that it spent in each state.
        chance_of_one_response: That the traits have no part in the responses.
        other_ids, other_bins: Units that the fit was told of but the log lacks, and their bins
            of the user's features.
        is_known: [A,S], the rows that are given, and so alike in every unit and draw.
    """

    population: Population
    root: Floats
    drift_root: Floats
    base_weights: Floats
    evidence: Evidence
    covariates: Floats
    features: tuple[Feature, ...]
    terms: tuple[Term, ...]
    drifting_terms: tuple[Term, ...]
    bins: Ints
    state_bins: Ints
    types: Ints
    presence: Floats
    effects: Effects
    chance_of_one_response: float = 0.0
    other_ids: tuple[str, ...] = ()
    other_bins: Ints = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    is_known: Bools | None = None

    @property
    def own_features(self) -> tuple[Feature, ...]:
        """Those that the user gave."""
        return self.features[GROUP + 1 :]

    @property
    def n_groups(self) -> int:
        return len(self.base_weights)

    @property
    def n_types(self) -> int:
        return max(self.n_groups, int(self.types.max()) + 1)

    @property
    def groups(self) -> Ints:
        """[n], each member's latest."""
        return self.evidence.groups[self.evidence.spell_edges[1:] - 1]

    def feature_parts(self, members: Ints | None = None) -> Floats:
        """[F,n,K], what each feature adds to each member's channels, against the average unit.

        An interaction is shared equally, and a kind counts by its mean table.
        """
        population, units = self.population, np.arange(self.n_groups, len(self.types))
        usual = self.bins[:, units[golden_sample(len(units), _SAMPLED)]]
        bins, count = usual if members is None else self.bins[:, members], len(population.channels)
        tables = population.coefficients[: population.n_kinds].mean(axis=1)[..., :OFFSETS]
        kinds = population.by_channel(tables) / population.channels.sum(axis=(1, 2))
        mixes = np.vstack([np.eye(count), (kinds - kinds.mean(axis=0)) / population.n_kinds])
        parts = np.zeros((len(self.features), bins.shape[1], count))
        for term in (*self.terms, *self.drifting_terms):
            if STATE in term.features:  # it averages to nothing over the states
                continue
            own, mean = (
                term.values[cells_of(self.features, term.features, b)] for b in (bins, usual)
            )
            for at in term.features:
                parts[at] += np.outer(own - mean.mean(), mixes[term.channel]) / len(term.features)
        return parts

    def leading_features(self, *, responses: bool) -> list[str]:
        """The user's features that clearly move the responses, or the rest; strongest first."""
        if len(self.types) == self.n_groups:
            return []
        channels = slice(RESPONSE, None) if responses else slice(RESPONSE)
        sizes = np.sqrt((self.feature_parts()[..., channels] ** 2).mean(axis=1).sum(axis=-1))
        leading = [at for at in np.argsort(-sizes) if at > GROUP and sizes[at] > _NOTABLE]
        return [self.features[at].name for at in leading]

    def member_rows(self, members: Ints | None = None) -> tuple[Floats, Floats]:
        """The posterior means [n,S,A,M] now, and the share of a step's variance left in doubt."""
        rows, steps = (self if members is None else self.of_members(members))._infer()
        means = rows[..., :-1]
        squares = np.einsum("...m,...m->...", means, means)
        by_traits = (rows[..., -1] - squares).clip(0) / np.maximum(1 - squares, 1e-9)
        idle, own, link = self.population.dirichlet
        by_scatter = np.empty(steps.shape)
        by_scatter[..., :1] = idle / (1 + idle * (steps[..., :1] + 1))
        acting = own + link**2 * by_scatter[..., :1]
        by_scatter[..., 1:] = acting / (1 + steps[..., 1:] * acting)
        return means, by_traits + (1 - by_traits) * by_scatter

    def type_rows(self, rows: Floats) -> Floats:
        """[K,S,A,M], from the members' `rows`."""
        own = self.types[self.types >= 0] - self.n_groups
        by_group = _weighted_means(rows, self.presence, self.groups, self.n_groups)
        if np.array_equal(own, np.arange(len(own))):
            return np.concatenate([by_group, rows[self.types >= 0]])
        some = self.types >= 0
        by_type = _weighted_means(rows[some], self.presence[some], own, own.max() + 1)
        return np.concatenate([by_group, by_type])

    def type_weights(self, doubts: Floats) -> Floats:
        """[K-G,A,S], of Dirichlets as wide as the types' posteriors, from the members' `doubts`."""
        some = self.types >= 0
        own = self.types[some] - self.n_groups
        spreads = doubts[some] + 1 / (self.base_weights[self.groups[some]] + 1)
        if len(own) > own.max() + 1:
            # A mean of members errs by the sum of their own errors, and by their group's in full.
            shares = self.presence[some, :, None]
            totals, squares = np.zeros((2, own.max() + 1, *doubts.shape[1:]))
            np.add.at(totals, own, shares)
            np.add.at(squares, own, shares**2 * doubts[some])
            spreads = squares / totals**2
            spreads[own] += 1 / (self.base_weights[self.groups[some]] + 1)
        return np.asarray(1 / spreads.clip(1e-12, 0.99) - 1).swapaxes(1, 2)

    def transitions(self, rows: Floats, like: Floats) -> Floats:
        """[K,A,S,S], which are `like` but for the moves that `rows` [K,S,A,M] has.

        Where an action's row is that of idling in `like`, it was given no effect, and keeps none.
        """
        whole = np.empty(like.shape)

        def fill(some: slice) -> None:
            whole[some] = self._transitions(rows[some], like[some])

        size = like[0].size
        in_pieces(fill, len(like), length=_PIECE_NUMBERS // size + 1, work_each=10 * size)
        return whole

    def _transitions(self, rows: Floats, like: Floats) -> Floats:
        population, moves = self.population, rows.swapaxes(1, 2)
        if moves.shape != like.shape or not population.follows_paths:
            given = population.by_cell(like).swapaxes(1, 2)
            factors = moves * given.sum(axis=-1, keepdims=True) / np.maximum(given, _TINY)
            factors = np.pad(factors, [*[(0, 0)] * 3, (0, 1)], constant_values=1)
            moves = like * np.take_along_axis(factors, population.cells[None, None], -1)
        moves = normalised(np.maximum(moves, _TINY) * (like > 0))
        is_idle = np.einsum("...t->...", np.abs(like - like[:, :1]))[..., None] == 0
        if self.is_known is not None:
            moves[:, self.is_known] = like[:, self.is_known]
            is_idle[:, self.is_known] = False
        return np.where(is_idle, moves[:, :1], moves)

    def drawn_around(self, transitions: Floats, rng: np.random.Generator) -> Floats:
        """A draw of the first types, moved so that its mean is `transitions` [K,A,S,S]."""
        types, given = len(transitions), self.population.by_cell(transitions)
        source = self._sample if types == self.n_groups else self
        rows = source._drawn_rows(rng, len(source.types) / len(self.types))
        change = source.type_rows(rows)[:types] / source._mean_rows[:types]
        drawn = self.transitions(normalised(given * (change + _KEPT) + _TINY), transitions)
        # A policy seeks out the noise that looks like an effect, and draws around it would agree.
        is_inert = rng.random(len(self.effects.steps)) < self.effects.chances_of_none
        drawn[:, 1:][:, is_inert] = drawn[:, :1]
        return drawn

    @cached_property
    def _sample(self) -> "MixedModel":
        """Enough members to show how the groups' rows move in a draw."""
        groups, units = self.n_groups, len(self.types) - self.n_groups
        most = max(_DRAWN_UNITS, _DRAWN_IN_A_GROUP * groups)
        if units <= most:
            return self
        some = self.of_members(np.append(np.arange(groups), groups + golden_sample(units, most)))
        return replace(some, types=np.full(len(some.types), -1))

    @cached_property
    def _mean_rows(self) -> Floats:
        return self.type_rows(self._infer()[0][..., :-1])

    def _drawn_rows(self, rng: np.random.Generator, share: float) -> Floats:
        """From the top down: the population, the features' terms, the traits, and the rows.

        If the members are a `share` of all, their own errors are scaled to the mean of all.
        """
        vector = self.population.vector + rng.standard_normal(len(self.root)) @ self.root
        if rng.random() < self.chance_of_one_response:
            coefficients = self.population.split(vector)["coefficients"]
            coefficients[self.population.n_kinds :, ..., RESPONSE] = 0
        population = _with_drawn_base(self.population.with_vector(vector), self.base_weights, rng)
        drawn = replace(
            self,
            population=population,
            terms=tuple(term.drawn(rng) for term in self.terms),
            drifting_terms=tuple(term.drawn(rng) for term in self.drifting_terms),
        )
        shift = rng.standard_normal(len(self.drift_root)) @ self.drift_root
        if not population.varies:
            return drawn._infer(shift)[0][..., :-1]
        # Turning the points at random makes the traits' draws continuous.
        axes = np.linalg.qr(rng.standard_normal((TRAITS, TRAITS)))[0]
        picks = rng.random(len(self.types))
        rows, steps = drawn._infer(shift, picks=picks, points=population.turned(axes))
        rows = scattered(rows[..., :-1], steps, population, rng)
        if share == 1:
            return rows
        means = drawn._infer(shift)[0][..., :-1]
        return np.asarray(means + share**0.5 * (rows - means))

    def _infer(self, shift: Floats | float = 0.0, **options: Any) -> tuple[Floats, Floats]:
        """The kernel's rows for each member's latest spell, and that spell's steps [n,S,A]."""
        population, evidence = self.population, self.evidence
        additions = summed(self.features, self.terms, self.bins, population.slopes.shape[1])
        targets = population.by_action(self._drifts() + shift)
        targets = targets.repeat(np.diff(evidence.spell_edges), axis=0)
        cohort = Cohort(evidence, self.covariates, additions)
        rows, counts = infer(population, cohort, targets=targets, **options).rows, evidence.counts
        if len(rows) > len(self.types):
            rows, counts = (each[evidence.spell_edges[1:] - 1] for each in (rows, counts))
        return rows, np.einsum("...m->...", counts)

    def _drifts(self) -> Floats:
        """[n,S or 1,K], in the planned period."""
        by_state = [term for term in self.drifting_terms if STATE in term.features]
        rest = [term for term in self.drifting_terms if STATE not in term.features]
        channels = len(self.population.channels)
        drifts = summed(self.features, rest, self.bins, channels)[:, None]
        if not by_state:
            return drifts
        bins, parts = self.bins.copy(), []
        for bins[STATE] in self.state_bins:
            parts.append(summed(self.features, by_state, bins, channels))
        return np.asarray(drifts + np.stack(parts, axis=1))

    def of_members(self, members: Ints) -> "MixedModel":
        evidence, covariates, _ = Cohort(self.evidence, self.covariates, self.presence).take(
            members
        )
        return replace(
            self,
            evidence=evidence,
            covariates=covariates,
            bins=self.bins[:, members],
            types=self.types[members],
            presence=self.presence[members],
        )

    def without_units(self) -> "MixedModel":
        """Where units are all like their groups' newcomers, those say everything."""
        return self.of_members(np.arange(self.n_groups))

    def with_members(self, sources: Ints, bins: Ints) -> "MixedModel":
        """With more members, each a type: copies of `sources`, with the user's features' `bins`."""
        copies = self.of_members(sources)
        copies.bins[GROUP + 1 :] = bins
        covariates = self._likely_covariates(copies) if self.own_features else copies.covariates
        return replace(
            self,
            evidence=joined(self.evidence, copies.evidence),
            covariates=np.vstack([self.covariates, covariates]),
            bins=np.hstack([self.bins, copies.bins]),
            types=np.append(self.types, self.n_types + np.arange(len(sources))),
            presence=np.vstack([self.presence, 0 * copies.presence]),
        )

    def _likely_covariates(self, new: "MixedModel") -> Floats:
        """[n,V] for the members of `new`, from the log's units with their group and features."""
        units = self.n_groups + np.flatnonzero(self.presence[self.n_groups :].any(axis=1))
        units = units[golden_sample(len(units), _MOST_COMPARED)]
        bins = np.hstack([self.bins[GROUP:, units], new.bins[GROUP:]])
        for row, feature in zip(bins, self.features[GROUP:], strict=True):
            if feature.levels is None:
                row[:] = feature.coarse[row]
        known, wanted = np.split(bins, [len(units)], axis=1)
        return np.column_stack([imputed(each, known, wanted) for each in self.covariates[units].T])


def _weighted_means(rows: Floats, weights: Floats, owners: Ints, count: int) -> Floats:
    weighted = (rows * weights[..., None, None]).reshape(len(rows), -1)
    if count == 1:
        sums = weighted.sum(axis=0)
    else:
        order = np.argsort(owners, kind="stable")
        sums = np.add.reduceat(weighted[order], owners[order].searchsorted(np.arange(count)))
    return normalised(sums.reshape(count, *rows.shape[1:]))


def scattered(
    rows: Floats, steps: Floats, population: Population, rng: np.random.Generator
) -> Floats:
    """Dirichlet draws around `rows` [n,S,A,M], the means given the traits and `steps` [n,S,A]."""
    idle, own, link = population.dirichlet + 1e-9
    loose = 1 / (1 + steps[..., 1:] * own)
    idle_weights = 1 / idle + steps[..., 0] + link**2 * (steps[..., 1:] * loose).sum(axis=-1)
    drawn = np.empty(rows.shape)
    drawn[:, :, 0] = _dirichlet(rows[:, :, 0], idle_weights, rng)
    follows = link * loose[..., None]
    departures = (drawn[:, :, :1] / rows[:, :, :1] - 1) * follows
    # Normalising would pull the mean toward idling, by this much to the second order.
    pull = follows**2 / (idle_weights[..., None, None] + 1) * rows[:, :, 1:] / rows[:, :, :1]
    centres = normalised(rows[:, :, 1:] * (1 + departures) * (1 + pull.clip(max=1)))
    drawn[:, :, 1:] = _dirichlet(centres, 1 / own - 1 + steps[..., 1:], rng)
    return drawn


def _dirichlet(rows: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    shapes = np.maximum(weights, _KEPT)[..., None] * rows
    return normalised(rng.standard_gamma(shapes) + _KEPT * shapes)


def _with_drawn_base(
    population: Population, weights: Floats, rng: np.random.Generator
) -> Population:
    """Each group's row is Dirichlet, less the part along the patterns: the table has that."""
    base = population.base
    drawn = _dirichlet(base, weights, rng)
    means = np.einsum("gsam,samp->gsap", base, population.patterns)
    pooled = np.einsum("gsa,gsam->sam", weights, base)
    by_state = np.einsum("sam,samp,samq->sapq", pooled, population.patterns, population.patterns)
    by_state -= np.einsum("gsa,gsap,gsaq->sapq", weights, means, means)
    errors = np.einsum("gsa,gsam->sam", weights, drawn) - pooled
    shape = population.coefficients.shape[1:]
    gram, scores = np.zeros((*shape, PATTERNS)) + np.eye(PATTERNS), np.zeros(shape)
    np.add.at(gram, population.bands, by_state)
    np.add.at(scores, population.bands, np.einsum("sam,samp->sap", errors, population.patterns))
    coefficients = population.coefficients.copy()
    coefficients[: population.n_kinds] -= np.linalg.solve(gram, scores[..., None])[..., 0]
    return replace(population, base=drawn, coefficients=coefficients)
