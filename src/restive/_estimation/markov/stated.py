"""What known rows mean for a fit's steps, its effects and its notes."""

from dataclasses import replace

import numpy as np

from restive._data.log import Log
from restive._estimation.markov.known import Known
from restive._estimation.markov.steps import Steps
from restive._estimation.markov.transitions import ShrunkRows
from restive._fitted.mixed.model import MixedModel
from restive._runtime.arrays import Bools, Floats, normalised
from restive._runtime.wording import counted, quoted


def possible_steps(log: Log, steps: Steps, known: Known) -> Bools:
    """[rows], the single steps, but for those that a known row rules out."""
    ruled_out = known.is_known[..., None] & (known.rows == 0)
    if not steps.counts[:, ruled_out].any():
        return steps.is_step
    is_impossible = ruled_out[log.action[:-1], log.state[:-1], log.state[1:]]
    return np.asarray(steps.is_step & ~np.append(is_impossible, False))


def stated_notes(log: Log, steps: Steps, known: Known) -> list[str]:
    against = (steps.counts * (known.is_known[..., None] & (known.rows == 0))).sum(axis=(0, 2, 3))
    notes = []
    for action in np.flatnonzero(known.stated_actions):
        count = int(known.is_known[action].sum())
        note = f"Action {quoted(log.actions.names[action])} moves units as stated"
        note += f" in {count:,} of {log.shape[2]:,} states" * (count < log.shape[2])
        if against[action]:
            note += f", although the log has {counted(int(against[action]), 'step')} against that"
        notes.append(f"{note}.")
    return notes


def with_known_rows(
    mixed: MixedModel, known: Known, shrunk: ShrunkRows, counts: Floats, rewards: Floats
) -> MixedModel:
    """The model, holding those rows fixed.

    A stated action that was never taken gets the effect that it would have had in the log's idle
    steps, which is only as uncertain as idling is.
    """
    if not known.is_known.any():
        return mixed
    effects, is_stated = mixed.effects, known.stated_actions[1:]
    shares = normalised(counts[:, 0].sum(axis=-1).ravel() + 1e-9).reshape(len(counts), -1)
    earned, squares = (
        np.einsum("gast,gt->gas", shrunk.transitions, rewards[:, 0] ** power) for power in (1, 2)
    )
    means = np.einsum("gas,gs->a", earned[:, 1:] - earned[:, :1], shares)
    doubt = (squares - earned**2)[:, 0].clip(0) / (shrunk.weights[:, 0] + 1)
    errors = np.sqrt(known.is_known[1:] @ (shares**2 * doubt).sum(axis=0))
    is_untried = is_stated & (effects.steps == 0)
    effects = replace(
        effects,
        means=np.where(is_untried, means, effects.means),
        errors=np.where(is_untried, errors, effects.errors),
        moves=effects.moves | is_stated,
        chances_of_none=effects.chances_of_none * ~is_stated,
    )
    return replace(mixed, effects=effects, is_known=known.is_known)
