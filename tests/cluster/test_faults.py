"""The faults of tests/faults in the Spark widgets, and where Spark listens."""

import subprocess
import sys
import threading
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from orangecontrib.forests.cluster import boosting, disconnect, open_table, predict_to_parquet, train
from orangecontrib.forests.engine import InputError
from orangecontrib.forests.learners import BoostedLearner
from orangecontrib.forests.learners.writing import write_table
from tests.cluster.test_spark import LOCAL, plots
from tests.faults.checks import Impatience
from tests.faults.scenes import Work, scenes, widget_class
from tests.widgets.base import WidgetCase

LOOPBACK = {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
#: Runs its arguments after switching on the loopback interface of a new network namespace.
LOOPBACK_UP = (
    "import fcntl, os, socket, struct, sys; "
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1)); os.execv(sys.argv[1], sys.argv[1:])"
)


@pytest.fixture(scope="module", autouse=True)
def spark_stays_until_the_end():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orangecontrib.forests.widgets.owsparkdata.disconnect", lambda: None)
        yield
    disconnect()


@cache
def spark_scenes():
    found = []
    for scene in scenes():
        write_table(scene.table, path := scene.folder / "table.csv")
        table = open_table(path, scene.table.domain.class_var.name, LOCAL)
        found.append(SimpleNamespace(path=path, table=table, learner=scene.learner, model=scene.model))
    return found


def load(widget, scene):
    widget.path_edit.setText(str(scene.path))
    widget.load()


def write(widget, scene):
    widget.path_edit.setText(str(scene.path.with_name("predicted") / "out"))
    widget.write()


class SparkImpatience(Impatience):
    def setUp(self):
        self.scenes = spark_scenes()  # which starts Spark


class TestSparkData(SparkImpatience, WidgetCase):
    kind, work = widget_class("OWSparkData"), Work(settings={"master": LOCAL.master}, opens=load)

    def test_the_file_is_moved_away(self):
        self.give(widget := self.new_widget(), SimpleNamespace(path=self.folder / "gone.csv"))
        assert not any(self.outputs(widget).values())
        assert f"cannot find {self.folder / 'gone.csv'}" in self.messages(widget=widget)


class TestSparkTrain(SparkImpatience, WidgetCase):
    kind, work = widget_class("OWSparkTrain"), Work(lambda scene: {"table": scene.table, "learner": scene.learner})

    def test_four_work_at_once(self):
        started = [(self.new_widget(), scene) for scene in self.scenes * 2]
        for widget, scene in started:
            self.give(widget, scene)
        for widget, scene in started:
            self.assert_shows(widget, scene)

    def test_the_file_is_moved_after_it_was_opened(self):
        path = self.scenes[0].path
        moved = path.rename(path.with_name("moved.csv"))
        try:
            self.give(widget := self.new_widget(), self.scenes[0])
            assert not any(self.outputs(widget).values())
        finally:
            moved.rename(path)
        assert "cannot find" in self.messages(widget=widget) and "table.csv" in self.messages(widget=widget)


class TestSparkPredict(SparkImpatience, WidgetCase):
    kind = widget_class("OWSparkPredict")
    work = Work(lambda scene: {"table": scene.table, "model": scene.model}, opens=write)

    def tearDown(self):
        for scene in self.scenes:
            assert {path.name for path in scene.path.with_name("predicted").glob("*")} <= {"out"}
        super().tearDown()


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be made, or is read-only"):
        predict_to_parquet(spark_scenes()[0].model, spark_scenes()[0].table, tmp_path / "file" / "out")


def plots_on_spark(folder, target):
    plots(3000).to_parquet(folder / "plots.parquet")
    return open_table(folder / "plots.parquet", target, LOCAL, ignore={"height", "tree"} - {target})


def test_local_boosting_listens_on_loopback_only(tmp_path):
    table, addresses, done = plots_on_spark(tmp_path, "tree"), set(), threading.Event()

    def watch():
        while not done.wait(0.02):
            ours = {process.pid for process in (psutil.Process(), *psutil.Process().children(recursive=True))}
            addresses.update(s.laddr.ip for s in psutil.net_connections() if s.status == "LISTEN" and s.pid in ours)

    (watcher := threading.Thread(target=watch)).start()
    try:
        train(table, BoostedLearner(), memory_mb=1)  # too little for one worker
    finally:
        done.set()
        watcher.join()
    assert addresses and addresses <= LOOPBACK


def test_boosting_across_workers(tmp_path, monkeypatch):
    """XGBoost's workers listen on every network, so this runs where there is only loopback."""
    networks = {name for name, interface in psutil.net_if_stats().items() if interface.isup}
    if networks != {"lo"}:
        isolated = ["unshare", "--net", "--map-root-user"]
        if not psutil.LINUX or subprocess.call([*isolated, "true"], stderr=subprocess.DEVNULL):
            pytest.skip("there is no way to leave the network")
        this_test = ["-m", "pytest", "-p", "no:cacheprovider", f"{Path(__file__)}::test_boosting_across_workers"]
        subprocess.check_call([*isolated, sys.executable, "-c", LOOPBACK_UP, sys.executable, *this_test])
        return
    for target, settings in (("tree", {"class_weight": "balanced"}), ("height", {"early_stopping_rounds": 5})):
        table, learner = plots_on_spark(tmp_path, target), BoostedLearner(30, **settings)
        in_one_task = train(table, learner).model
        with monkeypatch.context() as patch:
            patch.setattr(boosting, "_ROWS_PER_WORKER", 1000)
            patch.setattr(boosting, "_fit_in_one_task", boosting._fit_across_workers)
            across = train(table, learner).model
        losses = [model.figure("training_loss")[:10] for model in (across, in_one_task)]
        assert losses[0] == pytest.approx(losses[1], rel=0.05)
