"""Which policies are compared, and what each is called."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from restive._core.problem import Problem
from restive._policies import affordability, registry
from restive._policies.base import Actor, Policy
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError

Policies = str | Actor | Iterable[str | Actor] | Mapping[str, str | Actor]


@dataclass(frozen=True)
class Candidate:
    """A policy in the table.

    Attributes:
        name: Remakes it for another budget. None for an object.
        method: The built-in method that it runs, which is the choice of "auto". None for any other.
        given_label: The user's label, if there is one.
    """

    label: str
    policy: Policy
    name: str | None
    method: str | None
    given_label: str | None


@dataclass(frozen=True, eq=False)
class Candidates:
    """Makes candidates for runs that begin in `start` and take `decisions` decisions in all."""

    start: Ints | Floats
    decisions: int
    seed: int

    def make(self, problem: Problem, given: str | Actor, label: str | None = None) -> Candidate:
        seconds = affordability.COMPARE_SECONDS / self.decisions
        made = registry.make(given, problem, self.seed, self.start, seconds)
        name = given if isinstance(given, str) else None
        usual, method = name or made.name, name or made.method
        if name == "auto":
            usual, method = f"auto ({made.name})", made.method
        return Candidate(usual if label is None else label, made, name, method, label)

    def chosen(self, problem: Problem, policies: Policies) -> list[Candidate]:
        """The user's policies. A repeated label gets a number."""
        if isinstance(policies, Mapping):
            pairs = [(str(label), given) for label, given in policies.items()]
            made = [self.make(problem, given, label) for label, given in pairs]
        elif isinstance(policies, Iterable) and not isinstance(policies, str):
            made = [self.make(problem, given) for given in policies]
        else:
            made = [self.make(problem, policies)]
        if not made:
            raise InputError("policies is empty. Name at least one, or leave it out for a choice.")
        by_label: dict[str, Candidate] = {}
        for candidate in made:
            label, copies = candidate.label, 1
            while label in by_label:
                copies += 1
                label = f"{candidate.label} {copies}"
            by_label[label] = replace(candidate, label=label)
        return list(by_label.values())

    def defaults(self, problem: Problem) -> tuple[list[Candidate], list[str]]:
        """The policies that apply and are affordable, and notes on any that proved not to be."""
        made, notes = [self.make(problem, "auto")], []
        for name in affordability.rivals(problem):
            if name == made[0].method:
                continue
            try:
                made.append(self.make(problem, name))
            except InputError as error:
                notes.append(f"{name} was left out: {error}")
        return made, notes
