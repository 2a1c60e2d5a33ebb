"""Orange's Save Model pickles on the GUI thread, and a fresh model then computes the figures that it stores."""

from collections.abc import Iterator
from contextlib import contextmanager

from AnyQt.QtCore import QEventLoop, Qt, QThread
from AnyQt.QtWidgets import QApplication, QProgressDialog

from ...engine.work import Progress, silent


@contextmanager
def progress_on_canvas() -> Iterator[Progress]:
    """Keeps the canvas drawn meanwhile. It cannot cancel, since Save Model has already emptied the old file."""
    application = QApplication.instance()
    if not isinstance(application, QApplication) or QThread.currentThread() != application.thread():
        yield silent
        return
    dialog = QProgressDialog("Preparing the model for saving…", None, 0, 100, QApplication.activeWindow())
    dialog.setWindowTitle("Save Model")
    dialog.setWindowFlag(Qt.WindowCloseButtonHint, False)
    dialog.setMinimumDuration(400)

    def progress(share: float) -> None:
        dialog.setValue(min(int(100 * share), 99))
        QApplication.processEvents(QEventLoop.ExcludeUserInputEvents)

    try:
        yield progress
    finally:
        dialog.reset()
        dialog.deleteLater()
