"""Scored rows as Orange's Evaluation Results, and back."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
from Orange.base import Model
from Orange.evaluation import Results

from ..engine.coding import Array, dense
from ..engine.errors import InputError
from .models import training_table
from .scoring import Scored, score_data, seen_in_training, which_rows


def as_results(scored: Sequence[Scored], fold_sizes: Sequence[int] | None = None) -> Results:
    """Orange's Evaluation Results, for models scored on the same rows."""
    first = scored[0]
    results = Results(
        data=first.table,
        row_indices=first.rows,
        folds=None if fold_sizes is None else [slice(*ends) for ends in pairwise(accumulate(fold_sizes, initial=0))],
        actual=first.actual,
        predicted=np.stack([each.predicted for each in scored]),
        probabilities=None
        if first.probabilities is None
        else np.stack([np.asarray(each.probabilities) for each in scored]),
    )
    results.learner_names = [each.name for each in scored]
    results.scored_rows = first.description, first.saw_rows
    return results


def from_results(results: Results) -> list[Scored]:
    """One for each learner that did not fail."""
    if results.actual is None or not len(results.actual):
        raise InputError("The evaluation results have no rows.")
    target, n_learners = results.domain.class_var, len(results.predicted)
    names = getattr(results, "learner_names", None) or [f"Learner {number + 1}" for number in range(n_learners)]
    row_indices = np.arange(len(results.actual)) if results.row_indices is None else np.asarray(results.row_indices)
    scored = []
    for number in range(n_learners):
        known = ~np.isnan(dense(results.actual)) & ~np.isnan(results.predicted[number])
        if (results.failed and results.failed[number]) or not known.any():
            continue
        if (model := _model_with_further_classes(results, number)) is not None:
            scored.append(replace(score_data(model, results.data), name=names[number]))
            continue
        scored.append(
            Scored(
                names[number],
                results.data,
                row_indices[known],
                target.values if target.is_discrete else (),
                results.actual[known],
                results.predicted[number][known],
                None if results.probabilities is None else results.probabilities[number][known],
                *getattr(results, "scored_rows", None) or _describe_results(results, number, row_indices, known),
            )
        )
    if not scored:
        raise InputError("The evaluation results hold no predictions.")
    return scored


def _model_with_further_classes(results: Results, learner: int) -> Model | None:
    """Orange replaces predictions of a class that the test data lacks by the next best, which hides those errors."""
    if results.models is None or results.data is None or len(results.models) != 1:
        return None
    model, target = results.models[0][learner], results.domain.class_var
    is_whole = np.array_equal(results.row_indices, np.arange(len(results.data)))
    if model is None or not is_whole or not (target.is_discrete and model.domain.has_discrete_class):
        return None
    return None if set(model.domain.class_var.values) <= set(target.values) else model


def _describe_results(results: Results, learner: int, row_indices: Array, known: Array) -> tuple[str, bool]:
    n_rows, folds = int(known.sum()), results.folds if results.folds is not None else [slice(None)]
    models = (
        [] if results.models is None or results.data is None else list(np.asarray(results.models, object)[:, learner])
    )
    have_rows = all(model is not None and training_table(model) is not None for model in models)
    in_folds = f" in {len(folds):,} folds or runs" if len(folds) > 1 else ""
    held_out = f"{n_rows:,} test rows{in_folds}, not used in training"
    if len(models) != len(folds) or not have_rows:
        if in_folds:
            return f"{held_out}.", False
        return f"{n_rows:,} rows of the evaluation results, which do not say whether the model trained on them.", False
    counts = [
        [seen[row_indices[fold][known[fold]]].sum() for seen in seen_in_training(model, results.data)]
        for fold, model in zip(folds, models, strict=True)
    ]
    n_trained, n_related = np.sum(counts, axis=0).tolist()
    return which_rows(n_rows, n_trained, n_related, held_out), n_trained > 0
