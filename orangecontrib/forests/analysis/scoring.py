"""Any Orange model's predictions for rows with a known target, and which rows those are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from Orange.base import Model
from Orange.data import Domain, Table, Variable
from Orange.evaluation import Results

from ..engine.coding import Array, Matrix, dense
from ..engine.errors import InputError, listed
from ..engine.work import Progress, blocks, silent
from ..learners import EnsembleModel, ForestModel
from ..learners.figures import fingerprint
from ..learners.matching import check_matches, columns_of, label_codes, match_names, read_variables, refuse_infinite
from ..learners.targets import as_engine_target, decided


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


def own_decisions(model: Model, x: Matrix) -> Array:
    """Another add-on's model may decide by a threshold, and not by the highest probability."""
    return model(Table.from_numpy(Domain(variables_of(model)), x))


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
    values = table.get_column(column)
    if column.is_string:
        labels, values = np.unique(values.astype(str), return_inverse=True)
        values = np.where(labels[values] == "", np.nan, values)
    else:
        labels = np.array(column.values, object)
    codes, rows = (
        label_codes(list(labels), target.values),
        np.nan_to_num(values.astype(np.float64), nan=-1).astype(np.intp),
    )
    new = np.isnan(codes) & np.isin(np.arange(len(labels)), rows)
    codes[new] = len(target.values) + np.arange(new.sum())
    return np.append(codes, np.nan)[rows], (*target.values, *map(str, labels[new]))


def training_table(model: Model) -> Table | None:
    if isinstance(model, EnsembleModel):
        return None if model.source is None else model.source.table
    return getattr(model, "original_data", None)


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

    trained = training_table(model)
    n_trained = 0 if trained is None else int(np.isin(table.ids[rows], trained.ids).sum())
    # The same file, read again, has new row ids.
    if not n_trained and isinstance(model, EnsembleModel) and model.has("fingerprint"):
        n_trained = len(rows) * np.array_equal(
            model.figure("fingerprint"), fingerprint(x, as_engine_target(y, targets)[0])
        )
    description = describe_rows(len(rows), n_trained, f"{len(rows):,} rows of the connected data")
    if len(rows) < len(table):
        description += f" Rows with no target are left out: {len(table) - len(rows):,}."
    return Labelled(rows, x, y, classes[0], n_trained, description)


def describe_rows(n_rows: int, n_trained: int, otherwise: str) -> str:
    if n_trained == n_rows:
        return f"{n_rows:,} training rows. The model has seen them, so the figures are better than on new data."
    if n_trained:
        return f"{n_rows:,} rows, of which {n_trained:,} are training rows. The figures are better than on new data."
    return f"{otherwise}."


def score_data(model: Model, table: Table, progress: Progress = silent) -> Scored:
    found, target = read_labelled(model, table), model.domain.class_var
    outputs = outputs_of(model, found.x, progress)
    probabilities = np.pad(outputs, ((0, 0), (0, len(found.classes) - outputs.shape[1]))) if found.classes else None
    predicted = decided(outputs, target)
    if found.classes and not isinstance(model, EnsembleModel):
        predicted = own_decisions(model, found.x)
    return Scored(
        model.name,
        table,
        found.rows,
        found.classes,
        found.y[:, 0],
        predicted,
        probabilities,
        found.description,
        found.n_trained > 0,
    )


def score_out_of_bag(model: ForestModel, progress: Progress = silent) -> Scored:
    found = model.out_of_bag(progress)
    assert model.source is not None
    rows, target = np.flatnonzero(found.covered), model.target
    if not len(rows):
        raise InputError("No rows were left out of the trees, so there are no out-of-bag figures.")
    outputs = found.predictions[rows]
    return Scored(
        name=model.name,
        table=model.source.table,
        rows=rows,
        classes=target.values if target.is_discrete else (),
        actual=model.source.training.y[rows],
        predicted=decided(outputs, target),
        probabilities=outputs if target.is_discrete else None,
        description=describe_out_of_bag(len(rows), len(found.covered)),
    )


def describe_out_of_bag(n_covered: int, n_rows: int) -> str:
    description = f"{n_covered:,} out-of-bag rows, each predicted only by trees that did not see it."
    return description + (
        f" Rows that every tree saw are left out: {n_rows - n_covered:,}." if n_covered < n_rows else ""
    )


def as_results(scored: Sequence[Scored], folds: Sequence[slice] | None = None) -> Results:
    """Orange's Evaluation Results, for models scored on the same rows."""
    first = scored[0]
    results = Results(
        data=first.table,
        row_indices=first.rows,
        folds=folds,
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


def _describe_results(results: Results, learner: int, row_indices: Array, known: Array) -> tuple[str, bool]:
    n_rows, folds = int(known.sum()), results.folds if results.folds is not None else [slice(None)]
    models = (
        [] if results.models is None or results.data is None else list(np.asarray(results.models, object)[:, learner])
    )
    tables = [None if model is None else training_table(model) for model in models]
    in_folds = f" in {len(folds):,} folds or runs" if len(folds) > 1 else ""
    held_out = f"{n_rows:,} test rows{in_folds}, not used in training"
    if len(tables) != len(folds) or any(table is None for table in tables):
        if in_folds:
            return f"{held_out}.", False
        return f"{n_rows:,} rows of the evaluation results, which do not say whether the model trained on them.", False
    ids = results.data.ids[row_indices]
    n_trained = sum(
        int((np.isin(ids[fold], table.ids) & known[fold]).sum())
        for fold, table in zip(folds, tables, strict=True)
        if table is not None
    )
    return describe_rows(n_rows, n_trained, held_out), n_trained > 0
