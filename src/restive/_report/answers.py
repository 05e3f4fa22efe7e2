"""The top of the page: any warning, and the answers to a manager's three questions."""

from itertools import pairwise

from restive._display.rounding import amount
from restive._fitted.posterior import LEVEL
from restive._report.briefing.briefing import Briefing
from restive._report.briefing.dynamics import UnprovenAction
from restive._report.sentences import estimate, row_of, share
from restive._runtime.wording import counted

_NEXT_TO_NOTHING = 0.005
# Runs are too short if the periods after them hold more than this share of the weight.
_CUT_OFF = 0.2


def warning(unproven: UnprovenAction) -> str:
    action = f"action “{unproven.action}”"
    if unproven.effect is None:
        return f"The log never shows what follows {action}, so its effect is unknown."
    effect, low, high = map(amount, unproven.effect)
    return (
        f"The log shows no detectable effect of {action}. It changed a unit's reward in the next "
        f"period by {effect} ({LEVEL:.0%} interval {low} to {high}), which cannot be told from "
        "zero."
    )


def why_chosen(briefing: Briefing) -> tuple[str, str]:
    """The answer to "why these?" for a list that is not empty, and the details."""
    causes, problem = briefing.coverage.causes_on, briefing.problem
    details = [_commonest_state(briefing)]
    if "pays" in causes:
        within = "" if problem.constraints is None else ", within the rules"
        answer = f"The model expects acting to do the most good for them{within}."
    elif "method" in causes:
        answer = f"The method “{briefing.plan.method}” chose them, on grounds of its own."
    elif "due" in causes:
        answer = "The rule on the longest wait calls for an action now."
    else:
        must = "the whole budget must be spent" if problem.spend == "exactly" else "there is room"
        answer = f"Acting on them is not expected to pay, but {must}."
    if len(causes) > 1:
        kinds = {"due": "for the longest wait", "filler": "with no gain expected"}
        details += [
            f"The list has {counted(causes[cause], 'unit')} chosen {why}."
            for cause, why in kinds.items()
            if cause in causes
        ]
    if tied := briefing.coverage.causes_off.get("tied"):
        details.append(
            f"Another {tied:,} scored the same as the last on the list, so those places were "
            "drawn by lot."
        )
    return answer, " ".join(details)


def _commonest_state(briefing: Briefing) -> str:
    state, listed = briefing.states.select("state", "listed").row(0)
    if state is None or listed == 1:
        return ""
    count = len(briefing.plan.chosen)
    part = f"All {count:,}" if listed == count else f"{listed:,} of the {count:,}"
    verb = "are most likely" if briefing.model.arms.is_hidden else "were last seen"
    return f"{part} {verb} in state “{state}”."


def verdict(briefing: Briefing) -> tuple[str, str]:
    """The answer to "is it working?", and the figures behind it."""
    own, comparison = row_of(briefing, briefing.own_label), briefing.comparison
    if comparison is None:
        return "There is no forecast.", f"The simulation could not go on. {briefing.failure}"
    if own is None:
        return "There is no forecast.", "The list's method is not among those compared."
    span = f"Over the next {counted(comparison.horizon, 'period')}"
    if own["gain_low"] == own["gain_high"] == 0:
        return "No gain is forecast.", f"{span}, this does just as well as doing nothing."
    figures = f"{span}, the forecast gain over doing nothing is {estimate(own, 'gain')}."
    if own["gain_low"] <= 0 and comparison.discount**comparison.horizon > _CUT_OFF:
        caveat = "The runs count what actions cost, but may end before those pay off."
        return "No clear gain shows within these runs.", f"{figures} {caveat}"
    if own["gain_high"] < 0:
        if comparison.spend == "exactly":
            figures += f" That is with all {comparison.budget:,} spent in every period."
        return "It is forecast to do worse than doing nothing.", figures
    if own["gain_low"] <= 0:
        return "No clear gain is forecast.", f"{figures} That range includes zero."
    if _uses_only_unproven_actions(briefing):
        return "The data do not show that it is.", f"{figures} See the warning above."
    if share(own):
        figures += f" That is {share(own)} of the upper bound on any method's gain."
    labels = {method: label for label, method in comparison.methods.items()}
    if (random := row_of(briefing, labels.get("random"))) is not None:
        figures += f" Choosing at random would bring {amount(random['gain'])}."
    if briefing.evidence and not comparison.draws:
        caveat = "The range takes the fit as true, so noise in the log could pass for a gain."
        return "The model forecasts a gain, if its fit is right.", f"{figures} {caveat}"
    return "The model forecasts a gain.", figures


def _uses_only_unproven_actions(briefing: Briefing) -> bool:
    """Whether the list uses no action but those that the log does not vouch for."""
    plan, labels = briefing.plan, {unproven.action for unproven in briefing.unproven_actions}
    return bool(labels) and set(plan.table["action"].head(len(plan.chosen))) <= labels


def more_budget(briefing: Briefing) -> str | None:
    """What the next budget up would buy."""
    if briefing.swept is None or (sweep := briefing.swept.sweep) is None:
        return None
    for below, row in pairwise(sweep.to_dicts()):
        if below["budget"] >= briefing.plan.budget:
            if row["extra_low"] == row["extra_high"] == 0:
                outcome = "change nothing"
            elif row["extra_high"] < 0:
                outcome = f"lower the gain by {amount(-row['extra'])}"
            elif row["extra_low"] <= 0:
                outcome = "bring no clear gain"
            elif row["extra_high"] < _NEXT_TO_NOTHING * abs(below["gain"]):
                outcome = "add next to nothing"
            else:
                outcome = f"add {estimate(row, 'extra')}"
            constraints = briefing.problem.constraints
            held = ", if the groups' budgets stay as they are" * bool(
                constraints and constraints.group_labels
            )
            step = f"Raising the budget from {below['budget']:,} to {row['budget']:,}"
            return f"{step} is forecast to {outcome}{held}."
    return None
