"""How kernels are declared, compiled and cached.

Kernels release the GIL and run from a thread pool. numba's own `parallel=True` is never used:
two widgets calling it at once abort the process under the `workqueue` threading layer.

numba is imported when the first kernel is called, since Orange imports the add-on whenever it starts.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Without its runtime numba neither allocates nor counts references, which would otherwise cost
# more than the work in a small node. So callers hand in every array.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# numba tests a signed index for being negative on every access, so hot counters are unsigned.
unsigned: Any = np.uint64
signed: Any = np.int64

_lock = threading.RLock()
_helpers: list[Callable[..., Any]] = []  # those that numba has not been told of yet


class Deferred:
    """Stands for something of numba's, which is made when Python calls it or a kernel is compiled with it."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make, self._made = make, None

    @property
    def made(self) -> Any:
        if self._made is None:
            with _lock:
                _register_helpers()
                self._made = self._made or self._make()
        return self._made

    def __call__(self, *arguments: Any) -> Any:
        return self.made(*arguments)

    @property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        return cpu_target.typing_context.resolve_value_type(self.made)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, Deferred(lambda: _dispatcher(function)))


def inlined(function: Function) -> Function:
    """Make a function available to kernels."""
    _helpers.append(function)
    return function


def instruction(name: str) -> Any:
    """One of `instructions`, for kernels to call."""
    return Deferred(lambda: getattr(_instructions(), name))


prefetch, leading_zeros, trailing_zeros = map(instruction, ["prefetch", "leading_zeros", "trailing_zeros"])


def load_numba() -> None:
    """All that the first call of a kernel would import."""
    with _lock:
        _register_helpers()
        import_module("numba.core.registry").cpu_target.target_context.refresh()


def _instructions() -> Any:
    return import_module(".instructions", __package__)


def _register_helpers() -> None:
    # The package first: two threads that start at different modules of it leave it half imported.
    import numba

    _instructions()
    while _helpers:
        numba.extending.register_jitable(forceinline=True, **_OPTIONS)(_helpers.pop())


@cache
def _digest() -> str:
    """numba notices edits to a kernel's own file only, not to the helpers that it inlines."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]


def _dispatcher(function: Callable[..., Any]) -> Any:
    import numba

    function.__qualname__ += f"_{_digest()}"
    compiler = numba.njit(nogil=True, cache=True, **_OPTIONS)
    try:
        return compiler(function)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        folder = tempfile.mkdtemp(prefix="orange-forests-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        # The variable lets the child processes that compile in the background fill the same folder.
        os.environ["NUMBA_CACHE_DIR"] = folder
        numba.config.reload_config()
        return compiler(function)
