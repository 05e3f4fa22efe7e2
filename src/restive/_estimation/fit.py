"""From a log to a model."""

from collections.abc import Iterable
from typing import Any

from restive._core.checks import checked_choice, checked_count
from restive._data.columns.bins import checked_bins
from restive._data.columns.periods import parse_step
from restive._data.events import Events
from restive._data.formats.decoding import checked_encoding
from restive._data.formats.paths import opened_with
from restive._data.formats.sources import as_text
from restive._data.log import Layout, read_log
from restive._data.rewards import Amounts, read_costs, read_rewards
from restive._estimation.hmm.fit import checked_hiding, fit_hidden
from restive._estimation.markov.fit import checked_options, fit_observed
from restive._estimation.markov.history import fit_history
from restive._fitted.model import Model, with_effect_notes
from restive._runtime.child_process import fork_safe
from restive._runtime.errors import InputError
from restive._runtime.executors import AnyExecutor, takes_executor
from restive._runtime.limits import MOST_FITTED_STATES, short_list
from restive._runtime.progress import doing
from restive._runtime.wording import listed, quoted


@fork_safe
@takes_executor
@doing("Fitting the model")
def fit(
    log: Any,
    *,
    rewards: Any = None,
    action_cost: Any = None,
    reward_column: str | None = None,
    group: str | None = None,
    unit: str = "unit",
    period: str = "period",
    state: str = "state",
    action: str = "action",
    eligible: str | None = None,
    actions: Any = None,
    sheet: str | None = None,
    encoding: str | None = None,
    step: int | str | None = None,
    day_first: bool | None = None,
    idle: object = None,
    state_order: Iterable[object] | None = None,
    bins: int | None = None,
    edges: Iterable[float] | str | None = None,
    history: int | None = None,
    events: Events | None = None,
    gaps: str = "use",
    pooling: str = "auto",
    clusters: int | str | None = None,
    hidden_states: int | None = None,
    restarts: int | None = None,
    seed: int = 0,
    executor: AnyExecutor | None = None,
) -> Model:
    """Estimate how units move between states, from a log with a row for each unit and period.

    A row's state is known before its action, and the outcome is the next period's state. Thin
    and unseen rows of the transition matrices borrow from the rest of the log, as far as the
    data supports. What was inferred or left out is listed in the model's `notes`.

    Args:
        log: The path of a CSV, xlsx or Parquet file, or a Polars or pandas data frame. It may
            also be wide, with a row for each unit and columns for each period.
        rewards: A mapping from each state to its reward, or a table (a path or a frame) with the
            columns state and reward, and optionally action and group.
        action_cost: Subtracted from the reward: one number for every action but idle, or a
            mapping from each action to its cost.
        reward_column: The log's column of earned rewards, in place of `rewards`.
        group: The column whose values each get their own dynamics. By default all units share one.
        unit: The column of ids.
        period: The column of whole numbers or dates.
        state: The column of states. A blank is a missing state.
        action: The column of actions. A blank is an unknown or pending action.
        eligible: The column that says whether a unit may be acted on. By default, one named
            eligible if there is one. "" ignores that.
        actions: A second table that holds the actions: wide, or a row for each one taken.
        sheet: The log's sheet, in a workbook where several could be it. Any table's sheet can
            also follow its path, as in "book.xlsx#Rewards".
        encoding: That of any text file that is not Unicode, if it is not Windows-1252.
        step: The length of a period, inferred by default: a whole number for numbered periods,
            or for dates "day", "week", "month", "quarter", "year" or a multiple ("2 weeks").
        day_first: Whether 03/04/2024 is in April (True) or March (False), where no date shows it.
        idle: The action that means doing nothing, if it is not 0, "no", "none" or the like.
            "" says that a blank does.
        state_order: Every state, from one end of the scale to the other, as a list or as text
            with commas. It lets named states borrow by displacement, as numbered ones do.
            With `bins` or `edges`, it names the bins.
        bins: Cut the state column into this many bins with equal counts.
        edges: Cut it at these values instead. Rewards may call the bins bin1, bin2 and so on.
        history: Take this many periods, up to the present one, as the state. Rewards are still
            given for the plain states.
        events: Take the rows as events at any time, and put them into periods of length `step`.
            A period's state is its "last" value before any action, or its "count" of events.
            "carry" is like "last", but a value holds through periods that have none.
        gaps: "use" fits across missing states and periods by EM. "drop" counts single steps only.
        pooling: "auto" gives each unit its own model, shrunk toward its group's, unless
            held-out steps show the units to be alike. "groups" never does, and "units" always.
        clusters: Sort the units into this many clusters with a model each, or "auto" for as many
            as the data show.
        hidden_states: Take the state column as noisy symbols of this many hidden states, from 2
            to 16, and fit those by EM. Rewards are then given for the symbols.
        restarts: How many random starts EM tries, by default 16.
        seed: For those starts.
        executor: Shares out those starts. A `concurrent.futures` executor or a Dask `Client`.
    """
    hiding = checked_hiding(hidden_states, restarts, seed)
    options = checked_options(gaps, pooling, clusters, is_hidden=hiding is not None)
    if rewards is not None and reward_column is not None:
        raise InputError("Both rewards and a reward column are given. Keep one of the two.")
    if day_first not in (None, True, False):
        raise InputError(f"day_first is {quoted(day_first)}. Give True or False.")
    length = 1 if history is None else checked_count("The history", history, least=1)
    if length > 1 and hiding:
        raise InputError("Hidden states already take in a unit's history. Keep one of the two.")
    if events is not None:
        _check_events(events, step, reward_column)
    columns = {"unit": unit, "period": period, "state": state, "action": action}
    optional = {"group": group, "reward": reward_column, "eligible": eligible or None}
    columns |= {role: name for role, name in optional.items() if name is not None}
    encoding = checked_encoding(encoding)
    stated = None if rewards is None else read_rewards(opened_with(rewards, encoding), columns)
    costs = read_costs(action_cost)
    amounts = [given for given in (stated, costs) if isinstance(given, Amounts)]
    layout = Layout(
        columns,
        step=None if step is None else parse_step(step),
        day_first=day_first,
        idle=None if idle is None else as_text(idle),
        state_order=_state_names(state_order),
        rewarded_states=stated.names("state") if stated else (),
        priced_actions=[name for given in amounts for name in given.names("action")],
        has_symbols=hiding is not None,
        finds_eligible=eligible is None,
        bins=checked_bins(bins, edges),
        events=events,
        actions=opened_with(actions, encoding),
    )
    rows = read_log(opened_with(log, encoding, None if sheet is None else str(sheet)), layout)
    if stated is None and rows.reward is None:
        raise InputError(
            f"{rows.name}: no rewards are given. Give a reward for each "
            f"{'symbol' if hiding else 'state'} ({listed(rows.states.names)}), a table of rewards, "
            "or the name of a reward column."
        )
    if length > 1:
        return with_effect_notes(fit_history(rows, length, options, stated, costs))
    if hiding is None:
        return with_effect_notes(fit_observed(rows, options, stated, costs))
    return fit_hidden(rows, hiding, stated, costs)


def _check_events(events: str, step: object, reward_column: str | None) -> None:
    checked_choice("events", events, ("last", "carry", "count"))
    if step is None:
        raise InputError('Events need the length of a period. Give the step option, as in "week".')
    if reward_column is not None:
        raise InputError(
            "A reward column cannot be used with events, since an action would be credited with "
            "rewards that came before it. Give rewards by state."
        )


def _state_names(order: Iterable[object] | None) -> list[str] | None:
    if order is None:
        return None
    if not isinstance(order, Iterable) or isinstance(order, set | frozenset):
        raise InputError(f"The state order is {quoted(order)}. Give a list of every state.")
    names = (as_text(n).strip() for n in (order.split(",") if isinstance(order, str) else order))
    return short_list("The state order", names, MOST_FITTED_STATES, "Give each state once.")
