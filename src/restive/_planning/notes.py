"""What a plan says about its units, its budget and its rules."""

import numpy as np

from restive._core.arms import Arms
from restive._core.problem import Problem
from restive._fitted.expectation import has_own_type
from restive._fitted.units import Units
from restive._planning.decision import Decision
from restive._runtime.arrays import Floats, Ints
from restive._runtime.wording import counted

RULES = ("due", "group budget", "cooldown", "ineligible")
NO_RULE, DUE, CAPPED, RESTING, INELIGIBLE = range(-1, 4)


def deciding_rules(problem: Problem, decision: Decision) -> Ints:
    """[N], the place in `RULES` of the rule that settled each unit, or `NO_RULE`."""
    if (constraints := problem.constraints) is None:
        return np.full(problem.arms.n_arms, NO_RULE)
    costs, is_idle = np.array(problem.costs), decision.actions == 0
    spent = np.bincount(
        constraints.group_of, costs[decision.actions], len(constraints.group_budgets)
    )
    is_full = (spent + costs[1:].min() > constraints.group_budgets)[constraints.group_of]
    # A full group explains only the units that would otherwise have made the list.
    by_score = decision.merits[~is_idle & ~decision.forced]
    has_room = spent.sum() + costs[1:].min() <= problem.budget
    edge = 0 if has_room else np.nanmin(by_score, initial=np.inf)
    causes = {
        INELIGIBLE: ~constraints.eligible,
        RESTING: constraints.first_waits.resting > 0,
        DUE: decision.forced,
        CAPPED: is_idle & is_full & (decision.merits > edge),
    }
    return np.select(list(causes.values()), list(causes), NO_RULE)


def rule_notes(rules: Ints) -> list[str]:
    texts = {
        DUE: "chosen so that none passes the longest wait",
        CAPPED: "passed over because the group's budget is spent",
        RESTING: "in the cooldown after an action",
        INELIGIBLE: "not eligible",
    }
    counts = {rule: int(np.count_nonzero(rules == rule)) for rule in texts}
    return [f"{_units(count)} {texts[rule]}." for rule, count in counts.items() if count]


def absence_notes(problem: Problem, units: Units, rules: Ints) -> list[str]:
    """A longest wait spends the budget on those who have left but still have rows, for ever."""
    if problem.constraints is None or (longest := problem.constraints.longest_wait) is None:
        return []
    absent = int(np.count_nonzero((rules == DUE) & (units.periods_since_seen > max(longest, 1))))
    return [
        f"Of those that are due, {absent:,} went unseen for more than "
        f"{counted(longest, 'period')}. If they have left, give a roster to leave them out."
    ] * bool(absent)


def unit_notes(arms: Arms, units: Units, decision: Decision) -> list[str]:
    listed = slice(None) if units.has_left is None else ~units.has_left
    if decision.is_guess:
        unsure = int(((units.periods_since_seen > 0) | (units.last_state < 0))[listed].sum())
        text = "not seen in the planned period: shown to the policy in the likeliest state"
        return [f"{_units(unsure)} {text}."] * bool(unsure)
    unscored = np.isnan(decision.scores)
    unseen, own = (units.last_state < 0) & ~unscored, has_own_type(arms, units)
    kinds = {
        "last seen in an earlier period: carried forward under the model, and scored by "
        "expectation": units.periods_since_seen > 0,
        "never seen in any state: given the mean score of the others in the same group": unseen
        & ~own,
        "never seen in any state: each scored by its own model, over the "
        "states of the others in the same group": unseen & own,
        "never seen in any state, with no others in the same group to go by: given no score, "
        "and ranked last": unscored,
    }
    counts = {text: int(mask[listed].sum()) for text, mask in kinds.items()}
    return [f"{_units(count)} {text}." for text, count in counts.items() if count]


def budget_notes(problem: Problem, decision: Decision, ranked: Floats, rules: Ints) -> list[str]:
    """The merits `ranked` and the `rules` are in the order of the plan."""
    actions = decision.actions
    count, spent = int(np.count_nonzero(actions)), int(np.take(problem.costs, actions).sum())
    notes, has_room = [], spent + min(problem.costs[1:]) <= problem.budget
    if not decision.policy.scores_are_gains:
        return [f"The list uses {spent:,} of the budget of {problem.budget:,}."] * has_room
    if has_room:
        worth = f"Only {_units(count)} {'is' if count == 1 else 'are'}" if count else "No unit is"
        using = "fewer than" if spent == count else f"using {spent:,} of"
        rest = "there are no more" if count == len(ranked) else "acting on more would not pay"
        if ((rules > DUE) & (ranked > 0)).any():
            worth, rest = worth + " allowed and", "the rules hold the others back"
        elif (rules == DUE).any():
            worth += " due or"
        notes.append(f"{worth} worth acting on, {using} the budget of {problem.budget:,}: {rest}.")
    # The chosen head the list.
    ranked, count = ranked[rules == NO_RULE], int(np.count_nonzero(rules[:count] == NO_RULE))
    if problem.spend == "exactly" and (forced := np.count_nonzero(ranked[:count] <= 0)):
        notes.append(
            f"Spending exactly {problem.budget:,} takes in {_units(int(forced))} without a "
            "positive score, where acting is not expected to pay."
        )
    if 0 < count < len(ranked) and ranked[count] == ranked[count - 1]:
        tied = ranked == ranked[count]
        notes.append(
            f"{_units(int(tied.sum()))} tie at the edge of the budget, and the seed chose "
            f"{tied[:count].sum():,} of them."
        )
    return notes


def _units(count: int) -> str:
    return counted(count, "unit")
