"""Reading for a view, beside the widget's own task and without its progress bar."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from AnyQt.QtCore import QObject, Qt, Signal

from ...engine.errors import InputError
from ...engine.work import Cancelled, Progress


class LatestTask(QObject):
    """Runs tasks on one thread. A new task cancels the one before, whose result is never shown."""

    failed = Signal(str)
    _ended = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(1, "forests-view")
        self._current: object = None
        self._ended.connect(self._deliver, Qt.QueuedConnection)

    @property
    def busy(self) -> bool:
        return self._current is not None

    def start(self, task: Callable[[Progress], Any], show: Callable[[Any], object]) -> None:
        self._current = ticket = object()

        def check(_share: float) -> None:
            if self._current is not ticket:
                raise Cancelled

        def work() -> None:
            try:
                check(0)
                outcome = partial(show, task(check))
            except Cancelled:
                return
            except Exception as error:
                if not isinstance(error, InputError):
                    logging.getLogger(__name__).exception("Drawing a map failed")
                outcome = partial(self.failed.emit, str(error) or type(error).__name__)
            self._ended.emit(ticket, outcome)

        self._pool.submit(work)

    def cancel(self) -> None:
        self._current = None

    def shut_down(self) -> None:
        self.cancel()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _deliver(self, ticket: object, outcome: Callable[[], object]) -> None:
        if ticket is self._current:
            self._current = None
            outcome()
