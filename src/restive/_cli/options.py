"""Options that several commands share."""

import contextlib
import functools
import logging
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from restive._core.checks import DEFAULT_BUDGET, checked_count, checked_discount
from restive._data.options import READ_OPTIONS, Option
from restive._runtime.errors import InputError, require

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _amounts(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, float] | None:
    """Parse an option that is repeated as NAME=NUMBER."""
    amounts: dict[str, float] = {}
    for pair in pairs:
        name, _, value = (part.strip() for part in pair.rpartition("="))
        try:
            amount = float(value)
        except ValueError:
            amount = math.nan
        if not name or not math.isfinite(amount):
            raise InputError(
                f'{option.opts[0]} "{pair}" cannot be read. Write {option.metavar}, with a finite '
                "number such as 1.5, and repeat the option for each name."
            )
        if amounts.setdefault(name, amount) != amount:
            raise InputError(f'{option.opts[0]} gives "{name}" two different values. Keep one.')
    return amounts or None


def _costs(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> float | dict[str, float] | None:
    """Parse one cost for every action, or a cost for each."""
    if len(given) == 1:
        with contextlib.suppress(ValueError):
            return float(given[0])
    return _amounts(context, option, given)


def _resets(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> str | dict[str, str] | None:
    """Parse the path of a table, or a state for each action."""
    if len(given) == 1 and "=" not in given[0]:
        return given[0]
    states: dict[str, str] = {}
    for pair in given:
        action, _, state = (part.strip() for part in pair.partition("="))
        if not action or not state or states.setdefault(action, state) != state:
            raise InputError(f'--resets "{pair}" cannot be used. Write ACTION=STATE once for each.')
    return states or None


def count_option(flag: str, default: int, text: str, *, least: int = 0) -> Callable[[Any], Any]:
    """A whole number, which is checked before any file is read."""
    return click.option(
        flag,
        default=default,
        show_default=True,
        callback=lambda context, option, count: checked_count(flag, count, least=least),
        help=text,
    )


def _read_option(name: str, option: Option) -> Callable[[_Command], _Command]:
    flag = f"--{name.replace('_', '-')}"
    text = option.summary + f"  [default: {option.default}]" * (option.default is not None)
    if option.opposite:
        return click.option(f"{flag}/--{option.opposite}", default=None, help=text)
    return click.option(
        flag,
        type=click.Choice(option.kind) if isinstance(option.kind, tuple) else option.kind,
        metavar=option.metavar or None,
        multiple=option.repeats,
        callback=lambda context, parameter, value: None if value == () else value,
        help=text,
    )


def _applied(options: Sequence[Callable[[Any], Any]], command: _Command) -> _Command:
    for option in reversed(options):
        command = option(command)
    return command


def fit_options(command: _Command) -> _Command:
    """The keywords of `restive.fit`. Each is None unless it was given."""
    options = (
        click.option(
            "--reward",
            metavar="STATE=VALUE",
            multiple=True,
            callback=_amounts,
            help="What a period in a state is worth. Repeat for each state.",
        ),
        click.option(
            "--action-cost",
            metavar="[ACTION=]COST",
            multiple=True,
            callback=_costs,
            help="What acting costs: one number, or repeat for each action.",
        ),
        click.option(
            "--rewards", metavar="FILE", help="A table of rewards by state, or by state and action."
        ),
        *(_read_option(*each) for each in READ_OPTIONS.items() if each[1].metavar is not None),
        click.option(
            "--features",
            metavar="COLUMN,...",
            multiple=True,
            callback=lambda context, option, names: names or None,
            help="Columns that say what is known of a unit before the action.",
        ),
        click.option(
            "--units", metavar="FILE", help="A table of features, with a row for each unit."
        ),
        click.option(
            "--history", type=int, metavar="L", help="Take the last L periods as the state."
        ),
        click.option(
            "--absorbing",
            metavar="STATE",
            multiple=True,
            callback=lambda context, option, states: [*filter(None, states)] if states else None,
            help='A state that no unit leaves. Repeat for each. "" says that there is none.',
        ),
        click.option(
            "--resets",
            metavar="ACTION=STATE",
            multiple=True,
            callback=_resets,
            help="Where an action is known to lead. Repeat for each, or name a table of moves.",
        ),
        click.option(
            "--gaps",
            type=click.Choice(["use", "drop"]),
            help="Fit across missing states and periods, or leave them out.  [default: use]",
        ),
        click.option(
            "--pooling",
            type=click.Choice(["auto", "groups", "units"]),
            help="One model for each group, or for each unit.  [default: auto]",
        ),
        click.option("--clusters", metavar="N|auto", help="Learn clusters of similar units."),
        click.option(
            "--hidden-states",
            type=int,
            metavar="K",
            help="Take the states as noisy symbols of K hidden ones.",
        ),
        click.option(
            "--restarts", type=int, metavar="N", help="Starts for the hidden fit.  [default: 16]"
        ),
        click.option("--fit-seed", type=int, metavar="N", help="Draws those starts.  [default: 0]"),
    )
    return _applied(options, command)


def _whole_amounts(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, int] | None:
    flag = option.opts[0]
    amounts = _amounts(context, option, pairs) or {}
    return {name: checked_count(f"{flag} {name}", cost) for name, cost in amounts.items()} or None


def problem_options(command: _Command) -> _Command:
    """The budget, how it is spent, and the discount."""
    options = (
        count_option("--budget", DEFAULT_BUDGET, "How many units to act on."),
        click.option(
            "--spend",
            type=click.Choice(["at-most", "exactly"]),
            default="at-most",
            show_default=True,
            help="Act only where it pays, or use the whole budget.",
        ),
        click.option(
            "--uses",
            "costs",
            metavar="ACTION=AMOUNT",
            multiple=True,
            callback=_whole_amounts,
            help="How much of the budget an action uses.  [default: 1]",
        ),
        discount_option,
    )
    return _applied(options, command)


def budget_is_default() -> bool:
    """Whether the running command was given no --budget."""
    return click.get_current_context().get_parameter_source("budget") is ParameterSource.DEFAULT


def default_budget_remark(budget: int) -> str:
    """A sentence, with a space before it, for the summary of a command that got no --budget."""
    return f" The budget of {budget} is only the default." * budget_is_default()


def rule_options(command: _Command) -> _Command:
    """Who may be acted on, and when."""
    options = (
        click.option("--roster", metavar="FILE", help="A table of the units enrolled now."),
        click.option(
            "--cooldown",
            type=int,
            default=0,
            metavar="K",
            help="No action on a unit that had one in the previous K periods.",
        ),
        click.option(
            "--longest-wait",
            type=int,
            metavar="K",
            help="No eligible unit goes more than K periods in a row without an action.",
        ),
        click.option(
            "--group-budget",
            "group_budgets",
            metavar="GROUP=N",
            multiple=True,
            callback=_whole_amounts,
            help="The most of the budget that a group may use. Repeat for each group.",
        ),
    )
    return _applied(options, command)


def scheduler_option(command: Callable[..., None]) -> Callable[..., None]:
    """Run a command with a Dask cluster as its executor."""

    @functools.wraps(command)
    def on_cluster(scheduler: str | None, **options: Any) -> None:
        if scheduler is None:
            return command(**options)
        require("distributed", extra="dask", feature="--scheduler")
        from restive._runtime.cluster import connect
        from restive._runtime.executors import using

        # These would print tracebacks for faults that get a message of ours.
        for name in ("distributed", "distributed.client", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        with contextlib.closing(connect(scheduler)) as client, using(client):
            return command(**options)

    help_text = "A Dask scheduler, whose workers share out the work that splits."
    return click.option("--scheduler", metavar="ADDRESS", help=help_text)(on_cluster)


discount_option = click.option(
    "--discount",
    type=float,
    default=0.95,
    show_default=True,
    metavar="0..1",
    callback=lambda context, option, discount: checked_discount(discount),
    help="The weight of next period's reward. 1 means the long-run average.",
)
output_option = click.option(
    "-o", "--output", "path", metavar="FILE", help="Write every row to a .csv, .xlsx or .json."
)
report_option = click.option(
    "--report", metavar="FILE", help="Also write a page for a manager, as report.html."
)
json_option = click.option("--json", is_flag=True, help="Give the results as JSON.")
