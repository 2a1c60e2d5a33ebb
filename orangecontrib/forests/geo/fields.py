"""The fields of features: which is the target, which are categorical, and which must not predict."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from Orange.data import ContinuousVariable, Table, Variable

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..learners.labels import MOST_CATEGORIES, categories
from ..learners.matching import columns_of, folded
from ..learners.tables import group_column
from . import marks
from .columns import Column, assemble, find_column, numbers_of, or_none, texts_of
from .features import POLYGON_COLUMN, is_coordinate

_ID = re.compile(r"(?i:(.*[\W_])?(id|fid|oid|gid|uid|uuid|objectid|globalid)([\W_]?\d+)?)|.*[a-z](ID|Id)")
_BOOKKEEPING = {"classvalue", "shape_area", "shape_length", "shape_leng", POLYGON_COLUMN}


def is_bookkeeping(name: str) -> bool:
    """Ids, coordinates and the like: they would predict the training rows well, and nothing else."""
    return bool(_ID.fullmatch(name.strip())) or is_coordinate(name) or folded(name) in _BOOKKEEPING


def categorical_column(name: str, texts: Array) -> Column:
    codes, labels = pd.factorize(or_none(texts))
    if len(labels) > MOST_CATEGORIES:
        raise InputError(f"'{name}' has {len(labels):,} different values: too many to be categories.")
    variable, values = categories(name, list(labels), np.bincount(codes[codes >= 0]))
    return variable, np.append(values, np.nan)[codes]


def _named(table: Table, name: str) -> Variable | None:
    return next((column for column in columns_of(table.domain) if folded(column.name) == name), None)


def class_field(table: Table) -> Variable | None:
    """The field that holds the classes of training samples, as image classification tools name it."""
    name, value = _named(table, "classname"), _named(table, "classvalue")
    return value if name is None or (value is not None and (texts_of(table, name) == "").all()) else name


def _describes_sample(table: Table, field: Variable, classes: Variable) -> bool:
    """Training samples come with their cell counts and their class's colour. A band may be named red too."""
    name = folded(field.name).removesuffix("_field")
    if name in ("red", "green", "blue"):
        return bool(pd.Series(table.get_column(field)).groupby(texts_of(table, classes)).nunique().max() <= 1)
    return name in ("count", "classcode", "classname")


def default_roles(table: Table) -> dict[str, str]:
    """By field: "predictor", "target" or "meta"."""
    domain, classes = table.domain, None if table.domain.class_vars else class_field(table)
    roles = {column.name: "meta" for column in columns_of(domain)}
    predictors = [v for v in domain.attributes if not is_bookkeeping(v.name) and v != group_column(table)]
    if classes is not None:
        predictors = [v for v in predictors if not _describes_sample(table, v, classes)]
        return roles | {v.name: "predictor" for v in predictors} | {classes.name: "target"}
    return roles | {v.name: "predictor" for v in predictors} | {v.name: "target" for v in domain.class_vars}


def assign_fields(
    table: Table,
    target: str | None = None,
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
    roles: Mapping[str, str] | None = None,
    numeric: Collection[str] = (),
) -> Table:
    """The table with each field in its role. Those that are not named have their default one."""
    domain, chosen = table.domain, default_roles(table)
    if not domain.class_vars and "target" in (roles or {}).values():
        chosen = {name: "meta" if role == "target" else role for name, role in chosen.items()}
    chosen |= {find_column(domain, name).name: "meta" for name in ignore}
    chosen |= {find_column(domain, name).name: role for name, role in (roles or {}).items()}
    if target is not None:
        chosen = {name: "meta" if role == "target" else role for name, role in chosen.items()}
        chosen[find_column(domain, target).name] = "target"
    to_categories, to_numbers = ({find_column(domain, name) for name in names} for names in (categorical, numeric))

    groups: dict[str, list[Column]] = {"predictor": [], "target": [], "meta": []}
    for field in columns_of(domain):
        role = chosen[field.name]
        is_class = role == "target" and folded(field.name) in ("classname", "classvalue")
        if field in to_numbers and not field.is_continuous:
            column = ContinuousVariable(field.name), numbers_of(table, field)
        elif not field.is_discrete and (field in to_categories or is_class or (field.is_string and role != "meta")):
            column = categorical_column(field.name, texts_of(table, field))
        else:
            column = field, table.get_column(field)
        groups[role].append((_with_class_values(table, *column), column[1]) if is_class else column)
    result = assemble(groups["predictor"], groups["target"], groups["meta"], table, len(table))
    with result.unlocked_reference():
        result.ids, result.W = table.ids, table.W
    return result


def _with_class_values(table: Table, target: Variable, codes: Array) -> Variable:
    """The target, remembering each class's value and colour for the map."""
    value_field = _named(table, "classvalue")
    if value_field is None or not target.is_discrete:
        return target
    pairs = pd.DataFrame({"code": codes, "value": numbers_of(table, value_field)}).dropna().drop_duplicates()
    pairs["label"] = [target.values[int(code)] for code in pairs["code"]]
    for key, other, told in (
        ("label", "value", "The class {} has the values {}"),
        ("value", "label", "The value {} is given to {}"),
    ):
        if len(clashes := pairs[pairs.duplicated(key, keep=False)]):
            shown = clashes.assign(value=clashes["value"].map("{:g}".format))
            first = shown[key].iloc[0]
            clash = told.format(f"'{first}'", listed(shown[other][shown[key] == first]))
            raise InputError(f"{clash} in '{value_field.name}'. Each class needs one value of its own.")
    if ((pairs["value"] % 1 != 0) | (pairs["value"].abs() >= 2**31 - 1)).any():
        raise InputError(f"The class values in '{value_field.name}' must be whole numbers below two billion.")
    marked = target.copy(compute_value=target.compute_value)
    marked.attributes[marks.CELL_VALUES] = {
        label: int(value) for label, value in zip(pairs["label"], pairs["value"], strict=True)
    }
    channels = [_named(table, name) for name in ("red", "green", "blue")]
    if all(each is not None and each.is_continuous for each in channels):
        colours = np.column_stack([numbers_of(table, each) for each in channels])[pairs.index]
        if ((colours >= 0) & (colours <= 255) & (colours % 1 == 0)).all() and len(np.unique(colours, axis=0)) == len(
            target.values
        ):
            written = ["#" + bytes(colour).hex() for colour in colours.astype(np.uint8)]
            marked.attributes[marks.COLOURS] = dict(zip(pairs["label"], written, strict=True))
    return marked
