"""What the fit says of features, time and selection."""

import numpy as np

from restive._data.log import Log
from restive._estimation.association import is_clear
from restive._estimation.hierarchy.fit import INSEPARABLE, Trained
from restive._fitted.mixed.additive import GROUP, PERIOD, SHOCK, TIMES
from restive._fitted.mixed.model import MixedModel
from restive._runtime.wording import listed

# An action is all but settled by the period if that explains this much of who got it.
_BY_PERIOD = 0.9


def fit_notes(trained: Trained, model: MixedModel, log: Log) -> list[str]:
    return [
        *_feature_notes(model),
        *_outlier_notes(trained, log),
        *_time_notes(trained, model),
        *_selection_notes(trained, log),
    ]


def _feature_notes(model: MixedModel) -> list[str]:
    if not (names := [each.name for each in model.features[GROUP + 1 :]]):
        return []
    moves, responses = (model.leading_features(responses=each) for each in (False, True))
    found = [
        f"{what} goes with {listed(some)}"
        for what, some in (("how units fare", moves), ("how they respond", responses))
        if some
    ]
    if not found:
        return [f"The log shows no clear part for the features {listed(names)}."]
    return [f"Of the features, {', and '.join(found)}."]


def _outlier_notes(trained: Trained, log: Log) -> list[str]:
    if not len(trained.outlying):
        return []
    moments = np.unique(log.moments.values[np.isin(log.period, trained.outlying)])
    note = (
        f"The moves out of period {listed([*map(log.moments.written, moments.tolist())])} were "
        "far from the usual, as after a reset or an outage. They are taken as a passing shock, and "
        "left out of the model and the effects."
    )
    if trained.outlying[-1] >= log.period[log.state >= 0].max() - 1:
        note += " If the latest change is one that lasts, the next period's fit will follow it."
    return [note]


def _time_notes(trained: Trained, model: MixedModel) -> list[str]:
    shown = sorted({at for term in model.drifting_terms for at in term.features if at < len(TIMES)})
    notes = []
    if shown:
        notes.append(
            f"Moves change with {', and with '.join(TIMES[at] for at in shown)}. The model is for "
            "the planned period."
        )
    panel = trained.sample.panel
    rows = np.flatnonzero(panel.action >= 0)
    acted, when = (
        1.0 * (panel.action[rows] > 0),
        np.unique(panel.period[rows], return_inverse=True)[1],
    )
    left = acted - (np.bincount(when, acted) / np.bincount(when))[when]
    is_timed = len(rows) and left @ left < (1 - _BY_PERIOD) * acted.var() * len(rows)
    if is_timed and {PERIOD, SHOCK} & set(shown):
        notes.append(
            "Nearly all units were acted on in the same periods, so the log can hardly tell the "
            "effect from what else changed then, and its interval is wide. Leave some units out "
            "at random in each period."
        )
    return notes


def _selection_notes(trained: Trained, log: Log) -> list[str]:
    whole = trained.whole
    if not len(places := whole.fit.design.selection):
        return []
    notes = []
    for choosing in whole.choosings:
        if choosing.separates < INSEPARABLE:
            actions = [log.actions.names[at] for at in np.flatnonzero(choosing.actions)]
            notes.append(
                f"Units got action {listed(actions)} nearly always or nearly never, so the log "
                "cannot tell its effect from how they were chosen, and its interval is wide. "
                "Vary who gets it from period to period."
            )
    slopes = whole.fit.z[places]
    if not notes and is_clear(float(slopes @ whole.precision @ slopes), len(places)):
        notes.append(
            "Units that were acted on more often differ in lasting ways that the log does not "
            "record. The fit allows for that, by comparing each unit with itself."
        )
    return notes
