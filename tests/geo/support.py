"""Small rasters and features for tests."""

import warnings

import numpy as np
import pyproj
import rasterio
import shapely
from affine import Affine

from orangecontrib.forests.geo.crs import parse_crs
from orangecontrib.forests.geo.features import Shapes, with_shapes
from orangecontrib.forests.geo.sampling import read_window
from tests.support import table_of

UTM = "EPSG:32633"
WEST, NORTH = 500_000, 5_000_000


def write_raster(path, values, cell=10, west=WEST, north=NORTH, crs=UTM, transform=None, descriptions=None, **options):
    values = np.asarray(values)
    values = values[None] if values.ndim == 2 else values
    transform = transform or Affine(cell, 0, west, 0, -cell, north)
    count, height, width = values.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, values.dtype, **options) as dataset:
        dataset.write(values)
        dataset.descriptions = descriptions or dataset.descriptions
    return path


def read_raster(path):
    """Bands by rows by columns, with NaN for whatever GDAL masks."""
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as dataset:
        return dataset.read(masked=True).astype(float).filled(np.nan)


def whole(stack, cell_size=None):
    grid = stack.grid(cell_size)
    return np.reshape(read_window(stack, grid, grid.whole), (len(stack), grid.height, grid.width))


def moved(shapes, source, target):
    transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    return shapely.transform(shapes, lambda xy: np.column_stack(transformer.transform(*xy.T)))


def features_of(shapes, crs=UTM, target=None, name="features", **columns):
    table = table_of(target, **columns or {"id": range(len(shapes))})
    table.name = name
    return with_shapes(table, Shapes(np.array(list(shapes), object), parse_crs(crs)))


def at(columns, rows, cell=10):
    """Points at positions counted in cells from the corner of `write_raster`'s grid."""
    return shapely.points(WEST + cell * np.asarray(columns, float), NORTH - cell * np.asarray(rows, float))


def cell_box(left, top, right, bottom, cell=10):
    return shapely.box(WEST + cell * left, NORTH - cell * bottom, WEST + cell * right, NORTH - cell * top)


def labels_of(table, name):
    variable = table.domain[name]
    return [variable.str_val(value) for value in table.get_column(variable)]


def bilinear(cells, column, row):
    """The textbook formula, over the neighbours that have data."""
    height, width = cells.shape
    if not (0 <= column < width and 0 <= row < height) or np.isnan(cells[int(row), int(column)]):
        return np.nan
    total = weights = 0
    for i in (int(np.floor(row - 0.5)), int(np.floor(row - 0.5)) + 1):
        for j in (int(np.floor(column - 0.5)), int(np.floor(column - 0.5)) + 1):
            if 0 <= i < height and 0 <= j < width and not np.isnan(cells[i, j]):
                weight = (1 - abs(row - 0.5 - i)) * (1 - abs(column - 0.5 - j))
                total, weights = total + weight * cells[i, j], weights + weight
    return total / weights
