"""Values of bands at points and on grids. Training rows and map cells both come through here, so they agree."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..engine.coding import Array
from ..engine.errors import require_memory
from ..engine.work import Progress, in_parallel, nth_part, silent
from .crs import Crs
from .grid import TOLERANCE, Grid, Window
from .stack import Band, Source, by_source

_VALUES_PER_READ = 2**22


def sample(
    bands: Iterable[Band],
    x: Array,
    y: Array,
    crs: Crs,
    nearest: bool = False,
    n_jobs: int | None = 1,
    progress: Progress = silent,
) -> Array:
    """Bands by points: bilinear, or the cell's own value for categorical bands or if `nearest`.

    A point outside or on a NoData cell gets NaN. NoData neighbours are left out of the blend.
    """
    bands = list(bands)
    require_memory(24 * len(bands) * len(x), f"sampling {len(bands):,} bands at {len(x):,} places")
    result, sources = np.empty((len(bands), len(x))), by_source(bands)
    positions: dict[Grid, tuple[Array, Array]] = {}
    for done, (source, places) in enumerate(sources):
        if source.grid not in positions:
            positions[source.grid] = source.grid.position(x, y, crs)
        indexes = [bands[place].index for place in places]
        blended = np.array([not (nearest or bands[place].categorical) for place in places])
        step = nth_part(progress, done, len(sources))
        result[places] = _sample_source(source, indexes, blended, *positions[source.grid], n_jobs, step)
    return result


def read_window(
    bands: Iterable[Band], grid: Grid, window: Window, nearest: bool = False, progress: Progress = silent
) -> list[Array]:
    """For each band, its values at the centres of a window's cells, row by row."""
    bands = list(bands)
    layers: dict[int, Array] = {}
    for source, places in by_source(bands):
        progress(len(layers) / len(bands))
        if (same := source.grid.find(grid, window)) is not None:
            values = source.read([bands[place].index for place in places], same)
            layers.update(zip(places, values.reshape(len(places), -1), strict=True))
    if rest := [place for place in range(len(bands)) if place not in layers]:
        others = [bands[place] for place in rest]
        strips = window.tiles(max(1, 2**18 // window.width), window.width)
        pieces = [sample(others, *grid.centres(*each.cells()), grid.crs, nearest, 1, progress) for each in strips]
        layers.update(zip(rest, np.hstack(pieces), strict=True))
    return [layers[place] for place in range(len(bands))]


def chunk_shape(source: Source, n_layers: int) -> tuple[int, int]:
    """Whole blocks that are worth one read."""
    cells = min(2**19, max(_VALUES_PER_READ // n_layers, 2**14))
    height, width = source.block
    width *= max(1, int(cells**0.5) // width)
    width = min(width, source.grid.width)
    if height * width * n_layers > 16 * _VALUES_PER_READ:  # a file stored as one block
        height = 1
    return height * max(1, cells // (height * width)), width


class _Axis:
    """Along rows or columns: each point's own cell, the neighbour on its side, and that neighbour's weight."""

    def __init__(self, position: Array, size: int, blends: bool | np.bool_) -> None:
        self.own = np.floor(position + TOLERANCE).astype(np.intp)
        offset = position - self.own - 0.5 if blends else np.zeros(len(position))
        offset[np.abs(offset) < TOLERANCE] = 0
        self.other = np.clip(self.own + np.sign(offset).astype(np.intp), 0, size - 1)
        self.weight = np.where(self.other == self.own, 0, np.abs(offset))


def _sample_source(
    source: Source,
    indexes: Sequence[int],
    blended: Array,
    columns: Array,
    rows: Array,
    n_jobs: int | None,
    progress: Progress,
) -> Array:
    """Each chunk of the source is read once. A point between chunks gets a part of its sum from each."""
    grid, result = source.grid, np.full((len(indexes), len(rows)), np.nan)
    inside = np.flatnonzero(
        (np.minimum(rows, columns) >= -TOLERANCE)
        & (rows < grid.height - TOLERANCE)
        & (columns < grid.width - TOLERANCE)
    )
    if not len(inside):
        return result
    down, across = _Axis(rows[inside], grid.height, blended.any()), _Axis(columns[inside], grid.width, blended.any())
    height, width = chunk_shape(source, len(indexes))
    per_row = -(-grid.width // width)

    def chunk_of(row: Array, column: Array) -> Array:
        return row // height * per_row + column // width

    def read_cells(row: Array, column: Array) -> tuple[Array, Array]:
        top, left = int(row.min()), int(column.min())
        window = Window(top, left, int(row.max()) - top + 1, int(column.max()) - left + 1)
        return source.read(indexes, window).reshape(len(indexes), -1), (row - top) * window.width + column - left

    home = chunk_of(down.own, across.own)
    is_split = home != chunk_of(down.other, across.other)
    whole, split = np.flatnonzero(~is_split), np.flatnonzero(is_split)
    split_rows, split_columns, split_weights = _corners(down, across, split)
    split_values = np.empty((len(indexes), split_rows.size))
    points_in, corners_in = _grouped(home[whole]), _grouped(chunk_of(split_rows, split_columns).ravel())
    nothing = np.zeros(0, np.intp)

    def fill(chunk: int) -> None:
        points, corners = whole[points_in.get(chunk, nothing)], corners_in.get(chunk, nothing)
        row, column, weights = _corners(down, across, points)
        values, cells = read_cells(
            np.append(row, split_rows.flat[corners]), np.append(column, split_columns.flat[corners])
        )
        split_values[:, corners] = values[:, cells[row.size :]]
        cells, targets = cells[: row.size].reshape(row.shape), inside[points]
        for layer, blends in enumerate(blended):
            result[layer, targets] = _blend(values[layer][cells], weights) if blends else values[layer][cells[0]]

    for _ in in_parallel(fill, sorted(points_in.keys() | corners_in.keys()), n_jobs, progress):
        pass
    for layer, around in enumerate(split_values.reshape(len(indexes), *split_rows.shape)):
        result[layer, inside[split]] = _blend(around, split_weights) if blended[layer] else around[0]
    return result


def _corners(down: _Axis, across: _Axis, points: Array) -> tuple[Array, Array, Array]:
    """Cells by points: rows, columns and weights. The own cell is first, and alone if no point needs more."""
    row, column, v, u = down.own[points], across.own[points], down.weight[points], across.weight[points]
    if not (u.any() or v.any()):
        return row[None], column[None], np.ones((1, len(points)))
    next_row, next_column = down.other[points], across.other[points]
    return (
        np.stack([row, row, next_row, next_row]),
        np.stack([column, next_column, column, next_column]),
        np.stack([(1 - v) * (1 - u), (1 - v) * u, v * (1 - u), v * u]),
    )


def _blend(around: Array, weights: Array) -> Array:
    """As steps from the own cell, so that equal cells give exactly their value, and its NoData carries over."""
    own = around[0].astype(np.float64)
    steps = around[1:] - own
    absent = np.isnan(steps)
    if not absent.any():
        return own + np.einsum("ij,ij->j", steps, weights[1:])
    steps[absent] = 0
    return own + np.einsum("ij,ij->j", steps, weights[1:]) / (1 - np.einsum("ij,ij->j", absent, weights[1:]))


def _grouped(keys: Array) -> dict[int, Array]:
    """Where each key occurs."""
    if not len(keys):
        return {}
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")  # short keys sort by radix
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return dict(zip(keys[order[starts]].tolist(), np.split(order, starts[1:]), strict=True))
