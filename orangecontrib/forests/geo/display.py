"""Rasters as pictures, at the resolution of a screen whatever their size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from affine import Affine

from ..engine.coding import Array
from ..engine.work import Progress, silent
from .class_styles import default_colour
from .crs import Bounds, Crs, bounds_of, probes, reproject
from .grid import Grid
from .sampling import sample
from .stack import Band, by_source

Colour = tuple[int, int, int]

_MOST_CLASSES = 1000
_OVERALL_SIDE = 1200


def extent_in(band: Band, crs: Crs) -> Bounds:
    return bounds_of(*reproject(*probes(band.grid.bounds), band.grid.crs, crs))


def screen_grid(bounds: Bounds, crs: Crs, width: int, height: int) -> Grid:
    west, south, east, north = bounds
    return Grid(crs, Affine((east - west) / width, 0, west, 0, (south - north) / height, north), height, width)


def overall_grid(band: Band, crs: Crs, side: int) -> Grid:
    """All of a band in at most `side` pixels each way."""
    west, south, east, north = bounds = extent_in(band, crs)
    pixel = max(east - west, north - south) / side
    return screen_grid(bounds, crs, max(1, round((east - west) / pixel)), max(1, round((north - south) / pixel)))


def read_view(bands: Sequence[Band], screen: Grid, progress: Progress = silent) -> Array:
    """Bands by rows by columns: the cell under each pixel, from the files' overviews where they have any."""
    coarser = list(bands)
    for source, places in by_source(bands):
        left, top, right, bottom = source.grid.box_of(screen)
        overview = source.overview(
            float(np.nan_to_num(min((right - left) / screen.width, (bottom - top) / screen.height)))
        )
        for place in places:
            coarser[place] = replace(bands[place], source=overview)
    values = sample(coarser, *screen.centres(*screen.whole.cells()), screen.crs, True, -1, progress)
    return values.reshape(len(bands), screen.height, screen.width)


@dataclass(frozen=True)
class Style:
    """How values become colours: by class, along a ramp, or three bands as red, green and blue."""

    limits: Array  # for each band, the values at the ends of its ramp
    classes: dict[float, tuple[str, Colour]]  # by value, the label and the colour

    def shades(self, values: Array) -> Array:
        """Bands by cells, from 0 to 255."""
        lowest, highest = self.limits[: len(values)].T[..., None]
        return np.clip((values - lowest) / np.where(highest > lowest, highest - lowest, 1) * 255, 0, 255)

    def paint(self, values: Array, ramp: Array) -> Array:
        """Rows by columns by RGBA, clear on NoData. `ramp` is 256 colours."""
        image = np.zeros((*values.shape[1:], 4), np.uint8)
        known = ~np.isnan(values).any(axis=0)
        if self.classes:
            found, places = np.unique(values[0][known], return_inverse=True)
            colours = [self.classes.get(value, ("", default_colour(int(value) % 997)))[1] for value in found]
            image[known, :3] = np.array(colours, np.uint8).reshape(-1, 3)[places]
        else:
            shades = self.shades(values[:, known])
            image[known, :3] = shades.T if len(values) == 3 else ramp[shades[0].astype(np.intp), :3]
        image[known, 3] = 255
        return image


def style_of(bands: Sequence[Band], values: Array, clip: float = 2) -> Style:
    """From a view of all of the bands. The ramp leaves out `clip` percent of the values at each end."""
    known = [layer[~np.isnan(layer)] for layer in values]
    limits = np.array([np.percentile(each, [clip, 100 - clip]) if len(each) else [0, 1] for each in known])
    for limit, each in zip(limits, known, strict=True):
        if limit[0] == limit[1]:
            limit[:] = each.min(), each.max()
    band = bands[0]
    if len(bands) > 1 or not band.categorical:
        return Style(limits, {})
    # A class may be too rare to show in the view, but a long list of names is a whole nomenclature.
    found = np.union1d(known[0], list(band.labels) if len(band.labels) <= 30 else []).tolist()
    if len(found) > _MOST_CLASSES:
        return Style(limits, {})
    colours = (band.colours.get(int(value), default_colour(place)) for place, value in enumerate(found))
    return Style(limits, {value: (band.label(value), colour) for value, colour in zip(found, colours, strict=True)})


@dataclass(frozen=True)
class Picture:
    """Bands to look at, with a view of all of them that sets their style."""

    bands: tuple[Band, ...]
    grid: Grid
    values: Array
    style: Style

    @classmethod
    def of(
        cls,
        bands: Sequence[Band],
        crs: Crs,
        clip: float = 2,
        earlier: "Picture | None" = None,
        progress: Progress = silent,
    ) -> "Picture":
        """An `earlier` picture of the same cells spares reading them."""
        grid = overall_grid(bands[0], crs, min(_OVERALL_SIDE, 2 * max(bands[0].grid.width, bands[0].grid.height, 50)))
        known = earlier and [(band.source, band.index) for band in earlier.bands]
        is_same = earlier and earlier.grid == grid and known == [(band.source, band.index) for band in bands]
        values = earlier.values if earlier and is_same else read_view(bands, grid, progress)
        return cls(tuple(bands), grid, values, style_of(bands, values, clip))

    def paint(self, screen: Grid, ramp: Array, progress: Progress = silent) -> Array:
        is_large = max(self.bands[0].grid.width, self.bands[0].grid.height) > _OVERALL_SIDE
        if not is_large or screen.cell_size[0] < 0.9 * self.grid.cell_size[0]:
            return self.style.paint(read_view(self.bands, screen, progress), ramp)
        cells = self.grid.cell_at(*screen.centres(*screen.whole.cells()), None).reshape(screen.height, screen.width)
        return self.style.paint(np.where(cells < 0, np.nan, self.values.reshape(len(self.bands), -1)[:, cells]), ramp)


def describe_values(bands: Sequence[Band], x: float, y: float, crs: Crs) -> list[tuple[str, str]]:
    """Each band's name and its value at a place, at full resolution."""
    values = sample(bands, np.array([x]), np.array([y]), crs, nearest=True)[:, 0]
    return [
        (band.name, "no data" if np.isnan(value) else band.label(value) if band.categorical else f"{value:.6g}")
        for band, value in zip(bands, values, strict=True)
    ]
