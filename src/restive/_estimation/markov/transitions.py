"""Transition probabilities from counts of steps, with thin rows shrunk toward the rest."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from restive._estimation.markov.known import Known
from restive._estimation.markov.shrinkage import Guess, fading, learn_blend, log_fit
from restive._runtime.arrays import Bools, Floats, Ints, normalised

# Groups are worked on in blocks of about this many cells.
_BLOCK_CELLS = 250_000
# Evidence, as a log of odds, that settles a question: about 20 to 1.
_CONVINCING = 3.0
# How many of a row's own steps a guess is worth if it is a rule, or a mere tendency.
_RULE, _TENDENCY = 256.0, 4.0
# The steps that a known row is said to rest on.
CERTAIN = 1e6


class ShrunkRows(NamedTuple):
    """Rows [K,A,S,S], the steps [K,A,S] seen or borrowed behind each, and dead ends [A,S]."""

    transitions: Floats
    weights: Floats
    closed: Bools


def estimate_around(known: Known, counts: Floats, scale: Ints | None) -> ShrunkRows:
    """Like `estimate_transitions`, for the rows that are not known."""
    shrunk = estimate_transitions(counts, scale)
    if not known.is_known.any():
        return shrunk
    transitions = known.imposed(shrunk.transitions)
    has_no_effect = (shrunk.transitions == shrunk.transitions[:, :1]).all(axis=-1) & ~known.is_known
    return ShrunkRows(
        np.where(has_no_effect[..., None], transitions[:, :1], transitions),
        np.where(known.is_known, np.maximum(shrunk.weights, CERTAIN), shrunk.weights),
        shrunk.closed & ~known.is_known,
    )


def estimate_transitions(counts: Floats, scale: Ints | None) -> ShrunkRows:
    """[K,A,S,S] probabilities from as many counts. `scale` [S] places ordered states on a line.

    An action moves units just as idling does if it was never taken, and in the dead ends that it
    is not known to open.
    """
    transitions, weights = np.empty(counts.shape), np.empty(counts.shape[:-1])
    pooled = counts.sum(axis=0)
    closed = np.zeros(pooled.shape[:2], dtype=bool)
    visits = pooled.sum(axis=(0, 1)) + pooled.sum(axis=(0, 2))
    anywhere = np.broadcast_to(visits / visits.sum(), pooled.shape[1:])
    moves = None if scale is None else _Moves(scale)
    idle = None
    for action, steps in enumerate(pooled):
        if idle is not None and not steps.any():
            transitions[:, action], weights[:, action] = transitions[:, 0], weights[:, 0]
            continue
        population = _fit_population(steps, anywhere, moves, idle)
        if len(counts) == 1:
            transitions[0, action], weights[0, action] = population.rows, population.weights
        else:
            idle_rows = None if idle is None else transitions[:, 0]
            out = transitions[:, action], weights[:, action]
            _fit_groups(counts[:, action], population, moves, idle_rows, out)
        if idle is not None and not population.has_rule:
            closed[action] = _dead_ends(pooled[0], steps)
            transitions[:, action, closed[action]] = transitions[:, 0, closed[action]]
        idle = idle or population
    # A borrowed trickle out of a dead end would make its units worth acting on a period later.
    sealed = closed.any(axis=0) & closed[1:][pooled[1:].any(axis=(1, 2))].all(axis=0)
    transitions[:, :, sealed] = np.eye(len(sealed))[sealed]
    return ShrunkRows(transitions, weights, closed)


def _dead_ends(idle: Floats, acting: Floats) -> Bools:
    """[S], the states that no unit left, though several would have at the other states' rate."""
    steps = idle.sum(axis=-1)
    exits = steps - idle.diagonal()
    expected_exits = steps * exits.sum() / np.maximum(steps.sum() - steps, 1)
    never_left = (exits == 0) & (acting.sum(axis=-1) == acting.diagonal())
    return np.asarray(never_left & (expected_exits > _CONVINCING))


class _Moves:
    """Steps between ordered states, seen as displacements."""

    def __init__(self, scale: Ints) -> None:
        span = int(scale[-1])
        self._width = 2 * span + 1
        self._displacement = scale - scale[:, None] + span
        # A move past either end stops there, and one into a hole goes to the nearest state.
        borders = (scale[:-1] + scale[1:]) // 2 + 1 - scale[:, None] + span
        self._borders = np.pad(borders, ((0, 0), (1, 1)), constant_values=(0, self._width))
        distance = np.abs(scale - scale[:, None])
        self._nearness = np.exp(-distance / max(span / 10, 1)) * (distance > 0)

    def from_other_states(self, counts: Floats, *, nearby: bool = False) -> Floats:
        """[..., S, S]: where the other rows' steps would land if each began in this row's state.

        With `nearby`, a row counts for less the further away it is.
        """
        states = np.arange(counts.shape[-1])[:, None]
        by_move = np.zeros((*counts.shape[:-1], self._width + 1))
        by_move[..., states, self._displacement + 1] = counts
        below = (self._nearness @ by_move if nearby else _others(by_move)).cumsum(axis=-1)
        return np.diff(below[..., states, self._borders], axis=-1)


@dataclass(frozen=True, eq=False)
class _Population:
    """One action over all groups: its counts and estimate [S,S], and the estimate's prior.

    `has_rule` says that the action has one destination or displacement wherever it was seen.
    """

    counts: Floats
    rows: Floats
    weights: Floats
    prior_mean: Floats
    prior_weight: Floats
    has_rule: bool

    @property
    def support(self) -> Floats:
        return np.asarray(self.counts.sum(axis=-1) + self.prior_weight)


def _fit_population(
    counts: Floats, anywhere: Floats, moves: _Moves | None, idle: _Population | None
) -> _Population:
    stay = np.eye(len(counts))
    default = 0.8 * (stay if idle is None else idle.rows) + 0.2 * anywhere
    plenty = np.full(len(counts), counts.sum() + 1)
    others = _capped(counts)
    patterns = [_guess(_others(others), default, trust=0.5)]
    if moves:
        displaced = _guess(moves.from_other_states(others), default, trust=0.5)
        near = moves.from_other_states(others, nearby=True)
        patterns += [displaced, _guess(near, displaced.rows, 2, trust=0.5)]
        if idle:
            patterns.append(_partial_reset(counts, idle.rows, default))
    plain = [Guess(anywhere, plenty, trust=0.5), Guess(stay, plenty, trust=0.5)]
    if idle:
        # Occupancy is near a uniform guess, which would make an untried action a windfall. It is
        # only the yardstick that shows an action, such as a repair, to be nothing like idling.
        no_effect = Guess(idle.rows, idle.support)
        against = log_fit(counts, plain[0], _TENDENCY) - log_fit(counts, no_effect, _TENDENCY)
        plain = [no_effect._replace(trust=0.02 if against > _CONVINCING else 1.0)]
    guesses = patterns + plain
    blend = learn_blend(counts, guesses)
    as_rule = max(log_fit(counts, pattern, _RULE) for pattern in patterns)
    has_rule = as_rule - log_fit(counts, Guess(default, plenty), _TENDENCY) > _CONVINCING
    # With neither an order nor a second row, nothing can show where else a destination holds.
    has_rule &= moves is not None or int(counts.any(axis=-1).sum()) > 1
    return _Population(counts, *blend.posterior(counts, guesses), *blend.prior(guesses), has_rule)


def _partial_reset(counts: Floats, idle_rows: Floats, default: Floats) -> Guess:
    """An action that has one destination when it works, and is like idling when it does not."""
    totals = counts.sum(axis=-1, keepdims=True)
    excess = np.maximum(counts - totals * idle_rows, 0)
    destination = np.arange(len(counts)) == excess.sum(axis=0).argmax()
    worked = _others(excess * destination)
    failed = _others(totals) - worked.sum(axis=-1, keepdims=True)
    return _guess(worked + failed * idle_rows, default, trust=0.25)


def _fit_groups(
    counts: Floats,
    population: _Population,
    moves: _Moves | None,
    idle_rows: Floats | None,
    out: tuple[Floats, Floats],
) -> None:
    """Write one action's rows [K,S,S] for every group, and their weights [K,S], into `out`."""
    totals = counts.sum(axis=-1, keepdims=True)
    prior_weight = population.prior_weight[:, None]
    if idle_rows is not None:
        # How the units behind the population's rows would have moved if left idle.
        takers = totals.sum(axis=(1, 2)) + 1e-9
        idle_steps = np.einsum("ks,kst->st", totals[..., 0], idle_rows)
        idle_steps += prior_weight * np.einsum("k,kst->st", takers / takers.sum(), idle_rows)

    def guesses(block: Ints) -> list[Guess]:
        own = counts[block]
        rest = _guess(population.counts - own, population.prior_mean, prior_weight)
        expected = totals[block] * rest.rows
        leaning = (_others(own) + 2) / (_others(expected) + 2)
        found = [rest, rest._replace(rows=normalised(rest.rows * leaning), trust=0.5)]
        if moves:
            found.append(_guess(moves.from_other_states(_capped(own)), rest.rows, 2, trust=0.5))
        if idle_rows is not None:
            # Without this, a group that fares unusually when idle would seem to feel the action.
            theirs = normalised(np.maximum(idle_steps - totals[block] * idle_rows[block], 1e-12))
            adjusted = rest.rows * (idle_rows[block] + 1e-3) / (theirs + 1e-3)
            found.append(rest._replace(rows=normalised(adjusted), trust=2))
        return found

    size = max(_BLOCK_CELLS // counts[0].size, 1)
    informative = np.flatnonzero(totals.any(axis=(1, 2)))
    sample = informative[:: len(informative) // max(size, 4) + 1]
    blend = learn_blend(counts[sample], guesses(sample))
    for block in np.split(np.arange(len(counts)), range(size, len(counts), size)):
        out[0][block], out[1][block] = blend.posterior(counts[block], guesses(block))


def _guess(
    steps: Floats,
    default: Floats,
    default_steps: Floats | float | None = None,
    *,
    trust: float = 1.0,
) -> Guess:
    """Steps with some of a default added, so that nothing unseen is impossible."""
    if default_steps is None:
        # As in Good-Turing smoothing, outcomes seen just once show that others remain unseen.
        singles = np.count_nonzero((steps > 0.5) & (steps < 1.5), axis=-1, keepdims=True)
        default_steps = 0.5 * (singles + fading(steps.sum(axis=-1, keepdims=True)))
    steps = steps + default_steps * default
    support = steps.sum(axis=-1)
    return Guess(steps / support[..., None], support, trust)


def _others(counts: Floats) -> Floats:
    """For each row of [..., S, N], the sum of the other rows."""
    return np.asarray(np.maximum(counts.sum(axis=-2, keepdims=True) - counts, 0))


def _capped(counts: Floats) -> Floats:
    """Scale down crowded rows, so that an absorbing state does not speak for all the others."""
    totals = counts.sum(axis=-1, keepdims=True)
    seen = np.maximum(np.count_nonzero(totals, axis=-2, keepdims=True), 1)
    geometric_mean = np.exp(np.log(np.maximum(totals, 1)).sum(axis=-2, keepdims=True) / seen)
    return np.asarray(counts * np.minimum(1, 5 * geometric_mean / np.maximum(totals, 1)))
