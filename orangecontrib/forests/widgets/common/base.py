"""The base of every widget: work off the GUI thread, plain messages, and reports."""

import errno
import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from html import escape
from tempfile import gettempdir
from typing import Any

import pandas as pd
from AnyQt.QtCore import QSize
from AnyQt.QtGui import QColor, QPalette
from Orange.widgets.utils.concurrent import ConcurrentWidgetMixin, TaskState
from Orange.widgets.widget import Msg, Output, OWWidget
from orangewidget.utils import getmembers

from ...analysis.frames import as_text, printable
from ...engine.compiling import Stage, is_compiled, start_compiling, wait_until_compiled
from ...engine.errors import InputError
from ...engine.warmup import ANALYSIS, ENGINE
from ...engine.work import Cancelled
from ...learners import EnsembleModel
from .inputs import bind_inputs
from .pickling import progress_on_canvas
from .reports import show_report
from .signal_summaries import keep_names_as_text

#: What a widget has found, by title: a sentence, named facts, or a table.
Findings = Mapping[str, str | Mapping[str, Any] | pd.DataFrame]

_REPORTED_ROWS = 100
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SECONDS_TO_STOP = 1  # that the canvas waits for the task of a deleted widget

EnsembleModel.pickling_progress = progress_on_canvas
keep_names_as_text()


class Job:
    """A running task's line to its widget. It is also the task's progress callback."""

    def __init__(self, state: TaskState) -> None:
        self._state = state

    def __call__(self, share: float) -> None:
        if self._state.is_interruption_requested():
            raise Cancelled
        self._state.set_progress_value(float(int(100 * share)))

    def status(self, text: str) -> None:
        self._state.set_status(text)

    def meanwhile(self, show: Callable[[Any], object], result: Any) -> None:
        """Have the GUI thread call `show(result)`, unless the task is cancelled first."""
        self._state.set_partial_result((show, result))


class ForestWidget(OWWidget, ConcurrentWidgetMixin, openclass=True):  # type: ignore[call-arg]
    #: The kernels that tasks wait for. They are compiled once for each installation.
    needs_kernels: tuple[Stage, ...] = ANALYSIS
    preferred_size = (900, 580)
    #: Name the plot's view, not its item: pyqtgraph's own SVG export fails on recent Qt.
    graph_name: str | None = None
    _finished: tuple[Callable[[Any], object], Any] | None = None

    class Error(OWWidget.Error):
        data_error = Msg("{}")

    class Warning(OWWidget.Warning):
        remark = Msg("{}")

    class Information(OWWidget.Information):
        note = Msg("{}")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        bind_inputs(cls)

    def __init__(self) -> None:
        ConcurrentWidgetMixin.__init__(self)
        super().__init__()
        self._at_work = threading.Lock()
        palette = QPalette()  # Orange's dark theme leaves placeholders black
        palette.setColor(QPalette.PlaceholderText, QColor(140, 140, 140))
        self.setPalette(palette)
        if self.resizing_enabled:  # left to itself, Qt gives a window at most two thirds of the screen
            self.resize(self.sizeHint().boundedTo(self.screen().availableSize() - QSize(20, 50)))
        if self.needs_kernels:
            start_compiling([*self.needs_kernels, *ENGINE])

    def run(self, task: Callable[[Job], Any], done: Callable[[Any], object]) -> None:
        """Cancel any running task, run this one on a thread, and then call `done` with its result.

        The task must not touch the widget: copy settings to local names first. If it raises,
        the message is shown and `withdraw` is called.
        """
        needs_kernels, at_work = self.needs_kernels, self._at_work

        def work(state: TaskState) -> tuple[Callable[[Any], object], Any]:
            job = Job(state)
            with at_work:
                if not is_compiled(needs_kernels):
                    job.status("Preparing for first use…")
                    wait_until_compiled(needs_kernels, job)
                    job.status("")
                job(0)
                return done, task(job)

        self.Error.data_error.clear()
        self.start(work)
        # Orange keeps every task as a child of the widget, and with it every result that there ever was.
        self.task.watcher.done.connect(self.task.deleteLater)

    def on_done(self, result: tuple[Callable[[Any], object], Any]) -> None:
        self._finished = result

    def _on_task_done(self, future: Any) -> None:
        """Orange forbids starting a task from `on_done`, so results are shown after it: one step can start the next."""
        self._finished = None
        super()._on_task_done(future)
        result, self._finished = self._finished, None
        if result is not None:
            self.on_partial_result(result)

    def on_partial_result(self, result: tuple[Callable[[Any], object], Any]) -> None:
        show, found = result
        show(found)

    def on_exception(self, ex: Exception) -> None:
        self.withdraw()
        if isinstance(ex, InputError):
            self.Error.data_error(str(ex))
        elif isinstance(ex, MemoryError):
            self.Error.data_error("Not enough memory. Use fewer rows, variables or trees, or close other programs.")
        elif isinstance(ex, OSError) and ex.errno in _DISK_FULL:
            self.Error.data_error(f"Cannot write temporary files in {gettempdir()}: {ex.strerror}. Free some space.")
        else:
            logging.getLogger(__name__).error("%s failed", self.name, exc_info=ex)
            self.Error.data_error(f"{self.name} failed: {str(ex) or type(ex).__name__}")

    def stop(self) -> None:
        """There is nothing to work on."""
        self.cancel()
        self.Error.data_error.clear()
        self.withdraw()

    def withdraw(self) -> None:
        """Leave nothing stale, on screen or on an output."""
        self.clear_results()
        self.tell()
        for _, output in getmembers(getattr(self, "Outputs", None), Output):
            output.send(None)

    def clear_results(self) -> None:
        """Forget and stop showing what the last task found."""

    def tell(self, warnings: Iterable[str] = (), notes: Iterable[str] = ()) -> None:
        """Replace the warnings and notes in the status bar."""
        for message, texts in ((self.Warning.remark, warnings), (self.Information.note, notes)):
            text = "\n".join(filter(None, texts))
            message(text, shown=bool(text))

    def findings(self) -> Findings:
        """What goes into the report, besides the plot."""
        return {}

    def findings_as_text(self) -> str:
        parts = []
        for title, found in self.findings().items():
            if isinstance(found, Mapping):
                found = "\n".join(f"{name}: {as_text(value)}" for name, value in found.items())
            parts.append(f"{title}\n{found if isinstance(found, str) else printable(found)}")
        return "\n\n".join(parts)

    def show_report(self) -> None:
        show_report(self)

    def send_report(self) -> None:
        # Orange's report methods take HTML, and users' text must stay text.
        findings = self.findings()
        for title, found in findings.items():
            if isinstance(found, str):
                self.report_paragraph(escape(title), escape(found))
            elif isinstance(found, Mapping):
                self.report_items(
                    escape(title), [(escape(name), escape(as_text(value))) for name, value in found.items()]
                )
            else:
                frame = found.reset_index(allow_duplicates=True) if found.index.name else found
                rows = [frame.columns, *frame.head(_REPORTED_ROWS + 1).itertuples(index=False)]
                cells = [[escape(as_text(value)) for value in row] for row in rows]
                self.report_table(escape(title), cells, header_rows=1, header_columns=int(bool(found.index.name)))
        if findings and self.graph_name:
            self.report_plot()

    def sizeHint(self) -> QSize:
        return QSize(*self.preferred_size) if self.resizing_enabled else super().sizeHint()

    def onDeleteWidget(self) -> None:
        self.cancel()
        # A step that cannot be cancelled, such as reading a huge file, ends on its own.
        if self._at_work.acquire(timeout=_SECONDS_TO_STOP):
            self._at_work.release()
            self.shutdown()
        super().onDeleteWidget()
