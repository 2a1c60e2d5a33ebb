"""What impatient users do to a widget. A test class mixes these in, and says what work its widget gets."""

import gc
import tempfile
import threading
import time
import weakref
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import psutil
import pytest
from AnyQt.QtCore import QEvent, Qt
from AnyQt.QtWidgets import QAbstractItemView, QApplication, QGraphicsTextItem, QGraphicsView, QLabel, QWidget
from Orange.data import Table
from Orange.widgets.widget import MultiInput, Output
from orangewidget.utils import getmembers

from orangecontrib.forests.widgets.common.base import ForestWidget, Job
from orangecontrib.forests.widgets.maps.canvas import MapCanvas
from orangecontrib.forests.widgets.maps.latest import LatestTask
from tests.faults.scenes import MARKUP
from tests.widgets.base import TIMEOUT


@contextmanager
def held_in_mid_run():
    """Tasks pause when they first report progress, until they are cancelled. Yields the event of one pausing."""
    report, paused, released, started = Job.__call__, threading.Event(), threading.Event(), weakref.WeakSet()

    def pause(job, share):
        if job in started:  # the first call comes before the task
            paused.set()
            while not released.wait(0.005):
                report(job, share)
        started.add(job)
        report(job, share)

    with patch.object(Job, "__call__", pause):
        try:
            yield paused
        finally:
            released.set()


def collect_garbage():
    QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.DeferredDelete)
    gc.collect()


def markup_in(widget):
    """Every text that Qt will read as HTML."""
    texts = [widget.report_html]
    for child in widget.findChildren(QWidget):
        texts.append(child.toolTip())
        if isinstance(child, QLabel) and child.textFormat() != Qt.PlainText:
            texts.append(child.text())
        if isinstance(child, QAbstractItemView) and (model := child.model()) is not None:
            cells = [model.index(row, 0) for row in range(min(model.rowCount(), 20))]
            texts += [cell.siblingAtColumn(column).data(Qt.ToolTipRole) or "" for cell in cells for column in range(8)]
        if isinstance(child, QGraphicsView) and child.scene() is not None:
            for item in child.scene().items():
                texts.append(item.toolTip())
                if isinstance(item, QGraphicsTextItem) and "line-through" in item.toHtml():
                    texts.append(MARKUP + item.toPlainText())
    return texts


class Operating:
    """Gives a widget of the class `kind` its `work`."""

    @pytest.fixture(autouse=True)
    def _own_folders(self, tmp_path, monkeypatch):
        self.folder, self.temporary = tmp_path / "saved é", tmp_path / "temporary é"
        self.folder.mkdir()
        self.temporary.mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(self.temporary))

    def new_widget(self):
        widget = self.create_widget(self.kind, stored_settings=dict(self.work.settings))
        if self.work.saves:
            widget.use_path(self.folder / self.work.saves)
            widget.auto_save = True
        widget.show()  # maps are read only then
        return widget

    def give(self, widget, scene, emptied=False):
        for name, value in self.work.inputs(scene).items():
            signal = getattr(widget.Inputs, name)
            for key, each in enumerate(value if isinstance(value, list) else [value]):
                self._send_signal(widget, signal, None if emptied else each, *[key] * isinstance(signal, MultiInput))
        widget.handleNewSignals()
        if self.work.opens and not emptied:
            self.work.opens(widget, scene)

    def reach_mid_run(self, widget, paused):
        """Or, for a task that reports no progress, the moment before its result is shown."""
        deadline = time.monotonic() + TIMEOUT / 1000
        while widget.task is not None and not widget.task.future.done() and not paused.wait(0.005):
            assert time.monotonic() < deadline

    def outputs(self, widget):
        self.finish(widget)
        self.process_events(
            lambda: not any(each.busy for each in widget.findChildren((LatestTask, MapCanvas))), TIMEOUT
        )
        return {name: self.get_output(signal, widget) for name, signal in getmembers(widget.Outputs, Output)}

    def assert_shows(self, widget, scene):
        """The same as a new widget that only ever had this scene."""
        ours, saved = self.outputs(widget), sorted(self.folder.iterdir())
        self.give(fresh := self.new_widget(), scene)
        theirs = self.outputs(fresh)
        assert not self.messages(widget=widget) and not widget.isInvalidated()
        assert widget.findings_as_text() == fresh.findings_as_text() != ""
        assert {name: type(each) for name, each in ours.items()} == {name: type(each) for name, each in theirs.items()}
        for name in (name for name in ours if isinstance(ours[name], Table) and name != "trials"):  # trials are timed
            np.testing.assert_array_equal(ours[name].X, theirs[name].X)
        assert saved == sorted(self.folder.iterdir())


class Impatience(Operating):
    """Needs two `scenes` as well."""

    def test_inputs_change_in_mid_run(self):
        widget = self.new_widget()
        with held_in_mid_run() as paused:
            self.give(widget, self.scenes[0])
            self.reach_mid_run(widget, paused)
            self.give(widget, self.scenes[1])
        self.assert_shows(widget, self.scenes[1])
        if not self.work.inputs(self.scenes[0]):
            return
        with held_in_mid_run() as paused:
            self.give(widget, self.scenes[0])
            self.reach_mid_run(widget, paused)
            self.give(widget, self.scenes[0], emptied=True)
        assert [name for name, each in self.outputs(widget).items() if each is not None and name != "learner"] == []
        assert not self.messages(widget=widget) and not widget.isInvalidated()

    def test_fifty_clicks_leave_one_result(self):
        widget, tasks, run = self.new_widget(), weakref.WeakSet(), ForestWidget.run

        def run_and_watch(widget, task, done):
            run(widget, task, done)
            tasks.add(widget.task.future)  # which holds the result

        with patch.object(ForestWidget, "run", run_and_watch):
            self.give(widget, self.scenes[1])
            self.finish(widget)
            for click in range(50):
                if hasattr(widget, "auto_apply") and click:
                    widget.commit.now()
                else:
                    self.give(widget, self.scenes[0])
                QApplication.processEvents()
            self.finish(widget)
        collect_garbage()
        assert len(tasks) == 0
        assert len(list(self.temporary.iterdir())) <= 1
        self.assert_shows(widget, self.scenes[0])

    def test_it_is_deleted_at_work(self):
        threads, processes = set(threading.enumerate()), set(psutil.Process().children())
        widget = self.new_widget()
        self.give(widget, self.scenes[0])
        self.finish(widget)
        saved = {path: path.read_bytes() for path in self.folder.iterdir()}
        with held_in_mid_run() as paused:
            self.give(widget, self.scenes[1])
            self.reach_mid_run(widget, paused)
            widget.onDeleteWidget()
            self.widgets.remove(widget)
        widget.deleteLater()
        self.process_events(lambda: not [t for t in set(threading.enumerate()) - threads if not t.daemon], TIMEOUT)
        collect_garbage()
        assert list(self.temporary.iterdir()) == []
        assert [
            child for child in set(psutil.Process().children()) - processes if "compiling" not in str(child.cmdline())
        ] == []
        assert sorted(self.folder.iterdir()) == sorted(saved)
        assert not paused.is_set() or saved == {path: path.read_bytes() for path in saved}

    def test_users_text_stays_text(self):
        widget = self.new_widget()
        self.give(widget, self.scenes[0])
        self.finish(widget)
        widget.grab()
        widget.create_report_html()
        assert [text[max(text.find(MARKUP) - 60, 0) :][:120] for text in markup_in(widget) if MARKUP in text] == []
