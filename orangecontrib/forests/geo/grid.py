"""Grids of cells, and the one grid on which several rasters meet."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from affine import Affine
from numpy.polynomial.chebyshev import chebvander

from ..engine.coding import Array
from ..engine.errors import InputError
from .crs import (
    Bounds,
    Crs,
    bounds_of,
    describe_extent,
    from_earths_centre,
    in_degrees,
    needs_reprojecting,
    on_earth,
    probes,
    reproject,
)

MOST_CELLS = 10**11
#: Positions closer than this share of a cell are the same: files round their corners.
TOLERANCE = 1e-6

_DEGREE, _FEWEST_PROBES = 5, 12


class Window(NamedTuple):
    row: int
    column: int
    height: int
    width: int

    def cells(self) -> tuple[Array, Array]:
        """The row and the column of each cell, row by row."""
        rows, columns = np.divmod(np.arange(self.height * self.width), self.width)
        return rows + self.row, columns + self.column

    def tiles(self, height: int, width: int) -> list["Window"]:
        return [
            Window(self.row + top, self.column + left, min(height, self.height - top), min(width, self.width - left))
            for top in range(0, self.height, height)
            for left in range(0, self.width, width)
        ]

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """As rasterio takes a window."""
        return (self.row, self.row + self.height), (self.column, self.column + self.width)


def apply(transform: Affine, x: Array, y: Array) -> tuple[Array, Array]:
    a, b, c, d, e, f = transform[:6]
    return a * x + b * y + c, d * x + e * y + f


@dataclass(frozen=True)
class Grid:
    crs: Crs
    transform: Affine  # from (column, row), counted from the first cell's outer corner, to (x, y)
    height: int
    width: int

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def cell_size(self) -> tuple[float, float]:
        t = self.transform
        return math.hypot(t.a, t.d), math.hypot(t.b, t.e)

    @property
    def bounds(self) -> Bounds:
        return bounds_of(*apply(self.transform, *probes((0, 0, self.width, self.height), 2)))

    def describe(self) -> str:
        return describe_extent(self.bounds, self.crs)

    def centres(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        return apply(self.transform, columns + 0.5, rows + 0.5)

    def ground_areas(self, columns: Array, rows: Array) -> Array:
        """The square metres of a cell that is centred on each position. The grid must be `on_earth`."""

        def in_space(right: float, below: float) -> Array:
            return from_earths_centre(*apply(self.transform, columns + right, rows + below), self.crs)

        sides = in_space(0.25, 0) - in_space(-0.25, 0), in_space(0, 0.25) - in_space(0, -0.25)
        return 4 * np.linalg.norm(np.cross(*sides), axis=-1)

    def position(self, x: Array, y: Array, crs: Crs, owners: Array | None = None) -> tuple[Array, Array]:
        """Columns and rows, with fractions: cell 0 reaches from 0 to 1. Corners of one owner stay together."""
        x, y = reproject(x, y, crs, self.crs)
        if in_degrees(self.crs):  # climate grids often run from 0 to 360
            middles = x if owners is None else (np.bincount(owners, x) / np.maximum(np.bincount(owners), 1))[owners]
            off_centre = middles - (self.bounds[0] + self.bounds[2]) / 2
            x = x - 360 * np.where(np.abs(off_centre) <= 540, np.floor(off_centre / 360 + 0.5), 0)
        t = self.transform
        return apply(~Affine(t.a, t.b, 0, t.d, t.e, 0), x - t.c, y - t.f)

    def position_of_cells(self, other: "Grid", window: Window) -> tuple[Array, Array]:
        """`position` for the centres of a window of another grid, row by row."""

        def exactly(rows: Array, columns: Array) -> Array:
            return np.array(self.position(*other.centres(rows[:, None], columns), other.crs))

        rows, columns = (np.arange(*each) for each in window.ranges)
        found = None
        if needs_reprojecting(other.crs, self.crs) and min(window.height, window.width) >= 2 * _FEWEST_PROBES:
            found = _if_smooth(exactly, rows, columns)
        across, down = exactly(rows, columns) if found is None else found
        return across.ravel(), down.ravel()

    def cell_at(self, x: Array, y: Array, crs: Crs) -> Array:
        """Each point's cell, numbered row by row; -1 outside."""
        columns, rows = (np.floor(each + TOLERANCE) for each in self.position(x, y, crs))
        inside = (columns >= 0) & (columns < self.width) & (rows >= 0) & (rows < self.height)
        return np.where(inside, rows * self.width + columns, -1).astype(np.int64)

    def find(self, other: "Grid", window: Window) -> Window | None:
        """A window of another grid as one of this, if they are the very same cells."""
        if needs_reprojecting(self.crs, other.crs):
            return None
        (top, bottom), (left, right) = window.ranges
        if self == other and min(top, left) >= 0 and bottom <= self.height and right <= self.width:
            return window
        columns, rows = probes((left, top, right - 1, bottom - 1), 3)
        ours = np.array(self.position(*other.centres(rows, columns), None))
        shifts = ours - 0.5 - [columns, rows]
        across, down = np.round(shifts[:, 0]).astype(int).tolist()
        if np.abs(shifts - [[across], [down]]).max() > TOLERANCE or not np.allclose(
            self.cell_size, other.cell_size, atol=0
        ):
            return None
        found = Window(top + down, left + across, window.height, window.width)
        fits = min(found.row, found.column) >= 0 and bottom + down <= self.height and right + across <= self.width
        return found if fits else None

    def cropped(self, box: Bounds) -> "Grid | None":
        """The cells of this grid, continued as far as needed, whose centres lie in a box of columns and rows."""
        if not np.isfinite(box).all():
            return None
        left, top, right, bottom = (math.ceil(edge - 0.5 - TOLERANCE) for edge in box)
        if right <= left or bottom <= top:
            return None
        return Grid(self.crs, self.transform @ Affine.translation(left, top), bottom - top, right - left)

    def box_of(self, other: "Grid", box: Bounds | None = None) -> Bounds:
        """A box of another grid's columns and rows, by default all, in this grid's."""
        x, y = apply(other.transform, *probes(box or (0, 0, other.width, other.height)))
        if needs_reprojecting(other.crs, self.crs):
            return bounds_of(*self.position(x, y, other.crs))
        if in_degrees(self.crs):  # turned as a whole, so that the box stays in one piece
            x = x - 360 * np.round((x.mean() - (self.bounds[0] + self.bounds[2]) / 2) / 360)
        return bounds_of(*apply(~self.transform, x, y))

    @property
    def circles_the_earth(self) -> bool:
        return in_degrees(self.crs) and self.bounds[2] - self.bounds[0] >= 360 - TOLERANCE


def _if_smooth(exactly: Callable[[Array, Array], Array], rows: Array, columns: Array) -> Array | None:
    """Reprojecting takes longer than predicting, so a polynomial stands in where it fits every probe to TOLERANCE."""
    probed = [
        np.linspace(0, len(axis) - 1, _FEWEST_PROBES + len(axis) // 16).astype(np.intp) for axis in (rows, columns)
    ]
    down, across = (chebvander(np.linspace(-1, 1, len(axis)), _DEGREE) for axis in (rows, columns))
    known = exactly(rows[probed[0]], columns[probed[1]])
    terms = np.linalg.pinv(down[probed[0]]) @ known @ np.linalg.pinv(across[probed[1]]).T
    if not np.abs(down[probed[0]] @ terms @ across[probed[1]].T - known).max() <= TOLERANCE / 2:  # or NaN
        return None
    return np.einsum("arj,jc->arc", down @ terms, across.T.copy())  # a matrix product would start threads


def overlap(one: Bounds, other: Bounds) -> Bounds:
    west, south = np.maximum(one[:2], other[:2])
    east, north = np.minimum(one[2:], other[2:])
    return west, south, east, north


def common_grid(named: Mapping[str, Grid], cell_size: float | None = None) -> Grid:
    """The grids' intersection, in the first one's coordinate system and at the coarsest one's cell size."""
    crs = next((grid.crs for grid in named.values() if grid.crs), None)
    grids = list(dict.fromkeys(replace(grid, crs=grid.crs or crs) for grid in named.values()))
    is_mixed = any(needs_reprojecting(grid.crs, crs) for grid in grids)
    # A small area can be expressed in the system of a large one, but seldom the other way round.
    by_size = sorted(grids, key=_ground_size) if is_mixed else sorted(grids, key=lambda grid: grid.circles_the_earth)
    lattice = _lattice(grids, by_size[0], crs, cell_size)
    box = lattice.box_of(by_size[0])
    for grid in by_size[1:]:
        needed = grid.box_of(lattice, box)
        left, right = (needed[0], needed[2]) if grid.circles_the_earth else (0, grid.width)
        held = overlap(needed, (left, 0, right, grid.height))
        if not (held[0] < held[2] and held[1] < held[3]):
            box = (0, 0, 0, 0)
            break
        if held != needed:
            box = overlap(box, lattice.box_of(grid, held))
    if (found := lattice.cropped(box)) is None:
        extents = {grid.describe(): name for name, grid in list(named.items())[::-1]}
        told = "; ".join(f"'{name}' covers {extent}" for extent, name in list(extents.items())[::-1][:4])
        size = "" if cell_size is None else f" of size {cell_size:g}"
        raise InputError(f"The rasters have no cell{size} in common: {told}.")
    if found.height * found.width > MOST_CELLS:
        raise InputError(f"That makes {found.width:,} × {found.height:,} cells. Choose a larger cell size.")
    return found


def _ground_size(grid: Grid) -> float:
    if not on_earth(grid.crs):
        return 0
    return grid.ground_areas(np.array([grid.width / 2]), np.array([grid.height / 2]))[0] * grid.width * grid.height


def _lattice(grids: list[Grid], smallest: Grid, crs: Crs, cell_size: float | None) -> Grid:
    """The grid whose cells the result continues."""
    middle = smallest.centres(np.array([smallest.height // 2]), np.array([smallest.width // 2]))

    def side(grid: Grid) -> float:
        columns, rows = grid.position(*middle, smallest.crs)
        corners = apply(grid.transform, columns + np.array([0, 1, 0]), rows + np.array([0, 0, 1]))
        x, y = reproject(*corners, grid.crs, crs)
        return float(np.nan_to_num(abs((x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])) ** 0.5))

    own = [grid for grid in grids if not needs_reprojecting(grid.crs, crs)]
    sides = {grid: side(grid) if grid not in own else abs(grid.transform.determinant) ** 0.5 for grid in grids}
    coarsest = next(grid for grid in own if sides[grid] >= 0.9999 * max(sides[each] for each in own))
    if cell_size is None and sides[coarsest] >= 0.99 * max(sides.values()):
        return coarsest
    size = float(f"{max(sides.values()):.4g}") if cell_size is None else cell_size
    if not 0 < size < math.inf:
        raise InputError(f"The cell size must be above zero, not {size:g}.")
    across, down = (size / each for each in coarsest.cell_size)
    return Grid(
        crs, coarsest.transform @ Affine.scale(across, down), int(coarsest.height / down), int(coarsest.width / across)
    )
