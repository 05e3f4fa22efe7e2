"""A model: arms, and what is known of the units that they stand for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from restive._core.arms import Arms
from restive._core.checks import checked_count, is_number
from restive._core.hierarchy import Hierarchy
from restive._core.posterior import Posterior
from restive._core.problem import Problem, Spend
from restive._core.rules import Rules
from restive._display.displayed import Displayed, View
from restive._fitted import consistency
from restive._fitted.charting import model_view
from restive._fitted.effects import effect_notes, effects_table
from restive._fitted.index_intervals import index_intervals
from restive._fitted.mixed.model import MixedModel
from restive._fitted.mixed.population import Population
from restive._fitted.posterior import FittedPosterior
from restive._fitted.problems import costs_for, rules_for
from restive._fitted.tables import groups_alone, moves_table
from restive._fitted.units import Units
from restive._runtime.arrays import Floats, Ints
from restive._runtime.child_process import fork_safe
from restive._runtime.errors import InputError
from restive._runtime.executors import AnyExecutor, takes_executor

if TYPE_CHECKING:
    from restive._data.features import Features


@dataclass(frozen=True, eq=False, repr=False)
class Model(Displayed):
    """Arms with their units, as `fit` and `load` return them.

    Attributes:
        arms: The dynamics and rewards, with labels. The first types are the groups. Any others
            are single units or clusters, whose steps are also counted in their group's.
        units: The units and where they stand. None if the model describes dynamics only.
        counts: [K,A,S,S], the one-period steps seen in the log. None if there was no log.
            For hidden states, the steps that are expected to have been made.
        notes: What the user should know about the fit, one sentence each.
        converged: Whether EM converged. None unless hidden states were fitted.
        log_likelihood: Of the log's symbols, given its actions. None likewise.
        gap_counts: [K,A,S,S], the single steps that the gaps are worth. None if none was used.
        weights: [K,A,S], the steps behind each row of observed states: seen, inferred and
            borrowed. A row's posterior is about Dirichlet(weight * row). None without a log.
        reward_precisions: [K,A,S], one over the variance of each group's mean of a reward column.
            0 for the other types. None if the rewards were stated, or the column has no noise.
        mixed: The hierarchical model behind the rows, their effects and their draws. None
            without a log, and for hidden states.
    """

    arms: Arms
    units: Units | None = None
    counts: Floats | None = None
    notes: tuple[str, ...] = ()
    converged: bool | None = None
    log_likelihood: float | None = None
    gap_counts: Floats | None = None
    weights: Floats | None = None
    reward_precisions: Floats | None = None
    mixed: MixedModel | None = None

    @property
    def hierarchy(self) -> Hierarchy | None:
        """The groups that units or clusters belong to. None if every type is a group."""
        return self.arms.hierarchy

    @property
    def group_labels(self) -> tuple[str, ...]:
        return self.arms.group_labels

    @property
    def group_of_type(self) -> Ints | None:
        """[K], each type's group. None if every type is a group."""
        return None if self.hierarchy is None else self.hierarchy.group_of_type

    @property
    def cluster_of_type(self) -> Ints | None:
        """[K], from 1, and 0 for a whole group. None unless clusters were made."""
        return None if self.hierarchy is None else self.hierarchy.cluster_of_type

    @property
    def population(self) -> Population | None:
        """How single units vary. None if every type is a group."""
        return self.mixed.population if self.mixed and self.hierarchy else None

    @property
    def posterior(self) -> Posterior | None:
        """The source of the model's draws. None if its uncertainty is not carried."""
        return None if why_certain(self) else _posterior(self)

    @fork_safe
    def effects(self, by: str | None = None, *, bins: int | None = None) -> pl.DataFrame:
        """What each action did to a unit's reward in the next period, where the log took it.

        The columns are action, steps, effect, effect_low and effect_high (a 90% interval), and
        detected: whether the log shows any effect on where units go. A stated action that was
        never taken has the effect that it would have had in the log's idle steps.

        Args:
            by: Give a row for each "group", each value of a feature, each "period", or each
                "month", "quarter" or "year" of a dated log.
            bins: Join the periods, or the values of a number, into this many runs. A number
                has 4 by default.
        """
        return effects_table(self.arms, _posterior(self).mixed, by, bins)

    def draws(self, count: int, seed: int = 0) -> Iterator[Arms]:
        """Arms that the log could as well have come from, made one at a time."""
        count, seed = checked_count("count", count), checked_count("seed", seed)
        posterior = _posterior(self)
        return (posterior.draw(seed, number) for number in range(count))

    @takes_executor
    def index_intervals(
        self,
        discount: float = 0.95,
        *,
        draws: int = 200,
        seed: int = 0,
        executor: AnyExecutor | None = None,
    ) -> tuple[Floats, Floats]:
        """The low and high ends [K,S] of a 90% interval on each Whittle index."""
        return index_intervals(_posterior(self), discount, draws, seed)

    def _view(self) -> View:
        return model_view(
            self.arms,
            self.units,
            self.notes,
            lambda: moves_table(self.arms, self.counts, self.gap_counts),
        )

    def problem(
        self,
        budget: int,
        *,
        discount: float = 0.95,
        spend: Spend = "at-most",
        costs: Mapping[str, int] | Sequence[int] | None = None,
        rules: Rules | None = None,
    ) -> Problem:
        """The problem that `plan` solves, with the units' eligibility and waits in its rules."""
        return Problem(
            self.arms,
            budget,
            discount=discount,
            spend=spend,
            costs=costs_for(self.arms, costs),
            rules=rules_for(self.units, rules),
            posterior=self.posterior,
        )

    @fork_safe
    def with_roster(
        self,
        roster: Any,
        *,
        unit: str | None = None,
        group: str | Sequence[str] | None = None,
        eligible: str | None = None,
        encoding: str | None = None,
    ) -> "Model":
        """The model for just the units on a roster.

        A newcomer gets dynamics from its features, if the units have their own and any of its
        features is known, and otherwise those of its group.

        Args:
            roster: A list of ids; or a path or a data frame with the column unit, and optionally
                group, eligible and the model's features.
            unit, group, eligible: Other names that those columns may have. If the log's groups
                were crossed from several columns, `group` may list those, in the same order.
            encoding: That of a text file which is not in Unicode.
        """
        from restive._data.formats.paths import opened_with
        from restive._fitted.newcomers import tailored, usable_features
        from restive._fitted.roster import enrol

        roster = opened_with(roster, encoding)
        check_consistent(self)
        columns = {"unit": unit, "group": group, "eligible": eligible}
        wanted = [(each.name, each.levels) for each in usable_features(self.arms, self.mixed)]
        now = enrol(self.arms, self.units, roster, columns, wanted)
        arms, mixed, arrays, notes = tailored(now, self.arms, self.mixed, _arrays(self))
        parts: dict[str, Any] = {"arms": arms, "units": now.units, "mixed": mixed, **arrays}
        return replace(self, notes=(*self.notes, *notes), **parts)


def with_other_units(model: Model, features: "Features") -> Model:
    """Keep the features of the units that the log lacks, if a roster could put them to use."""
    from restive._fitted.newcomers import usable_features, with_others

    if model.mixed is None or not usable_features(model.arms, model.mixed):
        return model
    return replace(model, mixed=with_others(model.mixed, features.other_ids, features.other_values))


def check_consistent(model: Model) -> None:
    """Check that the parts belong together, as those of a model edited by hand may not."""
    consistency.check_fit(model.arms, _arrays(model), model.mixed)
    if model.units is not None:
        consistency.check_units(model.arms, model.units, is_own=model.counts is not None)


def check_storable(model: Model) -> None:
    """Like `check_consistent`, and also reads every value, which is too slow to do at each use."""
    consistency.check_values(_arrays(model), model.units, model.mixed)
    check_consistent(model)
    is_likelihood = model.log_likelihood is None or is_number(model.log_likelihood)
    if model.converged not in (None, True, False) or not is_likelihood:
        raise InputError("model.converged must be True or False, and log_likelihood a number.")


def why_certain(model: Model) -> str | None:
    """Why the model's uncertainty cannot be carried, or None if it can."""
    if model.arms.is_hidden:
        return "its states are hidden"
    if model.mixed is None:
        return "it has no record of the steps behind it"
    return None


def not_carried(model: Model) -> list[str]:
    """The note for a result that had to take the model as true."""
    cause = why_certain(model)
    return [f"The model's uncertainty is not carried, since {cause}."] * bool(cause)


def with_effect_notes(model: Model) -> Model:
    return replace(model, notes=(*model.notes, *effect_notes(model.arms, _posterior(model).mixed)))


def without_unit_types(model: Model) -> Model:
    """Just the groups, if units have types of their own: those are too many to list."""
    if (groups := groups_alone(model.arms)) is model.arms:
        return model
    arrays: dict[str, Any] = {
        name: array[: groups.n_types] for name, array in _arrays(model).items()
    }
    return Model(groups, mixed=model.mixed, **arrays)


def _arrays(model: Model) -> dict[str, Floats]:
    arrays = {name: getattr(model, name) for name in consistency.MODEL_ARRAYS}
    return {name: array for name, array in arrays.items() if array is not None}


def _posterior(model: Model) -> FittedPosterior:
    check_consistent(model)
    if cause := why_certain(model):
        raise InputError(
            f"The model's uncertainty is not known, since {cause}. "
            "Fit it from a log whose states are observed."
        )
    assert model.mixed is not None
    return FittedPosterior(model.arms, model.mixed, model.reward_precisions)
