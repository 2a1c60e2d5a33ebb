"""Finding a model's variables in another table.

Orange would fill an absent or retyped column with missing values, and would keep category codes
that mean something else in the new table. Here the first is refused and the second is translated.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp
from Orange.data import Domain, Table, Variable
from Orange.data.table import DomainTransformationError
from Orange.preprocess.transformation import Normalizer, Transformation

from ..engine.coding import Array, Matrix
from ..engine.errors import InputError, listed, require_memory
from .labels import gist

#: Two of the attributes that `geo.marks` describes.
SOURCE_MARK, CRS_MARK = "forests_source", "forests_crs"


class MismatchError(InputError, DomainTransformationError):
    """The data lacks one of the model's variables, or has it in another form."""


@dataclass(frozen=True)
class Reading:
    x: Matrix
    #: By column, the rows whose category the model's variable does not list. `x` has them missing.
    foreign: dict[int, Array]


def folded(name: str) -> str:
    return name.strip().casefold()


def match_names(wanted: Iterable[str], available: Sequence[str]) -> list[int | None]:
    """Where each name is: as it is or, if only one fits, but for letter case and outer spaces."""
    wanted = list(wanted)
    exact = {name: place for place, name in enumerate(available)}
    taken = set(wanted)
    loose: dict[str, list[int]] = {}
    for place, name in enumerate(available):
        loose.setdefault(folded(name), []).append(place)

    def place_of(name: str) -> int | None:
        near = loose.get(folded(name), [])
        return exact.get(name, near[0] if len(near) == 1 and available[near[0]] not in taken else None)

    return [place_of(name) for name in wanted]


def kind_of(variable: Variable) -> str:
    if variable.is_time:
        return "a date or time"
    return "numeric" if variable.is_continuous else "categorical" if variable.is_discrete else "text"


def can_stand_for(column: Variable, variable: Variable) -> bool:
    return kind_of(column) == kind_of(variable) or (variable.is_discrete and column.is_string)


def lineage(variable: Variable) -> list[Variable]:
    """The variable, then those that it is computed from, for as long as each has a single source."""
    step = variable.compute_value
    is_simple = isinstance(step, Transformation) and type(step).__call__ is Transformation.__call__
    return [variable, *lineage(step.variable)] if is_simple else [variable]


def columns_of(domain: Domain) -> list[Variable]:
    return [*domain.attributes, *domain.class_vars, *domain.metas]


def match_inputs(variables: Sequence[Variable], domain: Domain) -> dict[Variable, Variable | None]:
    """The variables to look for in `domain`, and the columns that match them by name.

    A variable that was computed before training is computed again, so its source is looked for.
    """
    columns = columns_of(domain)
    present = set(columns)
    inputs = dict.fromkeys(next((each for each in lineage(v) if each in present), lineage(v)[-1]) for v in variables)
    places = match_names((each.name for each in inputs), [column.name for column in columns])
    return {each: None if place is None else columns[place] for each, place in zip(inputs, places, strict=True)}


def read_variables(variables: Sequence[Variable], table: Table, chosen: Mapping[str, str] | None = None) -> Reading:
    """The table's values as the model codes them. `chosen` names the columns for some inputs."""
    if not chosen and same_coding(variables, table.domain.attributes):
        return Reading(refuse_infinite(table.X, variables), {})
    matches = match_inputs(variables, table.domain)
    picked = {each: table.domain[chosen[each.name]] for each in matches if chosen and each.name in chosen}
    computed = {
        each: column
        for each, match in matches.items()
        if each not in picked and match != each and (column := _computed(each, table)) is not None
    }
    columns = {each: match for each, match in (matches | picked).items() if each not in computed}
    check_matches(columns)
    places = [table.domain.index(columns[v]) if v in columns else -1 for v in variables]
    stays_sparse = sp.issparse(table.X) and all(
        0 <= place < table.X.shape[1] and (not v.is_discrete or v.values == table.domain[place].values)
        for v, place in zip(variables, places, strict=True)
    )
    if stays_sparse:
        return Reading(refuse_infinite(table.X.tocsc()[:, places], variables), {})

    require_memory(8 * len(table) * len(variables), f"reading {len(table):,} rows")
    x, foreign = np.empty((len(table), len(variables)), order="F"), {}
    for place, variable in enumerate(variables):
        steps = lineage(variable)
        source = next(each for each in steps if each in matches)
        if source in computed:
            values = computed[source]
        elif source.is_discrete:
            values, foreign[place] = recode(table, columns[source], source.values)
        else:
            values = table.get_column(columns[source]).astype(np.float64, copy=False)
        for step in reversed(steps[: steps.index(source)]):
            values = step.compute_value.transform(values)
        x[:, place] = values
    return Reading(refuse_infinite(x, variables), foreign)


def preprocess(x: Matrix, variables: Sequence[Variable], domain: Domain) -> Matrix:
    """Values of `variables` as the attributes of a domain that preprocessors made from them."""
    if tuple(variables) == domain.attributes:
        return x
    return Table.from_numpy(Domain(variables), x).transform(Domain(domain.attributes)).X


def same_coding(ours: Sequence[Variable], theirs: Sequence[Variable]) -> bool:
    """Orange's own equality ignores the categories' labels and order, and the system of a coordinate."""
    return len(ours) == len(theirs) and all(
        a is b or (a == b and (a.values == b.values if a.is_discrete else _system_of(a) == _system_of(b)))
        for a, b in zip(ours, theirs, strict=True)
    )


def _system_of(variable: Variable) -> str | None:
    """For a coordinate that was extracted as a predictor."""
    return variable.attributes.get(CRS_MARK) if variable.attributes.get(SOURCE_MARK) in ("x", "y") else None


def check_matches(matches: Mapping[Variable, Variable | None]) -> None:
    if absent := [variable.name for variable, column in matches.items() if column is None]:
        raise MismatchError(f"The model needs {listed(absent)}, which the data does not have.")
    for variable, column in matches.items():
        assert column is not None
        if not can_stand_for(column, variable):
            renamed = "" if column.name == variable.name else f"'{column.name}' is "
            raise MismatchError(
                f"'{variable.name}' is {kind_of(variable)} in the model, but {renamed}{kind_of(column)} in the data."
            )
        if (ours := _system_of(variable)) and (theirs := _system_of(column)) and ours != theirs:
            raise MismatchError(
                f"'{variable.name}' is in {ours:.40} in the model, but in {theirs:.40} in the data. "
                "Convert the features to the model's coordinate system in a GIS."
            )
        if column != variable and any(isinstance(each.compute_value, Normalizer) for each in lineage(column)):
            raise MismatchError(
                f"'{column.name}' has been rescaled, but not as in the training data. Connect the raw data."
            )


def labels_in(table: Table, column: Variable) -> tuple[Array, list[str]]:
    """For a column of categories or text: each row's place among the labels, or -1, and those labels."""
    values = table.get_column(column)
    if column.is_discrete:
        places, labels = np.nan_to_num(values.astype(np.float64), nan=-1).astype(np.intp), column.values
    else:
        places, labels = pd.factorize(np.where(values == "", np.nan, values))
    places[(places < 0) | (places >= len(labels))] = -1
    return places, [str(label) for label in labels]


def recode(table: Table, column: Variable, labels: Sequence[str]) -> tuple[Array, Array]:
    """The column as indices into `labels`, and which rows have a label that is not among them."""
    places, theirs = labels_in(table, column)
    recoded = np.append(label_codes(theirs, labels), np.nan)[places]
    return recoded, np.isnan(recoded) & (places >= 0)


def label_codes(theirs: Sequence[str], labels: Sequence[str]) -> Array:
    """Each label's index in `labels`, or NaN. Several spellings may find the same one."""
    exact = {label: code for code, label in enumerate(labels)}
    loose: dict[str, float] = {}
    for code, label in enumerate(labels):
        loose[gist(label)] = np.nan if gist(label) in loose else code
    return np.array([exact.get(label, loose.get(gist(label), np.nan)) for label in theirs], np.float64)


def _computed(variable: Variable, table: Table) -> Array | None:
    """The values of a variable with a formula of its own, such as a principal component."""
    if variable.compute_value is None:
        return None
    values = table.transform(Domain([], None, [variable])).get_column(variable).astype(np.float64)
    return None if len(values) and np.isnan(values).all() else values


def refuse_infinite(x: Matrix, variables: Sequence[Variable]) -> Matrix:
    if not np.isinf(x.data if sp.issparse(x) else x).any():
        return x
    cells = sp.coo_matrix(x if sp.issparse(x) else np.where(np.isinf(x), x, 0))
    first = np.flatnonzero(np.isinf(cells.data))[0]
    raise InputError(
        f"'{variables[cells.col[first]].name}' is infinite in row {cells.row[first] + 1:,}. "
        "Correct such values, or make them missing."
    )
