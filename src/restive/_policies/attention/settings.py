"""The planner's settings, their defaults, and the problems that each variant takes."""

from dataclasses import dataclass

from restive._core.checks import checked_choice, checked_count, is_number
from restive._core.problem import Problem
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_ATTENTION_ARMS, MOST_ATTENTION_STATES

VARIANTS = ("grounded", "paper")
ABLATIONS = ("static", "mlp", "no-sigmoid")
HEADS = 8

_MOST_STEPS, _MOST_WIDTH = 10_000_000, 4096
# Batch size times arms times width. At the limit one step takes about 5 GB.
_MOST_ACTIVATIONS = 2**26
_ARMS_IN_A_BATCH = 6400


@dataclass(frozen=True)
class Settings:
    """How a planner was trained."""

    variant: str
    ablation: str | None
    steps: int
    batch_size: int
    width: int
    learning_rate: float

    @classmethod
    def defaults(cls, problem: Problem, variant: str) -> "Settings":
        if checked_choice("variant", variant, VARIANTS) == "paper":
            return cls(variant, None, steps=100, batch_size=128, width=512, learning_rate=1e-3)
        # Every arm of a state is an example, so many arms need few states.
        states = min(max(_ARMS_IN_A_BATCH // problem.arms.n_arms, 2), 64)
        return cls(variant, None, steps=500, batch_size=states, width=32, learning_rate=4e-3)

    def __post_init__(self) -> None:
        checked_choice("variant", self.variant, VARIANTS)
        for name, least in (("steps", 0), ("batch_size", 1), ("width", HEADS)):
            object.__setattr__(self, name, checked_count(name, getattr(self, name), least=least))
        if self.steps > _MOST_STEPS:
            raise InputError(f"steps is {self.steps:,}. Give at most {_MOST_STEPS:,}.")
        if self.width % HEADS or self.width > _MOST_WIDTH:
            raise InputError(
                f"width is {self.width:,}. Give a multiple of {HEADS}, up to {_MOST_WIDTH:,}."
            )
        if not (is_number(self.learning_rate) and 0 < self.learning_rate <= 1):
            raise InputError(
                f"learning_rate is {self.learning_rate!r}. Give a number above 0, up to 1."
            )
        object.__setattr__(self, "learning_rate", float(self.learning_rate))
        if self.ablation is not None:
            checked_choice("ablation", self.ablation, ABLATIONS)
            if self.variant != "paper":
                raise InputError('The ablations are of the published method. Add variant "paper".')

    def check_suits(self, problem: Problem) -> None:
        arms = problem.arms
        if (
            arms.n_arms > MOST_ATTENTION_ARMS
            or arms.n_types * arms.n_states > MOST_ATTENTION_STATES
        ):
            raise InputError(
                f"The attention planner takes up to {MOST_ATTENTION_ARMS:,} arms, and "
                f"{MOST_ATTENTION_STATES:,} states over all types. These are {arms.n_arms:,} arms "
                f'with {arms.n_types * arms.n_states:,}. Use "auto".'
            )
        if self.batch_size * arms.n_arms * self.width > _MOST_ACTIVATIONS:
            raise InputError(
                f"A batch of {self.batch_size:,} states of {arms.n_arms:,} arms at width "
                f"{self.width:,} is too large: the limit on their product is "
                f"{_MOST_ACTIVATIONS:,}. Use a smaller batch, or the default settings."
            )
        is_published = arms.n_actions == 2 and problem.spend == "at-most" and problem.discount < 1
        if self.variant == "paper" and not is_published:
            raise InputError(
                "The published method is for two actions, an at-most budget and a discount "
                "below 1. Use the default variant, which takes any problem."
            )
