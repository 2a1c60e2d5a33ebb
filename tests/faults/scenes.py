"""Work for every widget that runs on one machine. All names in it look like markup or formulas."""

import tempfile
from collections.abc import Callable
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.feature_saving import save_features
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from tests.geo.scenes import DAYS, series_values, write_series
from tests.geo.support import at, features_of, write_raster

MARKUP = "<s>"
BANDS, CLASSES = [f"{MARKUP}rain", "=1+1", f"{MARKUP}heat"], [f"{MARKUP}oak", "=2+2", f"{MARKUP}ash & elm"]


class Scene:
    """A small landscape. Those with other seeds have other sizes and results."""

    def __init__(self, folder, seed):
        self.folder, self.seed, self.random = folder, seed, np.random.default_rng(seed)
        side = 24 + 4 * seed
        values = np.kron(self.random.random((3, side // 4, side // 4)), np.ones((4, 4)))
        self.raster_file = write_raster(folder / "image.tif", values, descriptions=BANDS)
        self.stack = open_rasters(self.raster_file)
        columns, rows = self.random.integers(side, size=(2, 3 * side))
        self.points = features_of(
            at(columns + 0.5, rows + 0.5),
            target=f"{MARKUP}tree",
            name=f"{MARKUP}plots",
            **{f"{MARKUP}tree": [CLASSES[int(3 * rain)] for rain in values[0, rows, columns]]},
            **{f"{MARKUP}soil": self.random.choice(CLASSES, 3 * side).tolist()},
        )
        self.table = extract(self.points, self.stack, fields=True).table
        self.learner = ForestLearner(n_estimators=8)
        self.learner.name = f"{MARKUP}forest"
        self.model = self.learner(self.table)

    @cached_property
    def map_model(self):
        return self.learner(extract(self.points, self.stack, fields=False).table)

    @cached_property
    def classes(self):
        return predict_map(self.map_model, self.stack, self.folder / "classes.tif").rasters

    @cached_property
    def series(self):
        values = series_values(2, 3 + self.seed)[::2]
        return open_rasters(write_series(self.folder / "series", values, [*BANDS, "Fmask"], DAYS[::2]))

    @cached_property
    def model_file(self):
        self.model.save(self.folder / "model.forest", notes=f"{MARKUP}notes")
        return self.folder / "model.forest"

    @cached_property
    def features_file(self):
        save_features(self.points, self.folder / "plots.gpkg")
        return self.folder / "plots.gpkg"


class Work(NamedTuple):
    inputs: Callable[[Scene], dict] = lambda _: {}  # a list stands for several links
    settings: dict = {}
    opens: Callable | None = None  # for a widget that reads files: makes it read a scene's
    saves: str = ""  # for a widget that writes a file: a name for it


def with_model(scene):
    return {"model": scene.model, "data": scene.table}


def with_learner(scene):
    return {"learner": scene.learner, "data": scene.table}


FEW_TREES = {"parameters": {"n_estimators": 8}}
WORK = {
    "OWRandomForest": Work(lambda scene: {"data": scene.table}, FEW_TREES),
    "OWBoostedTrees": Work(lambda scene: {"data": scene.table}, FEW_TREES),
    "OWSuperModel": Work(
        lambda scene: {"data": scene.table, "learners": [scene.learner, BoostedLearner(3, n_jobs=1)]}, {"n_folds": 2}
    ),
    "OWConfusionMatrix": Work(with_model),
    "OWImportance": Work(with_model),
    "OWResponseCurves": Work(with_model, {"n_points": 5}),
    "OWExplainRows": Work(with_model),
    "OWProximity": Work(with_model),
    "OWPickTree": Work(with_model),
    "OWPredict": Work(with_model),
    "OWValidate": Work(with_learner),
    "OWTune": Work(with_learner, {"auto_start": True, "n_trials": 2, "n_folds": 2}),
    "OWSaveForest": Work(lambda scene: {"model": scene.model}, saves="saved.forest"),
    "OWLoadForest": Work(opens=lambda widget, scene: widget.open(scene.model_file)),
    "maps.OWFeatures": Work(opens=lambda widget, scene: widget.open(scene.features_file)),
    "maps.OWRasters": Work(opens=lambda widget, scene: widget.open([scene.raster_file])),
    "maps.OWExtractVariables": Work(
        lambda scene: {"features": scene.points, "rasters": [scene.stack], "distances": [scene.points]}
    ),
    "maps.OWBackgroundPoints": Work(lambda scene: {"presences": scene.points, "rasters": scene.stack}, {"count": 30}),
    "maps.OWPredictMap": Work(
        lambda scene: {"model": scene.map_model, "rasters": [scene.stack]}, {"probabilities": True}, saves="saved.tif"
    ),
    "maps.OWMapView": Work(lambda scene: {"features": [scene.points], "rasters": [scene.classes]}),
    "maps.OWSaveFeatures": Work(lambda scene: {"features": scene.points}, saves="saved.shp"),
    "maps.OWSegments": Work(lambda scene: {"image": scene.stack, "samples": scene.points}, saves="saved.tif"),
    "maps.OWChangeDetection": Work(lambda scene: {"images": [scene.series]}, saves="saved.changes"),
    "maps.OWMapAccuracy": Work(lambda scene: {"rasters": scene.classes}, {"n_points": 60, "least": 5}),
}


def widget_class(name):
    return getattr(import_module(f"orangecontrib.forests.widgets.{name.lower()}"), name.rpartition(".")[2])


FOLDERS = [tempfile.TemporaryDirectory(prefix="scene é ") for _ in range(2)]


@cache
def scenes():
    return [Scene(Path(folder.name), seed) for seed, folder in enumerate(FOLDERS)]
