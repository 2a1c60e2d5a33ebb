"""Compiling the kernels once, in child processes: in a thread it would stall the canvas."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np

from .coding import Array
from .dependence import Grids, sweep
from .forest import grow_forest
from .growing import grow_tree
from .out_of_bag import out_of_bag
from .parameters import ForestSettings
from .permutation import losses_on_data, losses_out_of_bag, shuffles
from .prediction import predict
from .proximity import Neighbours
from .shapley import shapley_values
from .training import Training
from .voting import winners
from .work import Progress, silent

_lock = threading.Lock()
_child: subprocess.Popen[bytes] | None = None


def _marker() -> Path:
    kernel: Any = grow_tree
    return Path(
        kernel.stats.cache_path,
        f"{kernel.py_func.__qualname__}-{numba.__version__}-{sys.implementation.cache_tag}.ready",
    )


def is_compiled() -> bool:
    return _marker().exists()


def start_compiling() -> None:
    global _child
    with _lock, suppress(OSError):  # then the kernels compile on first use instead
        if _child is None and not is_compiled():
            hidden = getattr(subprocess, "CREATE_NO_WINDOW", 0)
            quiet = subprocess.DEVNULL
            _child = subprocess.Popen(
                [sys.executable, "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet, creationflags=hidden
            )


def wait_until_compiled(progress: Progress = silent) -> None:
    start_compiling()
    while _child is not None and _child.poll() is None and not is_compiled():
        progress(0)
        time.sleep(0.05)


def _exercise(x: Array) -> None:
    training = Training(x, x[:, 0].copy(), 0, np.zeros(1, np.bool_))
    for depth in (2, None):
        fit = grow_forest(training, ForestSettings(2, max_depth=depth, min_samples_leaf=1, bootstrap=depth is not None))
        predict(fit.trees, x)
        winners(fit.trees, x)
        out_of_bag(training, fit)
        losses_out_of_bag(training, fit, np.zeros(1, np.intp))
        losses_on_data(fit.trees, training, np.zeros(1, np.intp), shuffles(len(x), 1, 0))


def _exercise_explaining(x: Array) -> None:
    training, variables = Training(x, x[:, 0].copy(), 0, np.zeros(1, np.bool_)), np.zeros(1, np.intp)
    trees = grow_forest(training, ForestSettings(2, min_samples_leaf=1, bootstrap=False)).trees
    sweep(trees, x[:2], Grids(x[:2], variables, np.array([2])), [[0]])
    shapley_values(trees, x[:2], variables, np.ones(1))
    neighbours = Neighbours.of(trees, x[:2])
    neighbours.distances()
    neighbours.squared_sums(neighbours)


if __name__ == "__main__":
    _exercise(np.arange(2000.0)[:, None])
    _marker().touch()
    _exercise_explaining(np.arange(2000.0)[:, None])
    _exercise(np.arange(70_000.0)[:, None])  # 32-bit codes, which few tables need
    _exercise_explaining(np.arange(70_000.0)[:, None])
