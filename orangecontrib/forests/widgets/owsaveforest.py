"""The Save Forest widget."""

from pathlib import Path

from AnyQt.QtWidgets import QPlainTextEdit
from Orange.base import Model
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input

from ..engine.errors import InputError
from ..learners import EnsembleModel
from .common.base import Findings, Job
from .common.file_widgets import SavingWidget
from .common.views import TextLabel, add


class OWSaveForest(SavingWidget):
    name = "Save Forest"
    description = "Save a forest or boosted model as a .forest file, or as one JSON document."
    icon = "icons/save_forest.svg"
    priority = 80
    keywords = "save, export, model file, classifier definition, json"
    want_main_area = False
    preferred_size = (420, 300)
    formats = {".forest": "Forest model", ".json": "JSON document"}

    class Inputs:
        model = Input("Model", Model)

    notes = Setting("", schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.model: Model | None = None
        box = gui.vBox(self.controlArea, "File")
        box.setMinimumWidth(380)
        self.add_file_controls(box)
        self.label = add(box, TextLabel())
        self.editor = add(gui.vBox(self.controlArea, "Notes"), QPlainTextEdit(self.notes))
        self.editor.setPlaceholderText("What the model is for, and where its data came from")
        self.editor.setToolTip("Saved in the file, and shown when it is loaded.")
        self.editor.textChanged.connect(lambda: setattr(self, "notes", self.editor.toPlainText()))
        self.clear_results()

    @Inputs.model
    def set_model(self, model: Model | None) -> None:
        self.model = model
        self.stop()
        self.save_if_automatic()

    def save(self) -> None:
        model, path, notes = self.model, self.path, self.notes or None
        if model is None or path is None:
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

    def clear_results(self) -> None:
        self.label.setText("Connect a model." if self.model is None else "This model is not saved yet.")
        self.save_button.setEnabled(self.model is not None)

    def findings(self) -> Findings:
        return {"Save Forest": {"File": str(self.path or ""), "State": self.label.text(), "Notes": self.notes}}
