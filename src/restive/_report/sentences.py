"""The report's findings in plain words."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from restive._display.figures import amount, percent, with_range
from restive._model.wording import counted
from restive._tasks.briefing.briefing import Briefing

Row = Mapping[str, Any]

# The notes that put the whole list in doubt.
_GRAVE = re.compile(r"\b(told|tell\b.*) from zero|its effect is unknown")
_VISIBLE_CHANGE = 0.005
# Runs are too short if the periods after them hold more than this share of the weight.
_CUT_OFF = 0.2

CAUSES = {
    "budget": "Would gain from an action, but the budget goes to others",
    "tied": "Level with the last on the list, and lost the draw",
    "no gain": "Acting now is not expected to pay",
    "unknown": "Never seen, so there is nothing to go by",
    "group budget": "The group's budget is spent",
    "cooldown": "Resting after a recent action",
    "ineligible": "Not eligible",
}
_POLICIES = {
    "idle": "Do nothing",
    "random": "Choose at random",
    "round-robin": "Take turns",
    "myopic": "Best for this period only",
    "whittle": "Highest index first",
    "gittins": "Highest index first",
    "gittins-expected": "Highest average index first",
    "gittins-map": "Index of the likeliest state",
    "lagrangian": "Highest gain first",
    "lp-update": "Plan ahead each period",
    "attention": "Trained planner",
    "optimal": "Exact best choice",
}


def warnings(briefing: Briefing) -> list[str]:
    return [note for note in briefing.plan.notes if _GRAVE.search(note)]


def reason(row: Row, is_hidden: bool) -> str:
    """Why a unit is on the list, or just off it."""
    if not row["chosen"]:
        return f"{_whereabouts(row, is_hidden)} {CAUSES[row['cause']]}."
    if row["cause"] == "due":
        why = "Due: chosen so that none passes the longest wait."
    elif row["cause"] == "filler":
        why = "Takes a spare place, with no gain of its own expected."
    elif changes := _changes(row):
        why = f"Acting {', and '.join(changes)}."
    elif is_hidden:
        why = "Acting changes little at once, but what it shows helps later choices."
    else:
        why = "Acting changes little at once, but the change adds up."
    lot = " Drawn by lot among equals." if row["by_lot"] and row["cause"] != "due" else ""
    return f"{_whereabouts(row, is_hidden)} {why}{lot}"


def _changes(row: Row) -> list[str]:
    changes = [f"earns {amount(row['earns'])} more this period"] if row["earns"] > 0 else []
    if row["if_acted"] - row["if_idle"] >= _VISIBLE_CHANGE:
        before, after = percent(row["if_idle"]), percent(row["if_acted"])
        chance = f"the chance of state “{row['toward']}” next period"
        changes.append(f"lifts {chance} from {before} to {after}")
    return changes


def _whereabouts(row: Row, is_hidden: bool) -> str:
    if is_hidden:
        return f"Likeliest state “{row['state']}” ({percent(row['sure'])})."
    if row["state"] is None:
        return "Never seen, so taken to be like its group."
    if row["stale"]:
        when = f" in period {row['last_seen']}" if row["last_seen"] else ""
        return f"Last seen in state “{row['state']}”{when}."
    return f"In state “{row['state']}”."


def policy(label: str) -> str:
    return _POLICIES.get(_method(label), label)


def _method(label: str) -> str:
    return label.removeprefix("auto (").removesuffix(")") if label.startswith("auto (") else label


def row_of(briefing: Briefing, *methods: str) -> Row | None:
    """The comparison's row for the first of `methods` that it has."""
    if briefing.comparison is None:
        return None
    rows = {_method(row["policy"]): row for row in briefing.comparison.table.to_dicts()}
    return next((rows[method] for method in methods if method in rows), None)


def own_row(briefing: Briefing) -> Row | None:
    """The row that speaks for the list: its method's, its stand-in's, or else the best."""
    best = [] if briefing.comparison is None else [_method(briefing.comparison.best)]
    return row_of(briefing, briefing.plan.method, briefing.simulated, *best)


def stands_in(briefing: Briefing) -> bool:
    return row_of(briefing, briefing.plan.method) is None


def estimate(row: Row, name: str) -> str:
    return with_range(*(amount(row[name + end]) for end in ("", "_low", "_high")))


def share(row: Row) -> str:
    """Blank for a loss. Luck can take a simulated mean past the bound."""
    return "" if row["share"] is None or row["share"] < 0 else percent(min(row["share"], 1))


def commonest_state(briefing: Briefing) -> str:
    state, listed = briefing.states.select("state", "listed").row(0)
    if state is None or (count := len(briefing.plan.chosen)) == 1:
        return ""
    part = f"All {count:,}" if listed == count else f"{listed:,} of the {count:,}"
    now, then = ("is", "was") if listed == 1 else ("are", "were")
    verb = f"{now} most likely" if briefing.model.arms.is_hidden else f"{then} last seen"
    return f"{part} {verb} in state “{state}”."


def verdict(briefing: Briefing) -> tuple[str, str]:
    """The answer to "is it working?", and the figures behind it."""
    own, comparison = own_row(briefing), briefing.comparison
    if own is None or comparison is None:
        return "There is no forecast.", f"The simulation could not go on. {briefing.failure}"
    span = f"Over the next {counted(comparison.horizon, 'period')}"
    if own["gain_low"] == own["gain_high"] == 0:
        return "No gain is forecast.", f"{span}, this does just as well as doing nothing."
    figures = f"{span}, the forecast gain over doing nothing is {estimate(own, 'gain')}."
    if own["gain_low"] <= 0 and comparison.discount**comparison.horizon > _CUT_OFF:
        caveat = "The runs count what actions cost, but may end before those pay off."
        return "No clear gain shows within these runs.", f"{figures} {caveat}"
    if own["gain_high"] < 0:
        return "It is forecast to do worse than doing nothing.", figures
    if own["gain_low"] <= 0:
        return "No clear gain is forecast.", f"{figures} That range includes zero."
    if warnings(briefing):
        return "The data do not show that it is.", f"{figures} See the warning above."
    if own["share"] is not None:
        figures += f" That is {share(own)} of the upper bound on any method's gain."
    if (random := row_of(briefing, "random")) is not None:
        figures += f" Choosing at random would bring {amount(random['gain'])}."
    return "The model forecasts a gain.", figures


def more_budget(briefing: Briefing) -> str | None:
    """What the next budget up would buy."""
    if briefing.comparison is None or (sweep := briefing.comparison.sweep) is None:
        return None
    for below, row in pairwise(sweep.to_dicts()):
        if below["budget"] >= briefing.plan.budget:
            step = f"Raising the budget from {below['budget']:,} to {row['budget']:,}"
            if row["extra_low"] <= 0:
                return f"{step} is forecast to bring no clear gain."
            if row["extra_high"] < _VISIBLE_CHANGE * abs(below["gain"]):
                return f"{step} is forecast to add next to nothing."
            return f"{step} is forecast to add {estimate(row, 'extra')}."
    return None


def rules(briefing: Briefing) -> list[str]:
    if (limits := briefing.problem.limits) is None:
        return []
    said = ["Only eligible units are chosen."] * (not limits.eligible.all())
    if limits.cooldown:
        said.append(f"A unit rests for {counted(limits.cooldown, 'period')} after an action.")
    if limits.longest_wait is not None:
        said.append(f"No eligible unit waits more than {counted(limits.longest_wait, 'period')}.")
    if limits.group_labels:
        budgets = zip(limits.group_labels, limits.group_budgets.tolist(), strict=False)
        said.append(f"Budgets by group: {', '.join(f'“{g}” {most:,}' for g, most in budgets)}.")
    return said
