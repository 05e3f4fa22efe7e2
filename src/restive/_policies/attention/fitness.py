"""Which problems a trained network may be put to work on."""

from collections.abc import Sequence

import numpy as np

from restive._core.arms import Arms
from restive._core.problem import Problem, check_problem
from restive._runtime.errors import InputError
from restive._runtime.wording import counted, listed

# How far a refit may move a type: in mean total variation, and in shares of the reward range.
_MOST_DRIFT = 0.2
_TRAIN_AGAIN = "Train a policy for this model."


def is_same(trained: Problem, problem: Problem) -> bool:
    check_problem(problem)
    terms = ("budget", "discount", "spend", "costs")
    parts = ["type_of", "sizes", "rewards", "transitions", "is_hidden"]
    parts += ["state_labels", "action_labels"]
    return all(getattr(trained, name) == getattr(problem, name) for name in terms) and all(
        np.array_equal(getattr(trained.arms, name), getattr(problem.arms, name)) for name in parts
    )


def check_fits(trained: Problem, variant: str, problem: Problem) -> None:
    """Arms may join, leave or be refitted, and the budget may change. Nothing else may."""
    arms = problem.arms
    for kind in ("state", "action"):
        before, now = (getattr(each, f"{kind}_labels") for each in (trained.arms, arms))
        if before != now:
            raise InputError(
                f"The policy was trained on {counted(len(before), kind)} but this model has "
                f"{len(now):,}: it {_difference(before, now)}. {_TRAIN_AGAIN}"
            )
    for name in ("discount", "spend", "costs"):
        if getattr(trained, name) != getattr(problem, name):
            raise InputError(
                f"The policy was trained with {name} {getattr(trained, name)}, not "
                f"{getattr(problem, name)}. Use the same {name}, or train it again."
            )
    if variant == "paper":
        raise InputError(
            "A policy of the paper's variant serves only the arms and the budget "
            f"({trained.budget:,}) that it was trained on, and these differ. {_TRAIN_AGAIN}"
        )
    if 2 * _familiar_types(trained.arms, arms) < min(trained.arms.n_types, arms.n_types):
        raise InputError(
            "The policy was trained on other arms: most of this model's types have different "
            f"dynamics or rewards. {_TRAIN_AGAIN}"
        )


def _difference(before: Sequence[str], now: Sequence[str]) -> str:
    changes = [
        f"{verb} {listed(names)}"
        for verb, these, others in (("adds", now, set(before)), ("lacks", before, set(now)))
        if (names := [name for name in these if name not in others])
    ]
    return " and ".join(changes) or "has them in another order"


def _familiar_types(trained: Arms, arms: Arms) -> int:
    """How many types are copies of a trained one, or near the trained one with their label."""
    copies = {_content(trained, number) for number in range(trained.n_types)}
    familiar = np.array([_content(arms, number) in copies for number in range(arms.n_types)])
    _, old, new = np.intersect1d(trained.type_labels, arms.type_labels, return_indices=True)
    moved = abs(trained.transitions[old] - arms.transitions[new]).sum(axis=3).mean(axis=(1, 2)) / 2
    repriced = abs(trained.rewards[old] - arms.rewards[new]).mean(axis=(1, 2))
    familiar[new] |= (moved <= _MOST_DRIFT) & (repriced <= _MOST_DRIFT * np.ptp(trained.rewards))
    return int(familiar.sum())


def _content(arms: Arms, number: int) -> int:
    # Rounded, because validation scales each row to sum to 1 again.
    moves = arms.transitions[number].astype(np.float32)
    return hash((moves.tobytes(), arms.rewards[number].tobytes()))
