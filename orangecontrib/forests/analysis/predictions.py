"""A table with a model's predictions, and with where they should not be trusted."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from Orange.base import Model
from Orange.data import ContinuousVariable, DiscreteVariable, Table, Variable

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, part, silent
from ..learners import EnsembleModel
from ..learners.matching import read_variables
from ..learners.tables import with_metas
from ..learners.targets import by_target
from .applicability import fit_applicability
from .frames import NO_YES
from .intervals import bound_columns, calibration_coverage, coverage, tails
from .models import decisions_of, outputs_of, variables_of
from .ranges import out_of_range_column, range_table, training_ranges, with_new_categories
from .scoring import read_target, seen_in_training
from .thresholds import cutoff_for_rows

Columns = list[tuple[Variable, Array]]


@dataclass(frozen=True)
class Predictions:
    table: Table
    added: tuple[Variable, ...]  # the new metas
    ranges: pd.DataFrame | None
    notes: list[str]
    warnings: list[str]


def suffix_for(target: Variable, targets: Sequence[Variable]) -> str:
    return f"_{target.name}" if len(targets) > 1 else ""


def prediction_columns(
    outputs: Array, predicted: Array, targets: Sequence[Variable], all_probabilities: bool
) -> Columns:
    columns: Columns = []
    for target, own, values in zip(targets, by_target(outputs, targets), predicted.T, strict=True):
        suffix = suffix_for(target, targets)
        name, is_number = f"prediction{suffix}", target.is_continuous and not target.is_time
        columns.append((ContinuousVariable(name) if is_number else target.copy(compute_value=None, name=name), values))
        if target.is_discrete and all_probabilities:
            columns += [
                (ContinuousVariable(f"probability{suffix}_{label}"), own[:, k]) for k, label in enumerate(target.values)
            ]
        elif target.is_discrete:
            chances = own[np.arange(len(own)), np.nan_to_num(values).astype(np.intp)]
            columns.append((ContinuousVariable(f"probability{suffix}"), np.where(np.isnan(values), np.nan, chances)))
    return columns


def predict_table(
    model: Model,
    table: Table,
    chosen: Mapping[str, str] | None = None,
    all_probabilities: bool = False,
    level: float | None = None,
    applicability: bool = False,
    progress: Progress = silent,
    threshold: float | None = None,
) -> Predictions:
    """For any Orange model. `chosen` names the table's column for some of the model's variables.

    `threshold` is the probability from which presence, or else the second of two classes, is predicted.
    """
    if not len(table):
        raise InputError("The data has no rows.")
    reading = read_variables(variables_of(model), table, chosen)
    outputs = outputs_of(model, reading.x, part(progress, 0, 0.25))
    cutoff, notes, warnings = cutoff_for_rows(model, threshold, part(progress, 0.25, 0.3))
    predicted = decisions_of(model, reading.x, outputs, cutoff)
    columns = prediction_columns(outputs, predicted, model.domain.class_vars, all_probabilities)
    if level is not None:
        if not isinstance(model, EnsembleModel):
            raise InputError("Intervals need a model from Random Forest or Boosted Trees.")
        bounds = model.quantiles(reading.x, tails(level), part(progress, 0.3, 0.6))
        columns += bound_columns(bounds, level)
        notes.append(
            _coverage_here(model, table, bounds, level) or calibration_coverage(model, level, part(progress, 0.6, 0.7))
        )

    if (ranges := training_ranges(model)) is not None:
        culprits = ranges.furthest_out(reading.x, reading.foreign)
        columns += [
            (DiscreteVariable("extrapolates", NO_YES), culprits > 0),
            (out_of_range_column(variables_of(model)), culprits),
        ]
        notes.append(f"Rows out of range, or with a new category: {np.count_nonzero(culprits):,} of {len(table):,}.")
    if isinstance(model, EnsembleModel):
        warnings.append(model.describe_unseen(model.unseen(reading)))
    if applicability:
        area = fit_applicability(model, progress=part(progress, 0.7, 0.85))
        if area.dissimilarity is None:
            warnings.append("A saved model has no training rows, which the area of applicability needs.")
        else:
            found = area.assess(reading.x, reading.foreign, -1, part(progress, 0.85, 1))
            columns += list(zip(area.outputs, found, strict=True))[:2]
            notes.append(f"Rows inside the area of applicability: {np.count_nonzero(found[1]):,}.")

    x = with_new_categories(reading.x, reading.foreign)  # they count against the overlap
    result = with_metas(table, columns)
    added = result.domain.metas[len(table.domain.metas) :]
    return Predictions(
        result, added, range_table(model, prediction=x), [*filter(None, notes)], [*filter(None, warnings)]
    )


def _coverage_here(model: EnsembleModel, table: Table, bounds: Array, level: float) -> str:
    """If the table has the target, on its rows that the model did not train on."""
    with suppress(InputError):
        observed = read_target(model.target, table)[0]
        unseen = ~np.isnan(observed) & ~seen_in_training(model, table)[1]
        is_training_table = (~np.isnan(observed)).sum() == model.figure("n_rows")
        if unseen.sum() >= 20 and not is_training_table:
            share = coverage(bounds[unseen], observed[unseen])
            return f"The {100 * level:g}% interval covers {share:.1%} of {unseen.sum():,} new rows with a target."
    return ""
