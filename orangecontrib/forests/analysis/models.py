"""One way to ask any Orange model for its variables, its predictions and its training rows."""

from typing import NamedTuple

import numpy as np
from Orange.base import Model
from Orange.data import Domain, Table, Variable

from ..engine.coding import Array, Matrix, dense
from ..engine.work import Progress, blocks, silent
from ..learners import EnsembleModel
from ..learners.targets import decisions


class Cutoff(NamedTuple):
    """Of two classes, `positive` is predicted from the probability `least`."""

    positive: int
    least: float

    def decide(self, chances: Array) -> Array:
        """From the probabilities of `positive`."""
        return np.where(chances >= self.least, self.positive, 1.0 - self.positive)


def variables_of(model: Model) -> tuple[Variable, ...]:
    """The user's variables that a model needs."""
    return model.variables if isinstance(model, EnsembleModel) else model.original_domain.attributes


def outputs_of(model: Model, x: Matrix, progress: Progress = silent) -> Array:
    """For values of `variables_of(model)`: class probabilities, or one column of predictions."""
    if isinstance(model, EnsembleModel):
        return model.outputs(x, progress)
    parts = [np.zeros((0, len(model.domain.class_var.values) if model.domain.has_discrete_class else 1))]
    for rows in blocks(x.shape[0], 20_000):
        progress(rows.start / x.shape[0])
        table = Table.from_numpy(Domain(variables_of(model)), x[rows])
        parts.append(model(table, Model.Probs) if model.domain.has_discrete_class else model(table)[:, None])
    return np.concatenate(parts)


def decisions_of(model: Model, x: Matrix, outputs: Array, cutoff: Cutoff | None = None) -> Array:
    """Rows by targets. Another add-on's model may decide by a threshold, and not by the highest probability."""
    if cutoff is not None:
        return cutoff.decide(outputs[:, [cutoff.positive]])
    if isinstance(model, EnsembleModel) or not model.domain.has_discrete_class or not len(outputs):
        return decisions(outputs, model.domain.class_vars)
    return model(Table.from_numpy(Domain(variables_of(model)), x)).astype(np.float64)[:, None]


def training_table(model: Model) -> Table | None:
    if isinstance(model, EnsembleModel):
        return None if model.source is None else model.source.table
    return getattr(model, "original_data", None)


def target_values(table: Table) -> Array:
    """Rows by targets."""
    return dense(table.Y).reshape(len(table), len(table.domain.class_vars))
