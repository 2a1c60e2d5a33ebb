"""The bases of widgets that remember one file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from AnyQt.QtWidgets import QWidget
from Orange.widgets import gui
from Orange.widgets.settings import Setting

from .base import ForestWidget
from .controls import button, switch
from .paths import PathBox, Remembered, ask_to_save, recall, remember
from .views import add


class FileWidget(ForestWidget, openclass=True):
    file: Remembered = Setting({}, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.path = recall(self, self.file)

    @property
    def start_folder(self) -> Path:
        """Where a file dialog opens if there is no file yet."""
        return Path(self.workflowEnv().get("basedir") or Path.home())

    def add_path_box(self, box: QWidget, label: str, browse: Callable[[], object], empty: str) -> None:
        self.path_box = add(box, PathBox(label, browse, empty))
        self.path_box.show_path(self.path)

    def use_path(self, path: Path) -> None:
        self.path, self.file = path, remember(self, path)
        self.path_box.show_path(path)

    def workflowEnvChanged(self, key: str, value: Any, oldvalue: Any) -> None:
        if key == "basedir" and self.path is not None:
            self.file = remember(self, self.path)


class SavingWidget(FileWidget, openclass=True):
    """It writes its file when asked to, or whenever its result changes."""

    #: By ending, each format's name.
    formats: dict[str, str] = {}

    auto_save = Setting(False, schema_only=True)

    def add_file_controls(self, box: QWidget) -> None:
        self.add_path_box(box, "Save As…", self._browse, "Not saved")
        row = gui.hBox(box)
        tip = "Replace the file whenever the result changes."
        switch(row, self, "auto_save", "Save automatically", tip, self.save_if_automatic)
        tip = "Write the file, replacing what is there."
        self.save_button = button(row, "Save", tip, lambda: self.save() if self.path else self._browse())

    def save(self) -> None:
        raise NotImplementedError

    def save_if_automatic(self) -> None:
        if self.auto_save and self.path is not None:
            self.save()

    def save_as(self, path: Path) -> None:
        self.use_path(path)
        self.save()

    def _browse(self) -> None:
        if path := ask_to_save(self, self.path or self.start_folder, self.formats):
            self.save_as(path)
