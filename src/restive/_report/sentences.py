"""The report's units, policies and rules in plain words."""

from collections.abc import Mapping
from typing import Any

from restive._display.rounding import amount, percent, with_range
from restive._evaluation.comparison import Comparison
from restive._report.briefing.briefing import Briefing
from restive._report.briefing.listing import VISIBLE_CHANGE
from restive._report.briefing.responses import Panel
from restive._report.briefing.trial import weighted_periods
from restive._runtime.wording import counted

Row = Mapping[str, Any]
_MOST_NAMED = 8

CAUSES = {
    "budget": "Would gain from an action, but the budget goes to others",
    "tied": "Level with the last on the list, and lost the draw",
    "no gain": "Acting now is not expected to pay",
    "unknown": "Never seen, so there is nothing to go by",
    "method": "Passed over by the method",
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


def reason(row: Row, is_hidden: bool) -> str:
    """Why a unit is on the list, or just off it."""
    if not row["chosen"]:
        return f"{_state_distribution(row, is_hidden)} {CAUSES[row['cause']]}."
    if row["cause"] == "due":
        why = "Due: chosen so that none passes the longest wait."
    elif row["cause"] == "filler":
        why = "Takes a spare place, with no gain of its own expected."
    elif changes := _changes(row):
        why = f"Acting {', and '.join(changes)}.{_set_apart(row)}"
    elif row["cause"] == "method":
        why = "Chosen by the method."
    elif is_hidden:
        why = "Acting changes little at once, but what it shows helps later choices."
    else:
        why = "Acting changes little at once, but the change adds up."
    lot = " Drawn by lot among equals." if row["by_lot"] and row["cause"] != "due" else ""
    return f"{_state_distribution(row, is_hidden)} {why}{lot}"


def _changes(row: Row) -> list[str]:
    changes = [f"earns {amount(row['earns'])} more this period"] if row["earns"] > 0 else []
    if row["if_acted"] - row["if_idle"] >= VISIBLE_CHANGE:
        before, after = percent(row["if_idle"]), percent(row["if_acted"])
        chance = f"the chance of state “{row['toward']}” next period"
        changes.append(f"lifts {chance} from {before} to {after}{_typical(row, before, after)}")
    return changes


def _typical(row: Row, *own: str) -> str:
    typical = percent(row["typical_idle"]), percent(row["typical_acted"])
    if row["typical_idle"] is None or typical == own:
        return ""
    return f" (a typical unit: {' to '.join(typical)})"


def _set_apart(row: Row) -> str:
    named = [_cause(**cause) for cause in row["apart"]]
    return f" What sets it apart: {' and '.join(named)}." if named else ""


def _cause(kind: str, name: str, value: str | None) -> str:
    if kind in ("record", "cluster"):
        return "its own record" if kind == "record" else "the cluster that it is in"
    if kind == "time":
        return name.replace("a unit's", "its")
    return f"“{name}: {'blank' if value is None else value}”"


def _state_distribution(row: Row, is_hidden: bool) -> str:
    if is_hidden:
        return f"Likeliest state “{row['state']}” ({percent(row['state_chance'])})."
    if row["state"] is None:
        if row["has_own_type"]:
            return "Never seen, so judged by its own model, in the states that its group is in."
        return "Never seen, so taken to be like its group."
    if row["stale"]:
        when = f" in period {row['last_seen']}" if row["last_seen"] else ""
        return f"Last seen in state “{row['state']}”{when}."
    return f"In state “{row['state']}”."


def finding(panel: Panel) -> str:
    """What a chart of who responds shows."""
    split, rows = panel.split, panel.rows.sort("effect")
    said = "The model allows for these differences, but the log leaves their size in doubt."
    if split.is_clear:
        where = "in" if split.kind == "period" else "for"
        worst, best = rows["value"].gather([0, -1])
        said = f"Acting did best {where} “{best}”, and worst {where} “{worst}”."
    if len(rows) < len(split.table):
        return f"These are the {len(rows)} of {len(split.table):,} with the most actions. {said}"
    return said


def uncharted(briefing: Briefing) -> str:
    """What matters to the response but has no chart, and what was not found to matter."""
    assert briefing.responses is not None
    panels, others, alike = briefing.responses
    said = [f"The response also differs by {_named(others, 'and')}."] if others else []
    if alike:
        said.append(f"The log shows no clear difference in response by {_named(alike, 'or')}.")
    elif all(panel.split.kind == "period" for panel in panels):
        said.append(
            "The fit was given no features or groups, so it cannot say what kind of unit responds."
        )
    if briefing.model.hierarchy is not None:
        said.append("The list also goes by each unit's own record.")
    return " ".join(said)


def _named(names: list[str], joiner: str) -> str:
    shown = [f"“{name}”" for name in names[:_MOST_NAMED]]
    *firsts, last = shown + [counted(len(names) - len(shown), "other")] * (len(names) > len(shown))
    return f"{', '.join(firsts)} {joiner} {last}" if firsts else last


def policy(comparison: Comparison, label: str) -> str:
    return _POLICIES.get(comparison.methods[label] or "", label)


def row_of(briefing: Briefing, label: str | None) -> Row | None:
    rows = [] if briefing.comparison is None else briefing.comparison.table.to_dicts()
    return next((row for row in rows if row["policy"] == label), None)


def figures(row: Row, name: str) -> list[str]:
    """An estimate and the ends of its interval, rounded."""
    return [amount(row[name + end]) for end in ("", "_low", "_high")]


def estimate(row: Row, name: str) -> str:
    return with_range(*figures(row, name))


def share(row: Row) -> str:
    """Blank for a loss. Noise can take a simulated mean past the bound."""
    return "" if row["share"] is None or row["share"] < 0 else percent(min(row["share"], 1))


def worth_of_one_more(row: Row, swept: Comparison) -> str:
    """For a single period, so that it can be set against the cost of an action."""
    if row["per_unit"] is None:
        return ""
    if row["per_unit_low"] < 0 < row["per_unit_high"]:
        return "unclear"
    return amount(row["per_unit"] / weighted_periods(swept))


def turns(briefing: Briefing) -> str:
    """What it would take to reach everyone, where no rule sees to that."""
    problem, coverage = briefing.problem, briefing.coverage
    has_rule = problem.constraints is not None and problem.constraints.longest_wait is not None
    if has_rule or not coverage.unreached or not (most := problem.budget // min(problem.costs[1:])):
        return ""
    periods = counted(-(-coverage.eligible // most), "period")
    return (
        "The list seeks the most gain in all, not equal turns. A rule on the longest wait would "
        f"give each a turn, which takes at least {periods} at this budget."
    )


def rules(briefing: Briefing) -> list[str]:
    if (constraints := briefing.problem.constraints) is None:
        return []
    said = ["Only eligible units are chosen."] * (not constraints.eligible.all())
    if constraints.cooldown:
        said.append(f"A unit rests for {counted(constraints.cooldown, 'period')} after an action.")
    if constraints.longest_wait is not None:
        said.append(
            f"No eligible unit waits more than {counted(constraints.longest_wait, 'period')}."
        )
    if constraints.group_labels:
        budgets = zip(constraints.group_labels, constraints.group_budgets.tolist(), strict=False)
        said.append(f"Budgets by group: {', '.join(f'“{g}” {most:,}' for g, most in budgets)}.")
    return said
