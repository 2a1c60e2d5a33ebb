"""An Orange table as training data, and what users should know about it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp
from Orange.data import Domain, Table, Variable
from Orange.data.util import get_unique_names

from ..engine.coding import Array, Matrix, dense
from ..engine.errors import InputError, listed
from ..engine.splitting import MANY_LEVELS
from ..engine.training import Training, number_groups
from ..engine.work import blocks
from .matching import folded, refuse_infinite
from .targets import as_engine_target

#: The key in `Table.attributes` that names the meta whose equal values keep rows together.
GROUP_KEY = "forests_group"
MOSTLY_SAME = 0.95

_NUMBER = re.compile(r"\s*[-+−<>]?\s*(\d[\d.,'\s]*|[.,]\d+)([eE][-+]?\d+)?\s*%?\s*")


def target_problem(domain: Domain) -> str | None:
    if not domain.class_vars:
        return "The data has no target variable. Choose one in the File or Select Columns widget."
    return None


def rows_with_target(table: Table) -> Table:
    if problem := target_problem(table.domain):
        raise InputError(problem)
    if not len(table):
        raise InputError("The data has no rows.")
    known = ~np.isnan(dense(table.Y).reshape(len(table), -1)).any(axis=1)
    if not known.any():
        raise InputError(f"The target {listed(v.name for v in table.domain.class_vars)} is missing in every row.")
    return table if known.all() else table[known]


def group_column(table: Table) -> Variable | None:
    name = table.attributes.get(GROUP_KEY)
    return table.domain[name] if isinstance(name, str) and name in table.domain else None


def groups_of(table: Table, column: Variable | None = None) -> Array | None:
    column = group_column(table) if column is None else column
    if column is None:
        return None
    values = table.get_column(column)
    return number_groups(np.where(values == "", np.nan, values) if column.is_string else values.astype(np.float64))


def as_training(table: Table, groups: Array | None) -> tuple[Training, tuple[Variable, ...]]:
    """The arrays of a table whose every row has a target, and the variables that are not empty."""
    targets, variables = table.domain.class_vars, table.domain.attributes
    y = refuse_infinite(dense(table.Y).reshape(len(table), -1), targets)
    weights = np.asarray(table.W, np.float64).ravel() if table.has_weights() else None
    counted = y if weights is None or not (weights > 0).any() else y[weights > 0]
    if (counted == counted[0]).all():  # one of several may well be constant, as a rare species in a fold
        what, value = "class" if targets[0].is_discrete else "value", targets[0].str_val(counted[0, 0])
        raise InputError(f"The target '{targets[0].name}' has only one {what}, {value}: there is nothing to learn.")
    if not variables:
        raise InputError("The data has no variables to learn from. Text and meta columns are not used.")

    x = refuse_infinite(table.X, variables)
    lowest, highest = value_ranges(x)
    if not (highest > lowest).any() and (sp.issparse(x) or not np.isnan(x[:, ~np.isnan(lowest)]).any()):
        raise InputError(f"No variable is usable: {listed(v.name for v in variables)} never vary or are empty.")
    if np.isnan(lowest).any():
        kept = np.flatnonzero(~np.isnan(lowest))
        x, variables = (x.tocsr() if sp.issparse(x) else x)[:, kept], tuple(variables[i] for i in kept)
    categorical = np.array([variable.is_discrete for variable in variables])
    y, n_classes, responses = as_engine_target(y, targets)
    return Training(
        x.tocsr() if sp.issparse(x) else x, y, n_classes, categorical, weights, groups, responses
    ), variables


def value_ranges(x: Matrix) -> Array:
    """The lowest and the highest value of each column; NaN for an empty one."""
    if sp.issparse(x):
        return np.stack([dense(x.tocsc().nanmin(axis=0)).ravel(), dense(x.tocsc().nanmax(axis=0)).ravel()])
    return np.stack([np.fmin.reduce(x, axis=0, initial=np.nan), np.fmax.reduce(x, axis=0, initial=np.nan)])


def commonest_shares(x: Matrix) -> Array:
    """For each column, the share of its present values that equal their median.

    A value that over half of them share is the median, and smaller shares are of no interest.
    """
    x = x.tocsc() if sp.issparse(x) else x
    shares = np.zeros(x.shape[1])
    for some in blocks(x.shape[1], 2**20 // x.shape[0]):
        columns = np.sort(dense(x[:, some]).T, axis=1)
        counts = (~np.isnan(columns)).sum(axis=1)
        medians = columns[np.arange(len(columns)), counts // 2]
        shares[some] = (columns == medians[:, None]).sum(axis=1) / np.maximum(counts, 1)
    return shares


@dataclass(frozen=True)
class Remarks:
    warnings: list[str]
    notes: list[str]


def remarks(table: Table) -> Remarks:
    """What may have gone wrong in reading or preparing the data. Nothing here stops a fit."""
    domain, warnings, notes = table.domain, [], []
    texts = [meta for meta in domain.metas if meta.is_string and meta != group_column(table)]
    texts = [meta for meta in texts if not meta.attributes.get("hidden")]
    for variable in [*(v for v in domain.variables if v.is_discrete), *texts]:
        labels = variable.values if variable.is_discrete else pd.unique(table.get_column(variable)[:2000])
        if (example := misread_number([str(label) for label in labels])) is not None:
            warnings.append(
                f"'{variable.name}' looks numeric, but was read as {'categories' if variable.is_discrete else 'text'} "
                f"because of values such as '{example}'. Correct the file, or its import options."
            )
        elif variable.is_discrete and (twins := _near_twins(labels)):
            warnings.append(f"'{variable.name}' has categories that may be one, typed differently: {listed(twins)}.")
    if many := [v.name for v in domain.attributes if v.is_discrete and len(v.values) > MANY_LEVELS]:
        warnings.append(f"Over {MANY_LEVELS} categories: {listed(many)}. An identifier should not be a predictor.")
    shares = commonest_shares(table.X) if len(table) else np.ones(len(domain.attributes))
    if flat := [v.name for v, share in zip(domain.attributes, shares, strict=True) if share >= MOSTLY_SAME]:
        warnings.append(f"At least {MOSTLY_SAME:.0%} of the values are the same in {listed(flat)}.")
    if GROUP_KEY in table.attributes and group_column(table) is None:
        warnings.append(
            f"The column '{table.attributes[GROUP_KEY]}', which keeps related rows together, has been removed. "
            "Held-out figures may be too good."
        )
    if empty := [v.name for v, share in zip(domain.attributes, shares, strict=True) if share == 0]:
        notes.append(f"Empty, and left out of the model: {listed(empty)}.")
    if texts:
        notes.append(f"Text is left out of the model: {listed(meta.name for meta in texts)}.")
    if len(table) and (n_unknown := np.isnan(dense(table.Y)).reshape(len(table), -1).any(axis=1).sum()):
        notes.append(f"Rows with no target are left out: {n_unknown:,}.")
    return Remarks(warnings, notes)


def misread_number(labels: Sequence[str]) -> str | None:
    """A label that kept a column of numbers from being read as numbers."""
    labels = [label for label in labels if label.strip()]
    numbers = [label for label in labels if _NUMBER.fullmatch(label)]
    if len(numbers) < max(3, 0.75 * len(labels)):
        return None
    return next((label for label in labels if pd.isna(pd.to_numeric(label, errors="coerce"))), None)


def _near_twins(labels: Sequence[str]) -> list[str]:
    """Two labels that differ only in case, outer spaces, a last full stop or the width of letters."""
    first: dict[str, str] = {}
    for label in labels:
        gist = folded(unicodedata.normalize("NFKC", label)).rstrip(".")
        if len(gist) > 2 and first.setdefault(gist, label) != label:
            return [first[gist], label]
    return []


def with_metas(table: Table, columns: Sequence[tuple[Variable, Array]]) -> Table:
    """The table with further metas, renamed if their names are taken."""
    names = get_unique_names(table.domain, [variable.name for variable, _ in columns], equal_numbers=False)
    added = [variable.copy(name=name) for (variable, _), name in zip(columns, names, strict=True)]
    domain = Domain(table.domain.attributes, table.domain.class_vars, [*table.domain.metas, *added])
    n_old = len(table.domain.metas)
    metas = np.empty((len(table), len(domain.metas)), object if any(v.is_string for v in domain.metas) else np.float64)
    metas[:, :n_old] = table.metas.toarray() if sp.issparse(table.metas) else table.metas
    for place, (_, values) in enumerate(columns):
        metas[:, n_old + place] = values
    result = Table.from_numpy(domain, table.X, table.Y, metas, table.W, dict(table.attributes), table.ids)
    result.name = table.name
    return result
