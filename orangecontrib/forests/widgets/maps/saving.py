"""The base of widgets that write a file when asked to, or whenever their result changes."""

from pathlib import Path
from typing import Any

from AnyQt.QtWidgets import QWidget
from Orange.widgets import gui
from Orange.widgets.settings import Setting

from ..common.base import ForestWidget
from ..common.controls import button, switch
from ..common.paths import PathBox, Remembered, ask_to_save, recall, remember
from ..common.views import add


class SavingWidget(ForestWidget, openclass=True):  # type: ignore[call-arg]
    #: By ending, each format's name.
    formats: dict[str, str] = {}

    file: Remembered = Setting({}, schema_only=True)
    auto_save = Setting(False, schema_only=True)

    def add_file_controls(self, box: QWidget) -> None:
        self.path = recall(self, self.file)
        self.path_box = add(box, PathBox("Save As…", self._browse, "Not saved"))
        self.path_box.show_path(self.path)
        row = gui.hBox(box)
        tip = "Replace the file whenever the result changes."
        switch(row, self, "auto_save", "Save automatically", tip, self.save_if_automatic)
        button(
            row,
            "Save",
            "Write the file, replacing what is there.",
            lambda: self.save() if self.path else self._browse(),
        )

    def save(self) -> None:
        raise NotImplementedError

    def save_if_automatic(self) -> None:
        if self.auto_save and self.path is not None:
            self.save()

    def save_as(self, path: Path) -> None:
        self.path, self.file = path, remember(self, path)
        self.path_box.show_path(path)
        self.save()

    def _browse(self) -> None:
        start = self.path or Path(self.workflowEnv().get("basedir") or Path.home())
        if path := ask_to_save(self, start, self.formats):
            self.save_as(path)

    def workflowEnvChanged(self, key: str, value: Any, oldvalue: Any) -> None:
        if key == "basedir" and self.path is not None:
            self.file = remember(self, self.path)
