"""Which policies are compared, and what each is called."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from restive._core.problem import Problem
from restive._policies import registry
from restive._policies.base import Actor, Policy
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError
from restive._solvers.joint.optimum import joint_work

Policies = str | Actor | Iterable[str | Actor] | Mapping[str, str | Actor]

# What `auto` may spend on all of its runs, and what a default policy may spend on being made.
AUTO_SECONDS = 30
SETUP_SECONDS = 5


@dataclass(frozen=True)
class Candidate:
    """A policy in the table. `name` remakes it for another budget, and is None for an object."""

    label: str
    actor: Actor
    name: str | None


@dataclass(frozen=True, eq=False)
class Entry:
    """Makes candidates for runs that begin in `start` and take `decisions` decisions in all."""

    start: Ints | Floats
    decisions: int
    seed: int

    def make(self, problem: Problem, given: str | Actor, label: str | None = None) -> Candidate:
        if not isinstance(given, str):
            actor = registry.policy(given, problem, self.seed)
            if isinstance(actor, Policy):
                actor = actor.for_problem(problem, self.start)
            own = getattr(actor, "name", None)
            usual = own if isinstance(own, str) else type(actor).__name__
            return Candidate(usual if label is None else label, actor, None)
        options: dict[str, Any] = {"start": self.start} if given in registry.TAKE_START else {}
        if given == "auto":
            options["seconds"] = AUTO_SECONDS / self.decisions
        made = registry.policy(given, problem, self.seed, **options)
        usual = f"auto ({made.name})" if given == "auto" else given
        return Candidate(usual if label is None else label, made, given)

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
            by_label[label] = Candidate(label, candidate.actor, candidate.name)
        return list(by_label.values())

    def defaults(self, problem: Problem) -> tuple[list[Candidate], list[str]]:
        """The policies that apply and are affordable, and notes on any that proved not to be."""
        arms, auto = problem.arms, self.make(problem, "auto")
        names = (
            ["optimal"] if joint_work(problem) <= SETUP_SECONDS and not problem.constraints else []
        )
        names.append("lagrangian")
        if arms.n_actions == 2 and 1e-10 * arms.n_types * arms.n_states**3 <= SETUP_SECONDS:
            names.append("gittins" if arms.is_rested else "whittle")
        if arms.is_hidden and "gittins" in names:
            names += ["gittins-expected", "gittins-map"]
        made, notes = [auto], []
        for name in (*names, "myopic", "round-robin", "random", "idle"):
            if isinstance(auto.actor, Policy) and name == auto.actor.name:
                continue
            try:
                made.append(self.make(problem, name))
            except InputError as error:
                notes.append(f"{name} was left out: {error}")
        return made, notes
