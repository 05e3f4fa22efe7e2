import io
import sys

import numpy as np
import polars as pl
import pytest
from support.pages import Page
from support.paths import EXAMPLES

import restive as rs

LOG = EXAMPLES / "simulated_calls.csv"
ODD = {"engaged": "<script>", "wavering": r"$\nope$", "lapsed": "=1+1"}


@pytest.fixture(scope="module")
def results():
    log = pl.read_csv(LOG).with_columns(
        pl.col("state").replace(ODD), unit=pl.col("unit").str.slice(1)
    )
    model = rs.fit(log, rewards=dict(zip(ODD.values(), (1, 0.5, 0), strict=True)), group="region")
    problem, start = rs.Problem(model.arms, 10), np.zeros(model.arms.n_arms, int)
    return {
        "model": model,
        "plan": rs.plan(model, 10, method="whittle"),
        "long plan": rs.plan(model, 30, method="whittle"),
        "comparison": rs.compare(problem, start, ["whittle", "idle"], 5, 6, budgets=[10, 20]),
        "indices": rs.whittle(model.arms),
        "runs": rs.simulate(problem, "whittle", start, horizon=5, runs=6),
    }


@pytest.mark.parametrize("name", ["model", "plan", "comparison", "indices", "runs"])
def test_frames_agree_without_pyarrow_and_notebooks_show_their_head(results, name, monkeypatch):
    table = results[name].to_polars()
    monkeypatch.setattr(pl.DataFrame, "to_pandas", None)  # which needs PyArrow
    frame = results[name].to_pandas()
    assert frame.astype(object).where(frame.notna(), None).to_dict("records") == table.to_dicts()
    page = Page(results[name]._repr_html_())
    assert [row[0] for row in page.rows[""][1:]] == table[:20, 0].cast(pl.String).to_list()
    assert (f"of {len(table)} rows" in page.text[""]) == (len(table) > 20)
    assert "script" not in page.tags


def test_a_model_prints_as_its_sizes_and_notes(results):
    caption, *notes = repr(results["model"]).splitlines()
    assert caption == "A model with 2 groups, 3 states, 2 actions, 120 units."
    assert notes == [f"Note: {note}" for note in results["model"].notes]


def test_arrays_become_long_tables(results):
    rewards = results["runs"].to_pandas().pivot(index="run", columns="period", values="reward")
    assert np.array_equal(rewards, results["runs"].rewards)
    uneven = rs.gittins(rs.Arms.rested([np.eye(2), np.eye(1)], [[1, 2], [3]]))
    assert uneven.to_polars().rows() == [(0, 0, 1, True), (0, 1, 2, True), (1, 0, 3, True)]


def test_a_notebook_folds_intervals_and_keeps_text(results):
    header, first, _ = Page(results["comparison"]._repr_html_()).rows[""]
    assert header == ["policy", "return", "gain", "behind", "gap", "share"]
    assert " to " in first[2]
    assert set(ODD.values()) <= {row[1] for row in Page(results["model"]._repr_html_()).rows[""]}


def test_plots_hold_the_results_numbers(results):
    def widths(axes):
        return [bar.get_width() for bar in axes.patches]

    [axes] = results["plan"].plot().axes
    assert widths(axes) == results["plan"].table["score"][:20].to_list()
    chosen, others = results["long plan"].plot().axes[0].lines
    assert np.flatnonzero(~np.isnan(chosen.get_ydata())).tolist() == list(range(30))
    assert np.isnan(others.get_ydata()).sum() == 30

    comparison = results["comparison"]
    policies, budgets = comparison.plot().axes
    assert widths(policies) == comparison.table["gain"].to_list()
    assert policies.lines[0].get_xdata()[0] == comparison.bound - comparison.idle
    assert budgets.lines[0].get_ydata().tolist() == comparison.sweep["gain"].to_list()

    assert [*map(widths, results["indices"].plot().axes)] == results["indices"].values.tolist()
    [mean] = results["runs"].plot().axes[0].lines
    assert np.allclose(mean.get_ydata(), results["runs"].rewards.mean(axis=0))


def test_a_label_is_not_read_as_a_formula(results):
    figure = results["model"].plot()
    figure.savefig(io.BytesIO())  # an unknown command in a formula would raise here
    assert np.allclose(
        figure.axes[1].images[0].get_array(), results["model"].arms.transitions[0, 1]
    )


def test_long_labels_keep_their_ends_and_do_not_overlap():
    long = " who has been enrolled for a good long while "
    log = pl.read_csv(LOG).with_columns(
        pl.col("state") + long + "now", unit=long + pl.col("unit"), region=pl.col("region") + long
    )
    worth = {state: rank for rank, state in enumerate(log["state"].drop_nulls().unique().sort())}
    model = rs.fit(log.filter(pl.col("state").is_not_null()), rewards=worth, group="region")
    plan = rs.plan(model, 2, method="whittle", spend="exactly")
    first = plan.plot().axes[0].get_yticklabels()[0].get_text()
    assert first.endswith(f"{plan.chosen[0][-4:]} ✓")
    axes = model.plot().axes[1]
    assert axes.get_title().endswith("Action (1)")
    assert axes.get_xticklabels()[0].get_rotation() > 0


def test_a_plot_says_what_it_leaves_off_and_counts_in_whole_numbers(results):
    log = pl.read_csv(LOG).with_columns(last=pl.col("unit").str.slice(-1))
    figure = rs.fit(log, rewards=dict.fromkeys(ODD, 0), group="last").plot()
    assert figure.get_suptitle() == "These are the 4 largest of 10 groups."
    assert not (results["runs"].plot().axes[0].get_xticks() % 1).any()


def test_infinite_and_missing_indices_are_drawn():
    values = np.array([[np.inf, -1, 2], [np.nan] * 3])
    for wide in (values, np.tile(values, 4)):
        indices = rs.Indices(wide, np.array([True, False]))
        assert indices.plot()._repr_png_().startswith(b"\x89PNG")
        assert indices.to_polars()["index"].null_count() == wide.shape[1]


@pytest.mark.parametrize(("module", "method"), [("matplotlib", "plot"), ("pandas", "to_pandas")])
def test_a_missing_extra_is_named(results, monkeypatch, module, method):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(rs.InputError, match=rf"{module}, which comes with restive\["):
        getattr(results["runs"], method)()


def test_a_plot_and_the_report_show_the_same_marks():
    report = rs.report(rs.load(EXAMPLES / "machines.json"), 2, method="whittle")
    policies, budgets = report.comparison.plot().axes
    page = Page(report.html.partition('id="policies"')[2].partition('id="left-out"')[0])
    least, most = policies.get_xlim()
    widths = [value for name, value in page.attributes if name == "width" and "%" in value]
    assert [float(width[:-1]) for width in widths] == pytest.approx(
        [100 * abs(bar.get_width()) / (most - least) for bar in policies.patches], abs=0.02
    )
    assert all(("color", line.get_color()) in page.attributes for line in budgets.lines)
    ticks = [label.get_text() for label in budgets.get_yticklabels() + budgets.get_xticklabels()]
    assert " ".join(ticks) in " ".join(page.text.values())
