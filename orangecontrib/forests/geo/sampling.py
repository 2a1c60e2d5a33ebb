"""Values of bands at points and on grids. Training rows and map cells both come through here, so they agree."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..engine.coding import Array
from ..engine.errors import require_memory
from ..engine.work import Progress, nth_part, run_all, silent
from .bilinear import blend
from .crs import Crs, bounds_of
from .grid import TOLERANCE, Grid, Window
from .stack import Band, Source, by_source

_VALUES_PER_READ = 2**22
_CELLS_PER_STRIP = 2**19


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
    layers = _sample(bands, lambda grid: grid.position(x, y, crs), nearest, n_jobs, progress)
    return np.array(layers, np.float64).reshape(len(bands), len(x))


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
        strips = window.tiles(max(1, _CELLS_PER_STRIP // window.width), window.width)
        pieces = [
            _sample(others, partial(Grid.position_of_cells, other=grid, window=strip), nearest, 1, progress)
            for strip in strips
        ]
        layers.update(zip(rest, pieces[0] if len(pieces) == 1 else np.hstack(pieces), strict=True))
    return [layers[place] for place in range(len(bands))]


def _sample(
    bands: Sequence[Band],
    position_in: Callable[[Grid], tuple[Array, Array]],
    nearest: bool,
    n_jobs: int | None,
    progress: Progress,
) -> list[Array]:
    layers: dict[int, Array] = {}
    sources, position_in = by_source(bands), cache(position_in)
    for done, (source, places) in enumerate(sources):
        reader = _Reader(
            source,
            [bands[place].index for place in places],
            np.array([not (nearest or bands[place].categorical) for place in places]),
        )
        columns, rows = position_in(source.grid)
        values = reader.at(rows, columns, n_jobs, nth_part(progress, done, len(sources)))
        layers.update(zip(places, values, strict=True))
    return [layers[place] for place in range(len(bands))]


class _Reader(NamedTuple):
    """Some layers of one source. Places are rows and columns, with fractions."""

    source: Source
    indexes: list[int]
    blended: Array  # for each layer

    def at(self, rows: Array, columns: Array, n_jobs: int | None, progress: Progress) -> Array:
        """Layers by places: from one read if the places lie close together, and else chunk by chunk."""
        progress(0)
        extremes = np.reshape(bounds_of(rows, columns), (2, 2)).T
        if np.isfinite(extremes).all():
            window = _window_of(*self._cells_needed(extremes))
            if window.height * window.width <= min(16 * len(rows), 4 * _VALUES_PER_READ // len(self.indexes)):
                return self._pick(self.source.read(self.indexes, window), rows - window.row, columns - window.column)
        grid, result = self.source.grid, np.full((len(self.indexes), len(rows)), np.nan)
        if len(inside := np.flatnonzero(_are_inside(rows, columns, grid.height, grid.width))):
            result[:, inside] = self._by_chunk(np.stack([rows[inside], columns[inside]]), n_jobs, progress)
        return result

    def _cells_needed(self, places: Array) -> tuple[Array, Array]:
        """For rows above columns: the first and the last cell that a value comes from."""
        steps = (TOLERANCE - 0.5, 0.5 - TOLERANCE) if self.blended.any() else (TOLERANCE, TOLERANCE)
        ends = [[self.source.grid.height - 1], [self.source.grid.width - 1]]
        first, last = (np.clip(places + step, 0, ends).astype(np.intp) for step in steps)
        return first, last

    def _pick(self, values: Array, rows: Array, columns: Array) -> Array:
        if self.blended.all():
            return blend(values, rows, columns)
        inside = _are_inside(rows, columns, *values.shape[1:])
        row, column = (np.where(inside, each + TOLERANCE, 0).astype(np.intp) for each in (rows, columns))
        result = values.reshape(len(values), -1).take(row * values.shape[2] + column, axis=1).astype(np.float64)
        result[:, ~inside] = np.nan
        if self.blended.any():
            result[self.blended] = blend(values[self.blended], rows, columns)
        return result

    def _chunk_shape(self) -> tuple[int, int]:
        """Whole blocks that are worth one read."""
        cells = min(2**19, max(_VALUES_PER_READ // len(self.indexes), 2**14))
        height, width = self.source.block
        width = min(width * max(1, int(cells**0.5) // width), self.source.grid.width)
        if height * width * len(self.indexes) > 16 * _VALUES_PER_READ:  # a file stored as one block
            height = 1
        return height * max(1, cells // (height * width)), width

    def _by_chunk(self, places: Array, n_jobs: int | None, progress: Progress) -> Array:
        """Each chunk is read once. For a place between chunks, its four cells are collected and blended last."""
        (height, width), (first, last) = self._chunk_shape(), self._cells_needed(places)
        per_row = -(-self.source.grid.width // width)

        def chunk_of(cells: Array) -> Array:
            return cells[0] // height * per_row + cells[1] // width

        home = chunk_of(first)
        is_split = home != chunk_of(last)
        whole, split = np.flatnonzero(~is_split), np.flatnonzero(is_split)
        # The cells of split places form one raster of two rows, with three columns for each place. The first
        # column stands twice, for a place at the left edge, whose neighbour there is its own cell.
        rows = np.stack([first[0, split], last[0, split]]).repeat(3, axis=1)
        columns = np.column_stack([first[1, split], first[1, split], last[1, split]]).ravel()
        corners = np.stack([rows.ravel(), np.tile(columns, 2)])
        result, mosaic = (np.empty((len(self.indexes), count)) for count in (places.shape[1], corners.shape[1]))
        places_in, corners_in, nothing = _grouped(home[whole]), _grouped(chunk_of(corners)), np.zeros(0, np.intp)

        def fill(chunk: int) -> None:
            own, lent = whole[places_in.get(chunk, nothing)], corners_in.get(chunk, nothing)
            window = _window_of(*(np.hstack([each.take(own, 1), corners[:, lent]]) for each in (first, last)))
            values, origin = self.source.read(self.indexes, window), [[window.row], [window.column]]
            result[:, own] = self._pick(values, *places.take(own, 1) - origin)
            mosaic[:, lent] = values[:, *corners[:, lent] - origin]

        run_all(fill, sorted(places_in.keys() | corners_in.keys()), n_jobs, progress)
        if len(split):
            rows, columns = places[:, split] - first[:, split]
            columns = columns + 1 + 3 * np.arange(len(split))
            result[:, split] = self._pick(mosaic.reshape(len(mosaic), 2, -1), rows, columns)
        return result


def _are_inside(rows: Array, columns: Array, height: int, width: int) -> Array:
    return (np.minimum(rows, columns) >= -TOLERANCE) & (rows + TOLERANCE < height) & (columns + TOLERANCE < width)


def _window_of(first: Array, last: Array) -> Window:
    corner = first.min(axis=1)
    return Window(*corner.tolist(), *(last.max(axis=1) - corner + 1).tolist())


def _grouped(keys: Array) -> dict[int, Array]:
    """Where each key occurs."""
    if not len(keys):
        return {}
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")  # short keys sort by radix
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return dict(zip(keys[order[starts]].tolist(), np.split(order, starts[1:]), strict=True))
