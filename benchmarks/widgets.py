"""What users wait for: each widget from signal to output, its longest stall, and cancelling it."""

import tempfile
from pathlib import Path

from Orange.widgets.model import owrandomforest as stock

from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from orangecontrib.forests.widgets.maps.owbackgroundpoints import OWBackgroundPoints
from orangecontrib.forests.widgets.maps.owchangedetection import OWChangeDetection
from orangecontrib.forests.widgets.maps.owextractvariables import OWExtractVariables
from orangecontrib.forests.widgets.maps.owfeatures import OWFeatures
from orangecontrib.forests.widgets.maps.owmapaccuracy import OWMapAccuracy
from orangecontrib.forests.widgets.maps.owmapview import OWMapView
from orangecontrib.forests.widgets.maps.owpredictmap import OWPredictMap
from orangecontrib.forests.widgets.maps.owrasters import OWRasters
from orangecontrib.forests.widgets.maps.owsavefeatures import OWSaveFeatures
from orangecontrib.forests.widgets.maps.owsegments import OWSegments
from orangecontrib.forests.widgets.owboostedtrees import OWBoostedTrees
from orangecontrib.forests.widgets.owconfusionmatrix import OWConfusionMatrix
from orangecontrib.forests.widgets.owexplainrows import OWExplainRows
from orangecontrib.forests.widgets.owimportance import OWImportance
from orangecontrib.forests.widgets.owloadforest import OWLoadForest
from orangecontrib.forests.widgets.owpicktree import OWPickTree
from orangecontrib.forests.widgets.owpredict import OWPredict
from orangecontrib.forests.widgets.owproximity import OWProximity
from orangecontrib.forests.widgets.owrandomforest import OWRandomForest
from orangecontrib.forests.widgets.owresponsecurves import OWResponseCurves
from orangecontrib.forests.widgets.owsaveforest import OWSaveForest
from orangecontrib.forests.widgets.owsupermodel import OWSuperModel
from orangecontrib.forests.widgets.owtune import OWTune
from orangecontrib.forests.widgets.owvalidate import OWValidate

from .canvas import Canvas, Fresh
from .data import halves, load, score
from .harness import THREADS, chosen
from .scenes import ABER, SENTINEL, enlarged, landsat_series


def run() -> None:
    for name in chosen(["glass", "adult", "imagery"]):
        with tempfile.TemporaryDirectory() as folder:
            on_imagery(Path(folder)) if name == "imagery" else on_table(name, Path(folder, "model.forest"))


def on_table(name: str, saved: Path) -> None:
    (train, test), forest, boosted = halves(load(name)), ForestLearner(n_jobs=THREADS), BoostedLearner(n_jobs=THREADS)
    model = Fresh(forest, train)

    def tested(outputs: dict) -> float:
        return score(test.Y, outputs["model"](test), classifies=True)

    with Canvas(f"Widgets on {name}: {len(train):,} rows") as canvas:
        canvas.time(OWRandomForest, score=tested, data=train)
        canvas.time(stock.OWRandomForest, {"n_estimators": 100}, score=tested, label="Orange's own", data=train)
        canvas.time(OWBoostedTrees, score=tested, data=train)
        canvas.time(OWValidate, score=tested, data=train, learner=forest)
        canvas.time(OWTune, {"auto_start": True, "n_trials": 3}, score=tested, data=train, learner=forest)
        canvas.time(OWSuperModel, score=tested, data=train, learners=[forest, boosted])
        for kind in (OWConfusionMatrix, OWImportance, OWResponseCurves, OWExplainRows, OWPickTree):
            canvas.time(kind, model=model)
        canvas.time(OWProximity, data=train[:5000])
        canvas.time(OWPredict, model=model, data=test)
        canvas.time(OWSaveForest, act=lambda widget: widget.save_as(saved), model=model)
        canvas.time(OWLoadForest, act=lambda widget: widget.open(saved), score=tested)


def on_imagery(folder: Path) -> None:
    from orangecontrib.forests.geo.raster_files import open_rasters

    scene, series = enlarged(folder / SENTINEL.name, 2000), open_rasters(landsat_series(folder / "series", 1)[0])
    with Canvas("Map widgets on 2,000 × 2,000 cells of 10 bands") as canvas:
        rasters = canvas.time(OWRasters, act=lambda widget: widget.open([scene]))["rasters"]
        polygons = canvas.time(OWFeatures, act=lambda widget: widget.open(ABER / "training.gpkg"))["features"]
        table = canvas.time(OWExtractVariables, features=polygons, rasters=rasters)["data"]
        canvas.time(OWSaveFeatures, act=lambda widget: widget.save_as(folder / "cells.gpkg"), features=table)
        classes = canvas.time(OWPredictMap, model=Fresh(ForestLearner(), table), rasters=rasters)["rasters"]
        canvas.time(OWMapView, rasters=rasters, features=polygons)
        canvas.time(OWMapAccuracy, rasters=classes)
        canvas.time(OWBackgroundPoints, presences=table[::20], rasters=rasters)
        canvas.time(OWSegments, image=rasters, samples=polygons)
        canvas.time(OWChangeDetection, label="Change Detection, 300 cells on 423 dates", images=series)
