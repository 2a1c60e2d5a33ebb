"""Orange's canvas, made ready for the lessons. Orange restarts this file as a script, so its imports are absolute."""

import sys

from AnyQt.QtCore import QSettings, Qt
from AnyQt.QtWidgets import QMainWindow
from Orange.canvas.__main__ import OMain
from orangewidget.widget import OWBaseWidget


class Canvas(OMain):
    def setup_main_window(self) -> QMainWindow:
        # Not before Orange has loaded its widgets: see `gc.freeze` in our own.
        from orangecontrib.forests.widgets.common.reports import show_report

        OWBaseWidget.show_report = show_report  # the lessons use Orange's widgets too
        window = super().setup_main_window()
        # Orange's first window is two thirds of the screen, which on a laptop cuts every lesson in half.
        if not QSettings().contains("mainwindow/geometry"):
            window.setWindowState(Qt.WindowMaximized)
        return window


if __name__ == "__main__":
    sys.exit(Canvas().run(sys.argv))
