"""The steps behind a model, and whether it has any to say how well it is known."""

from restive._core.checks import check_type
from restive._fitted.consistency import check_consistent
from restive._fitted.model import Model
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError

LEVEL = 0.9


def why_certain(model: Model) -> str | None:
    """Why the model's uncertainty cannot be carried, or None if it can."""
    if model.arms.is_hidden:
        return "its states are hidden"
    if model.weights is None or model.counts is None:
        return "it has no record of the steps behind it"
    has_units = model.group_of_type is not None and model.cluster_of_type is None
    if has_units and model.population is None:
        return "it has no record of how its units differ"
    return None


def not_carried(model: Model) -> list[str]:
    """The note for a result that had to take the model as true."""
    cause = why_certain(model)
    return [f"The model's uncertainty is not carried, since {cause}."] * bool(cause)


def evidence(model: Model) -> tuple[Floats, Floats]:
    """The steps [K,A,S,S] seen or inferred from gaps, and the rows' weights [K,A,S]."""
    check_type("model", model, Model, "Get one from restive.fit(log) or restive.load(path).")
    check_consistent(model)
    if cause := why_certain(model):
        raise InputError(
            f"The model's uncertainty is not known, since {cause}. "
            "Fit it from a log whose states are observed."
        )
    assert model.counts is not None
    assert model.weights is not None
    steps = model.counts if model.gap_counts is None else model.counts + model.gap_counts
    return steps, model.weights


def moments(rows: Floats, worth: Floats) -> tuple[Floats, Floats]:
    """The mean and variance [K,A,S] of the next state's `worth` [K,S], under `rows` [K,A,S,S]."""
    centre = worth.mean(axis=1, keepdims=True)  # or the squares of large rewards would cancel
    offsets = (worth - centre)[:, None, :, None]
    mean = (rows @ offsets)[..., 0]
    return mean + centre[..., None], ((rows @ offsets**2)[..., 0] - mean**2).clip(0)
