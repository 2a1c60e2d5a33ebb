"""What the lessons' pages and notes say that a student will see. Each check gets the workflow's widgets, by title."""

import numpy as np

from orangecontrib.forests.analysis.confusion import confusion_of
from orangecontrib.forests.tutorials.headless import settle


def ranking(importance):
    return list(importance.found.frame().index)


def change(learner_widget, **parameters):
    learner_widget.panel.edited.emit(learner_widget.parameters | parameters)
    settle(learner_widget.signalManager.workflow())


def first_forest(widgets):
    forest, counts = widgets["Random Forest"], widgets["Confusion Matrix"].shown.confusion.counts
    assert counts[0].tolist() == counts[:, 0].tolist() == [50, 0, 0]
    assert 5 <= 150 - np.trace(counts) == len(widgets["Confusion Matrix"].shown.tables["selected_data"]) <= 10
    scores = widgets["Importance"].found.scores
    assert scores[2:].min() > 3 * scores[:2].max()
    assert np.trace(confusion_of(forest.model, forest.data).counts) == 150
    change(forest, n_estimators=1)
    assert 45 < widgets["Confusion Matrix"].shown.confusion.counts.sum() < 65


def forest_against_boosting(widgets):
    boosted, matrix = widgets["Boosted Trees"], widgets["Confusion Matrix"]

    def lead_of_forest():
        aucs = {each.name: each.overall["AUC"].item() for each in matrix.shown.available}
        return aucs["Random Forest"] - aucs["Boosted Trees"]

    errors = widgets["Random Forest"].view.summary.curves["All classes"]
    assert np.ptp(errors[:15]) > 3 and np.abs(errors[50:] - 20).max() < 4
    curve = boosted.view.summary.curves["Rows set aside"]
    assert 5 < curve.argmin() < 20 and curve[-1] > curve.min() + 0.1 and lead_of_forest() > 0.01
    assert set(ranking(widgets["Importance"])[:3]) == set(ranking(widgets["Importance in boosting"])[:3])
    change(boosted, max_depth=2, learning_rate=0.1)
    curve = boosted.view.summary.curves["Rows set aside"]
    assert curve[-1] < curve.min() + 0.05 and lead_of_forest() < 0.01


def which_variables_matter(widgets):
    alone, grouped = widgets["Importance"].found.frame(), widgets["Correlated groups"].found.frame()
    assert set(alone.index[:2]) == {"LSTAT", "RM"} and alone["Importance"].iloc[1] > 2 * alone["Importance"].iloc[2]
    assert grouped.loc["NOX", "Group"] == "NOX + AGE + DIS"
    assert grouped.loc["NOX", "Importance"] > alone.loc[["NOX", "AGE", "DIS"], "Importance"].max()
    curves = {each.variable.name: (each.points, each.mean[:, 0]) for each in widgets["Response Curves"].found.curves}
    by_rooms, by_poverty = (
        np.diff(np.interp([5, 6, 8], *curves["RM"])),
        np.diff(np.interp([4, 17, 30], *curves["LSTAT"])),
    )
    assert by_rooms[0] < 1 and by_rooms[1] > 6 and by_poverty[0] < -6 and by_poverty[1] > -2
    whole, small = (
        widgets[title].view.summary.table.iloc[1, -1] for title in ("Random Forest", "Forest on the top five")
    )
    assert small > whole - 6


def honest_validation(widgets):
    found, runs = widgets["Validate"].found, widgets["Importance over runs"].found.runs
    assert found.diagnostics.loc["R²"].idxmax() == "Training" and 0.07 < np.ptp(found.runs["R²"]) < 0.15
    order = np.argsort(-runs.mean(axis=0))
    assert runs[:, order[:2]].min() > runs[:, order[2:]].max()
    tuning = widgets["Tune"].found
    assert len(tuning.trials) == 20 and tuning.best["min_samples_leaf"] == 1
    assert tuning.untuned_score < tuning.score < found.runs["R²"].median() - 0.04


def soil_map(widgets):
    figures = widgets["Validate"].found.diagnostics
    assert abs(figures.loc["R²", "Validation"] - 0.65) < 0.04 and abs(figures.loc["R²", "Spatial blocks"] - 0.55) < 0.04
    assert abs(figures["Validation"].iloc[-1] - 0.9) < 0.04
    assert {"zinc_P05", "zinc_P95"} < set(widgets["Zinc map"].stack.names)
    assert widgets["Where to trust it"].shown[0].name == "applicable"
    model = widgets["Random Forest"].model
    x = model.instances.X
    near, widths = x[:, -1] < 150, np.diff(model.quantiles(x, [0.05, 0.95]))[:, 0]
    assert widths[near].mean() > 1.5 * widths[~near].mean()


def land_cover(widgets):
    pixel, segment = (widgets[f"Accuracy by {way}"].assessment for way in ("pixel", "segment"))
    assert min(pixel.overall, segment.overall) > 0.9
    assert abs(pixel.overall - segment.overall) < pixel.overall_margin + segment.overall_margin
    assert pixel.classes.loc["Village", "Mapped area"] > pixel.classes.loc["Village", "Adjusted area"]
    assert 35 < len(widgets["Forest of segments"].data) < 45 and widgets["Segments"].Warning.active


CHECKS = {
    "10-a-first-forest": first_forest,
    "20-forest-against-boosting": forest_against_boosting,
    "30-which-variables-matter": which_variables_matter,
    "40-honest-validation-and-tuning": honest_validation,
    "50-soil-zinc-map": soil_map,
    "60-land-cover": land_cover,
}
