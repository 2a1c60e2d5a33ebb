"""Coordinate reference systems, held as WKT. An unknown one is None, and is taken to be the other party's."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import shapely

from ..engine.coding import Array
from ..engine.errors import InputError

Crs = str | None
Bounds = tuple[float, float, float, float]  # west, south, east, north

WGS84 = "EPSG:4326"


@lru_cache(64)
def definition(crs: str) -> Any:
    import pyproj

    try:
        return pyproj.CRS.from_user_input(crs).to_2d()
    except pyproj.exceptions.CRSError:
        raise InputError(f"'{crs:.60}' is not a coordinate system. Give a code such as EPSG:4326, or WKT.") from None


def parse_crs(text: object) -> Crs:
    """WKT from whatever users type: 28992, 'epsg:28992', a PROJ string or WKT. Blank is None."""
    typed = "" if text is None else str(text).strip()
    return definition(f"EPSG:{typed}" if typed.isdigit() else typed).to_wkt() if typed else None


@lru_cache(64)
def crs_code(crs: str) -> str | None:
    authority = definition(crs).to_authority(min_confidence=90)
    return ":".join(authority) if authority else None


def describe_crs(crs: Crs) -> str:
    if crs is None:
        return "no coordinate system"
    system = definition(crs).source_crs if definition(crs).is_bound else definition(crs)
    name = system.name
    if name in ("unnamed", "unknown"):
        name = system.coordinate_operation.method_name if system.coordinate_operation else "longitude and latitude"
    return f"{name} ({code})" if (code := crs_code(crs)) else name


def describe_extent(bounds: Bounds, crs: Crs) -> str:
    west, south, east, north = (f"{value:.7g}" for value in bounds)
    return f"x {west} to {east}, y {south} to {north}, {describe_crs(crs)}"


def in_degrees(crs: Crs) -> bool:
    return crs is not None and definition(crs).is_geographic


def on_earth(crs: Crs) -> bool:
    """False for an unknown system, and for a local one such as a site plan's."""
    return crs is not None and definition(crs).geodetic_crs is not None


def unit_of(crs: Crs) -> str:
    if crs is None:
        return "map units"
    name = definition(crs).axis_info[0].unit_name
    return "degrees" if in_degrees(crs) else "m" if name in ("metre", "meter") else name


@lru_cache(256)
def needs_reprojecting(source: Crs, target: Crs) -> bool:
    if source is None or target is None or not (on_earth(source) and on_earth(target)):
        return False
    return not definition(source).equals(definition(target), ignore_axis_order=True)


@lru_cache(64)
def _transformer(source: str, target: str) -> Any:
    import pyproj

    try:
        return pyproj.Transformer.from_crs(definition(source), definition(target), always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"Coordinates cannot be converted from {describe_crs(source)} to {describe_crs(target)}."
        ) from None


def reproject(x: Array, y: Array, source: Crs, target: Crs) -> tuple[Array, Array]:
    """Places that the target cannot express become NaN."""
    if not needs_reprojecting(source, target):
        return x, y
    # pyproj takes an array of one for a scalar.
    moved = _transformer(source, target).transform(np.append(x, [0.0, 0.0]), np.append(y, [0.0, 0.0]))
    new_x, new_y = (np.where(np.isfinite(each), each, np.nan)[:-2].reshape(np.shape(x)) for each in moved)
    return new_x, new_y


def reproject_shapes(shapes: Array, source: Crs, target: Crs) -> Array:
    """Shapes that the target cannot express become None."""
    if not needs_reprojecting(source, target):
        return shapes
    return move_corners(shapes, lambda x, y, _owners: reproject(x, y, source, target))


def move_corners(shapes: Array, move: Callable[[Array, Array, Array], tuple[Array, Array]]) -> Array:
    """`move` gets each corner's x, y and shape. A shape with a corner that it moves to NaN becomes None."""
    corners, owners = shapely.get_coordinates(shapes, return_index=True)
    moved = np.column_stack(move(corners[:, 0], corners[:, 1], owners))
    result = shapely.set_coordinates(shapes.copy(), np.nan_to_num(moved))
    result[owners[np.isnan(moved).any(axis=1)]] = None
    return result


def ground_distance(x1: Array, y1: Array, x2: Array, y2: Array, crs: str) -> Array:
    """Metres along the ellipsoid."""
    return definition(WGS84).get_geod().inv(*reproject(x1, y1, crs, WGS84), *reproject(x2, y2, crs, WGS84))[2]


def from_earths_centre(x: Array, y: Array, crs: Crs) -> Array:
    """Places on the ellipsoid in metres, along a last axis of three."""
    earth, (east, north) = definition(WGS84).get_geod(), np.radians(reproject(x, y, crs, WGS84))
    sine = np.sin(north)
    normal = earth.a / np.sqrt(1 - earth.es * sine**2)
    outward = normal * np.cos(north)
    return np.stack([outward * np.cos(east), outward * np.sin(east), normal * (1 - earth.es) * sine], axis=-1)


def probes(bounds: Bounds, count: int = 21) -> tuple[Array, Array]:
    """Points all over a box. Its corners alone do not tell where it lies in another system."""
    x, y = np.meshgrid(np.linspace(bounds[0], bounds[2], count), np.linspace(bounds[1], bounds[3], count))
    return x.ravel(), y.ravel()


def bounds_of(x: Array, y: Array) -> Bounds:
    """NaN if there are no finite points."""
    west, south = (float(np.fmin.reduce(each, axis=None, initial=np.nan)) for each in (x, y))
    east, north = (float(np.fmax.reduce(each, axis=None, initial=np.nan)) for each in (x, y))
    return west, south, east, north


def extent_of(shapes: Array) -> Bounds:
    boxes = shapely.bounds(shapes)
    return bounds_of(boxes[:, ::2], boxes[:, 1::2])
