"""Taking an Orange table apart into columns, and putting one together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp
from Orange.data import Domain, Table, Variable

from ..engine.coding import Array, dense
from ..engine.errors import InputError, listed
from ..learners.matching import columns_of, match_names
from ..learners.remarks import misread_number

Column = tuple[Variable, Array]


def find_column(domain: Domain, name: str) -> Variable:
    columns = columns_of(domain)
    (place,) = match_names([name], [column.name for column in columns])
    if place is None:
        raise InputError(f"There is no field '{name}'. The fields are {listed((c.name for c in columns), 15)}.")
    return columns[place]


def texts_of(table: Table, column: Variable) -> Array:
    """A column as text; empty where it is missing."""
    values = table.get_column(column)
    if column.is_string:
        return np.where(pd.isna(values), "", values)
    codes, distinct = pd.factorize(values)
    write = column.str_val if column.is_discrete or column.is_time else lambda value: f"{value:.15g}"
    return np.array([*map(write, distinct), ""], object)[codes]


def or_none(texts: Array) -> Array:
    result = texts.astype(object)
    result[texts == ""] = None
    return result


def numbers_of(table: Table, column: Variable) -> Array:
    if column.is_continuous:
        return table.get_column(column).astype(np.float64)
    texts = texts_of(table, column)
    numbers = pd.to_numeric(texts, errors="coerce").astype(np.float64)
    if len(wrong := np.flatnonzero(np.isnan(numbers) & (texts != ""))):
        example = misread_number(list(texts[:2000])) or texts[wrong[0]]
        row = int(np.argmax(texts == example)) + 1
        raise InputError(f"'{column.name}' must hold numbers, but row {row:,} has '{example:.40}'.")
    return numbers


def columns_in(table: Table, variables: Sequence[Variable], rows: Array | slice = slice(None)) -> list[Column]:
    return [(variable, table.get_column(variable)[rows]) for variable in variables]


def assemble(
    attributes: Sequence[Column], targets: Sequence[Column], metas: Sequence[Column], like: Table, n_rows: int
) -> Table:
    """A table of the columns, with the name and the attributes of another."""

    def matrix(columns: Sequence[Column], kind: type) -> Array:
        result: Array = np.empty((n_rows, len(columns)), kind)
        for place, (_, values) in enumerate(columns):
            result[:, place] = dense(values).ravel() if sp.issparse(values) else values
        return result

    domain = Domain(*([variable for variable, _ in columns] for columns in (attributes, targets, metas)))
    table = Table.from_numpy(domain, matrix(attributes, float), matrix(targets, float), matrix(metas, object))
    table.name, table.attributes = like.name, dict(like.attributes)
    return table
