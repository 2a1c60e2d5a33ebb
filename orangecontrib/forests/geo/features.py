"""Features as ordinary Orange tables, so that every widget works between ours.

The shapes are WKT in a `geometry` meta and the coordinate system is a table attribute, as the orange-gis
add-on has them. The `latitude` and `longitude` metas are what the Geo add-on looks for.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from Orange.data import ContinuousVariable, Domain, StringVariable, Table, Variable

from ..analysis.places import DEGREES, GEOMETRY_KEY, plain_name
from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..learners.matching import columns_of, folded
from ..learners.tables import GROUP_KEY
from .columns import Column, assemble, find_column, numbers_of, or_none, texts_of
from .crs import WGS84, Bounds, Crs, describe_crs, extent_of, in_degrees, on_earth, parse_crs, reproject
from .distances import DistanceLayer
from .stack import unique_names

CRS_KEY = "orange_gis_crs"
FILE_KEY = "forests_features_file"
#: The column that tells which polygon a cell is from. It is recognised in files, so it fits a shapefile.
POLYGON_COLUMN = "polygon_no"

_PLANAR = [
    *((f"{before}x", f"{before}y") for before in ("", "point", "coord", "utm", "coords")),
    ("xcoord", "ycoord"),
    ("xcoordinate", "ycoordinate"),
    ("easting", "northing"),
    ("utme", "utmn"),
]
_WKT_COLUMNS = ("geometry", "wkt", "geom")


class Shapes(NamedTuple):
    shapes: Array  # None where a row has no place
    crs: Crs

    @property
    def bounds(self) -> Bounds:
        return extent_of(self.shapes)

    @property
    def kind(self) -> str:
        """Of the highest dimension among them: "points", "lines" or "polygons"."""
        return ("points", "lines", "polygons")[shapely.get_dimensions(self.shapes).max(initial=0)]

    def places(self) -> tuple[Array, Array]:
        """One point on each shape; NaN where there is none."""
        points = self.shapes.copy()
        others = shapely.get_type_id(points) > shapely.GeometryType.POINT
        points[others] = shapely.point_on_surface(points[others])
        boxes = shapely.bounds(points)
        return boxes[:, 0], boxes[:, 1]


def in_pieces(convert: Callable[..., Array], values: Array, **options: Any) -> Array:
    """Shapely keeps Python to itself while it reads or writes shapes, so one long call would freeze the canvas."""
    return np.concatenate([convert(piece, **options) for piece in np.array_split(values, len(values) // 2000 + 1)])


def is_coordinate(name: str) -> bool:
    return any(plain_name(name) in pair for pair in DEGREES + _PLANAR)


def geometry_column(table: Table) -> Variable | None:
    names = [table.attributes.get(GEOMETRY_KEY), *_WKT_COLUMNS]
    texts = [each for each in columns_of(table.domain) if not each.is_continuous]
    return next((each for name in names for each in texts if name in (each.name, folded(each.name))), None)


def coordinate_columns(domain: Domain) -> tuple[Variable, Variable] | None:
    named = {plain_name(column.name): column for column in reversed(columns_of(domain))}
    return next(((named[x], named[y]) for x, y in DEGREES + _PLANAR if x in named and y in named), None)


def shapes_of(table: Table, crs: object = None, x: str | None = None, y: str | None = None) -> Shapes:
    """The rows' places: from the columns `x` and `y`, else from the shapes, else from columns named as coordinates."""
    system = parse_crs(crs)
    if not (x and y) and (column := geometry_column(table)) is not None:
        texts = texts_of(table, column)
        shapes = in_pieces(shapely.from_wkt, or_none(texts), on_invalid="ignore")
        if len(wrong := np.flatnonzero(shapely.is_missing(shapes) & (texts != ""))):
            raise InputError(f"'{column.name}' holds no shape in row {wrong[0] + 1:,}: '{texts[wrong[0]]:.40}'.")
        shapes[shapely.is_empty(shapes)] = None
        found = Shapes(shapes, system or _stated_crs(table))
        return found if system else _refuse_mixed_systems(table, found)
    pair = (find_column(table.domain, x), find_column(table.domain, y)) if x and y else coordinate_columns(table.domain)
    if pair is None:
        raise InputError(
            "The data has no places: no geometry, and no columns named like longitude and latitude, or x and y. "
            "Choose the coordinate columns in the Features widget."
        )
    east, north = (numbers_of(table, column) for column in pair)
    named_as_degrees = any(plain_name(pair[0].name) == names[0] for names in DEGREES)
    system = system or (parse_crs(WGS84) if named_as_degrees else _stated_crs(table))
    for column, values, limit in zip(pair, (east, north), (360, 90), strict=True):
        if in_degrees(system) and len(wrong := np.flatnonzero(np.abs(values) > limit)):
            raise InputError(
                f"'{column.name}' is {values[wrong[0]]:.10g} in row {wrong[0] + 1:,}, which is not in degrees. "
                "Correct the value, swap the columns or set the coordinate system."
            )
    points = shapely.points(east, north)
    points[~np.isfinite(east + north)] = None
    return Shapes(points, system)


def _refuse_mixed_systems(table: Table, found: Shapes) -> Shapes:
    """Concatenate keeps one table's coordinate system for all rows. Their latitudes then give it away."""
    if (
        GEOMETRY_KEY in table.attributes
        and on_earth(found.crs)
        and "latitude" in table.domain
        and "longitude" in table.domain
    ):
        rows = np.linspace(0, len(table) - 1, min(len(table), 200)).astype(np.intp)
        places = reproject(*Shapes(found.shapes[rows], found.crs).places(), found.crs, WGS84)
        stated = [numbers_of(table[rows], table.domain[name]) for name in ("longitude", "latitude")]
        if len(wrong := rows[(np.abs((np.subtract(places, stated) + 180) % 360 - 180) > 0.01).any(axis=0)]):
            raise InputError(
                f"The shape in row {wrong[0] + 1:,} is not at its latitude and longitude. Were tables with different "
                "coordinate systems joined? Save them as GeoJSON first, which converts them to one."
            )
    return found


def _stated_crs(table: Table) -> Crs:
    """A table that went through a CSV file has it in a column."""
    if CRS_KEY in table.attributes or "crs" not in table.domain or table.domain["crs"].is_continuous:
        return parse_crs(table.attributes.get(CRS_KEY))
    stated = set(texts_of(table, table.domain["crs"])) - {""}
    if len(stated) > 1:
        raise InputError(f"The column 'crs' names several coordinate systems: {listed(sorted(stated))}. Keep to one.")
    return parse_crs(next(iter(stated), None))


def hidden(variable: Variable) -> Variable:
    """Marked as bookkeeping, which learners do not remark on."""
    variable.attributes["hidden"] = True
    return variable


def place_columns(shapes: Shapes, taken: Sequence[str] = ()) -> list[Column]:
    """The geometry, and latitude and longitude where the coordinate system tells them."""
    texts = in_pieces(shapely.to_wkt, shapes.shapes, rounding_precision=-1, output_dimension=2)
    names = unique_names(["geometry", "latitude", "longitude"], taken)
    columns = [(hidden(StringVariable(names[0])), np.where(shapely.is_missing(shapes.shapes), "", texts))]
    if on_earth(shapes.crs):
        east, north = reproject(*shapes.places(), shapes.crs, WGS84)
        if len(north) and not (np.abs(north) <= 90.001).any() and not shapely.is_missing(shapes.shapes).all():
            west, south, *_ = shapes.bounds
            raise InputError(
                f"Coordinates such as {west:.7g}, {south:.7g} cannot be in {describe_crs(shapes.crs)}. "
                "Set the right coordinate system."
            )
        columns += [
            (ContinuousVariable(name, 6), values) for name, values in zip(names[1:], (north, east), strict=True)
        ]
    return columns


def own_fields(table: Table) -> list[Variable]:
    """The columns besides those that `place_columns` would make again."""
    geometry = geometry_column(table)
    made = [geometry.name if geometry is not None else None]
    made += ["latitude", "longitude"] if GEOMETRY_KEY in table.attributes else []
    made += ["crs"] if geometry is not None and "crs" in table.domain and not table.domain["crs"].is_continuous else []
    return [column for column in columns_of(table.domain) if column.name not in made]


def mark_places(table: Table, geometry: Variable, crs: Crs) -> Table:
    table.attributes |= {GEOMETRY_KEY: geometry.name, CRS_KEY: crs or ""}
    if POLYGON_COLUMN in table.domain:
        table.attributes.setdefault(GROUP_KEY, POLYGON_COLUMN)
    return table


def with_shapes(table: Table, shapes: Shapes, coordinates: Sequence[str] = ()) -> Table:
    """The table as features. Its coordinates become metas, and its own latitude and longitude give way."""
    domain, fields = table.domain, own_fields(table)
    places = place_columns(shapes)
    made = {variable.name: values for variable, values in places}

    def is_repeated(field: Variable) -> bool:
        same = made.get(folded(field.name))
        return field.is_continuous and same is not None and np.allclose(table.get_column(field), same, 0, 1e-9, True)

    fields = [field for field in fields if field in domain.class_vars or not is_repeated(field)]
    names = dict(zip(fields, unique_names((field.name for field in fields), made), strict=True))
    moved = [v for v in domain.attributes if v.name in coordinates or is_coordinate(v.name) or v.name == POLYGON_COLUMN]
    attributes, targets, metas = (
        [(v if names[v] == v.name else v.copy(name=names[v]), table.get_column(v)) for v in group if v in names]
        for group in ([v for v in domain.attributes if v not in moved], domain.class_vars, [*moved, *domain.metas])
    )
    result = assemble(attributes, targets, [*metas, *places], table, len(table))
    with result.unlocked_reference():
        result.ids, result.W = table.ids, table.W
    return mark_places(result, places[0][0], shapes.crs)


def locate(table: Table, crs: object = None, x: str | None = None, y: str | None = None) -> Table:
    """Any table with shapes or coordinate columns as features. `crs` says what the coordinates are in."""
    return with_shapes(table, shapes_of(table, crs, x, y), [find_column(table.domain, n).name for n in (x, y) if n])


def distance_names(names: Iterable[str]) -> list[str]:
    return unique_names(f"distance_to_{name}" for name in names)


def distance_layers(layers: Sequence[Table] | Mapping[str, Table]) -> list[DistanceLayer]:
    """Feature tables as things to measure to, each named `distance_to_` and its name or key."""
    named = list(layers.items()) if isinstance(layers, Mapping) else [(table.name, table) for table in layers]
    names = distance_names(name for name, _ in named)
    return [
        DistanceLayer(name, *shapes_of(table), files_of(table)) for name, (_, table) in zip(names, named, strict=True)
    ]


def files_of(table: Table) -> tuple[Path, ...]:
    return (Path(table.attributes[FILE_KEY]),) if FILE_KEY in table.attributes else ()
