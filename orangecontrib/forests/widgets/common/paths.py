"""Files that a workflow refers to. They are found again when they have moved along with it."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from AnyQt.QtWidgets import QFileDialog, QHBoxLayout, QLineEdit, QPushButton, QWidget

from .views import tooltip

#: A setting: the file's "path", and its path "relative" to the workflow; or its place among the "example" data.
Remembered = dict[str, str]

_EXAMPLE_DATA = Path(__file__).parents[2] / "tutorials" / "data"


def remember(widget: Any, path: Path) -> Remembered:
    path = path.absolute()
    if path.is_relative_to(_EXAMPLE_DATA):
        return {"example": path.relative_to(_EXAMPLE_DATA).as_posix()}
    remembered = {"path": str(path)}
    if folder := widget.workflowEnv().get("basedir"):
        with suppress(ValueError):  # on another drive
            remembered["relative"] = Path(os.path.relpath(path, folder)).as_posix()
    return remembered


def recall(widget: Any, remembered: Remembered) -> Path | None:
    """The file beside the workflow if there is one, so that a copied folder uses its own data."""
    if "example" in remembered:
        return _EXAMPLE_DATA / remembered["example"]
    folder = widget.workflowEnv().get("basedir")
    if folder and "relative" in remembered:
        beside = Path(os.path.normpath(Path(folder, remembered["relative"])))
        if beside.exists() or "path" not in remembered or not Path(remembered["path"]).parent.exists():
            return beside
    return Path(remembered["path"]) if "path" in remembered else None


def ask_to_save(parent: QWidget, start: Path, formats: dict[str, str]) -> Path | None:
    """`formats` has a name for each ending. The dialog adds the ending before it asks about replacing a file."""
    endings = {f"{name} (*{ending})": ending for ending, name in formats.items()}
    dialog = QFileDialog(parent, "Save", str(start), ";;".join(endings))
    dialog.setAcceptMode(QFileDialog.AcceptSave)
    first = next((name for name, ending in endings.items() if ending == start.suffix.lower()), next(iter(endings)))
    dialog.selectNameFilter(first)
    dialog.setDefaultSuffix(endings[first])
    dialog.filterSelected.connect(lambda name: dialog.setDefaultSuffix(endings[name]))
    return Path(dialog.selectedFiles()[0]) if dialog.exec() else None


class PathBox(QWidget):
    """Shows a file's name beside a button that calls `browse`."""

    def __init__(self, label: str, browse: Callable[[], object], empty: str = "No file chosen") -> None:
        super().__init__()
        self.name, self.button = QLineEdit(readOnly=True, placeholderText=empty), QPushButton(label, autoDefault=False)
        self.button.clicked.connect(lambda: browse())
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.name, 1)
        layout.addWidget(self.button)

    def show_path(self, path: Path | None) -> None:
        self.name.setText(path.name if path else "")
        self.name.setCursorPosition(0)
        self.name.setToolTip(tooltip(str(path)) if path else "")
