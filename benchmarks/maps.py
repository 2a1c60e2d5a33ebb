"""Maps from file to file, and extraction, beside what a script with rasterio and scikit-learn would do."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
import shapely
from affine import Affine
from Orange.data import ContinuousVariable, Domain, Table
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from orangecontrib.forests.geo.crs import parse_crs, reproject_shapes
from orangecontrib.forests.geo.distances import Ruler
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.features import Shapes, distance_layers, shapes_of, with_shapes
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import ForestLearner

from .command_line import orange_forests
from .harness import THREADS, Report, chosen, once, timed
from .map_peer import peer_map
from .scenes import ABER, LONDON, NC, SENTINEL, enlarged, in_degrees, read

BRITISH_GRID = parse_crs(27700)


class Case(NamedTuple):
    paths: list[Path]
    features: Table
    probabilities: bool = False
    lines: Table | None = None
    cell_size: float | None = None


def cases(folder: Path) -> dict[str, Callable[[], Case]]:
    aber = read_features(ABER / "training.gpkg")
    landsat, nc = sorted(NC.glob("lsat7*.tif")), read_features(NC / "landsat96_polygons.shp", target="label")

    def sentinel(side: int, tiled: bool = True) -> list[Path]:
        return [enlarged(folder / "scene.tif", side, tiled)]

    def in_two_systems() -> list[Path]:
        first, second = (enlarged(folder / f"{n}.tif", 2000, bands=slice(n, n + 5)) for n in (0, 5))
        return [first, in_degrees(folder / "degrees.tif", second)]

    return {
        "Landsat: 6 files, 7 classes": lambda: Case(landsat, nc),
        "Landsat, enlarged": lambda: Case([enlarged(folder / p.name, 2000, original=p) for p in landsat], nc),
        "Sentinel-2: 10 bands, 4 classes": lambda: Case([SENTINEL], aber),
        "Sentinel-2, enlarged, in tiles": lambda: Case(sentinel(3000), aber),
        "Sentinel-2, enlarged, in strips": lambda: Case(sentinel(3000, tiled=False), aber),
        "Sentinel-2, enlarged, in many files": lambda: Case(
            [enlarged(folder / f"b{n}.tif", 3000, bands=slice(n, n + 1)) for n in range(10)], aber
        ),
        "Sentinel-2, enlarged, half of it to reproject": lambda: Case(in_two_systems(), aber, cell_size=10),
        "Sentinel-2, with probabilities": lambda: Case(sentinel(2000), aber, probabilities=True),
        "Sentinel-2, numbers": lambda: numbers(folder),
        "London, with distances to 20,972 lines": lambda: streets(folder),
    }


def points_at(xy: np.ndarray, crs: str, target: np.ndarray | None = None) -> Table:
    domain = Domain([], None if target is None else ContinuousVariable("y"))
    return with_shapes(Table.from_numpy(domain, np.empty((len(xy), 0)), target), Shapes(shapely.points(xy), crs))


def numbers(folder: Path) -> Case:
    """The last band is learnt from the others, at 2,000 cells."""
    with rasterio.open(SENTINEL) as scene:
        rows, columns = np.random.default_rng(0).integers(scene.shape, size=(2000, 2)).T
        xy, crs, target = np.transpose(scene.xy(rows, columns)), scene.crs.to_wkt(), scene.read(10)[rows, columns]
    return Case([enlarged(folder / "scene.tif", 2000, bands=slice(9))], points_at(xy, crs, target * 1.0))


def streets(folder: Path) -> Case:
    """Bicycles at 742 stations, from the distance to a street and three bands that are only laid over London."""
    stations = read_features(LONDON / "cycle_hire.geojson", target="nbikes")
    stations, lines = (
        with_shapes(
            each, Shapes(reproject_shapes(shapes_of(each).shapes, shapes_of(each).crs, BRITISH_GRID), BRITISH_GRID)
        )
        for each in (stations, read_features(LONDON / "streets.gpkg"))
    )
    west, _, east, north = shapes_of(stations).bounds
    with rasterio.open(enlarged(folder / "london.tif", 800, bands=slice(3)), "r+") as scene:
        scene.crs, scene.transform = BRITISH_GRID, Affine((east - west) / 800, 0, west, 0, (west - east) / 800, north)
    return Case([folder / "london.tif"], stations, lines=lines)


def compare(case: Case, folder: Path) -> tuple:
    distances = [] if case.lines is None else [case.lines]
    table = extract(case.features, open_rasters(case.paths), distances, fields=False, drop="incomplete").table
    model, classifies = ForestLearner()(table), table.domain.has_discrete_class
    forest = RandomForestClassifier() if classifies else RandomForestRegressor(max_features=1 / 3, min_samples_leaf=5)
    forest.set_params(random_state=0).fit(table.X, table.Y)
    mine, other = folder / "ours.tif", folder / "peer.tif"
    options = {"probabilities": case.probabilities, "cell_size": case.cell_size, "n_jobs": THREADS}
    ours = timed(lambda: predict_map(model, open_rasters(case.paths), mine, distances, **options))

    def predict(x: np.ndarray) -> np.ndarray:
        return forest.predict_proba(x).T if case.probabilities else forest.predict(x) + classifies

    mine = mine.with_stem("ours_probability") if case.probabilities else mine
    with rasterio.open(mine) as written:
        like, valid = (
            written.profile | {"predictor": 3 if written.dtypes[0] == "float32" else 1},
            written.read_masks() > 0,
        )
    lines = None if case.lines is None else shapes_of(case.lines).shapes
    theirs = timed(lambda: peer_map(predict, case.paths, other, like, lines))
    one, two = read(mine)[valid], read(other)[valid]
    if one.dtype.kind == "f":
        agreement = f"r = {np.corrcoef(one[~np.isnan(two)], two[~np.isnan(two)])[0, 1]:.3f}"
    else:
        agreement = f"{np.mean(one == two):.1%}"
    times = ours.seconds, theirs.seconds, theirs.seconds / ours.seconds
    return ours.result.n_cells, *times, agreement, ours.megabytes, theirs.megabytes


def measure_scenes(folder: Path) -> None:
    table = extract(read_features(ABER / "training.gpkg"), open_rasters(SENTINEL)).table
    ForestLearner()(table).save(folder / "model.forest")
    with Report("A whole Sentinel-2 tile, by `orange-forests predict`", "cells", "seconds", "peak, MB") as report:
        for side in (3472, 10_980):
            scene = enlarged(folder / SENTINEL.name, side)
            timing = orange_forests(folder, "predict", "model.forest", "--rasters", scene, "-o", "map.tif")
            report.add(f"{side:,} × {side:,} × 10 bands", timing.seconds, timing.megabytes)


def compare_extraction(folder: Path) -> None:
    random, stack = np.random.default_rng(0), open_rasters(enlarged(folder / "scene.tif", 4000))
    xy = random.uniform(stack.grid().bounds[:2], stack.grid().bounds[2:], (1_000_000, 2))
    points = points_at(xy, stack.crs)
    with Report("A million points", "work", "ours, s", "peer", "peer, s", "speed ×", "our peak, MB") as report:
        ours = timed(lambda: extract(points, stack, n_jobs=THREADS))
        with rasterio.open(folder / "scene.tif") as scene:
            peer = 20 * once(lambda: list(scene.sample(xy[:50_000]))).seconds
        times = ours.seconds, "rasterio's `sample`, nearest cell", peer, peer / ours.seconds
        report.add("10 bands of 4,000 × 4,000, bilinear, table to table", *times, ours.megabytes)

        lines = read_features(LONDON / "streets.gpkg")
        (layer,), bounds = distance_layers([lines]), shapes_of(lines).bounds
        x, y = random.uniform(bounds[:2], bounds[2:], (1_000_000, 2)).T
        ours = timed(lambda: Ruler(layer, layer.crs, bounds).from_many_points(x, y, THREADS))
        index, some = shapely.STRtree(layer.shapes), np.array_split(shapely.points(x[:50_000], y[:50_000]), THREADS)
        with ThreadPoolExecutor(THREADS) as pool:
            peer = 20 * timed(lambda: list(pool.map(partial(index.query_nearest, return_distance=True), some))).seconds
        times = ours.seconds, "shapely's `STRtree`, in degrees", peer, peer / ours.seconds
        report.add("Metres to the nearest of 20,972 lines", *times, ours.megabytes)


def run() -> None:
    columns = "scene", "cells", "ours, s", "peer, s", "speed ×", "maps agree", "our peak, MB", "peer's"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Report("Maps, file to file", *columns) as report:
            for label in chosen(makers := cases(folder)):
                report.add(label, *compare(makers[label](), folder))
        if chosen(["whole"]):
            measure_scenes(folder)
        if chosen(["million"]):
            compare_extraction(folder)
