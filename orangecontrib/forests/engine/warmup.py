"""Compiling the kernels once, in child processes: in a thread it would stall the canvas."""

import atexit
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np

from .coding import Array, Codebook
from .dependence import Grids, sweep
from .forest import grow_forest
from .growing import grow_tree
from .out_of_bag import out_of_bag
from .parameters import ForestSettings
from .permutation import losses_on_data, losses_out_of_bag, shuffles
from .prediction import predict
from .proximity import Neighbours
from .sampling import Bags
from .shapley import shapley_values
from .training import Fit, Training
from .trees import LEAF, LOWEST_EDGE, NODE, Tree, Trees
from .voting import winners
from .work import Progress, silent

#: Two processes share what the first model needs; the last stage follows on one of them.
_GROWING, _WALKING, _REST = "growing", "walking", "rest"

_lock = threading.Lock()
_children: dict[str, subprocess.Popen[bytes]] = {}


def _marker(stage: str) -> Path:
    kernel: Any = grow_tree
    name = f"{kernel.py_func.__qualname__}-{numba.__version__}-{sys.implementation.cache_tag}"
    return Path(kernel.stats.cache_path, f"{name}.{stage}")


def is_compiled() -> bool:
    """Whether a first model can be trained and looked at without compiling."""
    return _marker(_GROWING).exists() and _marker(_WALKING).exists()


def start_compiling() -> None:
    with _lock, suppress(OSError):  # then the kernels compile on first use instead
        for stages in ([_GROWING], [_WALKING, _REST]):
            if stages[0] not in _children and not all(_marker(stage).exists() for stage in stages):
                quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
                hidden = getattr(subprocess, "CREATE_NO_WINDOW", 0)
                _children[stages[0]] = subprocess.Popen(
                    [sys.executable, "-m", __name__, *stages], creationflags=hidden, **quiet
                )


def wait_until_compiled(progress: Progress = silent, entirely: bool = False) -> None:
    start_compiling()
    while (entirely or not is_compiled()) and any(child.poll() is None for child in _children.values()):
        progress(0)
        time.sleep(0.05)


@atexit.register
def stop_compiling() -> None:
    """What is left is taken up at the next start."""
    for child in _children.values():
        child.kill()
        child.wait()


def _walk_a_stump() -> None:
    """The kernels that use trees, without the one that grows them."""
    x = np.arange(2000.0)[:, None]
    nodes, leaves = np.array([(0, 4, (~0, ~1))], NODE), np.array([(0, 1, 0), (1, 1, 0)], LEAF)
    book = Codebook.of([np.array([LOWEST_EDGE, 1.0])], np.zeros(1, np.bool_))
    trees = Trees.pack([Tree(nodes, leaves, np.zeros(0, np.uint8))], book, np.zeros(1), averaged=True)
    _use(
        Training(x, x[:, 0].copy(), 0, book.categorical),
        Fit(trees, {}, sampler=Bags(0, np.ones(len(x)), None, None, 1.0, True)),
    )


def _use(training: Training, fit: Fit) -> None:
    for rows in (training.x, training.x[:1]):
        predict(fit.trees, rows)
    winners(fit.trees, training.x)
    out_of_bag(training, fit)
    losses_out_of_bag(training, fit, np.zeros(1, np.intp))
    losses_on_data(fit.trees, training, np.zeros(1, np.intp), shuffles(len(training.y), 1, 0))


def _exercise(x: Array) -> None:
    training = Training(x, x[:, 0].copy(), 0, np.zeros(1, np.bool_))
    _use(training, grow_forest(training, ForestSettings(2, min_samples_leaf=1, bootstrap=False)))


def _exercise_explaining(x: Array) -> None:
    training, variables = Training(x, x[:, 0].copy(), 0, np.zeros(1, np.bool_)), np.zeros(1, np.intp)
    trees = grow_forest(training, ForestSettings(2, min_samples_leaf=1, bootstrap=False)).trees
    sweep(trees, x[:2], Grids(x[:2], variables, np.array([2])), [[0]])
    shapley_values(trees, x[:2], variables, np.ones(1))
    neighbours = Neighbours.of(trees, x[:2])
    neighbours.distances()
    neighbours.squared_sums(neighbours)


def _compile(stage: str) -> None:
    if stage == _GROWING:
        grow_forest(Training(np.arange(9.0)[:, None], np.arange(9.0), 0, np.zeros(1, np.bool_)), ForestSettings(1))
    elif stage == _WALKING:
        _walk_a_stump()
    else:
        _exercise_explaining(np.arange(2000.0)[:, None])
        _exercise(np.arange(70_000.0)[:, None])  # 32-bit codes, which few tables need
        _exercise_explaining(np.arange(70_000.0)[:, None])
    _marker(stage).touch()


if __name__ == "__main__":
    for name in sys.argv[1:] or (_GROWING, _WALKING, _REST):
        # Two processes that compile the same kernel would overwrite each other's entries in the cache.
        deadline = time.monotonic() + 120
        while name == _REST and not _marker(_GROWING).exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        _compile(name)
