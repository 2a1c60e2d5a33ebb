"""Any Orange model's predictions for rows with a known target, and which rows those are."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from Orange.base import Model
from Orange.data import Table, Variable

from ..engine.coding import Array, Matrix
from ..engine.errors import InputError, listed
from ..engine.work import Progress, silent
from ..learners import EnsembleModel, ForestModel
from ..learners.figures import fingerprint
from ..learners.matching import (
    check_matches,
    columns_of,
    label_codes,
    labels_in,
    match_names,
    read_variables,
    refuse_infinite,
)
from ..learners.presence import describe_threshold
from ..learners.tables import group_column
from ..learners.targets import as_engine_target, decided
from .models import Cutoff, decisions_of, outputs_of, target_values, training_table, variables_of
from .thresholds import cutoff_for_rows


@dataclass(frozen=True)
class Scored:
    name: str
    table: Table | None
    rows: Array  # of the table; one may be scored several times
    classes: tuple[str, ...]  # none for a numeric target
    actual: Array
    predicted: Array
    probabilities: Array | None
    description: str  # says which rows these are
    saw_rows: bool = False  # whether the model trained on some of them

    @classmethod
    def of(cls, name: str, table: Table, rows: Array, outputs: Array, description: str) -> "Scored":
        """Unseen rows of a table with one target, where the likeliest class is predicted."""
        target = table.domain.class_var
        classes, probabilities = (target.values, outputs) if target.is_discrete else ((), None)
        actual = target_values(table)[rows, 0]
        return cls(name, table, rows, classes, actual, decided(outputs, target), probabilities, description)

    def at(self, cutoff: Cutoff) -> "Scored":
        assert self.probabilities is not None
        return replace(self, predicted=cutoff.decide(self.probabilities[:, cutoff.positive]))


def read_target(target: Variable, table: Table) -> tuple[Array, tuple[str, ...]]:
    """The table's values of a model's target, and the classes: the model's, then any new ones."""
    columns = columns_of(table.domain)
    place = match_names([target.name], [column.name for column in columns])[0]
    if place is None:
        raise InputError(f"The data has no '{target.name}' to compare the predictions with.")
    column = columns[place]
    check_matches({target: column})
    if not target.is_discrete:
        return refuse_infinite(table.get_column(column).astype(np.float64)[:, None], [column])[:, 0], ()
    places, labels = labels_in(table, column)
    codes = label_codes(labels, target.values)
    new = np.flatnonzero(np.isnan(codes) & np.isin(np.arange(len(labels)), places))
    codes[new] = len(target.values) + np.arange(len(new))
    return np.append(codes, np.nan)[places], (*target.values, *(labels[place] for place in new))


@dataclass(frozen=True)
class Labelled:
    """The rows of a table that have a model's target, as the model reads them."""

    rows: Array
    x: Matrix
    y: Array  # rows by targets
    classes: tuple[str, ...]  # of the first target
    n_trained: int  # how many of them the model is known to have trained on
    description: str


def read_labelled(model: Model, table: Table) -> Labelled:
    targets = model.domain.class_vars
    columns, classes = zip(*(read_target(target, table) for target in targets), strict=True)
    y = np.column_stack(columns)
    rows = np.flatnonzero(~np.isnan(y).any(axis=1))
    if not len(rows):
        raise InputError(f"No row of the data has a value of {listed(target.name for target in targets)}.")
    x = read_variables(variables_of(model), table).x
    x, y = (x, y) if len(rows) == len(y) else (x[rows], y[rows])

    n_trained, n_related = (int(each[rows].sum()) for each in seen_in_training(model, table))
    # The same file, read again, has new row ids.
    if not n_trained and isinstance(model, EnsembleModel) and model.has("fingerprint"):
        n_trained = len(rows) * np.array_equal(
            model.figure("fingerprint"), fingerprint(x, as_engine_target(y, targets)[0])
        )
    description = which_rows(len(rows), n_trained, n_related, f"{len(rows):,} rows of the connected data")
    if len(rows) < len(table):
        description += f" Rows with no target are left out: {len(table) - len(rows):,}."
    return Labelled(rows, x, y, classes[0], n_trained, description)


def seen_in_training(model: Model, table: Table) -> tuple[Array, Array]:
    """For each row: whether the model is known to have trained on it, and on any row of its group."""
    trained, column = training_table(model), group_column(table)
    is_trained = np.isin(table.ids, () if trained is None else trained.ids)
    # Another file's polygons are numbered from 1 too, so the column must be the very same.
    if trained is None or column is None or column is not group_column(trained):
        return is_trained, is_trained
    groups = pd.Series(trained.get_column(column)).dropna()
    return is_trained, is_trained | pd.Series(table.get_column(column)).isin(groups[groups != ""]).to_numpy()


def which_rows(n_rows: int, n_trained: int, n_related: int, otherwise: str) -> str:
    if n_trained == n_rows:
        return f"{n_rows:,} training rows. The model has seen them, so the figures are better than on new data."
    if n_trained:
        return f"{n_rows:,} rows, of which {n_trained:,} are training rows. The figures are better than on new data."
    if n_related:
        return (
            f"{n_rows:,} rows, of which {n_related:,} share a polygon or group with training rows. "
            "The figures are better than on new data. Validate keeps such rows together."
        )
    return f"{otherwise}."


def score_data(model: Model, table: Table, progress: Progress = silent) -> Scored:
    found = read_labelled(model, table)
    outputs = outputs_of(model, found.x, progress)
    probabilities = np.pad(outputs, ((0, 0), (0, len(found.classes) - outputs.shape[1]))) if found.classes else None
    return Scored(
        name=model.name,
        table=table,
        rows=found.rows,
        classes=found.classes,
        actual=found.y[:, 0],
        predicted=decisions_of(model, found.x, outputs)[:, 0],
        probabilities=probabilities,
        description=found.description,
        saw_rows=found.n_trained > 0,
    )


def score_out_of_bag(model: ForestModel, progress: Progress = silent) -> Scored:
    found = model.out_of_bag(progress)
    assert model.source is not None
    rows, target = np.flatnonzero(found.covered), model.target
    if not len(rows):
        raise InputError("No rows were left out of the trees, so there are no out-of-bag figures.")
    outputs = found.predictions[rows]
    scored = Scored(
        name=model.name,
        table=model.source.table,
        rows=rows,
        classes=target.values if target.is_discrete else (),
        actual=model.source.training.y[rows],
        predicted=decided(outputs, target),
        probabilities=outputs if target.is_discrete else None,
        description=describe_out_of_bag(len(rows), len(found.covered)),
    )
    return as_mapped(scored, model, progress)


def as_mapped(scored: Scored, model: Model, progress: Progress = silent) -> Scored:
    """For presence against background, the predictions at the threshold that Predict and Predict Map use."""
    if len(scored.classes) != 2:
        return scored
    cutoff, _, warnings = cutoff_for_rows(model, None, progress)
    if cutoff is None:
        return replace(scored, description=" ".join([scored.description, *warnings]))
    return replace(scored.at(cutoff), description=f"{scored.description} {describe_threshold(cutoff.least)}")


def describe_out_of_bag(n_covered: int, n_rows: int) -> str:
    description = f"{n_covered:,} out-of-bag rows, each predicted only by trees that did not see it."
    return description + (
        f" Rows that every tree saw are left out: {n_rows - n_covered:,}." if n_covered < n_rows else ""
    )
