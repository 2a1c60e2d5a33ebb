"""How much each variable adds to each row's prediction: exact SHAP values."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from Orange.base import Model
from Orange.data import ContinuousVariable, Domain, Table, Variable

from ..engine.coding import Array, dense
from ..engine.errors import InputError
from ..engine.shapley import shapley_values
from ..engine.work import Progress, part, silent
from ..learners import EnsembleModel
from ..learners.tables import with_metas
from .frames import as_text
from .subject import Subject, additive_scale, output_of, prediction_label, subject_of


@dataclass(frozen=True)
class Contributions:
    subject: Subject
    #: The user's, unless a preprocessor mixed them, as PCA does.
    variables: tuple[Variable, ...]
    x: Array  # their values
    values: Array  # rows by variables. With `base`, a row's sum to its prediction in `unit`s.
    base: float
    unit: str
    predictions: Array  # a number or a probability
    prediction_unit: str

    @property
    def totals(self) -> Array:
        return self.base + self.values.sum(axis=1)

    def ranked(self) -> Array:
        """The variables, by their mean absolute contribution."""
        return np.argsort(-np.abs(self.values).mean(axis=0), kind="stable")

    def summary(self) -> pd.DataFrame:
        names = pd.Index([variable.name for variable in self.variables], name="Variable")
        return pd.DataFrame({"Mean absolute contribution": np.abs(self.values).mean(axis=0)}, names).iloc[self.ranked()]

    def label(self, row: int, place: int) -> str:
        variable, value = self.variables[place], self.x[row, place]
        if np.isnan(value):
            return f"{variable.name} is missing"
        text = variable.str_val(value) if variable.is_discrete or variable.is_time else f"{value:.6g}"
        return f"{variable.name} = {text}"

    def steps(self, row: int, most: int) -> pd.DataFrame:
        """One row's largest contributions, and the sum of the others."""
        order = np.argsort(-np.abs(self.values[row]), kind="stable")
        shown, others = np.split(order, [most if len(order) > most + 1 else len(order)])
        labels, values = [self.label(row, place) for place in shown], list(self.values[row, shown])
        if len(others):
            labels.append(f"{len(others):,} other variables")
            values.append(self.values[row, others].sum())
        return pd.DataFrame({"Contribution": values}, pd.Index(labels, name="Variable"))

    def describe_row(self, row: int) -> str:
        text = (
            f"Row {self.subject.rows[row] + 1:,}. {self.unit}: {as_text(self.totals[row])}, "
            f"from a base value of {as_text(self.base)}."
        )
        is_converted = self.unit != self.prediction_unit
        return text + f" {self.prediction_unit}: {as_text(self.predictions[row])}." * is_converted

    def table(self) -> Table:
        """The explained rows, with contributions in the place of the variables' values."""
        rows = self.subject.table[self.subject.rows]
        # Plain names would pass for the data itself in a widget that predicts.
        columns = [ContinuousVariable(f"{variable.name} (SHAP)") for variable in self.variables]
        names = {column.name for column in columns}
        targets, metas = (
            [v for v in own if v.name not in names] for own in (rows.domain.class_vars, rows.domain.metas)
        )
        kept = rows.transform(Domain([], targets, metas))
        table = Table.from_numpy(
            Domain(columns, targets, metas), self.values, kept.Y, kept.metas, rows.W, dict(rows.attributes), rows.ids
        )
        table.name = "Contributions"
        sums = {
            "Base value": np.full(len(rows), self.base),
            self.unit: self.totals,
            self.prediction_unit: self.predictions,
        }
        return with_metas(table, [(ContinuousVariable(name), values) for name, values in sums.items()])


def contributions(
    model: Model,
    data: Table | None = None,
    target_class: str | None = None,
    most_rows: int | None = None,
    progress: Progress = silent,
) -> Contributions:
    """For the rows of `data`, or else the training rows. Boosted classes are explained before the softmax."""
    if not isinstance(model, EnsembleModel):
        raise InputError("Rows can be explained for this add-on's Random Forest and Boosted Trees only.")
    subject, output = subject_of(model, data, most_rows), output_of(model, target_class)
    (worth, unit), sources = additive_scale(model, output), model.sources_of_columns()
    columns, variables, x = model.preprocess(subject.x), model.variables, subject.x
    if sources is None:
        variables, x, sources = model.domain.attributes, dense(columns), np.arange(columns.shape[1])
    base, values = shapley_values(model.packed, columns, sources, worth, model.n_jobs, part(progress, 0, 0.98))
    predictions = model.outputs(subject.x, part(progress, 0.98, 1))[:, output]
    return Contributions(subject, variables, x, values, base, unit, predictions, prediction_label(model, output))
