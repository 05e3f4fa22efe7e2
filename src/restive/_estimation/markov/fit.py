"""A model from a log whose states are observed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._core.checks import checked_choice
from restive._core.hierarchy import Hierarchy, PackedIds
from restive._data.features import Features
from restive._data.log import Log
from restive._data.rewards import Amounts, cost_array, reward_array
from restive._estimation.hierarchy.counted import from_counts
from restive._estimation.hierarchy.fit import Trained, train
from restive._estimation.hierarchy.notes import fit_notes
from restive._estimation.hierarchy.panel import panel_of
from restive._estimation.hierarchy.patterns import alike_units, worth_of_states
from restive._estimation.hierarchy.posterior import Inferred, outcomes_for, posterior_of
from restive._estimation.hierarchy.unit_types import Clusters, by_cluster, by_unit, units_differ
from restive._estimation.markov.filling import fill_gaps
from restive._estimation.markov.gaps import MOST_STEPS_PER_GAP
from restive._estimation.markov.known import Known
from restive._estimation.markov.memory import memory_notes
from restive._estimation.markov.rewards import estimate_rewards, reward_precisions
from restive._estimation.markov.stated import possible_steps, stated_notes, with_known_rows
from restive._estimation.markov.steps import Steps, read_steps
from restive._estimation.markov.transitions import ShrunkRows, estimate_around
from restive._estimation.notes import group_notes, never_seen
from restive._estimation.units import last_of_each, read_units
from restive._fitted.model import Model, with_other_units
from restive._fitted.units import Units
from restive._runtime.arrays import Bools, Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_CLUSTERS, MOST_FITTED_PROBABILITIES, check_size
from restive._runtime.pieces import filled
from restive._runtime.wording import counted, listed, quoted

_LEAST_CHANCE = 1e-9
_SPARSE = (
    f"Many sightings are over {MOST_STEPS_PER_GAP} periods apart, so units share their group's "
    "model, with no allowance for time or for how they were chosen. A longer step allows for those."
)


class Options(NamedTuple):
    gaps: str = "use"
    pooling: str = "auto"
    clusters: Clusters = None


def checked_options(gaps: str, pooling: str, clusters: object, *, is_hidden: bool) -> Options:
    options = Options(
        checked_choice("gaps", gaps, ("use", "drop")),
        checked_choice("pooling", pooling, ("auto", "groups", "units")),
        _checked_clusters(clusters),
    )
    for name, usual in Options._field_defaults.items():
        if is_hidden and getattr(options, name) != usual:
            raise InputError(
                f"The {name} option is for observed states, but hidden states are asked for. "
                "Leave out one of the two."
            )
    return options


def _checked_clusters(given: object) -> Clusters:
    if given is None:
        return None
    if str(given) == "auto":
        return "auto"
    if str(given) not in map(str, range(1, MOST_CLUSTERS + 1)):
        raise InputError(
            f"clusters is {quoted(given)}. Give a whole number from 1 to {MOST_CLUSTERS}, or auto."
        )
    return int(str(given))


def fit_observed(
    log: Log,
    options: Options,
    stated: Amounts | None,
    costs: Amounts | float,
    features: Features,
    known: Known,
) -> Model:
    check_fit_size(log)
    rewards, reward_notes = _rewards(log, stated)
    steps = read_steps(log, use_gaps=options.gaps == "use")
    inferred, gap_notes = _filled(log, steps, known)
    counts = steps.counts if inferred is None else steps.counts + inferred
    step_notes = [*steps.notes, *gap_notes, *known.notes, *stated_notes(log, steps, known)]
    step_notes += _evidence_notes(log, counts, known)
    shrunk = estimate_around(known, counts, log.scale)
    if log.possible is not None:
        shrunk = shrunk._replace(transitions=_confined(shrunk.transitions, log.possible))
    step_notes += _dead_end_notes(log, shrunk.closed)

    units, unit_notes = read_units(log)
    groups = Arms(
        shrunk.transitions,
        rewards - cost_array(costs, log),
        type_of=log.group[last_of_each(log.unit)],
        state_labels=log.states.names,
        action_labels=log.actions.names,
        type_labels=log.groups.names if log.groups else ["all"],
    )
    notes = (*log.notes, *features.notes, *step_notes)
    model = Model(
        groups, units, frozen(steps.counts), notes, gap_counts=inferred, weights=shrunk.weights
    )
    wants_types = options.pooling == "units" or options.clusters is not None or features.columns
    if steps.is_sparse and not wants_types:
        mixed = from_counts(groups, counts, shrunk.weights)
        model = replace(model, mixed=with_known_rows(mixed, known, shrunk, counts, rewards))
        mixed_notes = [_SPARSE]
    else:
        trained, found = _trained(log, steps, known, (shrunk, counts, rewards), options, features)
        found = found._replace(model=with_known_rows(found.model, known, shrunk, counts, rewards))
        model = _with_types(model, units, found, trained, options)
        assert model.mixed is not None
        mixed_notes = fit_notes(trained, model.mixed, log)
    model = with_other_units(model, features)
    if model.hierarchy:
        own = _counts_by_type(log, steps, model)
        model = replace(model, counts=frozen(np.concatenate([steps.counts, own])))
    notes = (
        *model.notes,
        *mixed_notes,
        *reward_notes,
        *unit_notes,
        *memory_notes(log, steps, model.arms),
    )
    model = replace(model, notes=notes)
    return model if stated else with_reward_noise(model, log)


def _trained(
    log: Log,
    steps: Steps,
    known: Known,
    pooled: tuple[ShrunkRows, Floats, Floats],
    options: Options,
    features: Features,
) -> tuple[Trained, Inferred]:
    """The mixed model, around the groups' `pooled` rows, counts and rewards."""
    shrunk, counts, rewards = pooled
    worth = worth_of_states(shrunk.transitions, rewards, log.scale)
    rates = np.eye(log.shape[1])[0] if steps.gaps is None else steps.gaps.rates
    # A path that a known row rules out must not have a likelihood of 0.
    base = shrunk.transitions + _LEAST_CHANCE * known.is_known[..., None]
    alike = alike_units(base, counts.sum(axis=-1), worth, rates)
    lengths = np.diff(log.period[steps.gap_rows])[:, 0]
    is_path = (lengths <= MOST_STEPS_PER_GAP) & alike.follows_paths
    panel = panel_of(log, possible_steps(log, steps, known), steps.gap_rows[is_path])
    is_asked = options.pooling == "units"
    kinds = options.clusters if is_asked and options.clusters != "auto" else None
    must_vary = is_asked or isinstance(options.clusters, int)
    trained = train(log, panel, alike, worth, features.columns, kinds=kinds, must_vary=must_vary)
    outcomes = outcomes_for(trained.whole.fit, shrunk.transitions, rewards)
    return trained, posterior_of(log, trained, shrunk.weights.swapaxes(1, 2).copy(), outcomes)


def _with_types(
    model: Model, units: Units, found: Inferred, trained: Trained, options: Options
) -> Model:
    """The model with the posterior means as its rows. The groups stay the first types."""
    groups, clusters, notes = model.arms, None, list[str]()
    mixed, rows, doubts = found
    if options.pooling == "units" or (options.pooling == "auto" and options.clusters is None):
        mixed, notes = by_unit(mixed, trained, groups.n_arms, is_asked=options.pooling == "units")
    if len(mixed.drifting_terms) < len(found.model.drifting_terms):
        rows, doubts = mixed.member_rows()
    if options.pooling != "units" and options.clusters not in (None, 1):
        mixed, clusters, notes = by_cluster(mixed, rows, options.clusters, groups.n_arms)
    count, own = groups.n_types, mixed.types[groups.n_types :]
    homes, type_of, hierarchy = np.arange(mixed.n_types), groups.type_of, None
    assert model.weights is not None
    weights = model.weights
    if mixed.n_types > count:
        homes[own], type_of = groups.type_of, own
        ids = _packed(units.ids) if clusters is None else None
        hierarchy = Hierarchy(groups.type_labels, homes, clusters, ids)
        units = replace(units, group=groups.type_of, group_labels=groups.type_labels)
        weights = np.concatenate([weights, mixed.type_weights(doubts)])
    arms = Arms(
        mixed.transitions(mixed.type_rows(rows), groups.transitions[homes]),
        groups.rewards[homes],
        type_of=type_of,
        state_labels=groups.state_labels,
        action_labels=groups.action_labels,
        type_labels=None if hierarchy else groups.type_labels,
        hierarchy=hierarchy,
    )
    gap_counts = model.gap_counts
    if gap_counts is not None:
        gap_counts = frozen(np.pad(gap_counts, [(0, len(homes) - count), *[(0, 0)] * 3]))
    return replace(
        model,
        arms=arms,
        units=units,
        notes=(*model.notes, *notes),
        gap_counts=gap_counts,
        weights=frozen(weights),
        mixed=mixed if units_differ(mixed) or hierarchy else mixed.without_units(),
    )


def _counts_by_type(log: Log, steps: Steps, model: Model) -> Floats:
    """[T,A,S,S], the single steps of the units of each type but the groups."""
    groups, actions, states = log.shape
    arms, mixed = model.arms, model.mixed
    own = arms.type_of - groups
    if mixed is not None and np.array_equal(own, np.arange(len(own))):
        known = mixed.evidence.counts[groups:].swapaxes(1, 2)
        is_whole = known.shape == (len(own), actions, states, states)
        if (
            is_whole
            and mixed.population.follows_paths
            and known.sum(dtype=float) == steps.counts.sum()
        ):
            return np.asarray(known, float, order="C")  # the model has counted them already

    def cells(rows: slice) -> Ints:
        moves = (own[log.unit[rows]] * actions + log.action[rows]) * states + log.state[rows]
        return np.where(steps.is_step[rows], moves * states + log.state[1:][rows] + 1, 0)

    size = (arms.n_types - groups) * actions * states**2
    counts = np.bincount(filled(cells, len(log.unit) - 1, np.int64), minlength=size + 1)[1:]
    return counts.astype(np.float64).reshape(-1, actions, states, states)


def _packed(ids: pl.Series) -> PackedIds:
    lengths = ids.str.len_chars().to_numpy()
    return PackedIds(ids.str.join().item(), np.append(0, lengths.cumsum(dtype=np.int64)))


def with_reward_noise(model: Model, log: Log) -> Model:
    """Record how well the log's reward column is known. The log has the model's states."""
    assert log.reward is not None
    if (precisions := reward_precisions(log, log.reward)) is None:
        return model
    padding = ((0, model.arms.n_types - len(precisions)), (0, 0), (0, 0))
    return replace(model, reward_precisions=frozen(np.pad(precisions, padding)))


def check_fit_size(log: Log) -> None:
    groups, actions, states = log.shape
    check_size(
        f"{log.name}: {counted(groups, 'group')}, {actions} actions and {states:,} states make",
        groups * actions * states**2,
        "probabilities",
        MOST_FITTED_PROBABILITIES,
        "Use fewer groups, or cut the states into fewer bins.",
    )


def _rewards(log: Log, stated: Amounts | None) -> tuple[Floats, list[str]]:
    if stated:
        return reward_array(stated, log), list(stated.table.notes)
    assert log.reward is not None
    return estimate_rewards(log, log.reward)


def _filled(log: Log, steps: Steps, known: Known) -> tuple[Floats | None, list[str]]:
    if steps.gaps is None:
        return None, []
    inferred, settled = fill_gaps(steps.counts, steps.gaps, log.scale, known)
    unsettled = "EM across the gaps was still improving when it stopped, so the model is rough."
    return frozen(inferred), [unsettled] * (not settled)


def _evidence_notes(log: Log, counts: Floats, known: Known) -> list[str]:
    """Say what the model holds that the log does not show."""
    notes = []
    steps = counts.sum(axis=(0, 3))
    if not steps[0].any():
        raise InputError(
            f"{log.name}: no step shows what happens under the idle action "
            f"{quoted(log.actions.names[0])}. Include the periods in which nothing was done."
        )
    for action, name in enumerate(log.actions.names):
        is_open = ~known.is_known[action]
        seen, states = np.count_nonzero(steps[action, is_open]), int(is_open.sum())
        if not steps[action].any() and not known.stated_actions[action]:
            notes.append(never_seen(name))
        elif seen < states and steps[action].any():
            notes.append(
                f"Action {quoted(name)} was seen in {seen:,} of {states:,} states; "
                "the rest borrow from those."
            )
    return notes + group_notes(log)


def _dead_end_notes(log: Log, closed: Bools) -> list[str]:
    return [
        f"No unit was seen to leave state {listed([log.states.names[at] for at in states])}, "
        f"so action {quoted(action)} is given no effect there."
        for action, states in zip(log.actions.names, map(np.flatnonzero, closed), strict=True)
        if len(states)
    ]


def _confined(transitions: Floats, possible: Bools) -> Floats:
    """Each row, given that the move is possible. Shrinkage ignores how histories overlap."""
    rows = transitions * possible
    # With nothing left of a row, the unit stays in its latest plain state.
    every, plain = np.arange(len(possible)), int(possible[0].sum())
    stay = possible & (every % plain == every[:, np.newaxis] % plain)
    rows = np.where(rows.any(axis=-1, keepdims=True), rows, stay)
    return np.asarray(rows / rows.sum(axis=-1, keepdims=True))
