"""Reports where Qt has no WebEngine, which Orange's own report window needs."""

import pkgutil
from pathlib import Path

from AnyQt.QtCore import QUrl
from AnyQt.QtGui import QDesktopServices
from AnyQt.QtWidgets import QMessageBox
from orangewidget.report.owreport import HAVE_REPORT
from orangewidget.widget import OWBaseWidget

from ...engine.errors import InputError
from ...learners.files import writing
from .paths import ask_to_save

_show_in_window = OWBaseWidget.show_report


def show_report(widget: OWBaseWidget) -> None:
    """What the Report button does. It suits any Orange widget."""
    if HAVE_REPORT:
        _show_in_window(widget)
    # Not a temporary file, which Ubuntu's browsers may not read.
    elif path := ask_to_save(widget, Path.home() / f"{widget.name} report.html", {".html": "Web page"}):
        widget.create_report_html()
        head = (pkgutil.get_data("orangewidget.report", "index.html") or b"").decode().partition("<body>")[0]
        try:
            with writing(path) as draft:
                draft.write_text(f"{head}<body>{widget.report_html}</body></html>", "utf-8")
        except InputError as refusal:
            QMessageBox.warning(widget, "Report", str(refusal))
        else:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))
