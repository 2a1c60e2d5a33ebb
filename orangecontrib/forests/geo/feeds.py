"""Which band, distance layer or constant feeds each of a model's variables on a map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from Orange.base import Model
from Orange.data import Variable

from ..analysis.models import variables_of
from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..engine.work import Progress
from ..learners.matching import MismatchError, label_codes, lineage, match_names
from . import marks
from .crs import Crs, parse_crs, reproject
from .distances import DistanceLayer, Ruler
from .grid import Grid
from .stack import Band, RasterStack

Layer = Band | DistanceLayer


@dataclass(frozen=True)
class Coordinate:
    axis: int
    crs: Crs


#: A number is a constant, as the model codes it.
Feed = Band | DistanceLayer | Coordinate | float


def inputs_of(model: Model, available: Sequence[str] = ()) -> list[Variable]:
    """The variables to find layers for. One that was computed, such as a band ratio, is computed again."""

    def roots(variable: Variable) -> list[Variable]:
        source = lineage(variable)[-1]
        step = source.compute_value
        projection = getattr(step, "compute_shared", None)
        projected = getattr(getattr(projection, "projection", projection), "pre_domain", None)
        parts = [each for _, each in getattr(step, "args", ())] + list(
            () if projected is None else projected.attributes
        )
        is_given = source.name in available and all(each.name != source.name for each in parts)
        return [source] if is_given or not parts else [root for each in parts for root in roots(each)]

    return list(dict.fromkeys(root for variable in variables_of(model) for root in roots(variable)))


def match_layers(inputs: Sequence[Variable], layers: Sequence[Layer]) -> dict[Variable, Feed | None]:
    """By name alone; None where nothing has the name."""
    wanted = [str(variable.attributes.get(marks.LAYER, variable.name)) for variable in inputs]
    found: dict[Variable, Feed | None] = {}
    for variable, place in zip(inputs, match_names(wanted, [layer.name for layer in layers]), strict=True):
        found[variable] = None if place is None else layers[place]
        if (axis := variable.attributes.get(marks.SOURCE)) in ("x", "y"):
            found[variable] = Coordinate("xy".index(axis), parse_crs(variable.attributes.get(marks.CRS)))
    return found


def find_feeds(
    model: Model,
    rasters: RasterStack,
    distances: Sequence[DistanceLayer],
    chosen: Mapping[str, str],
    constants: Mapping[str, float | str],
) -> dict[Variable, Feed]:
    """`chosen` names the layers for some variables, and `constants` gives values or categories for others."""
    layers: list[Layer] = [*rasters, *distances]
    names = [layer.name for layer in layers]
    inputs = inputs_of(model, [*names, *chosen, *constants])
    feeds = match_layers(inputs, layers)
    for name, place in zip(
        [*chosen, *constants], match_names([*chosen, *constants], [v.name for v in inputs]), strict=True
    ):
        if place is None:
            raise InputError(f"The model has no variable '{name}'. It has {listed((v.name for v in inputs), 12)}.")
        if name in constants:
            feeds[inputs[place]] = _constant(inputs[place], constants[name])
        elif (found := match_names([chosen[name]], names)[0]) is None:
            raise MismatchError(f"There is no layer '{chosen[name]}'. There are {listed(names, 12)}.")
        else:
            feeds[inputs[place]] = layers[found]
    if absent := [variable.name for variable, feed in feeds.items() if feed is None]:
        raise MismatchError(
            f"The model needs {listed(absent, 8)}, and no band or distance layer has that name. "
            "Add it, choose a layer for it or hold it constant."
        )
    return {variable: _checked(variable, feed) for variable, feed in feeds.items() if feed is not None}


def _constant(variable: Variable, value: float | str) -> float:
    if variable.is_discrete:
        code = label_codes([value if isinstance(value, str) else f"{value:.15g}"], variable.values)[0]
        if np.isnan(code):
            raise InputError(f"'{variable.name}' has no category '{value}'. It has {listed(variable.values, 12)}.")
        return float(code)
    try:
        number = float(variable.parse(value) if variable.is_time and isinstance(value, str) else value)
    except ValueError:
        number = np.nan
    if not np.isfinite(number):
        example = "a date such as 2024-06-30" if variable.is_time else "a number such as 1.5"
        raise InputError(f"To hold '{variable.name}' constant, give {example}, not '{value}'.")
    return number


def _checked(variable: Variable, feed: Feed) -> Feed:
    """A band is read as the model's variable was: by category or by number."""
    if isinstance(feed, float):
        return feed
    if not variable.is_primitive() or (variable.is_discrete and not isinstance(feed, Band)):
        raise MismatchError(f"'{variable.name}' is not numeric in the model, so it cannot come from that layer.")
    if not isinstance(feed, Band):
        return feed
    if feed.categorical and variable.is_continuous and variable.attributes.get(marks.SOURCE) != "raster":
        raise MismatchError(f"'{variable.name}' is numeric in the model, but the band '{feed.name}' is categorical.")
    if variable.is_discrete and not feed.labels and not marks.cell_values_of(variable):
        raise MismatchError(
            f"'{variable.name}' has the categories {listed(variable.values)}, "
            f"but the band '{feed.name}' has only numbers."
        )
    return replace(feed, categorical=variable.is_discrete)


def category_codes(band: Band, variable: Variable, values: Array) -> Array:
    """Cell values as the variable's codes, by name where both have names, else by number; NaN for new ones."""
    places, found = pd.factorize(values)
    named = bool(band.labels) and marks.CELL_VALUES in variable.attributes
    by_value = {value: variable.values.index(label) for label, value in marks.cell_values_of(variable).items()}
    codes = label_codes([band.label(value) for value in found], variable.values)
    for place, value in enumerate(found):
        if np.isnan(codes[place]) and not (named and value in band.labels):
            codes[place] = by_value.get(float(value), np.nan)
    return np.append(codes, np.nan)[places]


def assumed_crs(feeds: Mapping[Variable, Feed]) -> Crs:
    """What rasters without a coordinate system were taken to have in training."""
    remembered = (variable.attributes.get(marks.CRS) for variable, feed in feeds.items() if isinstance(feed, Band))
    return parse_crs(next(filter(None, remembered), None))


def ruler_for(variable: Variable, layer: DistanceLayer, grid: Grid) -> Ruler:
    ruler, trained = Ruler(layer, grid.crs, grid.bounds), variable.attributes.get(marks.UNIT)
    if trained not in (None, ruler.unit) and (ruler.crs is None or ruler.on_globe or ruler.metres != 1):
        raise MismatchError(
            f"'{variable.name}' was measured in {trained} for training, and would be in {ruler.unit} here. "
            "Set the coordinate systems in both."
        )
    return ruler


def computed(feed: Ruler | Coordinate, x: Array, y: Array, crs: Crs, progress: Progress) -> Array:
    if isinstance(feed, Coordinate):
        return reproject(x, y, crs, feed.crs)[feed.axis]
    return feed.from_many_points(x, y, 1, progress)
