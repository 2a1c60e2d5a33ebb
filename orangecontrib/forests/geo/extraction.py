"""Features, rasters and distance layers become a table to learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import shapely
from Orange.data import ContinuousVariable, DiscreteVariable, Table, Variable

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..engine.work import Progress, nth_part, part, silent
from ..learners.labels import MOST_CATEGORIES
from ..learners.tables import GROUP_KEY, group_column
from . import marks
from .columns import Column, assemble, columns_in
from .crs import Crs, crs_code, describe_crs
from .dated import at_start, first_at_same_place, on_dates, sample_days
from .distances import DistanceLayer, Ruler
from .features import (
    CRS_KEY,
    GEOMETRY_KEY,
    POLYGON_COLUMN,
    Shapes,
    distance_layers,
    locate,
    mark_places,
    own_fields,
    place_columns,
    shapes_of,
)
from .fields import assign_fields
from .rows import Rows, cell_rows, feature_rows
from .stack import Band, RasterStack, unique_names


@dataclass(frozen=True)
class Extraction:
    table: Table
    features: Array  # for each row, the feature that it comes from
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def extract(
    features: Table,
    rasters: RasterStack | None = None,
    distances: Sequence[Table] | Mapping[str, Table] = (),
    *,
    polygons: str = "auto",
    cell_size: float | None = None,
    most_per_class: int = 1000,
    fields: bool = True,
    coordinates: bool = False,
    drop: str = "empty",
    date_field: str | None = None,
    seed: int = 0,
    n_jobs: int | None = -1,
    progress: Progress = silent,
) -> Extraction:
    """The features with a variable for each band and each distance layer.

    `polygons` is "cells" for a row for each cell, "summary" for one row with means and majorities,
    or "auto": cells for a class target with rasters only. `most_per_class` limits such cells; 0 takes all.
    `fields` keeps the features' own predictors, and `coordinates` adds x and y to them.
    `drop` leaves out rows that are "empty" in every band, "incomplete" in any, or "none".
    `date_field` dates the features, for rasters that change with time; by default it is found by its name or type.
    """
    if polygons not in ("auto", "cells", "summary") or drop not in ("empty", "incomplete", "none"):
        raise InputError(f"Unknown choice among polygons={polygons!r} and drop={drop!r}.")
    if not len(features):
        raise InputError("There are no features.")
    if GEOMETRY_KEY not in features.attributes or features.attributes[GEOMETRY_KEY] not in features.domain:
        features = assign_fields(locate(features))
    stack, layers, shapes = rasters or RasterStack(), distance_layers(distances), shapes_of(features)
    if shapely.is_missing(shapes.shapes).all():
        raise InputError("No feature has a place: all shapes or coordinates are missing.")
    notes = _assumptions(shapes, stack, layers)
    shapes = Shapes(shapes.shapes, shapes.crs or stack.crs)
    features, days = sample_days(features, stack, date_field)
    kept = list(features.domain.attributes if fields else ())
    has_classes = features.domain.has_discrete_class
    by_cell = polygons == "cells" or (polygons == "auto" and has_classes and not kept and not layers)
    by_cell = by_cell and shapes.kind == "polygons" and len(stack) > 0

    reading = part(progress, 0.05, 0.6 if layers else 0.9)
    if by_cell:
        target = next((features.get_column(each) for each in features.domain.class_vars), None)
        most = most_per_class if has_classes else 0
        rows = cell_rows(shapes, at_start(stack), target, cell_size, most, drop, seed, n_jobs, reading, days)
    else:
        rows = feature_rows(shapes, at_start(stack), drop, n_jobs, reading)
    rows = on_dates(rows, stack, days, n_jobs, part(reading, 1, 1))

    targets = columns_in(features, features.domain.class_vars, rows.features)
    extracted = [
        band_column(band, values, _sampling(band, rows.shapes), shapes.crs)
        for band, values in zip(stack, rows.values, strict=True)
    ]
    for done, layer in enumerate(layers):
        extracted.append(
            _distance_column(layer, rows.shapes, n_jobs, nth_part(part(progress, 0.6, 0.9), done, len(layers)))
        )
    if coordinates:
        extracted += _coordinate_columns(rows.shapes)
    groups = rows.features if days is None else first_at_same_place(shapes.shapes)[rows.features]
    has_groups = by_cell or ((groups != rows.features).any() and group_column(features) is None)
    table = _as_table(features, rows, kept, extracted, targets, by_cell, groups if has_groups else None)
    if kept and len(stack):
        notes.append(f"Fields among the predictors, which a map will need as rasters: {listed(v.name for v in kept)}.")
    return Extraction(table, rows.features, rows.warnings, notes + rows.notes)


def _assumptions(shapes: Shapes, stack: RasterStack, layers: list[DistanceLayer]) -> list[str]:
    known = shapes.crs or stack.crs or next((layer.crs for layer in layers if layer.crs), None)
    unknown = ["the features"] * (shapes.crs is None) + ["the rasters"] * any(band.grid.crs is None for band in stack)
    unknown += [f"the layer for '{layer.name}'" for layer in layers if layer.crs is None]
    if known is None:
        return ["No coordinate system is known, so distances are in map units."] if layers else []
    return (
        [f"No coordinate system is given for {' or '.join(unknown)}: {describe_crs(known)} is assumed."]
        if unknown
        else []
    )


def _sampling(band: Band, shapes: Shapes) -> str:
    at_points = shapely.get_type_id(shapes.shapes).max() <= shapely.GeometryType.POINT
    return (("mean", "majority"), ("bilinear", "nearest"))[int(at_points)][band.categorical]


def band_column(band: Band, values: Array, sampling: str, assumed_crs: Crs = None) -> Column:
    """A band's sampled values as a variable that remembers where they are from."""
    variable: Variable = ContinuousVariable(band.name)
    if band.categorical:
        codes, found = pd.factorize(values, sort=True)
        if len(found) > MOST_CATEGORIES or (found % 1 != 0).any():
            problem = f"{len(found):,} different values" if len(found) > MOST_CATEGORIES else "values with fractions"
            raise InputError(f"'{band.name}' is marked as categorical, but has {problem}.")
        labels = unique_names(band.label(value) for value in found)
        variable, values = DiscreteVariable(band.name, labels), np.where(codes < 0, np.nan, codes)
        if band.labels:
            variable.attributes[marks.CELL_VALUES] = dict(zip(labels, map(int, found), strict=True))
    variable.attributes |= {marks.SOURCE: "raster", marks.SAMPLING: sampling}
    if band.source.files:
        variable.attributes[marks.FILE] = band.source.files[0].name
    if band.grid.crs is None and assumed_crs:
        variable.attributes[marks.CRS] = crs_code(assumed_crs) or assumed_crs
    return variable, values


def _distance_column(layer: DistanceLayer, shapes: Shapes, n_jobs: int | None, progress: Progress) -> Column:
    ruler, variable = Ruler(layer, shapes.crs, shapes.bounds), ContinuousVariable(layer.name)
    variable.attributes |= {marks.SOURCE: "distance", marks.UNIT: ruler.unit}
    if shapely.get_type_id(shapes.shapes).max() > shapely.GeometryType.POINT:
        return variable, ruler.from_shapes(shapes.shapes, progress)
    return variable, ruler.from_many_points(*shapes.places(), n_jobs, progress)


def _coordinate_columns(shapes: Shapes) -> list[Column]:
    columns = [(ContinuousVariable(axis), values) for axis, values in zip("xy", shapes.places(), strict=True)]
    for variable, _ in columns:
        variable.attributes[marks.SOURCE] = variable.name
        if shapes.crs:
            variable.attributes[marks.CRS] = crs_code(shapes.crs) or shapes.crs
    return columns


def _as_table(
    features: Table,
    rows: Rows,
    kept: list[Variable],
    extracted: list[Column],
    targets: list[Column],
    by_cell: bool,
    groups: Array | None,
) -> Table:
    """Targets keep their names, then bands do, so that maps find them. A field gives way."""
    domain, own = features.domain, own_fields(features)
    others = [v for v in own if v not in kept and v not in domain.class_vars]
    places = place_columns(rows.shapes) if by_cell else _same_places(features, rows)
    if groups is not None:
        others = [v for v in others if v.name != POLYGON_COLUMN]
        places.insert(0, (ContinuousVariable(POLYGON_COLUMN, 0), groups + 1))
    taken = [variable.name for variable, _ in [*targets, *places]]
    for place, name in enumerate(unique_names((variable.name for variable, _ in extracted), taken)):
        variable, values = extracted[place]
        if name != variable.name:
            variable.attributes[marks.LAYER] = variable.name
            extracted[place] = variable.copy(name=name), values
    taken += [variable.name for variable, _ in extracted]
    clashing = {name.casefold() for name in taken}
    names = unique_names((f"{v.name}_field" if v.name.casefold() in clashing else v.name for v in kept + others), taken)
    fields = [
        (variable if name == variable.name else variable.copy(name=name), values)
        for (variable, values), name in zip(columns_in(features, kept + others, rows.features), names, strict=True)
    ]
    table = assemble(
        fields[: len(kept)] + extracted, targets, fields[len(kept) :] + places, features, len(rows.features)
    )
    with table.unlocked_reference():
        table.W = features.W[rows.features]
        table.ids = table.ids if by_cell else features.ids[rows.features]
    if groups is not None and group_column(features) is None:
        table.attributes[GROUP_KEY] = POLYGON_COLUMN
    return mark_places(table, next(variable for variable, _ in places if variable.is_string), rows.shapes.crs)


def _same_places(features: Table, rows: Rows) -> list[Column]:
    """Writing the shapes out again would take longer than the sampling."""
    if rows.shapes.crs != (features.attributes.get(CRS_KEY) or None):
        return place_columns(rows.shapes)
    own = own_fields(features)
    return columns_in(features, [v for v in features.domain.metas if v not in own], rows.features)
