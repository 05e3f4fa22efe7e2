"""The options on how to read a log, declared once for `read_log`, `fit` and the commands.

`restive --help` loads this, so it imports nothing heavy.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, TypeVar, get_args, get_type_hints

Events = Literal["last", "carry", "count"]
Outcome = Literal["next-row", "same-row"]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Option(NamedTuple):
    """What is said of an option, and how the commands take it.

    Attributes:
        metavar: Stands for the value in `--help`. None if the commands lack the option.
        summary: For `--help` and the docstrings.
        details: For the docstrings alone.
        kind: The type of one value on the command line, or its choices.
        repeats: Whether the flag may be given several times.
        opposite: For a switch, the flag that means False.
    """

    metavar: str | None
    summary: str
    details: str = ""
    default: str | None = None
    kind: type | tuple[str, ...] = str
    repeats: bool = False
    opposite: str | None = None


class ReadOptions(TypedDict, total=False):
    reward_column: Annotated[
        str | None,
        Option("COLUMN", "The log's column of earned rewards.", "It takes the place of `rewards`."),
    ]
    group: Annotated[
        str | Sequence[str] | None,
        Option(
            "COLUMN",
            "The column whose values each get their own dynamics. Several columns are crossed.",
            'Their labels are then joined, as in "north / urban". By default there is one group.',
            repeats=True,
        ),
    ]
    unit: Annotated[str, Option("COLUMN", "The column of ids.", default="unit")]
    period: Annotated[
        str, Option("COLUMN", "The column of numbers, dates or durations.", default="period")
    ]
    state: Annotated[
        str, Option("COLUMN", "The column of states.", "A blank is a missing state.", "state")
    ]
    action: Annotated[
        str, Option("COLUMN", "The column of actions.", "A blank is unknown or pending.", "action")
    ]
    eligible: Annotated[
        str | None,
        Option(
            "COLUMN",
            "The column that says who may be acted on. By default, any that is named eligible.",
            '"" ignores that.',
        ),
    ]
    keep: Annotated[
        bool | str | Sequence[str] | None,
        Option(None, "Other columns to keep in `Log.other`: their names, or True for all."),
    ]
    actions: Annotated[
        Any,
        Option(
            "FILE",
            "A second table, which holds the actions.",
            "It is wide, or has a row for each one taken.",
        ),
    ]
    sheet: Annotated[
        str | None,
        Option(
            "NAME",
            "The workbook's sheet that holds the log.",
            'Any table\'s sheet can also follow its path, as in "book.xlsx#Rewards".',
        ),
    ]
    encoding: Annotated[
        str | None,
        Option("NAME", "That of text that is not Unicode, as in cp1251.", "By default cp1252."),
    ]
    step: Annotated[
        float | str | timedelta | None,
        Option(
            "LENGTH",
            'The length of a period, as in 2, 0.05, "week" or "3 months".',
            'Decimal times and durations need it. Dates also take "day", "month", "quarter" and '
            '"year". By default it is inferred.',
        ),
    ]
    day_first: Annotated[
        bool | None,
        Option(
            "",
            "How to read dates like 03/04/2024, where no date shows it.",
            "That is in April if True, and in March if False.",
            opposite="month-first",
        ),
    ]
    idle: Annotated[
        object,
        Option(
            "ACTION",
            "The action that means doing nothing.",
            'It is needed unless that is 0, "no", "none" or the like. "" says that a blank is.',
        ),
    ]
    outcome: Annotated[
        Outcome | None,
        Option(
            "",
            'Where an action\'s outcome is: on the "next-row", or on the "same-row" if a row\'s '
            "state was seen after its action.",
            "By default it is the next, and a note says if the log looks otherwise.",
            kind=get_args(Outcome),
        ),
    ]
    missing: Annotated[
        Iterable[object] | str | float | None,
        Option(
            "A,B,...",
            "Codes that stand for a missing value, as in -99.",
            "A list, or text with commas. They are blanks in any column but the ids and periods.",
        ),
    ]
    state_order: Annotated[
        Iterable[object] | None,
        Option(
            "A,B,...",
            "Every state, in order along their scale.",
            "A list, or text with commas. It lets named states borrow by displacement, as "
            "numbered ones do. With `bins` or `edges`, it names the bins.",
        ),
    ]
    bins: Annotated[
        int | None, Option("N", "Cut the state column into this many equally full bins.", kind=int)
    ]
    edges: Annotated[
        Iterable[float] | str | None,
        Option(
            "X,Y,...",
            "Cut the state column at these values.",
            "Rewards may call the bins bin1, bin2 and so on.",
        ),
    ]
    events: Annotated[
        Events | None,
        Option(
            "",
            'Rows are events at any time. A period\'s state is its "last" value before any '
            'action, or its "count" of events. With "carry", a value holds until the next.',
            "It needs a `step`.",
            kind=get_args(Events),
        ),
    ]


READ_OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(ReadOptions, include_extras=True).items()
}


def lists_read_options(function: _Function) -> _Function:
    """Spell out `**options` in a function's signature, and at the end of its docstring's Args."""
    signature, types = inspect.signature(function), get_type_hints(ReadOptions)
    *own, _ = signature.parameters.values()
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [
        inspect.Parameter(name, keyword, default=option.default, annotation=types[name])
        for name, option in READ_OPTIONS.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *added])
    rows = [f"    {name}: {each.summary} {each.details}" for name, each in READ_OPTIONS.items()]
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", *map(str.rstrip, rows)])
    return function
