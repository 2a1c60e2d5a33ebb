"""Each segment's colour, size, shape and band statistics, gathered window by window."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..engine.coding import Array
from ..engine.errors import InputError, require_memory
from ..engine.work import Progress, blocks, in_parallel, part, silent
from .grid import Grid, Window
from .patches import widened
from .sampling import read_window
from .segment_kernels import add_moments, find_runs, fit_boxes, group_ends
from .stack import Band, RasterStack, Source, by_source
from .writing import windows_of

ATTRIBUTES = {
    "colour": "Converged colour",
    "count": "Pixel count",
    "compactness": "Compactness",
    "rectangularity": "Rectangularity",
    "mean": "Mean of each band",
    "std": "Standard deviation of each band",
}


@dataclass(frozen=True, eq=False)
class SegmentSource(Source):
    """Each cell has its segment's attributes, so that any model maps whole segments."""

    band: Band
    ids: Array  # sorted
    values: Array  # attributes by segments
    counts: Array
    centres: Array  # mean rows and columns
    grid: Grid
    block: tuple[int, int]
    files: tuple[Path, ...]

    def places(self, ids: Array) -> Array:
        """Where ids are among the segments; -1 for NoData."""
        codes, found = pd.factorize(ids.ravel())
        places = np.minimum(np.searchsorted(self.ids, found), len(self.ids) - 1)
        if (self.ids[places] != found).any():
            raise InputError("The segments have changed since they were measured. Reload them.")
        return np.append(places, -1)[codes]

    def read(self, indexes: Sequence[int], window: Window) -> Array:
        places = self.places(self.band.source.read([self.band.index], window))
        result = np.empty((len(indexes), len(places)), self.values.dtype)
        for layer, index in zip(result, indexes, strict=True):
            self.values[index].take(places, out=layer, mode="wrap")
        result[:, places < 0] = np.nan
        return result.reshape(-1, window.height, window.width)


class _Part(NamedTuple):
    """What one window holds of its segments."""

    places: Array
    sums: Array  # of cells, outlines, rows and columns, by segments
    moments: Array  # bands by count, mean and sum of squared deviations by segments
    boxes: Array
    corners: Array  # place, row and column of the hulls of segments that other windows have too


def _hulls(points: Array, starts: Array) -> tuple[Array, Array, Array]:
    hull, hull_starts = np.empty((2 * len(points) + 1, 2), np.int64), np.zeros(len(starts), np.int64)
    areas = np.empty(len(starts) - 1)
    fit_boxes(points, starts, hull, hull_starts, areas)
    return hull[: hull_starts[-1]], np.diff(hull_starts), areas


def _list_ids(band: Band, windows: list[Window], n_jobs: int | None, progress: Progress) -> tuple[Array, Array]:
    """The ids in order, and whether each is in several windows."""

    def distinct(window: Window) -> Array:
        ids = band.source.read([band.index], window).ravel()
        found = pd.unique(ids[np.append(True, ids[1:] != ids[:-1])])
        found = found[~np.isnan(found)]
        if len(wrong := found[found % 1 != 0]):
            raise InputError(f"Segment ids are whole numbers, but '{band.name}' has {wrong[0]:g}.")
        return found.astype(np.float64)

    ids, uses = np.unique(np.concatenate(list(in_parallel(distinct, windows, n_jobs, progress))), return_counts=True)
    if not len(ids):
        raise InputError(f"There are no segments: every cell of '{band.name}' is NoData.")
    return ids, uses > 1


def _measure(band: Band, ids: Array, is_shared: Array, layers: Sequence[Band], boxed: bool, window: Window) -> _Part:
    wide, (rows, columns) = widened(window, 1, band.grid)
    padded = np.full((window.height + 2, window.width + 2), np.nan)
    padded[1 - rows.start :, 1 - columns.start :][: wide.height, : wide.width] = band.source.read([band.index], wide)[0]
    n_cells = window.height * window.width
    runs, run_ids, outlines = np.empty((n_cells, 3), np.int64), np.empty(n_cells), np.empty(n_cells)
    n_runs = find_runs(padded, runs, run_ids, outlines)
    runs, (owners, found) = runs[:n_runs], pd.factorize(run_ids[:n_runs])
    places, lengths = np.searchsorted(ids, found), runs[:, 2]
    middles = (runs[:, 0] + window.row) * lengths, (runs[:, 1] + window.column + (lengths - 1) / 2) * lengths
    sums = np.array([np.bincount(owners, each, len(found)) for each in (lengths, outlines[:n_runs], *middles)])

    moments = np.empty((len(layers), 3, len(found)))
    for own, layer in zip(moments, read_window(layers, band.grid, window) if n_runs else (), strict=False):
        steps = np.zeros((len(found), 4))
        add_moments(layer.reshape(window[2:]), runs, owners, steps)
        count, origin, total, squares = steps.T
        shift = total / np.maximum(count, 1)
        own[:] = count, origin + shift, np.maximum(squares - total * shift, 0)
    if not boxed:
        return _Part(places, sums, moments, np.ones(len(found)), np.zeros((0, 3), np.int32))
    starts = np.append(0, np.cumsum(2 * np.bincount(owners, minlength=len(found))))
    points = np.empty((2 * n_runs, 2), np.int64)
    group_ends(runs, owners, starts.copy(), points)
    hull, sizes, boxes = _hulls(points, starts)
    kept = np.repeat(is_shared[places], sizes)
    corners = np.column_stack([np.repeat(places, sizes)[kept], hull[kept] + window[:2]]).astype(np.int32)
    return _Part(places, sums, moments, boxes, corners)


def _merge_moments(counts: Array, means: Array, squares: Array, places: Array, added: Array) -> None:
    """Chan's rule for the variance of two groups."""
    before, (count, mean, own_squares) = counts[places], added
    step, share = mean - means[places], count / np.maximum(before + count, 1)
    counts[places], means[places] = before + count, means[places] + step * share
    squares[places] += own_squares + step * step * before * share


def measure_segments(
    segments: Band,
    colours: Sequence[Band] = (),
    additional: Sequence[Band] = (),
    attributes: Collection[str] = tuple(ATTRIBUTES),
    n_jobs: int | None = -1,
    progress: Progress = silent,
) -> RasterStack:
    """A band for each attribute, in one `SegmentSource`. Memory grows with the segments, and not with the cells."""
    if unknown := set(attributes) - set(ATTRIBUTES):
        raise InputError(f"There is no attribute '{min(unknown)}'. There are {', '.join(ATTRIBUTES)}.")
    colours = colours if "colour" in attributes else ()
    additional = additional if {"mean", "std"} & set(attributes) else ()
    layers = [*colours, *additional]
    names = [f"colour_{name}" for name in (("red", "green", "blue") if len(colours) == 3 else ["grey"][: len(colours)])]
    names += [f"{band.name}_mean" for band in additional]
    names += [""] * len(colours) + [f"{band.name}_std" for band in additional]
    names += ["pixel_count", "compactness", "rectangularity"]
    kinds = [*["colour"] * len(colours), *["mean"] * len(additional), *[""] * len(colours), *["std"] * len(additional)]
    kinds += ["count", "compactness", "rectangularity"]
    if not set(kinds) & set(attributes):
        raise InputError("Tick at least one attribute that these inputs can give.")

    grid, sources = segments.grid, [source for source, _ in by_source([segments, *layers])]
    windows = windows_of(grid, sources, 2 * len(layers) + 24, n_jobs)
    ids, is_shared = _list_ids(segments, windows, n_jobs, part(progress, 0, 0.15))
    require_memory(len(ids) * (20 * len(layers) + 100), f"measuring {len(ids):,} segments")
    values, sums, corners = np.zeros((len(names), len(ids))), np.zeros((4, len(ids))), []
    means, squares = values[: len(layers)], values[len(layers) : -3]
    counts, boxes = np.zeros(means.shape, np.min_scalar_type(grid.height * grid.width)), values[-1]

    def measure(window: Window) -> _Part:
        return _measure(segments, ids, is_shared, layers, "rectangularity" in attributes, window)

    for found in in_parallel(measure, windows, n_jobs, part(progress, 0.15, 0.95)):
        sums[:, found.places] += found.sums
        boxes[found.places] = found.boxes
        corners.append(found.corners)
        for layer, added in enumerate(found.moments):
            _merge_moments(counts[layer], means[layer], squares[layer], found.places, added)
    _join_boxes(np.concatenate(corners), boxes, part(progress, 0.95, 1))
    for band, count, mean, square in zip(layers, counts, means, squares, strict=True):
        if not count.any():
            raise InputError(
                f"'{band.name}' has no data in any segment. "
                f"It covers {band.grid.describe()}. The segments cover {grid.describe()}."
            )
        mean[count == 0] = np.nan
        square[:] = np.sqrt(square / np.where(count > 0, count, np.nan))
    area, outline = sums[:2]
    values[-3:] = area, np.minimum(4 * np.pi * area / outline**2, 1), np.minimum(area / boxes, 1)
    files = tuple(dict.fromkeys(path for source in sources for path in source.files))
    source = SegmentSource(segments, ids, values, values[-3], sums[2:] / area, grid, segments.source.block, files)
    return RasterStack(Band(name, source, index) for index, name in enumerate(names) if kinds[index] in attributes)


def _join_boxes(corners: Array, boxes: Array, progress: Progress) -> None:
    """A segment's hull is the hull of its parts' hulls."""
    corners = corners[np.lexsort(corners.T[::-1])]
    starts = np.append(np.flatnonzero(np.diff(corners[:, 0], prepend=-1)), len(corners))
    for some in blocks(len(starts) - 1, 2**16):
        progress(some.start / len(starts))
        own = starts[some.start : some.stop + 1]
        points = np.ascontiguousarray(corners[own[0] : own[-1], 1:], np.int64)
        boxes[corners[own[:-1], 0]] = _hulls(points, own - own[0])[2]
