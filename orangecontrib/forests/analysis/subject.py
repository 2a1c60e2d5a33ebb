"""What curves, interactions and contributions share: the rows to explain a model on, and the class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from Orange.base import Model
from Orange.data import Table, Variable

from ..engine.coding import Array, Matrix, dense
from ..engine.errors import InputError, listed, require_memory
from ..learners import BoostedModel, EnsembleModel
from ..learners.matching import read_variables
from .models import training_table, variables_of


@dataclass(frozen=True)
class Subject:
    model: Model
    table: Table
    all_x: Matrix  # every row of the table, as the model reads it
    rows: Array  # the sample, in the table's order
    x: Array  # of the sample
    warning: str

    @property
    def variables(self) -> tuple[Variable, ...]:
        return variables_of(self.model)

    @property
    def description(self) -> str:
        if len(self.rows) < len(self.table):
            return f"{len(self.rows):,} rows drawn at random from {len(self.table):,}"
        return f"{len(self.rows):,} rows" if len(self.rows) > 1 else "one row"

    def column(self, place: int) -> Array:
        """A variable's values in every row that has one."""
        values = dense(self.all_x[:, place : place + 1]).ravel()
        return values[~np.isnan(values)]


def subject_of(model: Model, data: Table | None, most_rows: int | None) -> Subject:
    """Without data, the model's training rows. The sample is the same every time."""
    if len(model.domain.class_vars) != 1 and not isinstance(model, EnsembleModel):
        raise InputError("This needs a model of one target, or this add-on's Random Forest.")
    table = training_table(model) if data is None else data
    if table is None:
        raise InputError("This model does not carry its training rows. Connect data.")
    if not len(table):
        raise InputError("The data has no rows.")
    reading = read_variables(variables_of(model), table)
    rows = np.arange(len(table))
    if most_rows is not None and most_rows < len(table):
        rows = np.sort(np.random.default_rng(0).choice(len(table), most_rows, replace=False))
    require_memory(16 * len(rows) * reading.x.shape[1], f"explaining {len(rows):,} rows")
    x = reading.x.tocsr() if sp.issparse(reading.x) else reading.x
    warning = model.describe_unseen(model.unseen(reading)) if isinstance(model, EnsembleModel) else ""
    return Subject(model, table, x, rows, dense(x[rows]), warning)


def choices_of(model: Model | None) -> tuple[str, ...]:
    """A name for each output: the classes or, with several targets, each number and each target's classes."""
    targets: Sequence[Variable] = () if model is None else model.domain.class_vars
    if len(targets) == 1:
        return targets[0].values if targets[0].is_discrete else ()
    return tuple(target.name if label is None else f"{target.name} = {label}" for target, label in _outputs(targets))


def _outputs(targets: Sequence[Variable]) -> list[tuple[Variable, str | None]]:
    return [(target, label) for target in targets for label in (target.values if target.is_discrete else [None])]


def possible_outputs(model: Model) -> Array:
    """False for a boosted model's classes that no training row had."""
    if isinstance(model, BoostedModel):
        return np.exp(model.packed.base - model.packed.base.max()) > 0
    return np.ones(len(_outputs(model.domain.class_vars)), np.bool_)


def output_of(model: Model, choice: str | None) -> int:
    """The place of one of `choices_of(model)`. The default is the second of two classes, or else the first."""
    choices = choices_of(model)
    if choice is None or not choices:
        possible = np.flatnonzero(possible_outputs(model))
        return int(possible[int(len(possible) == 2 and model.domain.has_discrete_class)])
    if choice not in choices:
        raise InputError(f"The model has no class '{choice}'. It has {listed(choices)}.")
    return choices.index(choice)


def prediction_label(model: Model, output: int) -> str:
    target, label = _outputs(model.domain.class_vars)[output]
    return f"Predicted {target.name}" if label is None else f"Probability of {choices_of(model)[output]}"


def additive_scale(model: Model, output: int) -> tuple[Array, str]:
    """The scale on which the trees add up: a factor for each output before any softmax, and its name."""
    classes, possible = choices_of(model), possible_outputs(model)
    worth = (np.arange(len(possible)) == output).astype(np.float64)
    if not (classes and isinstance(model, BoostedModel)):
        return worth, prediction_label(model, output)
    if not possible[output]:
        raise InputError(f"No training row was of the class '{classes[output]}'. Choose another.")
    if possible.sum() == 2:
        return 2 * worth - possible, f"Log-odds of {classes[output]}"
    return worth, f"Score of {classes[output]}"
