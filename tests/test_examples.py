"""The add-on as Orange finds it, and every example in the workflows and the manual."""

import os
import re
import subprocess
import sys
from ast import literal_eval
from importlib.metadata import metadata
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
from AnyQt.QtGui import QIcon
from AnyQt.QtTest import QTest
from AnyQt.QtWidgets import QApplication
from Orange.canvas.config import Config
from orangecanvas.application.examples import workflows
from orangecanvas.help import HelpManager
from orangecanvas.resources import icon_loader
from orangecanvas.utils import name_lookup

from orangecontrib.forests.tutorials import EXAMPLES
from orangecontrib.forests.tutorials.headless import errors_of, finished_workflow, registry
from orangecontrib.forests.widgets.common.base import ForestWidget
from tests import lessons

ROOT = Path(__file__).parents[1]
PACKAGE = EXAMPLES[0].parents[1]  # wherever it is installed


@pytest.fixture(scope="module", autouse=True)
def application():
    from tests.widgets.base import WidgetCase

    WidgetCase.setUpClass()  # which makes the application as the widget tests do
    yield QApplication.instance()
    WidgetCase.tearDownClass()
    WidgetCase.doClassCleanups()


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_workflow_runs(path):
    with finished_workflow(path) as widgets:
        if not find_spec("pyxccd") and any('[ccdc]"' in error for error in errors_of(widgets)):
            pytest.skip("it says that it needs the ccdc extra")
        assert errors_of(widgets) == []
        ours = [widget for widget in widgets.values() if isinstance(widget, ForestWidget)]
        assert ours and all(widget.findings_as_text() for widget in ours)
        for widget in ours:
            widget.create_report_html()
        if "lesson" in ElementTree.parse(path).getroot().get("title"):
            lessons.CHECKS[path.stem](widgets)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_does_not_depend_on_settings_that_were_last_used(path):
    scheme = ElementTree.parse(path)
    stated = {each.get("node_id"): each.text for each in scheme.iter("properties")}
    for node in scheme.iter("node"):
        if node.get("project_name") == "Orange3-Forests":
            settings = name_lookup(node.get("qualified_name")).settingsHandler.provider.settings
            remembered = {name for name, setting in settings.items() if not setting.schema_only}
            assert remembered - {"savedWidgetGeometry", "controlAreaVisible"} <= set(
                literal_eval(stated.get(node.get("id"), "{}"))
            )


def test_the_examples_are_in_the_help_menu():
    assert {Path(example.abspath()).name for example in workflows(Config())} >= {path.name for path in EXAMPLES}


def test_the_add_on_dialog_finds_the_package():
    assert "orange3 add-on" in metadata("Orange3-Forests")["Keywords"].split(",")
    assert "Orange3-Forests" in {entry.dist.name for entry in Config.addon_entry_points()}


def test_every_widget_has_an_icon_and_offline_help():
    ours = [widget for widget in registry().widgets() if widget.qualified_name.startswith("orangecontrib.forests.")]
    helper = HelpManager()
    helper.set_registry(registry())
    provider = helper.get_provider(ours[0].project_name)
    for _ in range(1000):  # it reads the index in the background
        QTest.qWait(0 if provider.items else 20)
    assert len(ours) == len(list(PACKAGE.rglob("ow*.py"))) == len({widget.icon for widget in ours})
    for widget in ours:
        page = Path(helper.search({"id": widget.qualified_name}).toLocalFile())
        assert f">{widget.name}</h1>" in page.read_text("utf-8")
        assert not QIcon(icon_loader.from_description(widget).find(widget.icon)).pixmap(48).isNull()


def test_the_canvas_first_opens_maximised_and_every_widget_can_report(tmp_path):
    script = """if True:
        import sys
        from unittest.mock import patch
        from AnyQt.QtWidgets import QApplication
        from orangecontrib.forests.tutorials.canvas import Canvas

        def look(_application):
            from Orange.widgets.evaluate.owtestandscore import OWTestAndScore
            print(canvas.window.isMaximized(), OWTestAndScore.show_report.__module__, file=sys.__stdout__)

        canvas = Canvas()
        offline = dict.fromkeys(["check_for_updates", "pull_notifications", "send_usage_statistics"], lambda: None)
        with patch.multiple("Orange.canvas.__main__", **offline), patch.object(QApplication, "exec", look):
            canvas.run(["orange", "--no-welcome", "--no-splash"])
    """
    environment = os.environ | dict.fromkeys(["XDG_CONFIG_HOME", "XDG_CACHE_HOME"], str(tmp_path))
    printed = subprocess.check_output([sys.executable, "-"], input=script, env=environment, encoding="utf-8")
    assert printed.split()[-2:] == ["True", "orangecontrib.forests.widgets.common.reports"]


def test_with_no_display_the_main_job_is_printed():
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    printed = subprocess.check_output(
        [sys.executable, "-m", "orangecontrib.forests.tutorials"], env=environment, encoding="utf-8"
    )
    assert re.search(r"Actual *\n0 +1\d\d +\d\d\n1 +\d\d +1\d\d\n", printed)
    assert re.search(r"\nthal +0\.0\d\d", printed)
