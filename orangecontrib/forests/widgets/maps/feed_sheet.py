"""The table in which a model's variables are matched with layers."""

from collections.abc import Mapping, Sequence

import pandas as pd
from Orange.base import Model
from Orange.data import Variable

from ...analysis.models import training_table
from ...geo.feeds import Coordinate, Layer, match_layers
from ...geo.marks import describe_origin
from ...learners.matching import kind_of
from ..common.sheet import Cell, match_cell

HEADERS = ("Variable", "Type", "Comes from", "Constant", "In training")
CONSTANT = "(constant)"


def feed_rows(
    inputs: Sequence[Variable], layers: Sequence[Layer], chosen: Mapping[str, str], constants: Mapping[str, str]
) -> list[list[Cell]]:
    rows, names = [], [layer.name for layer in layers]
    for variable, feed in match_layers(inputs, layers).items():
        natural = "(coordinates)" if isinstance(feed, Coordinate) else getattr(feed, "name", None)
        is_held = variable.name in constants
        source = CONSTANT if is_held else chosen.get(variable.name, natural)
        options = list(dict.fromkeys(filter(None, [natural, *names, CONSTANT])))
        categories = variable.values if variable.is_discrete else ()
        rows.append(
            [
                Cell(variable.name),
                Cell(kind_of(variable)),
                match_cell(source, options),
                Cell(constants[variable.name], True, categories, "Double-click to change it.") if is_held else Cell(""),
                Cell(describe_origin(variable)),
            ]
        )
    return rows


def typical_value(model: Model, variable: Variable) -> str:
    """To start a constant from: the training median or commonest category, if the model has its rows."""
    table = training_table(model)
    if table is None or variable not in table.domain or not variable.is_primitive():
        return variable.values[0] if variable.is_discrete else ""
    values = pd.Series(table.get_column(variable), dtype=float)
    if variable.is_discrete or variable.is_time:
        return variable.str_val(values.mode().min() if variable.is_discrete else values.median())
    return f"{values.median():.6g}"
