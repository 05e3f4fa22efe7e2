"""From a log of noisy symbols to a model with hidden states."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from restive._core.arms import Arms
from restive._core.checks import checked_count
from restive._data.log import Log
from restive._data.rewards import Amounts, cost_array, reward_array
from restive._estimation.hmm import selection
from restive._estimation.hmm.em import EmSettings
from restive._estimation.hmm.forward_backward import MOST_SPACE
from restive._estimation.hmm.missingness import NOTHING_SEEN, read_missingness
from restive._estimation.hmm.restarts import (
    RESTARTS,
    Search,
    checked_restarts,
    random_starts,
    search,
    weak_prior,
)
from restive._estimation.hmm.rewards import estimate_hidden_rewards
from restive._estimation.hmm.sequences import Sequences, expect
from restive._estimation.hmm.shrinkage import shrunk_fit
from restive._estimation.hmm.timeline import read_timeline
from restive._estimation.notes import group_notes, never_seen
from restive._estimation.units import last_of_each, planned_period, read_units
from restive._fitted.model import Model
from restive._runtime.arrays import Floats, frozen
from restive._runtime.errors import InputError
from restive._runtime.limits import (
    MOST_HIDDEN_PROBABILITIES,
    MOST_HIDDEN_STATES,
    MOST_HIDDEN_WORK,
    check_size,
)
from restive._runtime.wording import counted, listed, quoted

_POOLED_SETTINGS = EmSettings(max_iterations=200, least_gain=0.1)
# In total variation, between the symbols of two states.
_LEAST_CONTRAST = 0.1
_FEW_STEPS = 10


@dataclass(frozen=True)
class HiddenOptions:
    """How many hidden states to fit, and how to search for them."""

    states: int
    restarts: int
    seed: int


def checked_hidden_options(
    states: int | None, restarts: int | None, seed: int
) -> HiddenOptions | None:
    seed = checked_count("seed", seed)
    if states is None:
        if restarts is not None:
            raise InputError("Restarts are for hidden states only. Give their number too.")
        return None
    if (
        count := checked_count("The number of hidden states", states, least=2)
    ) > MOST_HIDDEN_STATES:
        raise InputError(
            f"The number of hidden states is {count:,}, and the limit is {MOST_HIDDEN_STATES}. "
            "Use fewer."
        )
    return HiddenOptions(count, checked_restarts(RESTARTS if restarts is None else restarts), seed)


def fit_hidden(
    log: Log, options: HiddenOptions, stated: Amounts | None, costs: Amounts | float
) -> Model:
    """Rewards are `stated` for the symbols, or else are in the log's column."""
    _check_log(log, options)
    by_symbol, prices = reward_array(stated, log) if stated else None, cost_array(costs, log)
    groups, _, symbols = log.shape
    missingness = read_missingness(log)
    timeline = read_timeline(log, missingness, planned_period(log)[0])
    sequences = timeline.sequences.trimmed()
    _check_steps(log, sequences)

    pooled = replace(sequences, groups=np.zeros_like(sequences.groups))
    found = _search(pooled, symbols, options)
    fitted = shrunk_fit(
        sequences, groups, found.best, weak_prior(sequences, options.states, symbols)
    )
    model, counts = fitted.models, fitted.counts.transitions[0]
    worth = np.zeros((1, 1, symbols)) if by_symbol is None else by_symbol
    adjusted = selection.allowing_for_selection(log, model, counts.sum(axis=-1), worth)
    log_likelihood = float(fitted.log_likelihood[0])
    if adjusted is not None:
        heights, expected = expect(sequences, adjusted)
        model, counts, log_likelihood = adjusted, expected.transitions[0], float(heights[0])
    untried = ~counts.any(axis=(0, 2, 3))
    model.transitions[:, :, untried] = model.transitions[:, :, :1]

    signals, reward_notes = model.emissions[0], list(stated.table.notes if stated else ())
    if by_symbol is not None:
        rewards = by_symbol @ signals.T
    else:
        assert log.reward is not None
        beliefs = timeline.beliefs(model, by_row=True)
        rewards, reward_notes = estimate_hidden_rewards(log, log.reward, beliefs, signals)

    # Rounded, so that states of equal worth fall in the order of their symbols.
    means = rewards.mean(axis=0)
    grain = max(np.ptp(means, axis=1).max() / 1e2, np.abs(means[0]).max() / 1e9) or 1
    worth = np.round((means[0] - means[0].min()) / grain)
    order = np.lexsort((signals @ np.arange(symbols), worth))
    signals, counts = signals[order], counts[:, :, order[:, np.newaxis], order]
    emissions = missingness.emissions(signals)
    arms = Arms(
        model.transitions[0][:, :, order[:, np.newaxis], order],
        rewards[..., order] - prices,
        type_of=log.group[last_of_each(log.unit)],
        state_labels=_state_names(signals, log.states.names),
        action_labels=log.actions.names,
        type_labels=log.groups.names if log.groups else ["all"],
        emissions=np.broadcast_to(emissions, (groups, *emissions.shape)),
        emitted_by=missingness.emitted_by,
        symbol_labels=[*log.states.names, *[NOTHING_SEEN] * missingness.is_intermittent],
    )
    units, unit_notes = read_units(log)
    units = replace(units, beliefs=frozen(timeline.beliefs(model)[:, order].copy()))
    converged = bool(fitted.converged[0])
    notes = (
        *log.notes,
        *_log_notes(log),
        *missingness.notes(log.actions.names),
        *_search_notes(found, converged, options),
        *_fewer_states_notes(pooled, symbols, found, options),
        *[selection.NOTE] * (adjusted is not None),
        *_contrast_notes(signals, arms.state_labels),
        *_action_notes(counts, log.actions.names),
        *group_notes(log),
        *reward_notes,
        *unit_notes,
    )
    return Model(arms, units, frozen(counts.copy()), notes, converged, log_likelihood)


def _search(sequences: Sequences, symbols: int, options: HiddenOptions) -> Search:
    """Close enough to compare sizes by, and for `shrunk_fit` to finish."""
    rng = np.random.default_rng(options.seed)
    starts = random_starts(sequences, options.states, symbols, options.restarts, rng)
    return search(
        sequences, starts, weak_prior(sequences, options.states, symbols), _POOLED_SETTINGS, rng
    )


def _check_log(log: Log, options: HiddenOptions) -> None:
    (groups, actions, symbols), states = log.shape, options.states
    shown = np.flatnonzero(np.bincount(log.state + 1)[1:])
    if len(shown) < 2:
        raise InputError(
            f"{log.name}: the only symbol is {quoted(log.states.names[shown[0]])}, which cannot "
            "tell hidden states apart. Name the column of symbols with the state option."
        )
    if NOTHING_SEEN in log.states.names:
        raise InputError(f"{log.name}: {quoted(NOTHING_SEEN)} is no symbol. Leave those blank.")
    if not (np.diff(log.unit[log.state >= 0]) == 0).any():
        raise InputError(
            f"{log.name}: no unit has symbols in two periods, so nothing shows how states move. "
            "Give more of each unit's history."
        )
    check_size(
        f"{log.name}: {counted(groups, 'group')}, {counted(options.restarts, 'restart')}, "
        f"{actions} actions, {symbols:,} symbols and {states} hidden states make",
        max(groups, options.restarts) * actions * states * (states + symbols),
        "probabilities",
        MOST_HIDDEN_PROBABILITIES,
        "Use fewer of one of these.",
    )
    if len(log.unit) > (most := MOST_HIDDEN_WORK // states**2):
        raise InputError(
            f"{log.name} has {len(log.unit):,} rows, and the limit for {states} hidden states is "
            f"{most:,}. Use fewer states, or only the recent periods."
        )


def _check_steps(log: Log, sequences: Sequences) -> None:
    if sequences.longest > MOST_SPACE:
        raise InputError(
            f"{log.name}: a unit has {sequences.longest:,} steps, and the limit is "
            f"{MOST_SPACE:,}. Use only its recent periods."
        )
    if not ((sequences.kinds == 0) | (sequences.kinds > sequences.entry)).any():
        raise InputError(
            f"{log.name}: no symbol shows what follows the idle action "
            f"{quoted(log.actions.names[0])}. Include the periods in which nothing was done."
        )


def _state_names(signals: Floats, symbols: tuple[str, ...]) -> list[str]:
    """Each state is named for its likeliest symbol, and numbered if another shares that name."""
    names = [
        f"{'mostly' if row.max() > 0.5 else 'often'} {symbols[row.argmax()]}" for row in signals
    ]
    repeats = Counter(names)
    return [
        name if repeats[name] == 1 else f"{name} #{names[: at + 1].count(name)}"
        for at, name in enumerate(names)
    ]


def _log_notes(log: Log) -> list[str]:
    notes = []
    if absent := int(log.gaps().sum(dtype=np.float64)):
        notes.append(
            f"Took {counted(absent, 'period')} without a row, between a unit's rows, as idle with "
            "nothing seen."
        )
    if unknown := int(np.count_nonzero((log.action < 0) & (log.period < log.period.max()))):
        notes.append(
            f"Took {counted(unknown, 'blank action')} as unknown: any action, as often as it was "
            "taken elsewhere."
        )
    return notes


def _search_notes(found: Search, converged: bool, options: HiddenOptions) -> list[str]:
    notes = []
    if not converged:
        notes.append(
            "EM did not converge: the probabilities were still moving when it stopped, so the log "
            "does not pin them down. Try fewer hidden states."
        )
    if found.agreeing < min(options.restarts, max(options.restarts / 5, 2)):
        notes.append(
            f"The restarts disagree: only {found.agreeing:,} of {options.restarts:,} reached the "
            "best fit, so there may be a better one. Try more restarts, or fewer hidden states."
        )
    return notes


def _fewer_states_notes(
    pooled: Sequences, symbols: int, found: Search, options: HiddenOptions
) -> list[str]:
    """Set the last state's gain against its price by the Bayesian information criterion."""
    fewer = options.states - 1
    smaller = _search(pooled, symbols, replace(options, states=fewer)).best
    gain = float(found.best.log_likelihood[0] - smaller.log_likelihood[0])
    tried = np.count_nonzero(found.best.counts.transitions.any(axis=(0, 1, 3, 4)))
    added = 2 * fewer * int(tried) + symbols
    price = added * math.log(np.count_nonzero(pooled.symbols >= 0)) / 2
    if gain > price:
        return []
    advice = "Try fewer." if fewer > 1 else "Earlier symbols say little about later ones."
    return [
        f"{counted(fewer, 'hidden state')} would do as well as {options.states}: the last adds "
        f"{max(gain, 0):,.1f} to the log-likelihood, and would need {price:,.1f} to earn its "
        f"place. {advice}"
    ]


def _contrast_notes(signals: Floats, names: tuple[str, ...]) -> list[str]:
    alike = np.abs(signals - signals[:, np.newaxis]).sum(axis=-1) / 2 < _LEAST_CONTRAST
    blurred = [name for name, twins in zip(names, alike.sum(axis=1), strict=True) if twins > 1]
    return [
        f"States {listed(blurred)} cannot be told apart by a symbol: each shows nearly the same "
        "as another."
    ] * bool(blurred)


def _action_notes(counts: Floats, actions: tuple[str, ...]) -> list[str]:
    notes = []
    for name, steps in zip(actions[1:], counts.sum(axis=(0, 3))[1:], strict=True):
        if not steps.any():
            notes.append(never_seen(name))
        elif thin := int(np.count_nonzero(steps < _FEW_STEPS)):
            notes.append(
                f"Action {quoted(name)} was taken fewer than {_FEW_STEPS} times in {thin} of "
                f"{len(steps)} hidden states, so its effect there is shrunk toward none."
            )
    return notes
