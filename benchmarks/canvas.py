"""What users wait for: each widget from signal to output, the longest stall, cancelling, and the first model."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from AnyQt.QtWidgets import QApplication
from Orange.widgets.tests.base import DummySignalManager

from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from orangecontrib.forests.learners.writing import write_table
from orangecontrib.forests.widgets import (
    owboostedtrees,
    owconfusionmatrix,
    owimportance,
    owpredict,
    owrandomforest,
    owtune,
    owvalidate,
)

from .data import halves, load
from .harness import THREADS, Report, chosen, timed

_FIRST_MODEL = """
import time
from Orange.data import Table
table, start = Table("iris"), time.perf_counter()
from orangecontrib.forests.engine import warmup
from orangecontrib.forests.learners import ForestLearner
warmup.wait_until_compiled()
ForestLearner()(table)(table)
print(time.perf_counter() - start)
warmup.stop_compiling()
"""


def make(kind: type, **settings):
    widget = kind.__new__(
        kind, signal_manager=DummySignalManager(), stored_settings=settings | {"__version__": kind.settings_version}
    )
    widget.__init__()
    widget.show()
    QApplication.processEvents()
    return widget


def send(widget, **inputs) -> float:
    """Returns the time spent on the GUI thread."""
    start = time.perf_counter()
    for name, value in inputs.items():
        getattr(widget, getattr(widget.Inputs, name).handler)(value)
    widget.handleNewSignals()
    return time.perf_counter() - start


def longest_stall(widget, until=lambda: False) -> float:
    """Run the event loop until the widget has finished and drawn itself."""
    longest, calm, last = 0.0, 0, time.perf_counter()
    while calm < 3 and not until():
        calm = 0 if widget.task is not None else calm + 1
        QApplication.processEvents()
        time.sleep(0.001)
        longest, last = max(longest, time.perf_counter() - last), time.perf_counter()
    return longest


def run() -> None:
    _application = QApplication.instance() or QApplication([])
    for name in chosen(["glass", "covertype_93k"]):
        widgets(name)
    command_line()
    start_up()


def widgets(name: str) -> None:
    train, test = halves(load(name))
    forest, boosted = ForestLearner(n_jobs=THREADS), BoostedLearner(n_jobs=THREADS)
    boosted(test[:50])  # XGBoost's import is timed under start-up
    cases = [
        (owrandomforest.OWRandomForest, {}, lambda: {"data": train}),
        (owboostedtrees.OWBoostedTrees, {}, lambda: {"data": train}),
        (owconfusionmatrix.OWConfusionMatrix, {}, lambda: {"model": forest(train)}),
        (owimportance.OWImportance, {}, lambda: {"model": forest(train)}),
        (owvalidate.OWValidate, {}, lambda: {"data": train, "learner": forest}),
        (owtune.OWTune, {"auto_start": True, "n_trials": 3}, lambda: {"data": train, "learner": forest}),
        (owpredict.OWPredict, {}, lambda: {"model": forest(train), "data": test}),
    ]
    with Report(
        f"Widgets on {name}", "widget", "signal to output, s", "longest stall, ms", "peak memory, MB", "cancel, ms"
    ) as report:
        for kind, settings, inputs in cases:
            widget, first = make(kind, **settings), inputs()
            whole = timed(lambda: max(send(widget, **first), longest_stall(widget)), warm_up=False, repeats=1)
            assert not widget.Error.active
            send(widget, **inputs())
            future, deadline = widget.task.future, time.perf_counter() + whole.seconds / 3
            longest_stall(widget, lambda: time.perf_counter() > deadline)
            cancelled = timed(
                lambda: (widget.stop(), future.cancelled() or future.exception()), warm_up=False, repeats=1
            )
            report.add(
                kind.name,
                whole.seconds,
                round(1000 * whole.result),
                round(whole.megabytes),
                round(1000 * cancelled.seconds),
            )
            widget.onDeleteWidget()
            widget.close()


def command_line() -> None:
    with (
        Report("Command line, from start to exit", "table", "train, s", "predict, s") as report,
        tempfile.TemporaryDirectory() as folder,
    ):
        for name in chosen(["glass", "covertype_93k"]):
            write_table(load(name), Path(folder, "data.csv"))
            commands = [
                ["train", "data.csv", "--target", load(name).domain.class_var.name, "-o", "m.forest"],
                ["predict", "m.forest", "data.csv", "-o", "out.csv"],
            ]
            start = [sys.executable, "-m", "orangecontrib.forests.cli"]
            times = [
                timed(lambda: subprocess.run(start + words, cwd=folder, check=True, capture_output=True), False, 1)
                for words in commands
            ]
            report.add(name, *(each.seconds for each in times))


def start_up() -> None:
    with (
        Report("The first model, after Orange's own import", "when", "seconds") as report,
        tempfile.TemporaryDirectory() as cache,
    ):
        for when in chosen(["ever (compiling)", "in each later process"]):
            report.add(
                when,
                float(
                    subprocess.check_output(
                        [sys.executable, "-c", _FIRST_MODEL], env=os.environ | {"NUMBA_CACHE_DIR": cache}
                    )
                ),
            )
