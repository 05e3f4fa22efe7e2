"""The view of a model."""

from restive._display.displayed import View
from restive._fitted import charting
from restive._fitted.model import Model
from restive._fitted.tables import moves_table
from restive._runtime.wording import counted

_MOST_TYPES = 4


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
