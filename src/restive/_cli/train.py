"""The command `train`."""

from typing import TYPE_CHECKING, Any

import click

from restive._cli.messages import say, say_notes
from restive._cli.options import count_option, default_budget_remark, fit_options, problem_options
from restive._cli.output import Output
from restive._cli.sources import open_model, open_policy, taken
from restive._runtime.errors import InputError, require_torch

if TYPE_CHECKING:
    from restive._policies.attention.training import Attention

_SETTINGS = ("variant", "ablation", "steps", "batch_size", "width", "learning_rate", "device")


@click.command()
@click.argument("source", metavar="LOG_OR_MODEL")
@problem_options
@click.option(
    "-o", "--output", "path", metavar="FILE", help="Save the policy, as attention.restive."
)
@click.option(
    "--variant",
    type=click.Choice(["grounded", "paper"]),
    default="grounded",
    show_default=True,
    help="The method that works best, or the one that was published.",
)
@click.option(
    "--ablation",
    type=click.Choice(["static", "mlp", "no-sigmoid"]),
    help="Leave a part out of the published method.",
)
@click.option("--steps", type=int, help="Gradient steps.  [default: 500]")
@click.option("--batch-size", type=int, help="Joint states in each step.  [default: up to 64]")
@click.option("--width", type=int, help="The network's width.  [default: 32]")
@click.option("--learning-rate", type=float, help="Adam's step size.  [default: 0.004]")
@click.option("--network", metavar="FILE", help="Start from the weights of a saved policy.")
@click.option("--device", default="auto", show_default=True, metavar="NAME", help="cpu or cuda.")
@count_option("--seed", 0, "Fixes every draw.")
@fit_options
def train(source: str, path: str | None, network: str | None, seed: int, **options: Any) -> None:
    """Train the attention planner, and save it for `plan` and `compare`.

    If the run is interrupted, the same command takes it up where it stopped. The options from
    --reward on are for a log only.
    """
    require_torch()
    output = Output(path, json=False)
    if path is None or output.is_standard:
        raise InputError("The policy needs a file to be saved in. Add -o attention.restive")
    output.check_binary("policy", "attention.restive")
    terms = taken(options, "budget", "spend", "discount", "costs")
    settings = taken(options, *_SETTINGS)
    model = open_model(source, options, output)

    from restive._storage.checkpoints import train as train_policy

    problem = model.problem(**terms)
    settings["network"] = None if network is None else open_policy(network)
    policy = train_policy(problem, model.units, seed=seed, save_to=path, **settings)
    say_notes((*model.notes, *policy.notes))
    say(f"{_summary(policy)}Saved the policy to {path}.{default_budget_remark(problem.budget)}")


def _summary(policy: "Attention") -> str:
    outcome = policy.outcome
    if not outcome.gain:
        return ""
    return (
        f"The network of step {outcome.kept_step:,} earns {outcome.gain:.3g} more than its "
        f"untrained start in paired simulation (standard error {outcome.gain_error:.2g}). "
    )
