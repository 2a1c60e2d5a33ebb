"""How good a model is, and what it is made of, without any further data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..engine.boosting import set_aside, staged_losses, trees_per_round
from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.forest import TREE_STATISTICS
from ..engine.parameters import declared_for
from ..engine.training import Training
from ..engine.work import Progress, part, silent
from ..learners import BoostedModel, EnsembleLearner, EnsembleModel, ForestModel
from .metrics import ratio, regression_metrics
from .scoring import describe_out_of_bag, score_data


@dataclass(frozen=True)
class Summary:
    curves: dict[str, Array]  # by number of trees, from 1; the main one first
    curve_label: str
    table: pd.DataFrame
    description: str


def forest_summary(model: ForestModel, progress: Progress = silent) -> Summary:
    if not model.has("oob_errors") or not model.figure("oob_rows", progress):
        return Summary({}, "", pd.DataFrame(), "No rows were left out of the trees, so there is no out-of-bag error.")
    errors, n_trees = model.figure("oob_errors"), len(model.packed)
    description = describe_out_of_bag(int(model.figure("oob_rows")), int(model.figure("n_rows")))
    if len(targets := model.domain.class_vars) > 1:
        measures = ["Accuracy" if target.is_discrete else "R²" for target in targets]
        names = pd.Index([target.name for target in targets], name="Target")
        table = pd.DataFrame({"Measure": measures, "Out of bag": model.figure("oob_scores")}, names)
        return Summary({"All targets": 100 * errors}, "Variation not explained out of bag (%)", table, description)
    if model.target.is_discrete:
        by_class = model.figure("oob_class_errors").T
        labels, curves = ["All classes", *model.target.values], 100 * np.vstack([errors, by_class])
        label, rows, heading = "Out-of-bag error (%)", curves, "Error (%)"
    else:
        explained = 100 * (1 - ratio(errors, model.figure("target_variance")))
        labels, curves = ["Mean squared error", "Variation explained (%)"], errors[None]
        label, rows, heading = "Out-of-bag mean squared error", np.vstack([errors, explained]), "Out of bag"
    stages = sorted({max(1, n_trees // 2), n_trees})
    table = pd.DataFrame({f"{n:,} trees": rows[:, n - 1] for n in stages}, pd.Index(labels, name=heading))
    shown = {name: curve for name, curve in zip(labels, curves, strict=False) if not np.isnan(curve[-1])}
    return Summary(shown, label, table.dropna(how="all"), description)


def boosted_summary(
    model: BoostedModel, learner: EnsembleLearner | None = None, progress: Progress = silent
) -> Summary:
    """A model that trained on every row has no honest loss. Given its learner, a twin is trained
    with some rows set aside, and stands in for it."""
    curves = (
        {"Training rows": model.figure("training_loss", part(progress, 0, 0.1))} if model.has("training_loss") else {}
    )
    description = "The loss on training rows always falls, and says little about new data."
    figures: dict[str, float] = {}
    n_rounds = len(model.packed) // trees_per_round(model.packed)
    if model.has("held_out_loss"):
        curves = {"Rows set aside": model.figure("held_out_loss")} | curves
        description = f"Early stopping kept {n_rounds:,} trees, for the lowest loss on the rows set aside."
    elif learner is not None and model.source is not None:
        try:
            curve, figures, n_held = _twin(model, learner, part(progress, 0.1, 1))
            curves = {"Rows set aside": curve} | curves
            description = (
                f"The model trained on every row. A twin that did not see {n_held:,} of them is scored on those."
            )
        except InputError as refusal:
            description = f"{description} {refusal}"

    loss = "Log loss" if model.target.is_discrete else "RMSE"
    stages = sorted({max(1, n_rounds // 2), n_rounds})
    rows = {
        f"{loss}, {name.lower()}": [curve[min(n, len(curve)) - 1] for n in stages] for name, curve in curves.items()
    }
    rows |= {f"{name}, rows set aside": [np.nan] * (len(stages) - 1) + [value] for name, value in figures.items()}
    table = pd.DataFrame(rows, [f"{n:,} trees" for n in stages]).T.rename_axis("Measure")
    return Summary(curves, loss, table, description)


def _twin(model: BoostedModel, learner: EnsembleLearner, progress: Progress) -> tuple[Array, dict[str, float], int]:
    assert model.source is not None
    table, training = model.source.table, model.source.training
    held = set_aside(training, model.params["validation_fraction"], learner.draw_seed())
    twin, unseen = learner(table[~held], part(progress, 0, 0.9)), table[held]
    scored = score_data(twin, unseen)
    rows = Training(
        twin.preprocess(twin.read(unseen).x), scored.actual, training.n_classes, twin.packed.codebook.categorical
    )
    if scored.classes:
        figures = {"Error (%)": 100 * float(np.mean(scored.actual != scored.predicted))}
    else:
        figures = {"Variation explained (%)": 100 * regression_metrics(scored.actual, scored.predicted)["R²"]}
    return staged_losses(twin.packed, rows, twin.n_jobs, part(progress, 0.9, 1)), figures, int(held.sum())


def summarise(model: EnsembleModel, progress: Progress = silent) -> Summary:
    return forest_summary(model, progress) if isinstance(model, ForestModel) else boosted_summary(model, None, progress)


def tree_statistics(model: ForestModel) -> pd.DataFrame:
    """A row for each tree, then their mean."""
    names = [name for name in (*TREE_STATISTICS, "rows_dropped") if name in model.figures]
    frame = pd.DataFrame({name.replace("_", " ").capitalize(): model.figures[name] for name in names}, dtype=np.float64)
    frame.loc[len(frame)] = frame.mean()
    return frame.set_axis(pd.Index([*map(str, range(1, len(frame))), "Mean"], name="Tree"))


def characteristics(model: EnsembleModel) -> dict[str, str]:
    """What the model predicts, from what, and with which settings."""
    facts = {
        "Model": model.name,
        "Kind": "Random forest" if isinstance(model, ForestModel) else "Boosted trees",
        "Target": ", ".join(target.name for target in model.domain.class_vars),
        "Training rows": f"{int(model.figure('n_rows')):,}",
        "Variables": f"{len(model.variables):,}",
        "Preprocessing": ", ".join(model.preprocessing) or "None",
    }
    for name, parameter in declared_for(model.kind, model.domain.has_discrete_class).items():
        if name != "n_jobs":
            facts[parameter.label] = parameter.describe(model.params[name])
    if isinstance(model, ForestModel):
        depths = model.figure("depth")
        facts["Depth of trees"] = f"{depths.min()} to {depths.max()}, mean {depths.mean():.1f}"
        facts["Leaves per tree"] = f"{model.figure('leaves').mean():,.0f}"
    return facts
