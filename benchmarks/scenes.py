"""Larger rasters, made from the public ones."""

from datetime import date
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.shutil import copy
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling
from rasterio.windows import Window

from .data import DATA
from .harness import THREADS

ABER, NC, LONDON, MEUSE = (DATA / "geo" / name for name in ("aber_segments", "nc_landsat", "london_cycle", "meuse"))
SENTINEL = ABER / "sen2_20210527_aber.tif"

_STORAGE = {"compress": "zstd", "zstd_level": 1, "bigtiff": "yes", "num_threads": THREADS}
_TILES = {"tiled": True, "blockxsize": 512, "blockysize": 512}


def read(path: Path) -> np.ndarray:
    with rasterio.open(path) as file:
        return file.read()


def create(path: Path, count: int, height: int, width: int, kind: object, **options: object):
    transform = Affine(10, 0, 500_000, 0, -10, 5_000_000)
    return rasterio.open(path, "w", "GTiff", width, height, count, "EPSG:32633", transform, kind, **options)


def enlarged(path: Path, side: int, tiled: bool = True, original: Path = SENTINEL, bands: slice = slice(None)) -> Path:
    """A raster, by default the Sentinel-2 image of ten bands, repeated to fill a larger scene."""
    with rasterio.open(original) as source:
        cells, profile = source.read()[bands], source.profile
    profile |= {"count": len(cells), "width": side, "height": side, **_STORAGE}
    with rasterio.open(path, "w", **profile | (_TILES if tiled else {"tiled": False, "blockysize": 1})) as scene:
        for top in range(0, side, 512):
            strip = cells.take(range(top, min(top + 512, side)), 1, mode="wrap").take(range(side), 2, mode="wrap")
            scene.write(strip, window=Window(0, top, side, strip.shape[1]))
    return path


def in_degrees(path: Path, original: Path) -> Path:
    with rasterio.open(original) as source, WarpedVRT(source, crs="EPSG:4326", resampling=Resampling.bilinear) as moved:
        copy(moved, path, driver="GTiff", **_STORAGE, **_TILES)
    return path


def landsat_series(folder: Path, n_copies: int) -> tuple[Path, np.ndarray]:
    """A row of 300 cells, repeated, in a file for each of 423 dates. Returns the folder and the days."""
    row = np.load(DATA / "geo/landsat_stack/p013r030_row50.npz")
    order = np.argsort(row["dates"])
    days, values = row["dates"][order], np.repeat(row["Y"][:, order, None], n_copies, axis=2)
    folder.mkdir()
    for number, day in enumerate(days):
        with create(folder / f"{date.fromordinal(day)}_n{number}.tif", 8, *values.shape[2:], "int16") as file:
            file.write(values[:, number])
    return folder, days
