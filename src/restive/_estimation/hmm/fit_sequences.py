"""From arrays of symbols and actions to a hidden Markov model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from restive._core.beliefs import distributions
from restive._core.checks import checked_count, is_number
from restive._core.stacking import dense, whole_numbers
from restive._estimation.hmm.em import EmSettings
from restive._estimation.hmm.forward_backward import MOST_SPACE
from restive._estimation.hmm.restarts import (
    RESTARTS,
    checked_restarts,
    random_starts,
    search,
    weak_prior,
)
from restive._estimation.hmm.sequences import Parameters, Sequences
from restive._kernels.simd.lanes import WIDTH
from restive._runtime.arrays import Floats, Ints, frozen, normalised
from restive._runtime.errors import InputError
from restive._runtime.executors import AnyExecutor, takes_executor
from restive._runtime.limits import MOST_SEQUENCE_PROBABILITIES, check_size


@dataclass(frozen=True, eq=False)
class SequenceFit:
    """A hidden Markov model with S states, A actions and Y symbols.

    Attributes:
        initial: [S], the chance of each state at a sequence's first step.
        transitions: [A,S,S].
        emissions: [S,Y].
        counts: [A,S,S], how often each move is expected to have been made.
        log_likelihood: Of the symbols, given the actions.
        history: The log-likelihood where the last run of EM began, and after each iteration.
        converged: Whether no probability is projected to move by more than `tol`.
        agreeing: How many of the restarts fitted about as well as the best.
    """

    initial: Floats
    transitions: Floats
    emissions: Floats
    counts: Floats
    log_likelihood: float
    history: Floats
    converged: bool
    agreeing: int


@takes_executor
def fit_sequences(
    symbols: Any,
    actions: Any = None,
    *,
    n_states: int | None = None,
    start: Any = None,
    fixed_emissions: bool = False,
    prior: float = 1.0,
    accelerate: bool = True,
    restarts: int | None = None,
    max_iterations: int = 1000,
    tol: float = 1e-4,
    seed: int = 0,
    executor: AnyExecutor | None = None,
) -> SequenceFit:
    """Fit a hidden Markov model whose moves depend on an action, by EM.

    At each step the state shows its symbol, and then the action moves it.

    Args:
        symbols: One sequence [T], rows [N,T], or a list of sequences of any lengths. Symbols are
            numbered from 0, and -1 is a missing one.
        actions: In the same form, numbered from 0. -1 is an unknown action, taken to be each as
            often as the known ones are. By default there is one action.
        n_states: The number of hidden states, if there is no `start`.
        start: An earlier fit, or (initial [S], transitions [A,S,S] or [S,S], emissions [S,Y]).
            Its zeros stay zero.
        fixed_emissions: Keep the emissions of `start`.
        prior: How many imagined steps to add to each row of counts. 0 is maximum likelihood.
        accelerate: Take quasi-Newton steps. If False, every iteration is a step of Baum-Welch.
        restarts: How many starts to try: by default 16, or `start` alone if it is given.
        max_iterations: The most passes over the data in one run of EM.
        tol: How far any probability may still have to move. At 0, no run stops early.
        seed: For the random starts.
        executor: Shares out those starts. A `concurrent.futures` executor or a Dask `Client`.
    """
    for name, value in (("prior", prior), ("tol", tol)):
        if not (is_number(value) and value >= 0):
            raise InputError(f"{name} is {value!r}. Give a number, 0 or more.")
    iterations = checked_count("max_iterations", max_iterations)
    settings = EmSettings(iterations, tol, bool(accelerate), bool(fixed_emissions))
    count = checked_restarts((RESTARTS if start is None else 1) if restarts is None else restarts)
    rng = np.random.default_rng(checked_count("seed", seed))
    shown, edges = _ragged("symbols", symbols)
    taken, same = (np.zeros_like(shown), edges) if actions is None else _ragged("actions", actions)
    if not np.array_equal(edges, same):
        raise InputError("actions and symbols differ in length. Give an action for each symbol.")
    if shown.max(initial=-1) < 0:
        raise InputError("symbols holds no symbol. Give at least one that is not -1.")
    given = None if start is None else _checked_start(start)
    needed = max(int(taken.max()), 0) + 1, int(shown.max()) + 1
    n_actions, states, n_symbols = _sizes(given, n_states, *needed, fixed_emissions)
    check_size(
        f"{states:,} states, {n_actions:,} actions and {n_symbols:,} symbols make",
        count * states * (n_actions * states + n_symbols),
        "probabilities over all restarts",
        MOST_SEQUENCE_PROBABILITIES,
        "Use fewer states or restarts, and number the symbols and actions from 0 without holes.",
    )
    sequences = _sequences(shown, taken, np.unique(edges), n_actions)
    if sequences.longest > (most := MOST_SPACE // -(-states // WIDTH)):
        raise InputError(
            f"A sequence has {sequences.longest:,} steps. Cut it to {most:,} or fewer."
        )

    starts = random_starts(sequences, states, n_symbols, count, rng)
    if given is not None:
        starts = _around(given, starts, fixed_emissions)
    found = search(
        sequences, starts, weak_prior(sequences, states, n_symbols, prior), settings, rng
    )
    best = found.best
    if not np.isfinite(best.log_likelihood[0]):
        raise InputError(
            "The symbols are impossible under start. Give some chance to every first state, move "
            "and symbol that they need."
        )
    return SequenceFit(
        initial=frozen(best.models.initial[0, 0]),
        transitions=frozen(best.models.transitions[0, 0]),
        emissions=frozen(best.models.emissions[0]),
        counts=frozen(best.counts.transitions[0, 0]),
        log_likelihood=float(best.log_likelihood[0]),
        history=frozen(best.history[:, 0]),
        converged=bool(best.converged[0]),
        agreeing=found.agreeing,
    )


def _ragged(name: str, given: Any) -> tuple[Ints, Ints]:
    """All the steps in a row, and the edges of the sequences."""
    if isinstance(given, list | tuple) and given and hasattr(given[0], "__len__"):
        parts = [whole_numbers(f"{name}[{at}]", part) for at, part in enumerate(given)]
        fits, lengths = all(part.ndim == 1 for part in parts), [part.size for part in parts]
        flat = np.concatenate(parts, axis=None)
    else:
        rows = whole_numbers(name, given)
        fits, flat = rows.ndim in (1, 2), rows.ravel()
        lengths = [rows.shape[1]] * len(rows) if rows.ndim == 2 else [rows.size]
    if not fits:
        raise InputError(f"{name} has the wrong shape. Give one sequence, or a list of sequences.")
    edges = np.cumsum([0, *lengths])
    for at in np.flatnonzero(flat < -1)[:1]:
        sequence = edges.searchsorted(at, "right") - 1
        raise InputError(
            f"{name}, sequence {sequence}, step {at - edges[sequence]}: {flat[at]} is out of "
            "range. Number them from 0, with -1 where one is missing."
        )
    return flat, edges


def _checked_start(start: Any) -> Parameters:
    if isinstance(start, SequenceFit):
        start = (start.initial, start.transitions, start.emissions)
    cure = "Give an earlier fit, or (initial [S], transitions [A,S,S], emissions [S,Y])."
    if not isinstance(start, list | tuple) or len(start) != 3:
        raise InputError(f"start does not have three parts. {cure}")
    initial, moves, signals = parts = [dense("start", part) for part in start]
    fits = initial.ndim == 1 and moves.ndim in (2, 3) and signals.ndim == 2
    if not (
        fits and {*moves.shape[-2:], len(signals)} == {len(initial)} and moves.size * signals.size
    ):
        raise InputError(f"start has the shapes {[part.shape for part in parts]}. {cure}")

    def checked(name: str, rows: Floats) -> Floats:
        return distributions(rows, rows.shape[-1], lambda row: f"start, {name}, row {row}")

    initial, moves, signals = map(checked, Parameters._fields, parts)
    return Parameters(
        initial[None, None], moves.reshape(1, 1, -1, *moves.shape[-2:]), signals[None]
    )


def _sizes(
    given: Parameters | None, states: int | None, actions: int, symbols: int, fixed: bool
) -> tuple[int, int, int]:
    """The numbers of actions, states and symbols."""
    if given is None:
        if fixed:
            raise InputError("fixed_emissions keeps the emissions of start. Give a start too.")
        if states is None:
            raise InputError("The number of hidden states is not given. Give n_states or start.")
        return actions, checked_count("n_states", states, least=1), symbols
    has_actions, (has_states, has_symbols) = given.transitions.shape[2], given.emissions.shape[1:]
    if states not in (None, has_states):
        raise InputError(f"n_states is {states}, but start has {has_states}. Leave out n_states.")
    for noun, needs, has in (("action", actions, has_actions), ("symbol", symbols, has_symbols)):
        if needs > has:
            raise InputError(
                f"{noun}s holds {needs - 1}, but start stops at {noun} {has - 1}. "
                f"Give start every {noun}."
            )
    return has_actions, has_states, has_symbols


def _sequences(symbols: Ints, actions: Ints, edges: Ints, n_actions: int) -> Sequences:
    kinds = np.roll(actions, 1)
    kinds[edges[:-1]] = n_actions + 1
    kinds[kinds < 0] = n_actions
    known = np.bincount(kinds, minlength=n_actions)[:n_actions]
    blends = normalised(known + float(not known.any()))[np.newaxis]
    return Sequences(edges, kinds, np.zeros_like(kinds), symbols, blends)


def _around(given: Parameters, drawn: Parameters, fixed_emissions: bool) -> Parameters:
    """The given start, and then random ones that have its zeros."""
    starts = Parameters(*(normalised(b * (a > 0)) for a, b in zip(given, drawn, strict=True)))
    for part, first in zip(starts, given, strict=True):
        part[0] = first[0]
    if fixed_emissions:
        starts.emissions[:] = given.emissions
    return starts
