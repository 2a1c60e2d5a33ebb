"""Measuring and printing."""

import statistics
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import psutil

THREADS = 2
OPTIONS = SimpleNamespace(repeats=3, only=None)


@dataclass
class Timing:
    seconds: float
    megabytes: float  # the peak growth of the process
    result: Any


def timed(work: Callable[[], Any], warm_up: bool = True, repeats: int | None = None) -> Timing:
    """The median time. Work that takes over five seconds is timed once."""
    process, finished = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    times: list[float] = []
    while len(times) < (repeats or OPTIONS.repeats) + warm_up and min(times, default=0) < 5:
        result = None
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    finished.set()
    sizes.append(process.memory_info().rss)
    return Timing(statistics.median(times[warm_up:] or times), (max(sizes) - sizes[0]) / 1e6, result)


def chosen(cases: Iterable[str]) -> list[str]:
    return [case for case in cases if not OPTIONS.only or case in OPTIONS.only]


class Report:
    """A Markdown table, printed row by row. Columns whose names end in × get a geometric mean."""

    def __init__(self, title: str, *columns: str) -> None:
        self._columns, self._rows = columns, []
        print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)

    def add(self, *cells: Any) -> None:
        self._rows.append(cells)
        texts = [
            f"{cell:.3g}"
            if isinstance(cell, float) and abs(cell) < 1000
            else f"{cell:,.0f}"
            if isinstance(cell, float)
            else str(cell)
            for cell in cells
        ]
        print(f"| {' | '.join(texts)} |", flush=True)

    def __enter__(self) -> "Report":
        return self

    def __exit__(self, *_: object) -> None:
        if len(self._rows) > 1 and any(name.endswith("×") for name in self._columns):
            columns = list(zip(self._columns, zip(*self._rows, strict=True), strict=True))[1:]
            self.add(
                "geometric mean",
                *(statistics.geometric_mean(cells) if name.endswith("×") else "" for name, cells in columns),
            )
