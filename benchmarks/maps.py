"""Maps from file to file, and extraction, beside what a script with rasterio and scikit-learn would do.

python -m benchmarks maps [--only nc nc_large aber tiled striped scene extraction]
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import rasterio
import shapely
from Orange.data import Domain, Table
from rasterio.windows import Window
from sklearn.ensemble import RandomForestClassifier

from orangecontrib.forests.geo.distances import Ruler
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.features import Shapes, distance_layers, shapes_of, with_shapes
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import ForestLearner, load_model

from .data import DATA
from .harness import THREADS, Report, chosen, timed

ABER, NC, LONDON = (DATA / "geo" / name for name in ("aber_segments", "nc_landsat", "london_cycle"))
SENTINEL = ABER / "sen2_20210527_aber.tif"


def enlarged(path: Path, side: int, tiled: bool = True, original: Path = SENTINEL) -> Path:
    """A raster, by default the Sentinel-2 image of ten bands, repeated to fill a larger scene."""
    with rasterio.open(original) as source:
        cells, profile = source.read(), source.profile
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512} if tiled else {"blockysize": 1}
    profile |= {"width": side, "height": side, "compress": "zstd", "zstd_level": 1, "bigtiff": "yes", **layout}
    with rasterio.open(path, "w", num_threads=THREADS, **profile) as scene:
        for top in range(0, side, 512):
            strip = cells.take(range(top, min(top + 512, side)), 1, mode="wrap").take(range(side), 2, mode="wrap")
            scene.write(strip, window=Window(0, top, side, strip.shape[1]))
    return path


def peer_map(forest: Any, paths: list[Path], out: Path) -> None:
    """Windows on a pool of threads, which is quicker than scikit-learn's own threads within a window."""
    with rasterio.open(paths[0]) as first:
        profile, (height, width), block = first.profile, first.shape, first.block_shapes[0]
    tall, wide = (512, 512) if block[1] < width else (256, width)
    windows = [
        Window(left, top, min(wide, width - left), min(tall, height - top))
        for top in range(0, height, tall)
        for left in range(0, width, wide)
    ]

    def predict(window: Window) -> np.ndarray:
        layers = []
        for path in paths:
            with rasterio.open(path) as source:
                layers.append(source.read(window=window, masked=True, out_dtype=np.float32).filled(np.nan))
        x = np.concatenate(layers).reshape(-1, window.height * window.width).T
        valid, classes = ~np.isnan(x).any(axis=1), np.full(len(x), 255, np.uint8)
        if valid.any():
            classes[valid] = forest.predict(np.ascontiguousarray(x[valid])) + 1
        return classes.reshape(window.height, window.width)

    profile |= {"count": 1, "dtype": "uint8", "nodata": 255, "compress": "deflate", "zlevel": 1}
    profile |= {"tiled": True, "blockxsize": 256, "blockysize": 256}
    with rasterio.open(out, "w", **profile) as target, ThreadPoolExecutor(THREADS) as pool:
        for window, classes in zip(windows, pool.map(predict, windows), strict=True):
            target.write(classes, 1, window=window)


def compare_maps(folder: Path) -> None:
    aber = read_features(ABER / "training.gpkg")
    landsat, nc = sorted(NC.glob("lsat7*.tif")), read_features(NC / "landsat96_polygons.shp", target="label")
    cases = {
        "nc": lambda: (landsat, nc),
        "nc_large": lambda: ([enlarged(folder / each.name, 2000, original=each) for each in landsat], nc),
        "aber": lambda: ([SENTINEL], aber),
        "tiled": lambda: ([enlarged(folder / "tiled.tif", 3000)], aber),
        "striped": lambda: ([enlarged(folder / "striped.tif", 3000, tiled=False)], aber),
    }
    with Report("Class maps, 100 trees", "case", "cells", "ours s", "peer s", "faster ×", "cells alike") as report:
        for case in chosen(cases):
            paths, polygons = cases[case]()
            table = extract(polygons, open_rasters(paths), drop="incomplete").table
            model, forest = ForestLearner()(table), RandomForestClassifier(random_state=0).fit(table.X, table.Y)
            outs = folder / "ours.tif", folder / "peer.tif"
            ours = timed(partial(our_map, model, paths, outs[0]))
            peer = timed(partial(peer_map, forest, paths, outs[1]))
            with rasterio.open(outs[0]) as one, rasterio.open(outs[1]) as other:
                alike = float(np.mean((one.read() == other.read())[one.read_masks() > 0]))
            report.add(case, float(ours.result), ours.seconds, peer.seconds, peer.seconds / ours.seconds, alike)


def our_map(model: Any, paths: list[Path], out: Path) -> int:
    return predict_map(model, open_rasters(paths), out, n_jobs=THREADS).n_cells


def map_in_own_process(model: Path, scene: Path) -> tuple[float, float]:
    """Seconds, and the peak size of the whole process in MB."""
    process, sizes, start = psutil.Process(), [0], time.perf_counter()
    predict_map(
        load_model(model),
        open_rasters(scene),
        scene.with_name("map.tif"),
        n_jobs=THREADS,
        progress=lambda _: sizes.append(process.memory_info().rss),
    )
    return time.perf_counter() - start, max(sizes) / 1e6


def measure_scenes(folder: Path) -> None:
    with Report("Memory, 10 bands, 100 trees", "side", "s", "peak MB of the process") as report:
        for side in (2000, 10_980):
            scene = enlarged(folder / "scene.tif", side)
            table = extract(read_features(ABER / "training.gpkg"), open_rasters(scene)).table
            ForestLearner()(table).save(folder / "model.forest")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                report.add(side, *pool.submit(map_in_own_process, folder / "model.forest", scene).result())


def compare_extraction(folder: Path) -> None:
    random, stack = np.random.default_rng(0), open_rasters(enlarged(folder / "scene.tif", 4000))
    west, south, east, north = stack.grid().bounds
    xy = random.uniform((west, south), (east, north), (1_000_000, 2))
    points = with_shapes(Table.from_domain(Domain([]), len(xy)), Shapes(shapely.points(xy), stack.crs))
    with Report("A million points", "work", "ours s", "peer", "peer s, from a twentieth", "faster ×") as report:
        ours = timed(lambda: extract(points, stack, n_jobs=THREADS), warm_up=False).seconds
        with rasterio.open(folder / "scene.tif") as scene:
            peer = 20 * timed(lambda: list(scene.sample(xy[:50_000]))).seconds
        report.add("10 bands, bilinear, table to table", ours, "rasterio sample (nearest)", peer, peer / ours)

        streets = read_features(LONDON / "streets.gpkg")
        (layer,), bounds = distance_layers([streets]), shapes_of(streets).bounds
        x, y = random.uniform(bounds[:2], bounds[2:], (1_000_000, 2)).T
        ours = timed(lambda: Ruler(layer, layer.crs, bounds).from_many_points(x, y, THREADS), warm_up=False).seconds
        index, some = shapely.STRtree(layer.shapes), np.array_split(shapely.points(x[:50_000], y[:50_000]), THREADS)
        with ThreadPoolExecutor(THREADS) as pool:
            peer = 20 * timed(lambda: list(pool.map(partial(index.query_nearest, return_distance=True), some))).seconds
        report.add("metres to 20,972 streets", ours, "shapely STRtree (degrees)", peer, peer / ours)


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare_maps(Path(folder))
        if chosen(["scene"]):
            measure_scenes(Path(folder))
        if chosen(["extraction"]):
            compare_extraction(Path(folder))
