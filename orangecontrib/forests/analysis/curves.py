"""Partial dependence: the mean prediction when a variable is set to the same value in every row."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from Orange.base import Model
from Orange.data import Variable

from ..engine.coding import Array
from ..engine.dependence import MAX_POINTS, Grids, Kind, sweep
from ..engine.errors import InputError, listed
from ..engine.work import Progress, blocks, nth_part, part, silent
from ..learners import EnsembleModel
from ..learners.matching import match_names
from .importance import PERMUTATION, importance, methods_for
from .models import outputs_of
from .subject import Subject, choices_of, prediction_label

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Curve:
    variable: Variable
    points: Array  # values, or the codes of categories
    mean: Array  # points by outputs
    individual: Array | None  # points by rows by outputs
    values: Array  # of the sample, for a rug


@dataclass(frozen=True)
class Surface:
    variables: tuple[Variable, Variable]
    points: tuple[Array, Array]
    mean: Array  # the first's points by the second's by outputs
    values: Array  # of the sample: rows by the two variables

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]


def find_variables(subject: Subject, names: Sequence[str]) -> list[int]:
    """Their places among the model's."""
    places = match_names(names, [variable.name for variable in subject.variables])
    if unknown := [name for name, place in zip(names, places, strict=True) if place is None]:
        raise InputError(f"The model does not use {listed(unknown)}.")
    if empty := [name for name, place in zip(names, places, strict=True) if not len(subject.column(place or 0))]:
        raise InputError(f"The data has no values of {listed(empty)}.")
    return [place for place in places if place is not None]


def by_importance(subject: Subject, progress: Progress = silent) -> list[str]:
    """The model's variables, the most important first. In their own order if nothing can rank them."""
    model, names = subject.model, [variable.name for variable in subject.variables]
    n_repeats = 5 if is_walked(model) else 1
    for data, method in ((subject.table[subject.rows], PERMUTATION), (None, methods_for(model)[0])):
        with suppress(InputError):  # such as data without the target
            found = importance(model, data, method, None, n_repeats, progress)
            if found.variables == subject.variables:
                return [names[place] for place in found.ranked()]
    return names


def is_walked(model: Model) -> bool:
    """Whether the trees can be walked for a whole grid at once. Other models predict point by point."""
    return isinstance(model, EnsembleModel) and model.sources_of_columns() is not None


def grid_of(subject: Subject, place: int, n_points: int) -> Array:
    """The commonest categories, all values if there are few, or even steps over the middle 98% of the rows."""
    if not 2 <= n_points <= MAX_POINTS:
        raise InputError(f"A curve can have 2 to {MAX_POINTS} points, not {n_points}.")
    values = np.sort(subject.column(place))
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    if subject.variables[place].is_discrete:
        commonest = np.argsort(-np.diff(firsts, append=len(values)), kind="stable")[:MAX_POINTS]
        return values[firsts[np.sort(commonest)]]
    if len(firsts) <= n_points:
        return values[firsts]
    low, high = values[len(values) // 100], values[-1 - len(values) // 100]
    return np.linspace(low, high, n_points) if low < high else np.linspace(values[0], values[-1], n_points)


def dependence(
    model: Model,
    x: Array,
    grids: Mapping[int, Array],
    wanted: Sequence[Sequence[int]],
    kind: Kind = "mean",
    progress: Progress = silent,
) -> list[Array]:
    """For each variable or pair in `wanted`: the axes of their `grids`, rows if `kind` is "each", and outputs."""
    if not wanted:
        return []
    if not is_walked(model):
        return [
            _by_predicting(
                model, x, {place: grids[place] for place in places}, kind, nth_part(progress, i, len(wanted))
            )
            for i, places in enumerate(wanted)
        ]
    sizes = np.array([len(grids.get(place, ())) for place in range(x.shape[1])])
    points = np.repeat(x[:1], sizes.max(), axis=0)
    for place, grid in grids.items():
        points[: len(grid), place] = grid
    swept = Grids(model.preprocess(points), model.sources_of_columns(), sizes)
    return sweep(model.packed, model.preprocess(x), swept, wanted, kind, model.n_jobs, progress)


def _by_predicting(model: Model, x: Array, grids: Mapping[int, Array], kind: Kind, progress: Progress) -> Array:
    cells = np.stack(np.meshgrid(*grids.values(), indexing="ij"), axis=-1)
    points, found = cells.reshape(-1, len(grids)), []
    for some in blocks(len(points), min(_CELLS_AT_ONCE // x.size, 10_000 // len(x))):
        progress(some.start / len(points))
        varied = np.tile(x, (len(points[some]), 1))
        varied[:, list(grids)] = np.repeat(points[some], len(x), axis=0)
        outputs = outputs_of(model, varied).reshape(len(points[some]), len(x), -1)
        found.append(outputs if kind == "each" else outputs.mean(axis=1))
    return np.concatenate(found).reshape(*cells.shape[:-1], *found[0].shape[1:])


def response_curves(
    subject: Subject, names: Sequence[str], n_points: int = 50, n_individual: int = 0, progress: Progress = silent
) -> list[Curve]:
    """A curve for each named variable, with those of up to `n_individual` single rows."""
    grids = {place: grid_of(subject, place, n_points) for place in find_variables(subject, names)}
    wanted, model, x = [[place] for place in grids], subject.model, subject.x
    means = dependence(model, x, grids, wanted, "mean", part(progress, 0, 0.8))
    curves = [
        Curve(subject.variables[place], grid, mean, None, x[:, place])
        for (place, grid), mean in zip(grids.items(), means, strict=True)
    ]
    if not n_individual:
        return curves
    some = x[np.sort(np.random.default_rng(0).permutation(len(x))[:n_individual])]
    singles = dependence(model, some, grids, wanted, "each", part(progress, 0.8, 1))
    return [replace(curve, individual=each) for curve, each in zip(curves, singles, strict=True)]


def response_surface(
    subject: Subject, first: str, second: str, n_points: int = 30, progress: Progress = silent
) -> Surface:
    a, b = find_variables(subject, [first, second])
    if a == b:
        raise InputError("A heat map needs two different variables.")
    grids = {place: grid_of(subject, place, n_points) for place in (a, b)}
    mean = dependence(subject.model, subject.x, grids, [[a, b]], "mean", progress)[0]
    return Surface((subject.variables[a], subject.variables[b]), (grids[a], grids[b]), mean, subject.x[:, [a, b]])


def point_labels(variable: Variable, points: Array) -> list[str]:
    """The names of categories and dates. Plain numbers need none."""
    return [variable.str_val(point) if variable.is_discrete or variable.is_time else "" for point in points]


def curves_frame(model: Model, curves: Sequence[Curve]) -> pd.DataFrame:
    """A row for each point of each curve."""
    labels = [prediction_label(model, output) for output in range(max(len(choices_of(model)), 1))]
    return pd.concat(
        pd.DataFrame(
            {
                "Variable": curve.variable.name,
                "Value": np.nan * curve.points if curve.variable.is_discrete else curve.points,
                "Label": point_labels(curve.variable, curve.points),
                **dict(zip(labels, curve.mean.T, strict=True)),
            }
        )
        for curve in curves
    ).reset_index(drop=True)
