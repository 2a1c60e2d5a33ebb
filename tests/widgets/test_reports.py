import tempfile
from pathlib import Path
from unittest.mock import DEFAULT, patch

from AnyQt.QtWidgets import QAction
from Orange.data import Table

from orangecontrib.forests.widgets.common import reports
from orangecontrib.forests.widgets.owrandomforest import OWRandomForest
from tests.widgets.base import WidgetCase


class TestReportButton(WidgetCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.widget = self.create_widget(OWRandomForest, stored_settings={"learner_name": "Forêt <b>"})
        self.feed(data=Table("iris"))

    def press(self, chosen, has_web_engine=False):
        dialogs = dict.fromkeys(["ask_to_save", "QDesktopServices", "QMessageBox", "_show_in_window"], DEFAULT)
        with patch.multiple(reports, HAVE_REPORT=has_web_engine, **dialogs) as mocks:
            mocks["ask_to_save"].return_value = chosen
            self.widget.findChild(QAction, "action-report").trigger()
        return mocks

    def test_without_web_engine_a_page_is_saved_and_opened(self):
        (url,) = self.press(self.folder / "report.html")["QDesktopServices"].openUrl.call_args.args
        page = Path(url.toLocalFile()).read_text("utf-8")
        assert all(part in page for part in ('charset="utf-8"', "Forêt &lt;b&gt;", "Iris-setosa", "data:image/png"))

    def test_cancelling_and_failing_open_nothing(self):
        assert not self.press(None)["QDesktopServices"].openUrl.called
        mocks = self.press(self.folder / "absent" / "report.html")
        assert "its folder does not exist" in mocks["QMessageBox"].warning.call_args.args[-1]
        assert not mocks["QDesktopServices"].openUrl.called

    def test_with_web_engine_it_is_oranges_window(self):
        mocks = self.press(None, has_web_engine=True)
        assert mocks["_show_in_window"].call_args.args == (self.widget,) and not mocks["ask_to_save"].called
