"""Views of a plan, a comparison and a model."""

import numpy as np

from restive._display.charts import Bars, Chart, Lines, Series
from restive._display.displayed import View
from restive._model.wording import counted
from restive._tasks import charting
from restive._tasks.comparing.comparison import Comparison
from restive._tasks.model import Model
from restive._tasks.plan import Plan
from restive._tasks.tables import moves_table

_MOST_BARS = 20
_MOST_TYPES = 4


def plan_view(plan: Plan) -> View:
    return View(f"{plan.summary}.", plan.table.clone, lambda: [_scores(plan)], plan.notes)


def _scores(plan: Plan) -> Chart:
    scores, count = plan.table["score"].to_numpy(), len(plan.chosen)
    title = f"{count:,} of {counted(len(scores), 'unit')} chosen"
    if count <= _MOST_BARS:
        top, ids = Series("", scores[:_MOST_BARS]), plan.table["unit"].head(_MOST_BARS)
        labels = [f"{unit} ✓" if place < count else unit for place, unit in enumerate(ids)]
        return Bars(title, "Score", labels, top, top.extent)
    ranks = np.arange(1.0, len(scores) + 1)
    series = [
        Series("Chosen", np.where(ranks <= count, scores, np.nan)),
        Series("Not chosen", np.where(ranks > count, scores, np.nan)),
    ]
    return Lines(title, "Score", "Rank", ranks, series)


def comparison_view(comparison: Comparison) -> View:
    def charts() -> list[Chart]:
        budgets = charting.budgets_chart(comparison)
        return [charting.policies_chart(comparison), *([] if budgets is None else [budgets])]

    return View(f"{comparison.summary}.", comparison.table.clone, charts, comparison.notes)


def model_view(model: Model) -> View:
    arms = model.arms
    sizes = [
        counted(len(model.group_labels), "group"),
        counted(arms.n_states, "hidden state" if arms.is_hidden else "state"),
        counted(arms.n_actions, "action"),
        counted(0 if model.units is None else len(model.units.ids), "unit"),
    ]
    shown, types = charting.main_types(model, _MOST_TYPES)
    return View(
        f"A model with {', '.join(sizes)}.",
        lambda: moves_table(model),
        lambda: charting.moves_charts(model, shown),
        model.notes,
        charting.left_off(model, len(shown), types),
    )
