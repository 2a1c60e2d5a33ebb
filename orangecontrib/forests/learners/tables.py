"""An Orange table as training data."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from Orange.data import Domain, Table, Variable
from Orange.data.util import get_unique_names

from ..engine.coding import Array, Matrix, dense
from ..engine.errors import InputError, listed
from ..engine.training import Training, number_groups
from ..engine.work import blocks
from .matching import refuse_infinite
from .targets import as_engine_target

#: The key in `Table.attributes` that names the meta whose equal values keep rows together.
GROUP_KEY = "forests_group"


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
