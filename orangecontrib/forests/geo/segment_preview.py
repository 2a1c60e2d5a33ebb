"""A picture of the segments in a part of an image."""

from typing import NamedTuple

import numpy as np

from ..engine.coding import Array
from .display import style_of
from .grid import Window, apply
from .sampling import read_window
from .segmenting import Segmenter
from .segments import true_colours
from .stack import Band, RasterStack

_SIDE, _ZOOM = 160, 4
_OUTLINE = 255, 235, 60, 255
_GREYS = np.arange(256).repeat(3).reshape(256, 3)


class Preview(NamedTuple):
    pixels: Array  # rows by columns by RGBA
    outline: tuple[Array, Array]  # x and y around the part that is shown


def backdrop(segmenter: Segmenter, additional: RasterStack) -> list[Band]:
    """One band or three to draw segments on. Ids are nothing to look at."""
    stack = additional if segmenter.method == "ids" and len(additional) else segmenter.image
    return true_colours(stack) or list(stack.bands[2::-1] if len(stack) >= 3 else stack.bands[:1])


def preview(segmenter: Segmenter, additional: RasterStack, centre: tuple[int, int] | None = None) -> Preview:
    """Around a row and a column, by default the middle."""
    grid, bands = segmenter.image.grid(), backdrop(segmenter, additional)
    row, column = centre or (grid.height // 2, grid.width // 2)
    height, width = min(_SIDE, grid.height), min(_SIDE, grid.width)
    top, left = (
        max(0, min(row - height // 2, grid.height - height)),
        max(0, min(column - width // 2, grid.width - width)),
    )
    window = Window(top, left, height, width)
    values = np.reshape(read_window(bands, grid, window), (-1, height, width))
    pixels, labels = (
        each.repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1)
        for each in (style_of(bands, values).paint(values, _GREYS), segmenter.preview(window))
    )
    pixels[1:][labels[1:] != labels[:-1]] = pixels[:, 1:][labels[:, 1:] != labels[:, :-1]] = _OUTLINE
    corners = left + width * np.array([0, 1, 1, 0, 0]), top + height * np.array([0, 0, 1, 1, 0])
    return Preview(pixels, apply(grid.transform, *corners))
