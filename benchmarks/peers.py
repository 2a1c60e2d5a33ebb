"""Other forests, each as a function from `Arrays` to a `Result`. Those that are not installed are left out."""

import shutil
import subprocess
import tempfile
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .data import Arrays
from .harness import THREADS, Timing, timed

_RANGER = """
suppressMessages(library(ranger)); a <- commandArgs(TRUE); n <- as.integer(a[-1])
read <- function(name) { x <- matrix(readBin(file.path(a[1], name), "double", 2e8), ncol = n[1], byrow = TRUE)
  colnames(x) <- paste0("v", seq_len(n[1])); x }
y <- readBin(file.path(a[1], "y"), "double", 2e8); x <- read("x"); many <- read("many")
fit <- system.time(m <- ranger(x = x, y = if (n[2]) factor(y) else y, num.trees = n[3], mtry = n[4],
  min.node.size = 2 * n[5] - 1, num.threads = n[6], oob.error = FALSE, verbose = FALSE))[3]
walk <- system.time(predict(m, many, num.threads = n[6], verbose = FALSE))[3]
writeBin(as.numeric(as.character(predict(m, read("test"))$predictions)), file.path(a[1], "out")); cat(fit, walk)
"""


class Result(NamedTuple):
    fit: Timing
    walk: Timing  # of many rows
    score: float


def _estimator(module: str, classifier: str, regressor: str):
    def measure(data: Arrays) -> Result:
        kind = getattr(import_module(module), classifier if data.classifies else regressor)
        model, many = kind(**data.forest_parameters, n_jobs=THREADS, random_state=0), data.many_rows()
        fit = timed(lambda: model.fit(data.x, data.y))
        walk = timed(lambda: (model.predict_proba if data.classifies else model.predict)(many))
        return Result(fit, walk, data.score(model.predict(data.x_test)))

    return measure


def _ydf(data: Arrays) -> Result:
    import ydf

    def named(x: np.ndarray) -> dict[str, np.ndarray]:
        return {f"v{place}": np.ascontiguousarray(column, np.float32) for place, column in enumerate(x.T)}

    ydf.verbose(0)
    trees, tried, leaf = data.forest_parameters.values()
    task = ydf.Task.CLASSIFICATION if data.classifies else ydf.Task.REGRESSION
    learner = ydf.RandomForestLearner(
        "y",
        task,
        num_trees=trees,
        num_candidate_attributes=tried,
        min_examples=leaf,
        max_depth=-1,
        compute_oob_performances=False,
        num_threads=THREADS,
    )
    rows, many = named(data.x) | {"y": data.y}, named(data.many_rows())
    fit = timed(lambda: learner.train(rows))
    walk = timed(lambda: fit.result.predict(many, num_threads=THREADS))
    predicted = (fit.result.predict_class if data.classifies else fit.result.predict)(named(data.x_test))
    return Result(fit, walk, data.score(predicted.astype(float)))


def _ranger(data: Arrays) -> Result:
    """Timed inside R, once. Its node size is the largest that is not split."""
    with tempfile.TemporaryDirectory() as folder:
        for name, array in {"x": data.x, "y": data.y, "many": data.many_rows(), "test": data.x_test}.items():
            array.astype(np.float64).tofile(Path(folder, name))
        (script := Path(folder, "ranger.R")).write_text(_RANGER)
        numbers = [data.x.shape[1], int(data.classifies), *data.forest_parameters.values(), THREADS]
        printed = subprocess.check_output(["Rscript", script, folder, *map(str, numbers)])
        fit, walk = (Timing(float(seconds), 0, None) for seconds in printed.split())
        return Result(fit, walk, data.score(np.fromfile(Path(folder, "out"))))


ours = _estimator("orangecontrib.forests.engine", "ForestClassifier", "ForestRegressor")
scikit_learn = _estimator("sklearn.ensemble", "RandomForestClassifier", "RandomForestRegressor")


def installed() -> dict:
    has_ranger = (
        shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", "library(ranger)"], capture_output=True).returncode
    )
    one_dal = _estimator("sklearnex.ensemble", "RandomForestClassifier", "RandomForestRegressor")
    known = {
        "scikit-learn": (scikit_learn, True),
        "oneDAL": (one_dal, find_spec("sklearnex")),
        "ranger": (_ranger, has_ranger),
        "YDF": (_ydf, find_spec("ydf")),
    }
    return {name: measure for name, (measure, is_there) in known.items() if is_there}
