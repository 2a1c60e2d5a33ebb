"""Distances to the nearest point, line or polygon of a layer."""

import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..analysis.places import EARTH_RADIUS
from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, blocks, in_parallel, silent
from .crs import (
    Bounds,
    Crs,
    definition,
    describe_extent,
    extent_of,
    from_earths_centre,
    ground_distance,
    in_degrees,
    needs_reprojecting,
    on_earth,
    probes,
    reproject,
    reproject_shapes,
)
from .outlines import Outline

#: A projection whose scale is further than this from 1, such as Web Mercator, is not measured in.
_SCALE_ERROR = 0.005


@dataclass(frozen=True, eq=False)
class DistanceLayer:
    name: str  # of the variable
    shapes: Array
    crs: Crs
    files: tuple[Path, ...] = ()


def single_parts(shapes: Array) -> tuple[Array, Array]:
    """The points, lines and polygons that the shapes consist of, and the shape that each belongs to."""
    parts, owners = shapely.get_parts(shapes, return_index=True)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, nested = shapely.get_parts(parts, return_index=True)
        owners = owners[nested]
    return parts[~shapely.is_empty(parts)], owners[~shapely.is_empty(parts)]


class Ruler:
    """Measures from places within `bounds` of `crs` to a layer: in metres, unless no system is known.

    A projection that is true to scale there is measured in, as a GIS would. Otherwise the measure
    runs over the globe. Safe to share between threads.
    """

    def __init__(self, layer: DistanceLayer, crs: Crs, bounds: Bounds) -> None:
        self.layer, self.crs, self.bounds = layer, crs or layer.crs, bounds
        if not np.isfinite(extent_of(layer.shapes)).all():
            raise InputError(f"There are no shapes to measure '{layer.name}' to.")
        layer_crs = layer.crs or self.crs
        self.on_globe = on_earth(self.crs) and not (
            _is_true_to_scale(self.crs, *probes(bounds, 3))
            and _is_true_to_scale(self.crs, *reproject(*probes(extent_of(layer.shapes), 3), layer_crs, self.crs))
        )
        #: The system that the layer's shapes are kept in.
        self.home = layer_crs if self.on_globe else self.crs
        self.metres = 1.0 if self.crs is None else definition(self.crs).axis_info[0].unit_conversion_factor
        self._lock = threading.Lock()
        self._refuse_misplaced(crs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ruler, (self.layer, self.crs, self.bounds)

    @property
    def unit(self) -> str:
        return "map units" if self.crs is None else "m"

    def _refuse_misplaced(self, crs: Crs) -> None:
        """A wrong or absent coordinate system would give distances that look like any others."""
        extent = extent_of(self.layer.shapes)
        places = ((self.bounds, self.crs), (extent, self.layer.crs or self.crs))
        is_wrong = any(
            in_degrees(system) and (max(map(abs, box)) > 361 or max(map(abs, box[1::2])) > 90.5)
            for box, system in places
        )
        if not is_wrong and (needs_reprojecting(crs, self.layer.crs) or (crs is None) != (self.layer.crs is None)):
            ours = self.in_space(*probes(self.bounds, 5), self.crs)
            sizes = [
                np.linalg.norm(np.fmax.reduce(each) - np.fmin.reduce(each)) for each in (ours, self._outline.corners)
            ]
            gap = np.fmin.reduce(self.from_points(*probes(self.bounds, 5)))
            is_wrong = not (gap <= 200_000 or gap <= 30 * max(sizes) or max(sizes) == 0)
        if is_wrong:
            raise InputError(
                f"The layer for '{self.layer.name}' ({describe_extent(extent, self.layer.crs)}) is nowhere near the "
                f"places to measure from ({describe_extent(self.bounds, crs)}). Set the right coordinate systems."
            )

    @cached_property
    def _shapes(self) -> Array:
        return single_parts(reproject_shapes(self.layer.shapes, self.layer.crs, self.home))[0]

    @cached_property
    def _outline(self) -> Outline:
        return self._outline_of(self._shapes, self.home)

    @cached_property
    def _area(self) -> Any:
        polygons = self._shapes[shapely.get_dimensions(self._shapes) == 2]
        area = shapely.union_all(shapely.make_valid(polygons)) if len(polygons) else None
        shapely.prepare(area)
        return area

    def in_space(self, x: Array, y: Array, crs: Crs) -> Array:
        """Metres on the plane, or from the centre of the earth."""
        if self.on_globe:
            return from_earths_centre(x, y, crs)
        return np.column_stack(reproject(x, y, crs, self.crs)) * self.metres

    def _outline_of(self, parts: Array, crs: Crs) -> Outline:
        is_polygon = shapely.get_dimensions(parts) == 2
        lines = np.concatenate([parts[~is_polygon], shapely.get_rings(parts[is_polygon])])
        if length := shapely.length(lines).sum():
            step = length / max(shapely.get_num_coordinates(lines).sum(), 64)
            if self.on_globe:  # chords of a kilometre stay within 2 cm of the ground
                step = min(step, max(0.01 if in_degrees(crs) else 1000, length / 1e6))
            is_long = shapely.length(lines) > step
            lines[is_long] = shapely.segmentize(lines[is_long], step)
        corners, owners = shapely.get_coordinates(lines, return_index=True)
        corners = self.in_space(corners[:, 0], corners[:, 1], crs)
        known = np.isfinite(corners).all(axis=1)
        if not known.any():
            raise InputError(
                f"The shapes for '{self.layer.name}' lie outside their coordinate system. Set the right one."
            )
        return Outline(corners[known], owners[known])

    def _along_ground(self, straight: Array) -> Array:
        return 2 * EARTH_RADIUS * np.arcsin(np.minimum(straight / (2 * EARTH_RADIUS), 1)) if self.on_globe else straight

    def from_points(self, x: Array, y: Array) -> Array:
        at_home = reproject(x, y, self.crs, self.home)
        with self._lock:  # prepared shapes are not for several threads at once
            outline = self._outline
            within = np.zeros(len(x), np.bool_) if self._area is None else shapely.intersects_xy(self._area, *at_home)
        places, result = self.in_space(x, y, self.crs), np.where(within, 0, np.nan)
        wanted = np.isfinite(places).all(axis=1) & ~within
        result[wanted] = self._along_ground(outline.distances(places[wanted]))
        return result

    def from_many_points(self, x: Array, y: Array, n_jobs: int | None = -1, progress: Progress = silent) -> Array:
        pieces = blocks(len(x), 2**15, n_jobs, 2**10)
        return np.concatenate(
            [[], *in_parallel(lambda some: self.from_points(x[some], y[some]), pieces, n_jobs, progress)]
        )

    def from_shapes(self, shapes: Array, progress: Progress = silent) -> Array:
        """Between the nearest parts; 0 where they touch."""
        result, index = np.full(len(shapes), np.nan), shapely.STRtree(self._shapes)
        for some in blocks(len(shapes), 256):
            progress(some.start / len(shapes))
            if not self.on_globe:
                found, lengths = index.query_nearest(shapes[some], return_distance=True, all_matches=False)
                result[some.start + found[0]] = lengths * self.metres
                continue
            result[some.start + index.query(reproject_shapes(shapes[some], self.crs, self.home), "intersects")[0]] = 0
            for place in some.start + np.flatnonzero(
                np.isnan(result[some]) & (shapely.get_num_coordinates(shapes[some]) > 0)
            ):
                own = self._outline_of(single_parts(shapes[[place]])[0], self.crs)
                result[place] = self._along_ground(self._outline.gap_to(own))
        return result


def _is_true_to_scale(crs: Crs, x: Array, y: Array) -> bool:
    if crs is None or in_degrees(crs):
        return False
    metres = definition(crs).axis_info[0].unit_conversion_factor
    steps = [(1, 0), (0, 1), (0.5**0.5, 0.5**0.5)]
    scales = (
        np.array([ground_distance(x, y, x + 100 * east, y + 100 * north, crs) for east, north in steps]) / 100 / metres
    )
    return bool((np.abs(scales - 1) <= _SCALE_ERROR).all())
