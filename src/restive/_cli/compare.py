"""The command `compare`."""

from typing import TYPE_CHECKING, Any

import click

from restive._cli.messages import say, say_notes, status
from restive._cli.options import (
    budget_is_default,
    count_option,
    default_budget_remark,
    fit_options,
    json_option,
    output_option,
    problem_options,
    report_option,
    rule_options,
    scheduler_option,
)
from restive._cli.output import Output, on_terminal
from restive._cli.sources import named_policy, open_programme, taken
from restive._core.checks import checked_count
from restive._runtime.errors import InputError
from restive._runtime.wording import quoted

if TYPE_CHECKING:
    from restive._evaluation.comparison import Comparison

_FACTS = ("best", "bound", "idle", "budget", "spend", "discount", "horizon", "runs", "seed")


def _budgets(context: click.Context, option: click.Parameter, text: str | None) -> list[int]:
    if text is None:
        return []
    try:
        budgets = [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"--budgets {quoted(text)} cannot be read. Write whole numbers, as in 40,50,60."
        ) from None
    return [checked_count("--budgets", budget) for budget in budgets]


@click.command()
@click.argument("source", metavar="LOG_OR_MODEL")
@problem_options
@rule_options
@click.option(
    "--budgets",
    metavar="N,N,...",
    callback=_budgets,
    help="Also run the best policy at each of these budgets.",
)
@click.option(
    "--policies",
    "--policy",
    metavar="NAME,...",
    multiple=True,
    help="Names, or files from `restive train`.  [default: those that apply and are affordable]",
)
@count_option("--horizon", 52, "Periods in each run.", least=1)
@count_option("--runs", 200, "Runs of each policy.", least=2)
@count_option(
    "--draws", 40, "Draws of a fitted model to score the policies under. 0 takes it as true."
)
@count_option("--seed", 0, "Fixes the runs' random numbers.")
@output_option
@report_option
@json_option
@scheduler_option
@fit_options
def compare(
    source: str,
    budget: int,
    budgets: list[int],
    policies: tuple[str, ...],
    seed: int,
    path: str | None,
    report: str | None,
    json: bool,
    **options: Any,
) -> None:
    """Simulate policies, and say how far each is from the best possible.

    Each gets its return, its gain over idling, how far it is behind the best, its gap to the upper
    bound, and its share of the attainable gain, with 95% intervals. With --budgets, a file or a
    pipe gets the table of budgets instead. The options from --reward on are for a log only.
    """
    if budget_is_default() and len(budgets) > 1 and budget not in budgets:
        budget = budgets[0]
    output = Output(path, json, report)
    terms = taken(options, "spend", "discount", "costs")
    size = taken(options, "horizon", "runs", "draws")
    model, rules = open_programme(source, options, output)

    from restive._evaluation.compare import compare as make_comparison

    problem = model.problem(budget, rules=rules, **terms)
    names = [name.strip() for given in policies for name in given.split(",")]
    named = [named_policy(name, output) for name in names] or None
    made = make_comparison(problem, model, named, seed=seed, budgets=budgets, **size)
    if report is not None:  # before the table, whose reader may close the pipe
        from restive._planning.plan import plan
        from restive._report.report import report_on

        listed = plan(model, budget, rules=rules, seed=seed, **terms)
        output.save(report_on(model, listed, comparison=made))
    notes = (*model.notes, *made.notes)
    _show(made, output, notes)
    say(f"{made.summary}.{'' if budget in budgets else default_budget_remark(budget)}")
    say_notes(notes)


def _show(made: "Comparison", output: Output, notes: tuple[str, ...]) -> None:
    facts = {**{name: getattr(made, name) for name in _FACTS}, "draws": made.draws, "notes": notes}
    if output.path is None and not output.json and on_terminal():
        status.end()
        click.echo(made.as_text())
    elif made.sweep is None:
        output.show("policies", made.table, facts)
    else:
        output.show("sweep", made.sweep, {**facts, "policies": made.table.to_dicts()})
