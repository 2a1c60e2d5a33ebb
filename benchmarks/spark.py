"""Forests on Spark against MLlib's, from a Parquet path to a model, in one local session.

Cases: covertype, generated, widgets, memory.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from orangecontrib.forests.cluster import Connection, disconnect, open_table, train
from orangecontrib.forests.cluster.sessions import connected
from orangecontrib.forests.learners import ForestLearner

from .command_line import orange_forests
from .data import Arrays
from .harness import THREADS, Report, chosen, forget_peak, once, peak_megabytes, timed
from .standalone import standalone_cluster

DEPTH = 10
N_GENERATED = 5_000_000
# MLlib runs in the Java heap. This lets it cache its rows, and split all the nodes of a level in one pass.
ROOMY = Connection(f"local[{THREADS}]", {"spark.driver.memory": "6g"})
MLLIB_MEMORY_MB = 1024


def generated(n_rows: int, seed: int) -> pd.DataFrame:
    """Friedman's first function of 20 uniform variables, cut into two classes."""
    random = np.random.default_rng(seed)
    x = random.random((20, n_rows))
    value = (
        10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4] + random.normal(size=n_rows)
    )
    return as_frame(x.T, value > 14.4)


def as_frame(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("v").assign(label=y.astype(np.int32))


def write_generated(folder: Path, n_rows: int) -> Path:
    folder.mkdir()
    for number in range(10):
        generated(n_rows // 10, number + 1).to_parquet(folder / f"part-{number}.parquet", use_dictionary=False)
    return folder


def ours(path: Path, n_trees: int, connection: Connection = ROOMY, memory_mb: float | None = None) -> Any:
    table = open_table(path, "label", connection, categorical=["label"])
    return train(table, ForestLearner(n_estimators=n_trees, max_depth=DEPTH), memory_mb).model


def assembled(session: Any, path: Path) -> Any:
    from pyspark.ml.feature import VectorAssembler

    frame = session.read.parquet(str(path))
    return (
        VectorAssembler(inputCols=frame.columns[:-1], outputCol="features").transform(frame).select("features", "label")
    )


def mllib(session: Any, path: Path, n_trees: int) -> Any:
    from pyspark.ml.classification import RandomForestClassifier

    # MLlib rounds the square root up, and we round it down.
    n_tried = int(np.sqrt(len(session.read.parquet(str(path)).columns) - 1))
    return RandomForestClassifier(
        numTrees=n_trees, maxDepth=DEPTH, featureSubsetStrategy=str(n_tried), maxMemoryInMB=MLLIB_MEMORY_MB, seed=0
    ).fit(assembled(session, path))


def compare(report: Report, name: str, path: Path, test: pd.DataFrame, n_trees: int) -> None:
    test.to_parquet(test_path := path.with_name(f"{name}-test.parquet"))
    with connected(ROOMY) as cluster:
        ours(test_path, 2), mllib(cluster.session, test_path, 2)  # warms up Python's workers and Java's compiler
        mine, other = timed(lambda: ours(path, n_trees)), once(lambda: mllib(cluster.session, path, n_trees))
        model, peer = mine.result, other.result
        predicted = np.array(model.target.values, int)[model.outputs(test.to_numpy()[:, :-1]).argmax(axis=1)]
        theirs = (
            peer.transform(assembled(cluster.session, test_path)).selectExpr("avg(int(prediction = label))").first()[0]
        )
    assert not model.figure("rows_dropped").any()
    accuracies = f"{np.mean(predicted == test['label']):.4f}", f"{theirs:.4f}"
    report.add(name, n_trees, mine.seconds, other.seconds, other.seconds / mine.seconds, *accuracies)


def through_widgets(folder: Path) -> None:
    from orangecontrib.forests.widgets.owsparkdata import OWSparkData
    from orangecontrib.forests.widgets.owsparkpredict import OWSparkPredict
    from orangecontrib.forests.widgets.owsparktrain import OWSparkTrain

    from .canvas import Canvas

    path = write_generated(folder / "some", N_GENERATED // 10)
    connection = {"master": ROOMY.master, "is_custom": True, "saved_settings": "spark.driver.memory=6g"}
    columns = {"location": {"path": str(path)}, "roles": {"label": "target"}, "categorical": ["label"]}
    learner = ForestLearner(n_estimators=20, max_depth=DEPTH)
    with connected(ROOMY), Canvas(f"Spark widgets: {N_GENERATED // 10:,} generated rows, 20 trees") as canvas:
        table = canvas.time(OWSparkData, connection | columns, act=OWSparkData.load)["table"]
        model = canvas.time(OWSparkTrain, table=table, learner=learner)["model"]
        canvas.time(OWSparkPredict, {"path": str(folder / "out")}, act=OWSparkPredict.write, table=table, model=model)


def through_command_line(folder: Path) -> None:
    training = "train", "some", "--target", "label", "--categorical", "label", "--set", "n_estimators=20"
    with Report("The same on the command line, with starting Spark", "command", "seconds", "peak, MB") as report:
        for words in (*training, f"max_depth={DEPTH}", "-o", "m.forest"), ("predict", "m.forest", "some", "-o", "new"):
            timing = orange_forests(folder, *words, "--spark", ROOMY.master)
            report.add(words[0], timing.seconds, timing.megabytes)


def driver_memory(folder: Path) -> None:
    """With executors in processes of their own, since in local mode they live inside the driver."""
    columns = "rows", "Python, peak MB", "Java, peak MB", "rows used", "rows dropped"
    with (
        Report("Driver memory: 10 trees, 100 MB for each task", *columns) as report,
        standalone_cluster(folder) as found,
    ):
        for n_rows in (N_GENERATED // 10, N_GENERATED):
            path = folder / str(n_rows)
            path = path if path.exists() else write_generated(path, n_rows)
            with connected(found.connection) as cluster:
                processes = os.getpid(), cluster.context._gateway.proc.pid
                for process in processes:
                    forget_peak(process)
                model = ours(path, 10, found.connection, 100)
                peaks = [peak_megabytes(process) for process in processes]
            rows = (float(model.figure(name).mean()) for name in ("rows_used", "rows_dropped"))
            report.add(f"{n_rows:,}", *peaks, *rows)
            disconnect()


def run() -> None:
    cases, columns = (
        chosen(["covertype", "generated", "widgets", "memory"]),
        ("table", "trees", "ours, s", "MLlib, s", "faster ×"),
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Report(f"Forest fit on Spark, depth {DEPTH}", *columns, "our accuracy", "MLlib's accuracy") as report:
            if "covertype" in cases:
                data = Arrays.of("covertype_93k")
                as_frame(data.x, data.y).to_parquet(folder / "covertype.parquet", row_group_size=10_000)
                compare(report, "covertype_93k", folder / "covertype.parquet", as_frame(data.x_test, data.y_test), 100)
            if "generated" in cases:
                path = write_generated(folder / str(N_GENERATED), N_GENERATED)
                compare(report, "generated", path, generated(200_000, 0), 20)
        if "widgets" in cases:
            through_widgets(folder)
        disconnect()
        if "widgets" in cases:
            through_command_line(folder)
        if "memory" in cases:
            driver_memory(folder)
