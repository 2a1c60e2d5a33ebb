"""How time and memory grow with the job, and how much of the work threads cannot share."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import timeit

from orangecontrib.forests.analysis.contributions import contributions
from orangecontrib.forests.analysis.importance import importance
from orangecontrib.forests.engine import BoostedClassifier, ForestClassifier, ForestRegressor
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import ForestLearner

from .data import Arrays, load
from .harness import OPTIONS, THREADS, Report, chosen, timed
from .scenes import ABER, SENTINEL, enlarged
from .shapes import generated

#: Does the work on a number of threads.
Work = Callable[[int], object]


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen(["tenfold", "threads"]):
            (tenfold if name == "tenfold" else threads)(Path(folder))


def fitting(n_rows: int = 20_000, n_columns: int = 20, n_trees: int = 40) -> Work:
    x, y = generated(n_rows, n_columns, 2)
    return lambda n_jobs: ForestClassifier(n_trees, n_jobs=n_jobs).fit(x, y)


def predicting(n_rows: int = 100_000, n_columns: int = 20, n_trees: int = 40) -> Work:
    model, (x, _) = fitting(20_000, n_columns, n_trees)(THREADS), generated(n_rows, n_columns)
    return lambda n_jobs: model.set_params(n_jobs=n_jobs).predict_proba(x)


def mapping(folder: Path, side: int = 2000) -> Work:
    scene = enlarged(folder / SENTINEL.name, side)
    model = ForestLearner()(extract(read_features(ABER / "training.gpkg"), open_rasters(SENTINEL)).table)
    return lambda n_jobs: predict_map(model, open_rasters(scene), folder / "map.tif", n_jobs=n_jobs)


def tenfold(folder: Path) -> None:
    changes = {
        "fit: rows": (fitting, {"n_rows": 200_000}),
        "fit: variables": (fitting, {"n_columns": 200}),
        "fit: trees": (fitting, {"n_trees": 400}),
        "prediction: rows": (predicting, {"n_rows": 1_000_000}),
        "prediction: variables": (predicting, {"n_columns": 200}),
        "prediction: trees": (predicting, {"n_trees": 400}),
        "map: cells": (lambda **size: mapping(folder, **size), {"side": 6325}),
    }
    columns = "ten times the", "before, s", "after, s", "times as long", "peak before, MB", "after"
    with Report("Ten times the job", *columns) as report:
        for name, (make, larger) in changes.items():
            before, after = (timed(partial(make(**size), THREADS)) for size in ({}, larger))
            times = before.seconds, after.seconds, after.seconds / before.seconds
            report.add(name, *times, before.megabytes, after.megabytes)


def sharing(work: Work) -> tuple[float, float]:
    """The cores in use on average, and the calling thread's share of them. What can be shared runs on a pool."""
    clocks = time.thread_time, time.process_time, time.perf_counter
    starts = [clock() for clock in clocks]
    work(THREADS)
    own, every, elapsed = (clock() - start for clock, start in zip(clocks, starts, strict=True))
    return every / elapsed, own / every


def taking_turns(work: Work) -> list[float]:
    """Median seconds on one thread and on two. The runs alternate, since a shared machine's speed drifts."""
    work(THREADS)
    rounds = [[timeit(partial(work, n), number=1) for n in (1, THREADS)] for _ in range(OPTIONS.repeats + 2)]
    return [statistics.median(side) for side in zip(*rounds, strict=True)]


def threads(folder: Path) -> None:
    cover, diamonds, adult = Arrays.of("covertype_93k"), Arrays.of("diamonds"), load("adult")
    many, (train, test) = cover.many_rows(), diamonds.tables()
    forest, boosted = (kind().fit(cover.x, cover.y) for kind in (ForestClassifier, BoostedClassifier))
    model = ForestLearner()(train)

    def with_threads(n_jobs: int):
        model.n_jobs = n_jobs
        return model

    works: dict[str, Work] = {
        "Forest fit, covertype": lambda n: ForestClassifier(n_jobs=n).fit(cover.x, cover.y),
        "Forest fit, 200,000 generated rows": fitting(200_000),
        "ForestLearner, adult": lambda n: ForestLearner(n_jobs=n)(adult),
        "Forest prediction, covertype": lambda n: forest.set_params(n_jobs=n).predict_proba(many),
        "Boosted prediction, covertype": lambda n: boosted.set_params(n_jobs=n).predict_proba(many),
        "Intervals, diamonds": lambda n: (
            ForestRegressor(n_jobs=n).fit(diamonds.x, diamonds.y).predict_quantiles(diamonds.x_test, [0.05, 0.95])
        ),
        "Permutation importance, diamonds": lambda n: importance(with_threads(n), test, n_repeats=5),
        "SHAP values of 256 rows, diamonds": lambda n: contributions(with_threads(n), test[:256]),
        "Map of 3,000 × 3,000 cells": mapping(folder, 3000),
    }
    columns = "work", "one thread, s", "two, s", "speed ×", "cores busy", "serial share", "bound on 16 cores' speed"
    with Report("Threads", *columns) as report:
        for name, work in works.items():
            (one, two), (busy, share) = taking_turns(work), sharing(work)
            report.add(name, one, two, one / two, busy, f"{share:.1%}", 1 / (share + (1 - share) / 16))
