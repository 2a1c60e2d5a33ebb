"""The cells that shapes cover."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import shapely
from affine import Affine

from ..engine.coding import Array
from ..engine.work import Progress, nth_part, silent
from .crs import Crs, move_corners, needs_reprojecting, reproject
from .distances import single_parts
from .grid import Grid, Window
from .sampling import sample
from .stack import Band

_TILE = 1024


def on_grid(shapes: Array, crs: Crs, grid: Grid) -> Array:
    """The shapes in the grid's columns and rows; None where its coordinate system cannot express them."""
    if needs_reprojecting(crs, grid.crs):  # a long straight edge is curved in another system
        lengths = shapely.length(shapes)
        shapes = np.where(lengths > 0, shapely.segmentize(shapes, np.where(lengths > 0, lengths / 64, 1)), shapes)
    return move_corners(shapes, lambda x, y, owners: grid.position(x, y, crs, owners))


def covered(shapes: list[Any], window: Window) -> Array:
    """For shapes from `on_grid`: the cells whose centre is in a polygon, or that a line or a point touches."""
    from rasterio.features import rasterize

    result = np.zeros((window.height, window.width), np.uint8)
    parts = single_parts(np.array(shapes, object))[0]
    is_polygon = shapely.get_dimensions(parts) == 2
    for some, all_touched in ((parts[is_polygon], False), (parts[~is_polygon], True)):
        if len(some):
            rasterize(
                some, out=result, transform=Affine.translation(window.column, window.row), all_touched=all_touched
            )
    return result.view(np.bool_)


def cells_of(shapes: Array, crs: Crs, grid: Grid, progress: Progress = silent) -> Iterator[tuple[int, Array]]:
    """Yield a shape's number and some of its cells, numbered row by row, until all are told."""
    placed = on_grid(shapes, crs, grid)
    boxes = np.clip(np.floor(shapely.bounds(placed)) + np.array([0, 0, 1, 1]), 0, [grid.width, grid.height] * 2)
    for number in np.flatnonzero((boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])).tolist():
        left, top, right, bottom = boxes[number].astype(int).tolist()
        for window in Window(top, left, bottom - top, right - left).tiles(_TILE, _TILE):
            progress(number / len(shapes))
            rows, columns = np.nonzero(covered([placed[number]], window))
            if len(rows):
                yield number, (rows + window.row) * grid.width + columns + window.column


def summarise(
    bands: list[Band], shapes: Array, crs: Crs, n_jobs: int | None = -1, progress: Progress = silent
) -> Array:
    """Bands by shapes: the mean of the cells that have data, or the commonest category (the lowest in a tie).

    A polygon that holds no cell's centre takes the cell that it lies in.
    """
    result = np.full((len(bands), len(shapes)), np.nan)
    grids = list(dict.fromkeys(band.grid for band in bands))
    for done, grid in enumerate(grids):
        places = [place for place, band in enumerate(bands) if band.grid == grid]
        own = [bands[place] for place in places]
        result[places] = _summarise_on(grid, own, shapes, crs, n_jobs, nth_part(progress, done, len(grids)))
    return result


def _summarise_on(
    grid: Grid, bands: list[Band], shapes: Array, crs: Crs, n_jobs: int | None, progress: Progress
) -> Array:
    sums, counts = np.zeros((2, len(bands), len(shapes)))
    tallies: dict[int, list[Any]] = {place: [] for place, band in enumerate(bands) if band.categorical}
    has_cells = np.zeros(len(shapes), np.bool_)
    for owners, cells in batches(cells_of(shapes, crs, grid, progress), 2**22 // len(bands)):
        has_cells[owners] = True
        values = sample(bands, *grid.centres(*np.divmod(cells, grid.width)), None, True, n_jobs)
        for place, layer in enumerate(values):
            known = ~np.isnan(layer)
            sums[place] += np.bincount(owners[known], layer[known], len(shapes))
            counts[place] += np.bincount(owners[known], minlength=len(shapes))
            if place in tallies:
                tallies[place].append(pd.DataFrame({"owner": owners, "value": layer}).value_counts())
    result = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
    for place, parts in tallies.items():
        if parts:
            totals = pd.concat(parts).groupby(level=[0, 1]).sum().sort_values(ascending=False, kind="stable")
            winners = totals.index.to_frame(index=False).drop_duplicates("owner")
            result[place, winners["owner"]] = winners["value"]
    small = shapely.bounds(shapely.point_on_surface(shapes[~has_cells]))
    result[:, ~has_cells] = sample(bands, small[:, 0], small[:, 1], crs, True, n_jobs)
    return result


def batches(pieces: Iterator[tuple[int, Array]], size: int) -> Iterator[tuple[Array, Array]]:
    """The pieces of `cells_of` joined to about `size` cells: each cell's shape, and the cells."""
    owners: list[Array] = []
    cells: list[Array] = []
    held = 0
    for number, some in pieces:
        owners.append(np.full(len(some), number))
        cells.append(some)
        held += len(some)
        if held >= size:
            yield np.concatenate(owners), np.concatenate(cells)
            owners, cells, held = [], [], 0
    if held:
        yield np.concatenate(owners), np.concatenate(cells)


def spread(classes: Array, owners: Array, keys: Array, most: int) -> Array:
    """Which rows to keep, so that a class has `most` and its polygons give equal numbers as far as they can.

    `keys` are random numbers, and a polygon gives the rows with its lowest.
    """
    rows = pd.DataFrame({"class": classes, "owner": owners}).iloc[np.argsort(keys)]
    rows["turn"] = rows.groupby("owner").cumcount()
    return np.sort(rows.sort_values("turn", kind="stable").groupby("class", dropna=False).head(most).index.to_numpy())


class Overlaps:
    """A cell in two training polygons is used once if they agree on the target, and not at all if they differ.

    Polygons of different `days` do not meet.
    """

    def __init__(self, shapes: Array, crs: Crs, grid: Grid, targets: Array | None, days: Array | None = None) -> None:
        self.shapes, self.crs, self.grid, self.targets, self.days = shapes, crs, grid, targets, days
        self.index, self.n_disputed = shapely.STRtree(shapes), 0

    def settle(self, number: int, cells: Array) -> Array:
        """Those of a polygon's cells that it keeps."""
        others = self.index.query(self.shapes[number])
        if self.days is not None:
            others = others[self.days[others] == self.days[number]]
        if self.targets is None or len(others) < 2 or np.isnan(self.targets[number]):
            return cells
        x, y = reproject(*self.grid.centres(*np.divmod(cells, self.grid.width)), self.grid.crs, self.crs)
        taken, disputed = np.zeros((2, len(cells)), np.bool_)
        for other in others[~np.isnan(self.targets[others])]:
            differs = self.targets[other] != self.targets[number]
            if differs or other < number:
                shared = shapely.contains_xy(self.shapes[other], x, y)
                disputed |= shared & differs
                taken |= shared & (other < number)
        self.n_disputed += int((disputed & ~taken).sum())
        return cells[~(taken | disputed)]
