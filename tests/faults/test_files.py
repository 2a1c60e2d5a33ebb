"""Full disks, read-only folders and files that have gone: a plain message, and the old file is whole."""

import os
import shutil
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pyogrio.raw
import pytest

from orangecontrib.forests.cli import main
from orangecontrib.forests.engine import InputError
from orangecontrib.forests.geo import cold
from orangecontrib.forests.geo.feature_saving import save_features
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.writing import copy_map
from orangecontrib.forests.learners.files import writing
from tests.faults.checks import Operating
from tests.faults.scenes import WORK, Scene, scenes, widget_class
from tests.widgets.base import WidgetCase

resource = pytest.importorskip("resource")

WRITERS = {
    **{f"a.{ending}": lambda scene, path: scene.model.save(path) for ending in ("forest", "json")},
    **{
        f"a.{ending}": lambda scene, path: save_features(scene.points, path)
        for ending in ("csv", "xlsx", "tab", "gpkg", "shp", "zip", "geojson", "gdb")
    },
    "map.tif": lambda scene, path: predict_map(scene.map_model, scene.stack, path, probabilities=True),
    "copy.tif": lambda scene, path: copy_map(scene.classes, "classes", path),
}


@contextmanager
def room_for(n_bytes):
    """No file can grow past this, as on a full disk."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.fixture
def read_only(monkeypatch):
    """The system lets root write anywhere, so for root its answer is imitated."""
    if os.geteuid() == 0:
        monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK or bool(os.stat(path).st_mode & 0o200))
    changed = []
    yield lambda path: changed.append(path) or path.chmod(0o555)
    for path in changed:
        path.chmod(0o755)


def contents(folder):
    return {path: path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk(tmp_path, name):
    (tmp_path / "new").mkdir()
    WRITERS[name](scenes()[1], tmp_path / "new" / name)
    needed = max(path.stat().st_size for path in (tmp_path / "new").rglob("*") if path.is_file())
    WRITERS[name](scenes()[0], tmp_path / name)
    before = contents(tmp_path)
    for room in (0, needed // 2, needed - 40)[: 2 if name == "a.gpkg" else 3]:  # see the next test
        with pytest.raises(InputError, match=f"Cannot write .*{name}"), room_for(room):
            WRITERS[name](scenes()[1], tmp_path / name)
        assert contents(tmp_path) == before


def test_a_geopackage_with_no_room_for_its_index_has_all_features(tmp_path):
    points, path = scenes()[1].points, tmp_path / "a.gpkg"
    save_features(points, path)
    room = path.stat().st_size - 40
    path.unlink()
    with room_for(room):
        save_features(points, path)
    assert len(pyogrio.raw.read(path, bbox=(0, 0, 1e7, 1e7))[2]) == len(points)


@pytest.mark.parametrize("name", WRITERS)
def test_what_is_read_only_stays(tmp_path, name, read_only):
    WRITERS[name](scenes()[0], tmp_path / name)
    before = contents(tmp_path)
    for path, problem in ((tmp_path / name, "it is read-only"), (tmp_path, "its folder is read-only")):
        read_only(path)
        with pytest.raises(InputError, match=f"Cannot write .*{name}: {problem}"):
            WRITERS[name](scenes()[1], tmp_path / name)
        assert contents(tmp_path) == before


def test_the_command_line_refuses_a_read_only_folder_before_it_reads(tmp_path, read_only, capsys):
    read_only(tmp_path)
    assert main(["train", "absent.csv", "--target", "y", "-o", str(tmp_path / "a.forest")]) == 1
    assert "its folder is read-only" in capsys.readouterr().err


def test_if_one_file_is_in_use_none_is_replaced(tmp_path, monkeypatch):
    save_features(scenes()[0].points, tmp_path / "a.shp")
    before, replace = contents(tmp_path), Path.replace

    def as_on_windows(source, target):
        if locked in (source, target):
            raise PermissionError(13, "The file is being used by another process")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    for locked in before:  # noqa: B007
        with pytest.raises(InputError, match="being used by another process"):
            save_features(scenes()[1].points, tmp_path / "a.shp")
        assert contents(tmp_path) == before


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "a").touch(0o600)
    with writing(tmp_path / "a") as draft:
        draft.write_text("new")
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def names_with(test):
    return [name for name, work in WORK.items() if test(work) and ("Change" not in name or cold.is_installed())]


class TestInWidgets(Operating, WidgetCase):
    def operate(self, name):
        self.kind, self.work = widget_class(name), WORK[name]
        return self.new_widget()

    def assert_refuses(self, widget, words):
        """In plain words, and not as the failure of something unforeseen."""
        self.finish(widget)
        assert words in self.messages(widget=widget), widget.name
        assert " failed: " not in self.messages(widget=widget)

    def test_a_full_disk(self):
        for name in names_with(lambda work: work.saves):
            self.give(widget := self.operate(name), scenes()[0])
            self.finish(widget)
            before = contents(self.folder)
            self.work.inputs(scenes()[1])
            with room_for(100):  # which the temporary files meet first
                self.give(widget, scenes()[1])
                self.assert_refuses(widget, "Cannot write")
            assert not any(self.outputs(widget).values())
            assert contents(self.folder) == before
            self.give(widget, scenes()[1])
            self.assert_shows(widget, scenes()[1])

    def test_a_failure_to_save_keeps_the_result(self):
        for name in names_with(lambda work: work.saves):
            widget = self.operate(name)
            widget.use_path(self.folder / "unplugged" / self.work.saves)
            self.give(widget, scenes()[0])
            self.assert_refuses(widget, "its folder does not exist")
            assert all(each is not None for each in self.outputs(widget).values())
            widget.save_as(self.folder / self.work.saves)
            self.finish(widget)
            assert (self.folder / self.work.saves).exists() and not self.messages(widget=widget)

    def test_a_workflows_files_are_moved_away(self):
        for name in names_with(lambda work: work.opens):
            scene = Scene(Path(tempfile.mkdtemp()), 0)
            self.give(self.operate(name), scene)
            self.widget = self.widgets[-1]
            self.finish()
            moved = scene.folder.rename(scene.folder.with_suffix(".moved"))
            self.assert_refuses(widget := self.reopened(), scene.folder.name)
            assert not any(self.outputs(widget).values())
            moved.rename(scene.folder)  # the workflow, saved meanwhile, has not forgotten them
            self.widget = widget
            assert all(self.outputs(self.reopened()).values())

    def test_rasters_vanish_after_they_were_opened(self):
        for name in names_with(lambda work: not work.opens):
            if not name.startswith("maps.") or "Save" in name:
                continue
            widget, scene = self.operate(name), Scene(Path(tempfile.mkdtemp()), 0)
            self.work.inputs(scene)
            shutil.rmtree(scene.folder)
            self.give(widget, scene)
            self.process_events(lambda widget=widget: widget.task is None and bool(widget.Error.active), 20_000)
            self.assert_refuses(widget, ".tif")
            assert not any(self.outputs(widget).values())
