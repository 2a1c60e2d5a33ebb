"""Child processes for libraries that hold the GIL, which would leave cores idle and stall the canvas.

They start afresh on every system, never fork, and need no `__main__` guard in a script.
"""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Children:
    """A process for each thread that calls at the same time, so that one's crash spares the others."""

    def __init__(self) -> None:
        self._lock, self._is_closed = threading.Lock(), False
        self._idle: list[Any] = []
        self._all: list[Any] = []

    def _new_child(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        self._all.append(ProcessPoolExecutor(1, env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}))
        return self._all[-1]

    def start(self, count: int, prepare: Callable[[], object]) -> None:
        """Have some processes get ready meanwhile."""
        with self._lock:
            for _ in range(count):
                self._idle.append(child := self._new_child())
                _submit(child, prepare)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Raises ChildProcessError if the process dies."""
        from joblib.externals.loky import BrokenProcessPool

        try:
            with self._lock:
                if self._is_closed:
                    raise RuntimeError("The work has ended.")
                child = self._idle.pop() if self._idle else self._new_child()
                future = _submit(child, function, *arguments)
            result = future.result()
        except BrokenProcessPool as error:
            raise ChildProcessError("A child process ended unexpectedly.") from error
        self._idle.append(child)
        return result

    def close(self) -> None:
        """End the processes at once, whatever they are doing."""
        with self._lock:
            self._is_closed = True
        while self._all:
            self._all.pop().shutdown(kill_workers=True)

    def closing_on_cancel(self, progress: Callable[[float], object]) -> Callable[[float], None]:
        """A cancelled run waits for its threads, and they for their processes."""

        def report(share: float) -> None:
            try:
                progress(share)
            except BaseException:
                self.close()
                raise

        return report


def _submit(child: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    future = child.submit(function, *arguments)
    while not (future.running() or future.done()):  # loky fails if it is closed before it takes up a task
        time.sleep(0.001)
    return future
