"""Forests on Spark against MLlib's, from a Parquet path to a model, in one local session.

Cases: covertype, generated, memory.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from orangecontrib.forests.cluster import Connection, disconnect, open_table, train
from orangecontrib.forests.cluster.sessions import connected
from orangecontrib.forests.learners import ForestLearner

from .data import Arrays
from .harness import THREADS, Report, chosen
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


def once(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def compare(report: Report, name: str, path: Path, test: pd.DataFrame, n_trees: int) -> None:
    test.to_parquet(test_path := path.with_name(f"{name}-test.parquet"))
    with connected(ROOMY) as cluster:
        ours(test_path, 2), mllib(cluster.session, test_path, 2)  # warms up Python's workers and Java's compiler
        our_time, model = once(lambda: ours(path, n_trees))
        their_time, peer = once(lambda: mllib(cluster.session, path, n_trees))
        predicted = np.array(model.target.values, int)[model.outputs(test.to_numpy()[:, :-1]).argmax(axis=1)]
        theirs = (
            peer.transform(assembled(cluster.session, test_path)).selectExpr("avg(int(prediction = label))").first()[0]
        )
    assert not model.figure("rows_dropped").any()
    accuracies = f"{np.mean(predicted == test['label']):.4f}", f"{theirs:.4f}"
    report.add(name, n_trees, our_time, their_time, their_time / our_time, *accuracies)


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
                processes = psutil.Process(), psutil.Process(cluster.context._gateway.proc.pid)
                for process in processes:  # Linux then forgets the peak so far
                    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
                model = ours(path, 10, found.connection, 100)
                peaks = [
                    Path(f"/proc/{each.pid}/status").read_text().split("VmHWM:")[1].split()[0] for each in processes
                ]
            rows = (float(model.figure(name).mean()) for name in ("rows_used", "rows_dropped"))
            report.add(f"{n_rows:,}", *(int(peak) // 1024 for peak in peaks), *rows)
            disconnect()


def run() -> None:
    cases, columns = chosen(["covertype", "generated", "memory"]), ("table", "trees", "ours, s", "MLlib, s", "faster ×")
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
        disconnect()
        if "memory" in cases:
            driver_memory(folder)
