"""The first minute: what the add-on adds to the canvas's start, and the wait for a first model."""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from .harness import OPTIONS, Report, chosen, in_new_process

#: Orange's own start, up to its first turn of the event loop, with nothing sent over the network.
_CANVAS = """
import os, sys
from Orange.canvas import __main__ as canvas, config
from orangecanvas.application.application import CanvasApplication
from orangewidget.workflow import errorreporting
errorreporting.internet_on = lambda: False
if sys.argv.pop() == "without":
    every = config.Config.widgets_entry_points
    config.Config.widgets_entry_points = staticmethod(lambda: [e for e in every() if ".forests" not in e.value])
CanvasApplication.exec = lambda application: (application.processEvents(), os._exit(0))
sys.argv = ["orange"]
canvas.main([*sys.argv, "--no-splash", "--no-welcome"])
"""
_SETTINGS = """
[startup]
check-updates=false
[notifications]
check-notifications=false
[reporting]
permission-requested=true
send-statistics=false
"""
_FIRST_MODEL = """
import time
from Orange.data import Table
import Orange.base
table, start = Table("iris"), time.perf_counter()
from orangecontrib.forests.engine import compiling, warmup
from orangecontrib.forests.learners import ForestLearner
compiling.start_compiling(warmup.ENGINE)
compiling.wait_until_compiled(warmup.FIRST_MODEL)
ForestLearner()(table)(table)
print(time.perf_counter() - start)
compiling.wait_until_compiled(warmup.ENGINE)
print(time.perf_counter() - start)
"""


def run() -> None:
    for name in chosen(["canvas", "model"]):
        with tempfile.TemporaryDirectory() as folder:
            (canvas_start if name == "canvas" else first_model)(Path(folder))


def canvas_start(folder: Path) -> None:
    def start(way: str, home: Path):
        (settings := home / "biolab.si" / "Orange.ini").parent.mkdir(parents=True, exist_ok=True)
        if not settings.exists():
            settings.write_text(_SETTINGS)
        places = {f"XDG_{kind}_HOME": str(home) for kind in ("CONFIG", "DATA", "CACHE")}
        return in_new_process([sys.executable, "-c", _CANVAS, way], env=os.environ | places)

    columns = "start", "Orange alone, s", "with the add-on, s", "added", "added memory, MB"
    # Orange imports every widget at its first start, and goes by a cache afterwards.
    rounds = {"the first, which finds the widgets": 1, "each later one": OPTIONS.repeats + 2}
    with Report("The canvas's start", *columns) as report:
        for label, count in rounds.items():
            runs = [[start(way, folder / way) for way in ("without", "with")] for _ in range(count)]
            alone, ours = (statistics.median(each.seconds for each in side) for side in zip(*runs, strict=True))
            report.add(label, alone, ours, f"{ours / alone - 1:.1%}", runs[0][1].megabytes - runs[0][0].megabytes)


def first_model(folder: Path) -> None:
    def measure() -> list[float]:
        timing = in_new_process([sys.executable, "-c", _FIRST_MODEL], env=os.environ | {"NUMBA_CACHE_DIR": str(folder)})
        return [float(seconds) for seconds in timing.result.split()[-2:]]

    with Report("The first model, after Orange's own import", "when", "seconds") as report:
        first, everything = measure()
        report.add("ever (compiling)", first)
        report.add("until the engine's other kernels are compiled too, in the background", everything)
        report.add("in each later process", statistics.median(measure()[0] for _ in range(OPTIONS.repeats)))
