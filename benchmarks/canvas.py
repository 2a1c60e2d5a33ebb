"""Driving a widget as the canvas does, from its signals to its outputs and drawing."""

import time
import warnings
from collections.abc import Callable
from concurrent.futures import wait
from functools import cache, partial
from typing import Any

from AnyQt.QtCore import qInstallMessageHandler
from AnyQt.QtWidgets import QApplication
from Orange.widgets.tests.base import DummySignalManager
from Orange.widgets.widget import MultiInput, Output
from orangewidget.utils import getmembers

from .harness import Report, once


@cache
def _application() -> QApplication:
    qInstallMessageHandler(lambda *_: None)  # off screen, Qt remarks on every window
    warnings.filterwarnings("ignore", "decorate .* with @gui.deferred")
    return QApplication.instance() or QApplication([])


def make(kind: type, settings: dict[str, Any]) -> Any:
    _application()
    stored = settings | {"__version__": kind.settings_version}
    widget = kind.__new__(kind, signal_manager=DummySignalManager(), stored_settings=stored)
    widget.__init__()
    widget.show()
    QApplication.processEvents()
    return widget


def send(widget: Any, inputs: dict[str, Any]) -> None:
    """A list is several links."""
    for name, value in inputs.items():
        signal = getattr(widget.Inputs, name)
        if isinstance(signal, MultiInput):
            for link, each in enumerate(value if isinstance(value, list) else [value]):
                getattr(widget, signal.insert_handler)(link, each)
        else:
            getattr(widget, signal.handler)(value)
    widget.handleNewSignals()


def is_busy(widget: Any) -> bool:
    """Maps are drawn by workers of their own."""
    from orangecontrib.forests.widgets.maps.canvas import MapCanvas

    return getattr(widget, "task", None) is not None or any(each.busy for each in widget.findChildren(MapCanvas))


def longest_stall(widget: Any, begin: Callable[[], object], seconds: float = float("inf")) -> float:
    """Run the event loop until the widget has finished and drawn itself."""
    longest, calm = 0.0, 0
    first = last = time.perf_counter()
    begin()
    while calm < 3 and last - first < seconds:
        calm = 0 if is_busy(widget) else calm + 1
        QApplication.processEvents()
        time.sleep(0.001)
        longest, last = max(longest, time.perf_counter() - last), time.perf_counter()
    return longest


class Canvas(Report):
    """A table with a row for each widget that is timed."""

    def __init__(self, title: str) -> None:
        columns = "signal to output, s", "longest stall, ms", "peak, MB", "cancel, ms", "test score"
        super().__init__(title, "widget", *columns)

    def time(
        self,
        kind: type,
        settings: dict[str, Any] | None = None,
        act: Callable[[Any], object] = lambda _: None,
        score: Callable[[dict[str, Any]], float | str] = lambda _: "",
        label: str = "",
        **inputs: Any,
    ) -> dict[str, Any]:
        """`act` is what the user then does. Returns the outputs. A second widget is cancelled part of the way."""

        def start(seconds: float) -> tuple[Any, Any]:
            given = {name: value() if isinstance(value, Fresh) else value for name, value in inputs.items()}
            widget = make(kind, settings or {})
            return widget, once(lambda: longest_stall(widget, lambda: (send(widget, given), act(widget)), seconds))

        widget, whole = start(float("inf"))
        assert not widget.Error.active, [str(message) for message in widget.Error.active]
        signals = getmembers(getattr(widget, "Outputs", None), Output)
        outputs = {name: widget.signalManager.outputs.get((widget, signal.name)) for name, signal in signals}
        cancelling: int | str = ""
        if hasattr(widget, "stop"):
            twin, _ = start(min(whole.seconds / 3, 1))
            if twin.task is not None:
                future, asked = twin.task.future, time.perf_counter()
                twin.stop()
                wait([] if future.cancelled() else [future])
                cancelling = round(1000 * (time.perf_counter() - asked))
            self._widgets.append(twin)
        self._widgets.append(widget)
        widget.hide()
        self.add(
            label or kind.name, whole.seconds, round(1000 * whole.result), whole.megabytes, cancelling, score(outputs)
        )
        return outputs

    def __enter__(self) -> "Canvas":
        self._widgets: list[Any] = []  # kept to the end, since some outputs are files of their widget's
        return self

    def __exit__(self, *_: object) -> None:
        for widget in self._widgets:
            widget.onDeleteWidget()
            widget.close()


class Fresh(partial):
    """An input that is made anew for each widget, such as a model that has worked out no figures yet."""
