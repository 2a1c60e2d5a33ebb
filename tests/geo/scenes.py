"""Generated time series for tests."""

from datetime import date

import numpy as np
import rasterio

from tests.geo.support import write_raster

DAYS = date(2015, 1, 5).toordinal() + 24 * np.arange(92)
CLEARED = DAYS[46]
FOREST, FIELD = np.array([500, 3200, 1400]), np.array([1300, 2100, 2900])


def series_values(height=4, width=6, seed=0):
    """Days by green, nir, swir1 and Fmask by rows by columns. The first two columns are cleared halfway."""
    random, values = np.random.default_rng(seed), np.zeros((len(DAYS), 4, height, width))
    is_field = np.zeros((len(DAYS), 1, height, width), bool)
    is_field[..., -2:], is_field[DAYS >= CLEARED, ..., :2] = True, True
    values[:, :3] = np.where(is_field, FIELD[:, None, None], FOREST[:, None, None])
    values[:, :3] += 250 * np.cos(2 * np.pi * DAYS / 365.25)[:, None, None, None]
    values[:, :3] += random.normal(0, 30, values[:, :3].shape)
    values[3::9, :3], values[3::9, 3] = 6000, 4
    return values.round().astype(np.int16)


def write_series(folder, values=None, names=("green", "nir", "swir1", "Fmask"), days=DAYS):
    folder.mkdir(exist_ok=True)
    for day, image in zip(days, series_values() if values is None else values, strict=True):
        with rasterio.open(write_raster(folder / f"scene_{date.fromordinal(day)}.tif", image), "r+") as dataset:
            dataset.descriptions = names
    return folder
