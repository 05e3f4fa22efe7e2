"""A model: arms, and what is known of the units that they stand for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from restive._core.arms import Arms
from restive._core.problem import Problem, Spend
from restive._core.rules import Rules
from restive._display.displayed import Displayed, View
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.child_process import fork_safe
from restive._runtime.executors import AnyExecutor, takes_executor

if TYPE_CHECKING:
    from restive._fitted.population import Population

# A model's optional arrays, and how many leading axes of the transitions each has.
MODEL_ARRAYS = {
    "counts": 4,
    "gap_counts": 4,
    "weights": 3,
    "reward_precisions": 3,
    "group_of_type": 1,
    "cluster_of_type": 1,
}


@dataclass(frozen=True, eq=False)
class Units:
    """What is known of N units at the period to be planned. Unit i is arm i.

    Attributes:
        ids: [N] text, unique.
        last_state: [N], the state in which each was last seen, or -1 if it never was.
        periods_since_seen: [N], 0 for a unit seen in the planned period, or never seen.
        last_seen: [N] text, the period in which each was last seen, null if it never was.
        actions_since_seen: [M,3] rows of (unit, periods before the planned one, action), for
            every recorded action other than idle from the unit's last sighting on.
        period: The period to be planned, as text. None in a model that names no period.
        beliefs: [N,S] for hidden arms: each unit's chance of each state in the planned period.
            `last_state` then holds the last symbol.
        eligible: [N], whether each may be acted on. None if all may.
        waited: [N], the periods in a row without an action, before the planned one.
        acted_before: [N], whether that wait began with an action, and not with the first row.
        group, group_labels: [N] positions among the G labels. None where the types are the groups.
    """

    ids: pl.Series
    last_state: Ints
    periods_since_seen: Ints
    last_seen: pl.Series
    actions_since_seen: Ints
    period: str | None
    beliefs: Floats | None = None
    eligible: Bools | None = None
    waited: Ints | None = None
    acted_before: Bools | None = None
    group: Ints | None = None
    group_labels: tuple[str, ...] | None = None

    def groups_in(self, arms: Arms) -> Ints:
        """[N], the type that stands for each unit's group."""
        return arms.type_of if self.group is None else self.group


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
        group_of_type: [K], each type's group. None if every type is a group.
        cluster_of_type: [K], from 1, and 0 for a whole group. None unless clusters were made.
        population: How single units vary. None if every type is a group.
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
    group_of_type: Ints | None = None
    cluster_of_type: Ints | None = None
    population: "Population | None" = None

    @property
    def group_labels(self) -> tuple[str, ...]:
        labels = self.arms.type_labels
        return labels if self.group_of_type is None else labels[: int(self.group_of_type.max()) + 1]

    @fork_safe
    def effects(self) -> pl.DataFrame:
        """What each action did to a unit's reward in the next period, where the log took it.

        The columns are action, steps, effect, effect_low and effect_high (a 90% interval), and
        detected: whether the log shows any effect on where units go.
        """
        from restive._fitted.effects import effects_table

        return effects_table(self)

    def draws(self, count: int, seed: int = 0) -> Iterator[Arms]:
        """Arms that the log could as well have come from, made one at a time."""
        from restive._fitted.posterior import draw_arms

        return draw_arms(self, count, seed)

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
        from restive._fitted.index_intervals import index_intervals

        return index_intervals(self, discount, draws, seed)

    def _view(self) -> View:
        from restive._fitted.views import model_view

        return model_view(self)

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
        from restive._fitted.problems import problem_for

        return problem_for(self, budget, discount=discount, spend=spend, costs=costs, rules=rules)

    @fork_safe
    def with_roster(
        self,
        roster: Any,
        *,
        unit: str | None = None,
        group: str | None = None,
        eligible: str | None = None,
        encoding: str | None = None,
    ) -> "Model":
        """The model for just the units on a roster. Newcomers get their group's dynamics.

        Args:
            roster: A list of ids; or a path or a data frame with the column unit, and optionally
                group and eligible.
            unit, group, eligible: Other names that those columns may have.
            encoding: That of a text file which is not in Unicode.
        """
        from restive._data.formats.paths import opened_with
        from restive._fitted.roster import enrol

        roster = opened_with(roster, encoding)
        return enrol(self, roster, {"unit": unit, "group": group, "eligible": eligible})
