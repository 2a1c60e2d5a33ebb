"""Every widget under the same abuse. Those of Spark are in tests/cluster."""

import tempfile
import threading
from pathlib import Path
from unittest.mock import patch

import pytest

from orangecontrib.forests import widgets
from orangecontrib.forests.geo import cold
from orangecontrib.forests.tutorials import EXAMPLES, headless
from orangecontrib.forests.widgets.common.learner_widget import LearnerWidget
from tests.faults.checks import Impatience, Operating, collect_garbage, held_in_mid_run
from tests.faults.scenes import WORK, Scene, scenes, widget_class
from tests.widgets.base import TIMEOUT, WidgetCase


def test_no_widget_is_left_out():
    modules = {path.stem for path in Path(widgets.__file__).parent.rglob("ow*.py") if "spark" not in path.stem}
    assert modules == {name.rpartition(".")[2].lower() for name in WORK}


def case_for(name):
    class Case(Impatience, WidgetCase):
        kind, work, scenes = widget_class(name), WORK[name], property(lambda _: scenes())
        pytestmark = pytest.mark.skipif("Change" in name and not cold.is_installed(), reason="pyxccd is absent")

    return Case


globals().update({f"Test{name.rpartition('OW')[2]}": case_for(name) for name in WORK})


class TestTogether(Operating, WidgetCase):
    def test_four_widgets_work_at_once(self):
        for names in (
            ["OWRandomForest", "OWBoostedTrees", "OWValidate", "OWTune"],
            ["OWImportance", "OWExplainRows", "OWResponseCurves", "OWPredict"],  # on one model
            ["maps.OWPredictMap", "maps.OWSegments", "maps.OWExtractVariables", "maps.OWBackgroundPoints"],
        ):
            scene, started = Scene(Path(tempfile.mkdtemp()), 0), {}
            with held_in_mid_run():
                for name in names:
                    self.kind, self.work = widget_class(name), WORK[name]._replace(saves="")
                    started[name] = self.new_widget()
                    self.give(started[name], scene)
            for name, widget in started.items():
                self.kind, self.work = widget_class(name), WORK[name]._replace(saves="")
                self.assert_shows(widget, scenes()[0])

    def test_deleting_does_not_wait_for_a_step_that_cannot_be_cancelled(self):
        widget, begun, may_end = self.create_widget(widget_class("OWLoadForest")), threading.Event(), threading.Event()
        widget.run(lambda _: begun.set() or may_end.wait(60), pytest.fail)
        future = widget.task.future
        begun.wait()
        widget.onDeleteWidget()
        assert not future.done()
        may_end.set()
        self.process_events(future.done)

    def test_a_workflow_is_closed_at_work(self):
        threads = set(threading.enumerate())
        for example in (path for path in EXAMPLES if "land-cover" in path.stem or "boosting" in path.stem):
            if "time" in example.stem and not cold.is_installed():
                continue
            with patch.object(headless, "settle", lambda _: None), headless.finished_workflow(example) as widgets:
                last = [each for each in widgets.values() if isinstance(each, LearnerWidget)][-1]
                self.process_events(lambda last=last: last.task is not None, TIMEOUT)
            collect_garbage()
            self.process_events(lambda: not [t for t in set(threading.enumerate()) - threads if not t.daemon], TIMEOUT)
            assert list(self.temporary.iterdir()) == []
