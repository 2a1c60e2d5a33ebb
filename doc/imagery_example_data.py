"""Generate the scene and the time series of the land-cover examples. Nothing in them was observed.

python doc/imagery_example_data.py
"""

import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from affine import Affine
from scipy import ndimage

from orangecontrib.forests.geo.accuracy_sample import REFERENCE, draw_sample, take_census
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.feature_saving import save_features
from orangecontrib.forests.geo.features import shapes_of
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import ForestLearner

FOLDER = Path(__file__).parents[1] / "orangecontrib/forests/tutorials/data/generated_valley"
CRS, WEST, NORTH = "EPSG:32629", 300_000, 5_200_000  # in the open Atlantic, so that nobody takes it for a place
#: Class value, colour, blue, green, red and near infrared reflectance × 10,000, and roughness.
CLASSES = {
    "Forest": (10, (35, 105, 55), (300, 500, 380, 2900), 0.24),
    "Grass": (20, (150, 200, 90), (400, 700, 520, 3300), 0.10),
    "Crops": (30, (235, 200, 90), (600, 900, 950, 2900), 0.11),
    "Village": (40, (200, 70, 60), (950, 1050, 1200, 2200), 0.34),
    "Water": (50, (70, 130, 200), (520, 520, 350, 400), 0.08),
}
NAMES = np.array(list(CLASSES))


def write_image(name, values, names, cell):
    count, height, width = values.shape
    transform = Affine(cell, 0, WEST, 0, -cell, NORTH)
    options = {"compress": "deflate", "zlevel": 9, "interleave": "band"}
    with rasterio.open(FOLDER / name, "w", "GTiff", width, height, count, CRS, transform, "int16", **options) as file:
        file.write(values.astype(np.int16))
        file.descriptions = names


def write_polygons(name, boxes, cell, classes, **others):
    left, top, right, bottom = np.transpose(boxes) * cell
    shapes = shapely.to_wkb(shapely.box(WEST + left, NORTH - bottom, WEST + right, NORTH - top))
    values, colours = (np.array([CLASSES[each][part] for each in classes]) for part in (0, 1))
    fields = {"classname": np.array(classes, object), "classvalue": values}
    fields |= dict(zip(("red", "green", "blue"), colours.T, strict=True)) | others
    (FOLDER / name).unlink(missing_ok=True)
    pyogrio.raw.write(FOLDER / name, shapes, list(fields.values()), list(fields), geometry_type="Polygon", crs=CRS)


def scene(random, side=200):
    def smooth(width):
        noise = ndimage.gaussian_filter(random.normal(size=(side, side)), width)
        return noise / noise.std()

    rows, columns = np.mgrid[:side, :side]
    from_river = np.abs(rows - 105 - 22 * np.sin(columns / 30))
    elevation = 120 + 1.4 * from_river + 22 * smooth(14)
    strip = (columns * 0.94 + rows * 0.34) // 19
    parcel = (strip * 30 + (rows * 0.94 - columns * 0.34 + 100 + strip * 7) // 24).astype(int)
    cover = random.choice([1, 2], parcel.max() + 1)[parcel]
    cover[elevation + 6 * smooth(3) > 205] = 0
    for row, column, radius in ((80, 60, 15), (125, 150, 18), (70, 175, 9)):
        cover[np.hypot(rows - row, columns - column) + 2 * smooth(3) < radius] = 3
    cover[(from_river < 3.5) | (np.hypot((rows - 112) * 1.4, columns - 88) + 2 * smooth(4) < 17)] = 4
    _, _, spectra, roughness = (np.array(each) for each in zip(*CLASSES.values(), strict=True))
    vigour = np.where(np.isin(cover, [1, 2])[..., None], random.normal(1, 0.07, (parcel.max() + 1, 4))[parcel], 1)
    grain = 0.8 * random.normal(size=(side, side, 1)) + 0.6 * random.normal(size=(side, side, 4))
    image = ndimage.gaussian_filter(spectra[cover] * vigour, (0.5, 0.5, 0)) * np.exp(roughness[cover, None] * grain)
    write_image("scene.tif", np.round(np.moveaxis(image, -1, 0), -1), ("blue", "green", "red", "nir"), 10)
    write_image("elevation.tif", elevation[None].round(), ("elevation",), 10)

    boxes, classes, taken = [], [], np.zeros(cover.shape, bool)
    for code, name in enumerate(NAMES):
        for _ in range(12):
            free = np.argwhere(ndimage.binary_erosion((cover == code) & ~taken, np.ones((7, 7))))
            if len(free):
                row, column = random.choice(free)
                taken[max(row - 4, 0) : row + 5, max(column - 4, 0) : column + 5] = True
                boxes.append((column - 2, row - 2, column + 3, row + 3))
                classes.append(name)
    write_polygons("training.gpkg", boxes, 10, classes)
    return cover


def reference_sample(cover):
    """Drawn on the example's map by pixel, and labelled from the generated truth."""
    rasters = open_rasters([FOLDER / "scene.tif", FOLDER / "elevation.tif"])
    model = ForestLearner()(extract(read_features(FOLDER / "training.gpkg"), rasters).table)
    with tempfile.TemporaryDirectory() as folder:
        (band,) = predict_map(model, rasters, Path(folder, "map.tif")).rasters
        points = draw_sample(take_census(band))
    x, y = shapes_of(points).places()
    with points.unlocked():
        points.set_column(
            points.domain[REFERENCE], NAMES[cover[((NORTH - y) // 10).astype(int), ((x - WEST) // 10).astype(int)]]
        )
    (FOLDER / "labelled_sample.gpkg").unlink(missing_ok=True)
    save_features(points, FOLDER / "labelled_sample.gpkg")


def series(random, side=20):
    """Forest is cleared for crops in two steps, and a reservoir floods some grass."""
    days = date(2016, 1, 9).toordinal() + 24 * np.arange(107)
    cover = np.zeros((len(days), side, side), int)
    cover[:, 12:], cover[:, 12:, :7] = 1, 2
    cover[days > date(2018, 5, 1).toordinal(), 6:12, :9] = 2
    cover[days > date(2020, 8, 1).toordinal(), 2:12, 9:15] = 2
    cover[days > date(2019, 10, 1).toordinal(), 14:, 13:] = 4
    spectra = np.array([each[2] for each in CLASSES.values()])[:, 2:]
    swings = np.array([(-40, 450), (-120, 700), (-450, 1300), (0, 0), (30, 60)])
    summer = np.cos(2 * np.pi * (days - date(2016, 7, 15).toordinal()) / 365.25)[:, None, None, None]
    values = (spectra[cover] + swings[cover] * summer) * random.normal(1, 0.04, (*cover.shape, 2))
    is_cloud = ndimage.gaussian_filter(random.normal(size=cover.shape), (0, 5, 5)) > 0.055
    values[is_cloud] += random.uniform(300, 3000, (is_cloud.sum(), 1))
    layers = np.concatenate([np.round(np.moveaxis(values, -1, 1), -1), 4 * is_cloud[:, None]], axis=1)
    names = [f"{date.fromordinal(day)}_{band}" for day in days for band in ("red", "nir", "fmask")]
    write_image("series.tif", layers.reshape(-1, side, side), names, 30)

    corners = [(1, 1), (1, 7), (5, 8), (10, 3), (11, 8), (16, 5), (1, 14), (8, 15), (14, 15), (17, 17)]
    visits = [(corner, day) for corner in corners for day in (date(2017, 6, 15), date(2021, 9, 20))]
    classes = [NAMES[cover[np.searchsorted(days, day.toordinal()), top, left]] for (left, top), day in visits]
    boxes = [(left, top, left + 2, top + 2) for (left, top), _ in visits]
    write_polygons("dated_training.gpkg", boxes, 30, classes, date=np.array([day for _, day in visits], "M8[D]"))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    reference_sample(scene(np.random.default_rng(0)))
    series(np.random.default_rng(1))
    (FOLDER / "CREDIT.txt").write_text(
        "Generated by doc/imagery_example_data.py. The place, its images and its labels are made up.\n", "utf-8"
    )
