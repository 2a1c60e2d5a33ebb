"""Measuring and printing."""

import ctypes
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

THREADS = 2
OPTIONS = SimpleNamespace(repeats=3, only=None)
PRINTED: list[str] = []

_LONG = 1.5  # seconds. Longer work is timed once, which also serves as its warm-up.
_BRIEF, _MOST_RUNS = 0.3, 25  # quick work is repeated until it has taken this long


@dataclass
class Timing:
    seconds: float
    megabytes: int  # the peak growth of the process
    result: Any


def timed(work: Callable[[], Any]) -> Timing:
    """The median of several runs after one to warm up, or one run of long work."""
    first, runs = once(work), []
    if first.seconds > _LONG:
        return first
    while len(runs) < OPTIONS.repeats or (sum(runs) < _BRIEF and len(runs) < _MOST_RUNS):
        start = time.perf_counter()
        work()
        runs.append(time.perf_counter() - start)
    return Timing(statistics.median(runs), first.megabytes, first.result)


def once(work: Callable[[], Any]) -> Timing:
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would be used again unseen
    forget_peak()
    before, start = peak_megabytes(), time.perf_counter()
    result = work()
    return Timing(time.perf_counter() - start, peak_megabytes() - before, result)


def in_new_process(command: Sequence[Any], **options: Any) -> Timing:
    """From start to exit, with the peak of the whole process and what it printed."""
    with tempfile.TemporaryFile("w+") as printed:
        start, peak = time.perf_counter(), 0
        child = subprocess.Popen(command, stdout=printed, stderr=subprocess.STDOUT, **options)
        while child.poll() is None:
            with suppress(OSError, IndexError):  # it has just ended
                peak = peak_megabytes(child.pid)
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        printed.seek(0)
        assert not child.returncode, printed.read()
        return Timing(seconds, peak, printed.read())


def forget_peak(process: int | str = "self") -> None:
    Path(f"/proc/{process}/clear_refs").write_text("5")


def peak_megabytes(process: int | str = "self") -> int:
    return round(int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6)


def load_kernels() -> None:
    """What a process does once would otherwise count in its first case. The part `start` times it."""
    import numpy as np

    from orangecontrib.forests.engine import BoostedRegressor, ForestRegressor

    x = np.random.default_rng(0).random((2000, 2))
    for model in (ForestRegressor(2), BoostedRegressor(n_estimators=2)):
        model.fit(x, x[:, 0]).predict(x)


def chosen(cases: Iterable[str]) -> list[str]:
    return [case for case in cases if not OPTIONS.only or any(word in case for word in OPTIONS.only)]


def say(line: str) -> None:
    PRINTED.append(line)
    print(line, flush=True)


def as_text(cell: Any) -> str:
    if isinstance(cell, float) and abs(cell) < 999.5:
        return f"{cell:.3g}"
    return f"{cell:,.0f}" if isinstance(cell, int | float) else str(cell)


class Report:
    """A Markdown table, printed row by row. Columns whose names end in × get a geometric mean."""

    def __init__(self, title: str, *columns: str) -> None:
        self._title, self._columns, self._rows = title, columns, []

    def add(self, *cells: Any) -> None:
        if not self._rows:
            say(f"\n### {self._title}\n\n| {' | '.join(self._columns)} |\n|{'---|' * len(self._columns)}")
        self._rows.append(cells)
        say(f"| {' | '.join(as_text(cell) for cell, _ in zip(cells, self._columns, strict=True))} |")

    def __enter__(self) -> "Report":
        return self

    def __exit__(self, *_: object) -> None:
        ratios = [
            [row[place] for row in self._rows if name.endswith("×") and row[place] != ""]
            for place, name in enumerate(self._columns)
        ]
        if max(map(len, ratios)) > 1:
            self.add("geometric mean", *(statistics.geometric_mean(each) if each else "" for each in ratios[1:]))
