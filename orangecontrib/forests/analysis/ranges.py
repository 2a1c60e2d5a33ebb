"""Each variable's range in training, beside its range in other rows. Trees cannot extrapolate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from Orange.base import Model
from Orange.data import DiscreteVariable, Variable

from ..engine.coding import Array, Matrix, dense
from ..learners import EnsembleModel
from ..learners.figures import OF_ROWS, Figures
from ..learners.matching import read_variables
from ..learners.remarks import MOSTLY_SAME
from ..learners.tables import value_ranges
from .frames import as_text
from .metrics import ratio
from .models import training_table, variables_of

_FOR_RANGES = ("ranges", "seen_levels")
_FOR_TABLE = (*_FOR_RANGES, "commonest_shares", "validation_ranges")
IN_RANGE = "(none)"


@dataclass(frozen=True)
class Ranges:
    """The values that each variable had in training."""

    limits: Array  # the lowest and the highest
    seen: dict[int, Array]  # by categorical variable, its categories

    @classmethod
    def of(cls, x: Array, categorical: Array) -> "Ranges":
        return cls(
            value_ranges(x), {int(i): np.unique(x[:, i][~np.isnan(x[:, i])]) for i in np.flatnonzero(categorical)}
        )

    def furthest_out(self, x: Matrix, unseen: dict[int, Array] | None = None) -> Array:
        """For each row, 1 + the variable that is furthest out of its range, relative to that range; 0 if none is.

        A new category is furthest of all. `unseen` marks those that `x` has as missing.
        """
        x, (lowest, highest) = dense(x), self.limits
        found, worst = np.zeros(len(x), np.intp), np.zeros(len(x))
        for place, column in enumerate(x.T):
            if place in self.seen:
                is_new = (~np.isin(column, self.seen[place]) & ~np.isnan(column)) | (unseen or {}).get(place, False)
                excess = np.where(is_new, np.inf, 0)
            else:
                excess = np.maximum(lowest[place] - column, column - highest[place]) / (
                    highest[place] - lowest[place] or 1e-30
                )
            found[excess > worst] = place + 1
            worst = np.fmax(worst, excess)
        return found


def out_of_range_column(variables: Sequence[Variable]) -> Variable:
    """For what `Ranges.furthest_out` finds."""
    return DiscreteVariable("out_of_range", [IN_RANGE, *(each.name for each in variables)])


def training_ranges(model: Model) -> Ranges | None:
    if (figures := training_figures(model, _FOR_RANGES)) is None:
        return None
    return Ranges(figures["ranges"], seen_categories(figures, variables_of(model)))


def with_new_categories(x: Matrix, foreign: Mapping[int, Array]) -> Matrix:
    """New categories are read as missing. Here they become -1, which is unlike every known one."""
    if any(rows.any() for rows in foreign.values()):
        x = dense(x).copy()
        for place, rows in foreign.items():
            x[rows, place] = -1
    return x


def training_figures(model: Model, names: Sequence[str] = _FOR_TABLE) -> Figures | None:
    if isinstance(model, EnsembleModel):
        return {name: model.figure(name) for name in names if model.has(name)}
    if (table := training_table(model)) is None:
        return None
    x = read_variables(variables_of(model), table).x
    return {name: OF_ROWS[name](x, np.zeros(1), variables_of(model)) for name in names if name in OF_ROWS}


def seen_categories(figures: Figures, variables: tuple[Variable, ...]) -> dict[int, Array]:
    """By categorical variable, the codes that training rows had."""
    ends = np.cumsum([len(variable.values) if variable.is_discrete else 0 for variable in variables])
    levels = np.split(figures["seen_levels"], ends[:-1])
    return {place: np.flatnonzero(levels[place]) for place, variable in enumerate(variables) if variable.is_discrete}


def range_table(
    model: Model, validation: Matrix | None = None, prediction: Matrix | None = None
) -> pd.DataFrame | None:
    """The other rows are values of `variables_of(model)`. None if the model's training range is unknown.

    Overlap is the share of the other rows' range, or of their categories, that training covers.
    """
    figures, variables = training_figures(model), variables_of(model)
    if figures is None:
        return None
    seen, (lowest, highest) = seen_categories(figures, variables), figures["ranges"]
    places = list(seen)
    columns: dict[str, object] = {
        "Training": _spans(variables, figures["ranges"], {place: len(seen[place]) for place in places})
    }
    for name, x in (("Validation", validation), ("Prediction", prediction)):
        ranges = figures.get(f"{name.lower()}_ranges") if x is None else value_ranges(x)
        if ranges is None:
            continue
        low, high = ranges
        shared = np.minimum(high, highest) - np.maximum(low, lowest)
        overlap, counts = np.where(high == low, shared >= 0, ratio(np.maximum(shared, 0), high - low)), {}
        overlap[places] = np.nan
        for place in places:
            if x is None:  # a stored range lists no categories
                break
            levels = pd.Series(dense(x[:, [place]]).ravel()).dropna().unique()
            counts[place], overlap[place] = len(levels), ratio(np.isin(levels, seen[place]).sum(), len(levels))
        columns |= {name: _spans(variables, ranges, counts), f"{name} overlap (%)": 100 * overlap}
    columns["95% the same"] = np.where(figures["commonest_shares"] >= MOSTLY_SAME, "yes", "")
    return pd.DataFrame(columns, pd.Index([variable.name for variable in variables], name="Variable"))


def _spans(variables: tuple[Variable, ...], ranges: Array, counts: dict[int, int]) -> list[str]:
    def span(place: int, variable: Variable) -> str:
        if variable.is_discrete:
            return f"{counts[place]:,} categories" if place in counts else ""
        write = variable.str_val if variable.is_time else as_text
        return "" if np.isnan(ranges[0, place]) else " to ".join(map(write, ranges[:, place]))

    return [span(place, variable) for place, variable in enumerate(variables)]
