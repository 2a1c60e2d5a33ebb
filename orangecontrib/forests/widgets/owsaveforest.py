"""The Save Forest widget."""

from pathlib import Path
from typing import Any

from AnyQt.QtWidgets import QPlainTextEdit
from Orange.base import Model
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input

from ..engine.errors import InputError
from ..learners import EnsembleModel
from .common.base import Findings, ForestWidget, Job
from .common.controls import button, switch
from .common.paths import PathBox, Remembered, ask_to_save, recall, remember
from .common.views import TextLabel, add


class OWSaveForest(ForestWidget):
    name = "Save Forest"
    description = "Save a forest or boosted model as a .forest file, or as one JSON document."
    icon = "icons/save_forest.svg"
    priority = 80
    keywords = "save, export, model file, classifier definition, json"
    want_main_area = False

    class Inputs:
        model = Input("Model", Model)

    file: Remembered = Setting({}, schema_only=True)
    notes = Setting("", schema_only=True)
    auto_save = Setting(False, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.model: Model | None = None
        box = gui.vBox(self.controlArea, "File")
        self.path = recall(self, self.file)
        self.path_box = add(box, PathBox("Save as…", self._browse))
        self.path_box.setMinimumWidth(380)
        self.path_box.show_path(self.path)
        self.label = add(box, TextLabel())
        self.editor = add(gui.vBox(self.controlArea, "Notes"), QPlainTextEdit(self.notes))
        self.editor.setPlaceholderText("What the model is for, and where its data came from")
        self.editor.setMaximumHeight(110)
        self.editor.setToolTip("Saved in the file, and shown when it is loaded.")
        self.editor.textChanged.connect(lambda: setattr(self, "notes", self.editor.toPlainText()))
        switch(
            self.buttonsArea,
            self,
            "auto_save",
            "Save each new model",
            "Overwrite the file whenever a model arrives.",
            lambda: None,
        )
        self.button = button(self.buttonsArea, "Save", "Write the file now.", self.save)
        self.clear_results()

    @Inputs.model
    def set_model(self, model: Model | None) -> None:
        self.model = model
        self.stop()
        if self.auto_save and self.path is not None:
            self.save()

    def save_as(self, path: Path) -> None:
        self.path, self.file = path, remember(self, path)
        self.path_box.show_path(path)
        self.save()

    def _browse(self) -> None:
        start = self.path or Path(self.workflowEnv().get("basedir") or Path.home(), "model.forest")
        if path := ask_to_save(self, start, {".forest": "Forest model", ".json": "JSON document"}):
            self.save_as(path)

    def save(self) -> None:
        model, path, notes = self.model, self.path, self.notes or None
        if model is None:
            return
        if path is None:
            self._browse()
            return

        def work(job: Job) -> Path:
            if not isinstance(model, EnsembleModel):
                raise InputError(
                    "Only forests and boosted trees of this add-on are saved here. Use Orange's Save Model."
                )
            model.save(path, job, notes)
            return path

        self.label.setText("Saving…")
        self.run(work, lambda saved: self.label.setText(f"Saved {saved.name}, {saved.stat().st_size / 1000:,.0f} kB."))

    def workflowEnvChanged(self, *_change: Any) -> None:
        self.file = remember(self, self.path) if self.path else {}

    def clear_results(self) -> None:
        self.label.setText("Connect a model." if self.model is None else "This model is not saved yet.")
        self.button.setEnabled(self.model is not None)

    def findings(self) -> Findings:
        return {"Save Forest": {"File": str(self.path or ""), "State": self.label.text(), "Notes": self.notes}}
