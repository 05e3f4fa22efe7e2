"""A model from a log whose states are observed."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._core.checks import checked_choice
from restive._core.hierarchy import Hierarchy, PackedIds
from restive._data.features import Features
from restive._data.log import Log
from restive._data.rewards import Amounts, cost_array, reward_array
from restive._estimation.hierarchy.unit_types import Clusters, Differences, find_differences
from restive._estimation.markov.filling import fill_gaps
from restive._estimation.markov.memory import memory_notes
from restive._estimation.markov.rewards import estimate_rewards, reward_precisions
from restive._estimation.markov.steps import Steps, read_steps
from restive._estimation.markov.transitions import estimate_transitions
from restive._estimation.notes import group_notes, never_seen
from restive._estimation.units import last_of_each, read_units
from restive._fitted.model import Model
from restive._fitted.units import Units
from restive._runtime.arrays import Bools, Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_CLUSTERS, MOST_FITTED_PROBABILITIES, check_size
from restive._runtime.wording import counted, listed, quoted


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
    log: Log, options: Options, stated: Amounts | None, costs: Amounts | float, features: Features
) -> Model:
    check_fit_size(log)
    rewards, reward_notes = _rewards(log, stated)
    steps = read_steps(log, use_gaps=options.gaps == "use")
    filled, gap_notes = _filled(log, steps)
    counts = steps.counts if filled is None else steps.counts + filled
    step_notes = [*steps.notes, *gap_notes, *_evidence_notes(log, counts)]
    estimate = estimate_transitions(counts, log.scale)
    if log.possible is not None:
        estimate = estimate._replace(transitions=_confined(estimate.transitions, log.possible))
    step_notes += _dead_end_notes(log, estimate.closed)
    units, unit_notes = read_units(log)
    arms = Arms(
        estimate.transitions,
        rewards - cost_array(costs, log),
        type_of=log.group[last_of_each(log.unit)],
        state_labels=log.states.names,
        action_labels=log.actions.names,
        type_labels=log.groups.names if log.groups else ["all"],
    )
    differences, pooling_notes = find_differences(
        log, steps, estimate, arms.rewards, arms.type_of, (options.pooling, options.clusters)
    )
    notes = (*log.notes, *features.notes, *step_notes, *pooling_notes, *reward_notes, *unit_notes)
    weights = frozen(estimate.weights)
    model = Model(arms, units, frozen(steps.counts), notes, gap_counts=filled, weights=weights)
    if differences is not None:
        model = _with_differences(model, units, differences)
    own_steps = steps.at_home(arms.type_of, estimate.transitions)
    remembered = memory_notes(own_steps, model.arms, has_history=log.possible is not None)
    model = replace(model, notes=(*notes, *remembered))
    return model if stated else with_reward_noise(model, log)


def _with_differences(model: Model, units: Units, found: Differences) -> Model:
    """The groups stay the first types, for newcomers and for units with no step of their own."""
    arms, groups = model.arms, model.arms.type_labels

    def joined(first: Floats | Ints | None, rest: Floats | Ints) -> Any:
        return None if first is None else frozen(np.concatenate([first, rest]))

    type_of = arms.type_of.copy()
    type_of[found.units] = len(groups) + found.type_of
    group_of_type = joined(np.arange(len(groups)), found.groups)
    if found.clusters is None:
        ids = _packed(units.ids.gather(found.units))
        hierarchy = Hierarchy(groups, group_of_type, unit_ids=ids)
    else:
        cluster_of_type = joined(np.zeros(len(groups), dtype=np.int64), found.clusters)
        hierarchy = Hierarchy(groups, group_of_type, cluster_of_type)
    return replace(
        model,
        arms=Arms(
            joined(arms.transitions, found.transitions),
            arms.rewards[group_of_type],
            type_of=type_of,
            state_labels=arms.state_labels,
            action_labels=arms.action_labels,
            hierarchy=hierarchy,
        ),
        units=replace(units, group=arms.type_of, group_labels=groups),
        counts=joined(model.counts, found.counts),
        gap_counts=joined(model.gap_counts, np.broadcast_to(0.0, found.counts.shape)),
        weights=joined(model.weights, found.weights),
        population=found.population,
    )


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


def _filled(log: Log, steps: Steps) -> tuple[Floats | None, list[str]]:
    if steps.gaps is None:
        return None, []
    filled, settled = fill_gaps(steps.counts, steps.gaps, log.scale)
    unsettled = "EM across the gaps was still improving when it stopped, so the model is rough."
    return frozen(filled), [unsettled] * (not settled)


def _evidence_notes(log: Log, counts: Floats) -> list[str]:
    """Say what the model holds that the log does not show."""
    notes = []
    steps = counts.sum(axis=(0, 3))
    if not steps[0].any():
        raise InputError(
            f"{log.name}: no step shows what happens under the idle action "
            f"{quoted(log.actions.names[0])}. Include the periods in which nothing was done."
        )
    for name, seen in zip(log.actions.names, np.count_nonzero(steps, axis=1), strict=True):
        if seen == 0:
            notes.append(never_seen(name))
        elif seen < log.shape[2]:
            notes.append(
                f"Action {quoted(name)} was seen in {seen:,} of {log.shape[2]:,} states; "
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
