"""Training any Orange learner on some rows, and predicting the others."""

import copy
from collections.abc import Sequence

import numpy as np
from Orange.base import Learner, Model
from Orange.data import Table

from ..engine.coding import Array
from ..engine.work import Progress, blocks, nth_part
from ..learners import EnsembleModel


def without(table: Table, rows: Array) -> Table:
    return table[np.delete(np.arange(len(table)), rows)]


def train(learner: Learner, table: Table, progress: Progress) -> Model:
    """On a copy of the learner, since other widgets may be using it."""
    progress(0)
    return copy.deepcopy(learner)(table, lambda share, *_message: progress(share))


def outputs_for(model: Model, table: Table) -> Array:
    """Probabilities in the order of the table's classes, or one column of predictions."""
    if isinstance(model, EnsembleModel) and model.target is table.domain.class_var:
        return model.outputs(model.read(table).x)
    if not len(table):
        return np.empty((0, _width(table)))
    return model(table, Model.Probs) if table.domain.has_discrete_class else np.reshape(model(table), (-1, 1))


def out_of_fold(learner: Learner, table: Table, folds: Sequence[Array], progress: Progress) -> Array:
    """Each row's outputs from a model that was trained without its fold; NaN for a row in no fold."""
    outputs = np.full((len(table), _width(table)), np.nan)
    for number, rows in enumerate(folds):
        step = nth_part(progress, number, len(folds))
        model = train(learner, without(table, rows), step)
        for some in blocks(len(rows), 10_000):
            step(1)
            outputs[rows[some]] = outputs_for(model, table[rows[some]])
    return outputs


def _width(table: Table) -> int:
    return len(table.domain.class_var.values) if table.domain.has_discrete_class else 1
