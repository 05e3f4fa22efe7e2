"""A problem's costs and rules, from those given in a model's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from restive._core.arms import Arms
from restive._core.checks import check_type
from restive._core.rules import Rules, checked_eligible
from restive._fitted.units import Units
from restive._runtime.arrays import Ints
from restive._runtime.errors import InputError
from restive._runtime.wording import listed, quoted, suggestion

Costs = Mapping[str, int] | Sequence[int] | None


def costs_for(arms: Arms, costs: Costs) -> Sequence[int]:
    """`costs` may map actions' labels to the budget that each uses; the others use 1."""
    if isinstance(costs, Mapping):
        return _by_position(arms, costs)
    return () if costs is None else costs


def rules_for(units: Units | None, rules: Rules | None) -> Rules | None:
    """`rules`, with whatever they leave out taken from the units."""
    if units is None or (rules is None and units.eligible is None and units.has_left is None):
        return rules
    rules = Rules() if rules is None else rules
    check_type("rules", rules, Rules, "Build them with restive.Rules(cooldown=2).")
    if rules.eligible is None:
        rules = replace(rules, eligible=units.eligible)
    if units.has_left is not None:
        rules = replace(rules, eligible=checked_eligible(rules, len(units.ids)) & ~units.has_left)
    if rules.waited is None:
        acted = units.acted_before if rules.acted_before is None else rules.acted_before
        rules = replace(rules, waited=units.waited, acted_before=acted)
    if rules.groups is None and rules.group_budgets and units.group is not None:
        rules = _by_group(rules, units.group, units.group_labels or ())
    return rules


def _by_group(rules: Rules, group: Ints, labels: Sequence[str]) -> Rules:
    """Label the arms with their groups. A group that a roster has emptied needs no budget."""
    sizes, budgets = np.bincount(group, minlength=len(labels)), rules.group_budgets
    empty = {label.casefold() for label, size in zip(labels, sizes, strict=True) if not size}
    if isinstance(budgets, Mapping):
        budgets = {name: b for name, b in budgets.items() if str(name).casefold() not in empty}
    return replace(rules, groups=np.array(labels)[group], group_budgets=budgets)


def _by_position(arms: Arms, costs: Mapping[str, int]) -> list[int]:
    labels = arms.action_labels
    amounts = {label: min(position, 1) for position, label in enumerate(labels)}
    for name, cost in costs.items():
        matches = [label for label in labels if label.casefold() == str(name).casefold()]
        label = str(name) if len(matches) != 1 else matches[0]
        if label not in amounts:
            raise InputError(
                f"There is no action {quoted(name)} to give a cost.{suggestion(label, labels)} "
                f"The actions are {listed(labels)}."
            )
        if label == labels[0] and cost != 0:
            raise InputError(f"{quoted(name)} is the idle action, which is free. Leave it out.")
        amounts[label] = cost
    return list(amounts.values())
