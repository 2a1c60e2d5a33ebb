"""Running a workflow without the canvas."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from AnyQt.QtCore import QEvent
from AnyQt.QtWidgets import QApplication
from Orange.canvas.config import Config
from orangecanvas.registry import WidgetRegistry
from orangecanvas.scheme.readwrite import PickleFallback
from orangewidget.workflow.widgetsscheme import WidgetsScheme


@cache
def registry() -> WidgetRegistry:
    """Every installed widget. There must be a QApplication."""
    found = WidgetRegistry()
    Config.widget_discovery(found).run(Config.widgets_entry_points())
    return found


def settle(scheme: WidgetsScheme) -> None:
    """Return once no widget is working and no signal is on its way."""
    manager, n_calm = scheme.signal_manager, 0
    while n_calm < 5:
        QApplication.processEvents()
        time.sleep(0.01)
        is_busy = manager.has_pending() or manager.active_nodes() or manager.invalidated_nodes()
        n_calm = 0 if is_busy else n_calm + 1


@contextmanager
def finished_workflow(path: Path) -> Iterator[dict[str, Any]]:
    """Run a workflow to its end, and yield its widgets by title."""
    scheme = WidgetsScheme(env={"basedir": str(path.resolve().parent)})
    scheme.signal_manager.pause()
    with path.open("rb") as file:
        scheme.load_from(file, registry=registry(), pickle_fallback=PickleFallback.RESTRICTED)
    widgets = {node.title: scheme.widget_for_node(node) for node in scheme.nodes}
    scheme.signal_manager.resume()
    try:
        settle(scheme)
        yield widgets
    finally:
        scheme.signal_manager.stop()
        scheme.clear()
        QApplication.sendEvent(scheme, QEvent(QEvent.Close))
        QApplication.processEvents()


def errors_of(widgets: dict[str, Any]) -> list[str]:
    return [f"{title}: {message}" for title, widget in widgets.items() for message in widget.Error.active]
