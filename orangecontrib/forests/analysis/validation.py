"""A model with the figures to defend it: on training, out-of-bag and validation rows."""

import copy
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from Orange.base import Learner, Model
from Orange.data import ContinuousVariable, DiscreteVariable, Table
from Orange.evaluation import Results

from ..engine.coding import Array, Matrix
from ..engine.errors import InputError
from ..engine.quantiles import conformal_quantiles
from ..engine.work import Progress, silent, stages
from ..learners import BoostedModel, EnsembleModel, ForestModel
from ..learners.matching import read_variables
from ..learners.presence import presence_class
from ..learners.tables import rows_with_target, value_ranges, with_metas
from .cross_fitting import train
from .diagnostics import diagnose, score_name
from .frames import NO_YES, as_text
from .intervals import bound_columns, coverage, tails, with_residuals
from .metrics import ratio
from .models import decisions_of, outputs_of, variables_of
from .places import has_places
from .predictions import Columns, prediction_columns, suffix_for
from .ranges import range_table
from .results import as_results
from .runs import Runs, run_splits
from .scoring import Scored
from .splits import BLOCKS, FOLDS, Scheme, Splits, split

TRAINING, OUT_OF_BAG, VALIDATION = "Training", "Out of bag", "Validation"


@dataclass(frozen=True)
class Validation:
    model: Model
    results: Results | None
    trained_data: Table
    runs: pd.DataFrame  # a row for each run or fold
    diagnostics: pd.DataFrame  # measures by kinds of rows
    ranges: pd.DataFrame | None
    #: The validation rows by targets; with none, the training rows.
    observed: Array
    predicted: Array
    description: str
    warnings: list[str]


def validate(
    table: Table,
    learner: Learner,
    scheme: Scheme | None = None,
    refit: bool = False,
    level: float | None = 0.9,
    all_probabilities: bool = False,
    compare_spatial: bool = True,
    progress: Progress = silent,
) -> Validation:
    """The model is that of the run with the median score or, with `refit`, one trained on all rows."""
    table, scheme = rows_with_target(table), scheme or Scheme()
    if reason := learner.incompatibility_reason(table.domain):
        raise InputError(reason)
    targets, level = table.domain.class_vars, level if table.domain.has_continuous_class else None
    splits = split(table, scheme)
    warnings = list(splits.warnings)
    rivals = _rival_splits(table, scheme, warnings) if compare_spatial else {}
    weights = [len(splits.tests), sum(len(rival.tests) for rival in rivals.values()), 0.5, 0.3, refit]
    on_runs, on_rivals, on_model, on_bounds, on_refit = stages(progress, weights)

    runs = run_splits(table, learner, splits, on_runs, level if splits.is_partition else None, len(splits.tests) > 1)
    rival_runs = {name: run_splits(table, learner, rival, on_rivals) for name, rival in rivals.items()}
    model, held = runs.median_model(on_model), runs.each[runs.median].rows
    x = read_variables(variables_of(model), table).x
    columns, outputs, predicted = _on_training_rows(model, x, runs, on_model)
    outputs[runs.rows], predicted[runs.rows] = runs.outputs, runs.predicted
    for name, each in ({VALIDATION: runs} | rival_runs).items():
        columns[name] = diagnose(each.y[each.rows], each.outputs, each.predicted, targets)

    added = _role_columns(runs, rivals) + prediction_columns(outputs, predicted, targets, all_probabilities)
    added += _error_columns(runs, predicted)
    if level is not None and isinstance(model, EnsembleModel):
        try:
            bounds = _bounds(model, x, outputs, runs, level, on_bounds)
            added += bound_columns(bounds, level)
            # One hold-out calibrates boosting's bounds, and so cannot also check them.
            if len(held) and (splits.is_partition or isinstance(model, ForestModel)):
                columns[VALIDATION][f"Coverage of {100 * level:g}% interval"] = coverage(
                    bounds[runs.rows], runs.y[runs.rows, 0]
                )
        except InputError as refusal:
            warnings.append(f"There are no intervals. {refusal}")

    if presence_class(model) is not None and any(run.cutoff is None for run in runs.each):
        warnings.append("There is no threshold for presence, so it is predicted only where it is the likelier class.")
    sent = train(learner, table, on_refit) if refit and len(held) else model
    plotted = runs.rows if len(held) else np.arange(len(table))
    measures = pd.Index(dict.fromkeys(name for column in columns.values() for name in column), name="Measure")
    return Validation(
        model=_informed(sent, runs, x[held] if sent is model and len(held) else None),
        results=_results(runs),
        trained_data=with_metas(table, added),
        runs=runs.scores.assign(Median=np.arange(len(runs.each)) == runs.median),
        diagnostics=pd.DataFrame({name: pd.Series(column) for name, column in columns.items() if column}, measures),
        ranges=range_table(model, validation=x[held] if len(held) else None),
        observed=runs.y[plotted],
        predicted=predicted[plotted],
        description=" Compared with ".join(each.description for each in (splits, *rivals.values())) + _spread(runs),
        warnings=warnings,
    )


def _spread(runs: Runs) -> str:
    """How much the score depends on the split."""
    name = score_name(runs.table.domain.class_vars)
    if len(runs.each) < 2 or not len(scores := runs.scores[name].dropna()):
        return ""
    if runs.splits.is_partition:
        shown = "over the validation folds, which Diagnostics pools"
    else:
        shown = "over the runs. Diagnostics shows the median run"
    return f"\n{name} ranges from {as_text(scores.min())} to {as_text(scores.max())} {shown}."


def _rival_splits(table: Table, scheme: Scheme, warnings: list[str]) -> dict[str, Splits]:
    """Near rows are alike, so random splits flatter a map. Where there are places, score both ways."""
    if not has_places(table):
        return {}
    name, method = ("Random folds", FOLDS) if scheme.method == BLOCKS else (BLOCKS, BLOCKS)
    try:
        return {name: split(table, replace(scheme, method=method))}
    except InputError as refusal:
        warnings.append(f"There is no score for {name.lower()}. {refusal}")
        return {}


def _trained_rows(runs: Runs) -> Array:
    return np.delete(np.arange(len(runs.table)), runs.each[runs.median].rows)


def _has_out_of_bag(model: Model, runs: Runs) -> bool:
    """A preprocessor may have dropped rows, which then no longer line up."""
    return (
        isinstance(model, ForestModel)
        and model.source is not None
        and len(model.source.table) == len(_trained_rows(runs))
    )


def _on_training_rows(
    model: Model, x: Matrix, runs: Runs, progress: Progress
) -> tuple[dict[str, dict[str, float]], Array, Array]:
    """The figures, and every row's outputs and predictions: out of bag wherever there are such."""
    rows, targets = _trained_rows(runs), runs.table.domain.class_vars
    outputs, cutoff = outputs_of(model, x, progress), runs.each[runs.median].cutoff
    predicted = decisions_of(model, x, outputs, cutoff)
    columns = {TRAINING: diagnose(runs.y[rows], outputs[rows], predicted[rows], targets)}
    if _has_out_of_bag(model, runs):
        found = model.out_of_bag(progress)
        outputs[rows[found.covered]] = found.predictions[found.covered]
        predicted = decisions_of(model, x, outputs, cutoff)
        columns[OUT_OF_BAG] = diagnose(runs.y[rows], found.predictions, predicted[rows], targets)
    return columns, outputs, predicted


def _role_columns(runs: Runs, rivals: dict[str, Splits]) -> Columns:
    validates = np.isin(np.arange(len(runs.table)), runs.rows)
    columns: Columns = [(DiscreteVariable("role", ("training", "validation")), validates)]
    named = {"fold": runs.splits} | {
        "spatial_fold" if name == BLOCKS else "random_fold": each for name, each in rivals.items()
    }
    for name, splits in named.items():
        if splits.is_partition:
            columns.append(
                (DiscreteVariable(name, [str(n + 1) for n in range(len(splits.tests))]), splits.fold_numbers())
            )
    return columns


def _error_columns(runs: Runs, predicted: Array) -> Columns:
    targets, columns = runs.table.domain.class_vars, []
    for target, residuals in zip(targets, (runs.y - predicted).T, strict=True):
        suffix = suffix_for(target, targets)
        if target.is_discrete:
            columns.append((DiscreteVariable(f"correctly_classified{suffix}", NO_YES), residuals == 0))
        else:
            standardised = ratio(residuals - residuals.mean(), residuals.std(ddof=1))
            columns.append((ContinuousVariable(f"residual{suffix}"), residuals))
            columns.append((ContinuousVariable(f"standardised_residual{suffix}"), standardised))
    return columns


def _residuals(runs: Runs) -> list[Array]:
    return [runs.y[run.rows, 0] - run.outputs[:, 0] for run in runs.each]


def _bounds(model: EnsembleModel, x: Matrix, outputs: Array, runs: Runs, level: float, progress: Progress) -> Array:
    bounds, levels = np.full((len(outputs), 2), np.nan), tails(level)
    if isinstance(model, BoostedModel):
        residuals = _residuals(runs)
        bounds[:] = with_residuals(model, np.concatenate(residuals)).quantiles(x, levels, progress)
        for number, run in enumerate(runs.each if runs.splits.is_partition else ()):
            others = np.concatenate(residuals[:number] + residuals[number + 1 :])
            bounds[run.rows] = run.outputs + conformal_quantiles(others, np.array(levels))
        return bounds
    for run in runs.reported:
        bounds[run.rows] = (
            model.quantiles(x[run.rows], levels, progress)
            if run.bounds is None and not runs.splits.is_partition
            else run.bounds
        )
    if not runs.splits.is_partition and _has_out_of_bag(model, runs):
        rows = _trained_rows(runs)
        bounds[rows] = model.quantiles_out_of_bag(np.arange(len(rows)), levels, progress)
    return bounds


def _informed(model: Model, runs: Runs, validation_x: Matrix | None) -> Model:
    """One of our models, with what validation found."""
    if not isinstance(model, EnsembleModel):
        return model
    model = copy.copy(model)
    if isinstance(model, BoostedModel) and model.target.is_continuous:
        with suppress(InputError):
            model = with_residuals(model, np.concatenate(_residuals(runs)))
    if validation_x is not None:
        model.figures["validation_ranges"] = value_ranges(validation_x)
    if len(shuffled := [run.importances for run in runs.each if run.importances]) > 1:
        model.figures["run_importances"] = np.array(
            [[found.get(v.name, 0.0) for v in model.variables] for found in shuffled]
        )
    return model


def _results(runs: Runs) -> Results | None:
    """Orange's evaluation results hold one target."""
    if runs.table.domain.class_var is None or not len(runs.rows):
        return None
    description = f"{len(runs.rows):,} validation rows. {runs.splits.description}"
    scored = Scored.of(runs.learner.name, runs.table, runs.rows, runs.outputs, description)
    return as_results([replace(scored, predicted=runs.predicted[:, 0])], [len(run.rows) for run in runs.reported])
