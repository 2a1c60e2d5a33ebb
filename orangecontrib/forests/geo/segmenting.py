"""An image as segments: those that it already has, or new ones from scikit-image."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, in_parallel, silent
from ..learners.files import PathLike
from .grid import Grid, Window
from .patches import Labeller, by_colour, connected, write_segments
from .sampling import read_window
from .stack import Band, RasterStack

METHODS = {
    "auto": "Automatic",
    "ids": "Read segment ids",
    "patches": "Read patches of one colour",
    "felzenszwalb": "Make regions (Felzenszwalb)",
    "slic": "Make superpixels (SLIC)",
}
MAKING = ("felzenszwalb", "slic")

#: Superpixels start from a lattice in each window, so two windows would never agree on them.
_MARGINS = {"patches": 1, "felzenszwalb": 48, "slic": 0}
_PROBE = 64

warnings.filterwarnings("ignore", "Got image with third dimension")  # any number of bands is meant


@dataclass(frozen=True)
class Segmenter:
    """How an image becomes segments. A part of the image gets the settings of the whole, so it is a true preview."""

    image: RasterStack
    method: str
    detail: int
    size: int
    limits: Array  # of each band, the values that count as dark and as bright

    def labeller(self) -> Labeller:
        return by_colour(self.image.bands, self.image.grid()) if self.method == "patches" else self._label

    def preview(self, window: Window) -> Array:
        """Rows by columns of labels, 0 where there is no segment."""
        if self.method != "ids":
            return connected(self.labeller()(window), self.method in MAKING)
        (ids,) = read_window(self.image, self.image.grid(), window)
        return np.where(np.isnan(ids), 0, np.unique(ids, return_inverse=True)[1] + 1).reshape(window[2:])

    def ids(
        self, path: PathLike, n_jobs: int | None = -1, progress: Progress = silent, inputs: Sequence[Path] = ()
    ) -> Band:
        """The image itself if it holds ids. Otherwise they are written to a GeoTIFF."""
        if self.method == "ids":
            return self.image.bands[0]
        margin, corners, image = _MARGINS[self.method], self.method in MAKING, self.image
        return write_segments(
            path, image.grid(), self.labeller(), margin, corners, [*image.files, *inputs], n_jobs, progress
        )

    def _label(self, window: Window) -> Array:
        from scipy.ndimage import distance_transform_edt
        from skimage.segmentation import felzenszwalb, slic

        values = np.stack(read_window(self.image, self.image.grid(), window), -1).reshape(*window[2:], -1)
        absent, (low, high) = np.isnan(values).any(axis=2), self.limits
        if absent.all():
            return np.zeros(absent.shape, np.int32)
        if absent.any():  # the nearest values draw no edge of their own
            values = values[tuple(distance_transform_edt(absent, return_distances=False, return_indices=True))]
        # Distances between colours are then as large with any bit depth and any number of bands.
        values = ((values - low) / (high - low) / len(low) ** 0.5).astype(np.float32)
        coarseness = 2 ** ((10 - self.detail) / 2.5)
        if self.method == "slic":
            spread = float(np.ptp(values)) or 1  # slic stretches each window to this
            count = max(1, round(absent.size / self.size))
            labels = slic(values, count, 0.1 * coarseness / spread, convert2lab=False, min_size_factor=0.25)
        else:
            labels = felzenszwalb(values, 60 * coarseness, 0.5, self.size) + 1
        return labels * ~absent


def choose_segmenter(
    image: RasterStack, method: str = "auto", detail: int = 10, size: int = 30, progress: Progress = silent
) -> Segmenter:
    """`detail`, 1 to 20, is how small a difference in colour parts two segments.

    `size`, in cells, is the least of a region and the usual one of a superpixel.
    """
    if method not in METHODS or not 1 <= detail <= 20 or size < 1:
        raise InputError(f"The method is one of {', '.join(METHODS)}, the detail 1 to 20 and the size 1 or more.")
    samples = _probe(image, image.grid(), progress)
    method = _guess(samples) if method == "auto" else method
    if method == "ids" and len(image) != 1:
        raise InputError(f"Segment ids are one band, not {len(image)}. Connect the others to Additional Rasters.")
    if method == "patches" and len(image) not in (1, 3):
        raise InputError(f"Patches of one colour need an image of one or three bands, not {len(image)}.")
    if method in MAKING and (categorical := [band.name for band in image if band.categorical]):
        raise InputError(f"'{categorical[0]}' is categorical, so segments cannot be made from its values.")
    limits = np.array([_limits(np.concatenate([s[band].ravel() for s in samples])) for band in range(len(image))])
    return Segmenter(image, method, detail, size, limits.T)


def _probe(image: RasterStack, grid: Grid, progress: Progress) -> list[Array]:
    """Bands by rows by columns in windows all over the image."""
    shape = min(_PROBE, grid.height), min(_PROBE, grid.width)
    rows, columns = (
        np.unique(np.linspace(0, side - own, 9, dtype=int)[1::2]).tolist()
        for side, own in zip((grid.height, grid.width), shape, strict=True)
    )
    windows = [Window(row, column, *shape) for row in rows for column in columns]
    read = in_parallel(lambda window: read_window(image, grid, window, nearest=True), windows, -1, progress)
    return [np.reshape(layers, (-1, *shape)) for layers in read]


def _limits(values: Array) -> tuple[float, float]:
    known = values[~np.isnan(values)]
    for share in (2, 0) if len(known) else ():
        low, high = np.percentile(known, [share, 100 - share])
        if high > low:
            return low, high
    return 0, 1


def _guess(samples: Sequence[Array]) -> str:
    """In a segmented image most cells equal their neighbour, even in the busiest parts. In a photograph few do."""
    values, shares = np.concatenate(samples, axis=1), []
    for sample in samples:
        known = ~np.isnan(sample[0, :, 1:] + sample[0, :, :-1])
        if known.any():
            shares.append((sample[:, :, 1:] == sample[:, :, :-1]).all(axis=0)[known].mean())
    values = values[~np.isnan(values)]
    if not shares or np.percentile(shares, 25) < 0.5 or (values % 1).any() or len(samples[0]) not in (1, 3):
        return MAKING[0]
    if values.min() >= 0 and values.max() <= 255:
        return "patches"
    return "ids" if len(samples[0]) == 1 else MAKING[0]
