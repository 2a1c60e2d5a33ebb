"""Compiling kernels once, in child processes: in a thread it would stall the canvas."""

import atexit
import hashlib
import inspect
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from .jit import Deferred
from .trees import rewrite_nodes
from .work import Progress, silent


@dataclass(frozen=True)
class Stage:
    """A function that calls some kernels with every type that they get, and so fills numba's cache."""

    exercise: Callable[[], object]
    #: Two processes that compile the same kernel would overwrite each other's entries in the cache.
    after: tuple["Stage", ...] = ()

    @cached_property
    def marker(self) -> Path:
        """It exists once the stage is done. Its name has all that would make numba compile again."""
        import numba
        from llvmlite.binding import get_host_cpu_name

        kernel = cast(Deferred, rewrite_nodes).made
        folders = {Path(__file__).parent, Path(inspect.getfile(self.exercise)).parent}
        stamps = sorted(path.stat().st_mtime for folder in folders for path in folder.glob("*.py"))
        state = kernel.py_func.__qualname__, stamps, numba.__version__, sys.version, get_host_cpu_name()
        digest = hashlib.sha256(repr(state).encode()).hexdigest()[:8]
        return Path(kernel.stats.cache_path, f"{self.exercise.__name__}-{digest}.done")


_lock = threading.Lock()
_watchers: dict[Stage, threading.Thread] = {}
_children: list[subprocess.Popen[bytes]] = []
_exiting = threading.Event()


def is_compiled(stages: Sequence[Stage]) -> bool:
    return all(stage.marker.exists() for stage in stages)


def start_compiling(stages: Sequence[Stage]) -> None:
    """Returns at once. Even looking for the markers is left to threads, since that imports numba."""
    for stage in stages:
        start_compiling(stage.after)
        with _lock:
            if stage not in _watchers:
                _watchers[stage] = threading.Thread(target=_compile, args=(stage,), daemon=True)
                _watchers[stage].start()


def wait_until_compiled(stages: Sequence[Stage], progress: Progress = silent) -> None:
    """If a child fails, its kernels compile on first use instead."""
    start_compiling(stages)
    for watcher in filter(None, map(_watchers.get, stages)):
        while watcher.is_alive():
            progress(0)
            watcher.join(0.05)


def _compile(stage: Stage) -> None:
    if stage.marker.exists():
        return
    wait_until_compiled(stage.after)
    name, quiet = stage.exercise.__name__, subprocess.DEVNULL
    # The child imports what this process does, and nothing from the folder that it happens to start in.
    # It seldom collects garbage, which would take a fifth of its time.
    script = f"import gc; gc.set_threshold(200_000); from {stage.exercise.__module__} import {name}; {name}()"
    command = [sys.executable, "-P", "-c", script]
    options: dict[str, Any] = {"env": os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}}
    options["creationflags"] = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    with suppress(OSError):
        with _lock:
            if _exiting.is_set():
                return
            _children.append(child := subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, **options))
        if not child.wait():
            stage.marker.touch()


@atexit.register
def _stop_compiling() -> None:
    """What is left is taken up at the next start."""
    with _lock:
        _exiting.set()
    for child in _children:
        child.kill()
        child.wait()
