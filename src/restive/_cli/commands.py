"""The commands `fit`, `index` and `plan`."""

from typing import TYPE_CHECKING, Any

import click

from restive._cli.messages import say, say_notes
from restive._cli.options import (
    budget_is_default,
    count_option,
    discount_option,
    fit_options,
    json_option,
    output_option,
    problem_options,
    report_option,
    rule_options,
    scheduler_option,
)
from restive._cli.output import Output, on_terminal
from restive._cli.sources import named_policy, open_model, open_programme, taken
from restive._core.checks import checked_count
from restive._runtime.errors import InputError

if TYPE_CHECKING:
    from restive._fitted.model import Model


@click.command()
@click.argument("source", metavar="LOG_OR_MODEL")
@problem_options
@rule_options
@click.option(
    "--method",
    "--policy",
    default="auto",
    show_default=True,
    metavar="NAME",
    help="optimal, lp-update, attention, lagrangian, whittle, gittins, gittins-expected, "
    "gittins-map, myopic, round-robin, random, idle, or a file from `restive train`. auto takes "
    "the best that is affordable.",
)
@count_option("--seed", 0, "Settles ties, anew in each period.")
@click.option("--chance", is_flag=True, help="Add each unit's chance of belonging on the list.")
@output_option
@report_option
@json_option
@scheduler_option
@fit_options
def plan(
    source: str, method: str, path: str | None, report: str | None, json: bool, **options: Any
) -> None:
    """Rank the units, and choose those to act on now.

    The plan is for the log's latest period, or for the next one if that period's actions are
    already recorded. A file or a pipe gets every unit, best first. The options from --reward on
    are for a log only.
    """
    output = Output(path, json, report)
    terms = taken(options, "budget", "spend", "discount", "costs", "seed", "chance")
    if budget_is_default():
        del terms["budget"]
    model, rules = open_programme(source, options, output)

    from restive._planning.plan import plan as make_plan
    from restive._planning.plan import plan_facts

    policy = named_policy(method, output)
    made = make_plan(model, method=policy, rules=rules, **terms)
    if report is not None:  # before the table, whose reader may close the pipe
        from restive._report.report import report_on

        output.save(report_on(model, made, method=policy))
    output.show("plan", made.table, plan_facts(made), chosen=len(made.chosen))
    say(f"{made.summary}.")
    say_notes(made.notes)


@click.command()
@click.argument("source", metavar="LOG_OR_MODEL")
@discount_option
@count_option("--draws", 200, "Draws of a fitted model for the 90% intervals. 0 leaves them out.")
@output_option
@json_option
@scheduler_option
@fit_options
def index(
    source: str, discount: float, draws: int, path: str | None, json: bool, **fitting: Any
) -> None:
    """Give the Whittle index of every state.

    The index is the most that one action on a unit in that state is worth paying. For arms that
    stay put while idle, it is the Gittins index. With hidden states, there is an index for each
    unit's belief. The options from --reward on are for a log only.
    """
    output = Output(path, json)
    model = open_model(source, fitting, output)

    from restive._planning.index_table import index_table

    table, notes = index_table(model, discount, draws)
    notes = [*model.notes, *notes]
    output.show("indices", table, {"discount": discount, "notes": notes})
    say_notes(notes)


@click.command()
@click.argument("log")
@click.option("-o", "--output", "path", metavar="FILE", help="Save the model, as model.restive.")
@click.option(
    "--effects-by",
    metavar="NAME",
    help="Show each action's effect by a feature, or by group, period, month, quarter or year.",
)
@click.option(
    "--effects-bins",
    type=int,
    metavar="N",
    help="Join the periods, or a number's values, into N runs.  [default: 4 for a number]",
)
@json_option
@scheduler_option
@fit_options
def fit(
    log: str,
    path: str | None,
    json: bool,
    effects_by: str | None,
    effects_bins: int | None,
    **fitting: Any,
) -> None:
    """Learn from a log how units move between states.

    With -o, save the model for `plan` and `index`. Without it, show the fitted moves, and with
    --hidden-states the symbols that each state shows. --effects-by shows who responds in place of
    the moves, and LOG may then be a saved model.
    """
    output, has_effects = Output(path, json), effects_by is not None
    if effects_bins is not None:
        checked_count("--effects-bins", effects_bins, least=1)
        if not has_effects:
            raise InputError("--effects-bins goes with --effects-by, as in --effects-by age.")
    if path is not None and output.is_standard and (json or has_effects or on_terminal()):
        raise InputError(
            f"-o {path} would mix a binary model with text on standard output. "
            "Name a file, as in -o model.restive."
        )
    output.check([log, fitting["rewards"]])
    table = "effects" if has_effects else "fitted moves"
    output.check_binary(
        "model", f"model.restive, or leave out -o and redirect the table of {table}"
    )
    model = open_model(log, fitting, output, log_only=not has_effects)

    from restive._storage.files import encode

    if has_effects:
        effects = model.effects(effects_by, bins=effects_bins)
        Output(None, json).show("effects", effects, {"by": effects_by, "notes": model.notes})
    elif path is None or json:
        _show_fit(model, Output(None, json))
    say_notes(model.notes)
    if path is None:
        if not has_effects:
            say("The model was not saved. To keep it, add -o model.restive")
        return
    output.write(encode(model))
    if not output.is_standard:
        binary = ", in restive's binary format" if path.lower().endswith(".json") else ""
        say(f"Saved the model to {path}{binary}.")


def _show_fit(model: "Model", output: Output) -> None:
    import polars as pl

    from restive._fitted.tables import emissions_table, moves_table

    moves, facts = moves_table(model.arms, model.counts, model.gap_counts), {"notes": model.notes}
    if not model.arms.is_hidden:
        output.show("moves", moves, facts)
        return
    emissions = emissions_table(model.arms)
    if output.json:
        outcome = {"converged": model.converged, "log_likelihood": model.log_likelihood}
        emitted = {"emitted_by": model.arms.emitted_by, "emissions": emissions.to_dicts()}
        output.show("moves", moves, {**facts, **outcome, **emitted})
    elif on_terminal():
        output.show("moves", moves, facts)
        click.echo()
        output.show("emissions", emissions, facts)
    else:  # a CSV file holds one table
        output.show("moves", pl.concat([moves, emissions], how="diagonal"), facts)
    outcome_text = "converged" if model.converged else "stopped"
    say(f"EM {outcome_text} at a log-likelihood of {model.log_likelihood:,.2f}.")
