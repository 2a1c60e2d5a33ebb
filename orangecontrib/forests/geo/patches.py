"""Segment ids for a whole image from labels that are found window by window."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from Orange.data import ContinuousVariable
from scipy.sparse.csgraph import connected_components

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, in_parallel, part, silent
from ..learners.files import PathLike
from .grid import Grid, Window
from .sampling import read_window
from .stack import Band
from .writing import Product, write_products

SIDE = 512

#: Whole numbers for the cells of a window. Touching cells with one number are one segment, and 0 is none.
Labeller = Callable[[Window], Array]


def widened(window: Window, margin: int, grid: Grid) -> tuple[Window, tuple[slice, slice]]:
    """The window with a margin as far as the grid goes, and where the window itself is in that."""
    (top, bottom), (left, right) = window.ranges
    row, column = max(top - margin, 0), max(left - margin, 0)
    wide = Window(row, column, min(bottom + margin, grid.height) - row, min(right + margin, grid.width) - column)
    return wide, (slice(top - row, bottom - row), slice(left - column, right - column))


def connected(labels: Array, corners: bool) -> Array:
    """Numbered from 1. `corners` joins cells that touch only diagonally."""
    from skimage.measure import label

    return label(labels, background=0, connectivity=1 + corners).astype(np.int32)


def by_colour(bands: Sequence[Band], grid: Grid) -> Labeller:
    def label(window: Window) -> Array:
        layers = np.array(read_window(bands, grid, window, nearest=True))
        valid = ~np.isnan(layers).any(axis=0)
        layers[:, ~valid] = 0
        if (layers != np.clip(np.rint(layers), 0, 65_535)).any():
            raise InputError("Patches of one colour need an image of whole numbers, such as an 8-bit one.")
        colours = 65_536 ** np.arange(len(bands), dtype=np.int64) @ layers.astype(np.int64)
        return ((colours + 1) * valid).reshape(window.height, window.width)

    return label


def write_segments(
    path: PathLike,
    grid: Grid,
    labeller: Labeller,
    margin: int,
    corners: bool,
    inputs: Iterable[Path] = (),
    n_jobs: int | None = -1,
    progress: Progress = silent,
) -> Band:
    """Ids from 1 as a GeoTIFF. Segments join across a seam where both windows, seeing `margin` further, join them."""
    windows = grid.whole.tiles(SIDE, SIDE)

    def label(window: Window) -> tuple[Array, list[Array]]:
        """Its labels and, along its top, left, bottom and right, those that go on beyond it; else 0."""
        wide, (rows, columns) = widened(window, margin, grid)
        labels = np.pad(labeller(wide), 1)[rows.start : rows.stop + 2, columns.start : columns.stop + 2]
        inner = labels[1:-1, 1:-1]
        own = connected(inner, corners)
        beyond = labels[0, 1:-1], labels[1:-1, 0], labels[-1, 1:-1], labels[1:-1, -1]
        sides: tuple[Any, ...] = np.s_[0], np.s_[:, 0], np.s_[-1], np.s_[:, -1]
        return own, [own[side] * (inner[side] == outer) for side, outer in zip(sides, beyond, strict=True)]

    with tempfile.TemporaryFile() as scratch:
        starts, links = [0], [np.zeros((2, 0), np.int64)]
        waiting: dict[tuple[object, ...], Array] = {}
        for window, (own, edges) in zip(
            windows, in_parallel(label, windows, n_jobs, part(progress, 0, 0.8)), strict=True
        ):
            top, left, bottom, right = (np.where(edge > 0, edge.astype(np.int64) + starts[-1], 0) for edge in edges)
            for edge, key in ((top, ("above", *window[:2])), (left, ("beside", *window[:2]))):
                if key in waiting:
                    pairs = np.array([edge, waiting.pop(key)])
                    links.append(np.unique(pairs[:, pairs.all(axis=0)], axis=1))
            waiting["above", window.row + SIDE, window.column] = bottom
            waiting["beside", window.row, window.column + SIDE] = right
            starts.append(starts[-1] + int(own.max()))
            scratch.write(own.tobytes())
        joins = np.hstack(links)
        graph = sp.coo_array((np.ones(joins.shape[1], np.bool_), tuple(joins)), (starts[-1] + 1,) * 2)
        count, ids = connected_components(graph, directed=False)  # the unjoined 0 comes first, and stays 0
        product = Product("", [ContinuousVariable("segment")], wide=count > 2**24)

        def pieces() -> Iterator[tuple[Window, list[Array]]]:
            scratch.seek(0)
            for done, (window, start) in enumerate(zip(windows, starts, strict=False)):
                part(progress, 0.8, 1)(done / len(windows))
                own = np.frombuffer(scratch.read(4 * window.height * window.width), np.int32)
                yield window, [np.where(own > 0, ids[start:][own], np.nan).astype(product.storage[0])]

        (band,) = write_products(path, grid, [product], pieces(), list(inputs))
    return replace(band, categorical=False)
