"""The Load Forest widget."""

from pathlib import Path
from typing import Any

from AnyQt.QtWidgets import QFileDialog
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Output

from ..analysis.summary import characteristics, summarise
from ..learners import EnsembleModel, load_model
from .common.base import Findings, ForestWidget
from .common.controls import button
from .common.paths import PathBox, Remembered, recall, remember
from .common.summary_view import SummaryView
from .common.views import FrameView, TextLabel, add


class OWLoadForest(ForestWidget):
    name = "Load Forest"
    description = "Load a model from a .forest or JSON file, and see how it was trained."
    icon = "icons/load_forest.svg"
    priority = 90
    keywords = "load, open, import, model file, classifier definition, json"
    graph_name = "view.plot"
    needs_kernels = False

    class Outputs:
        model = Output("Model", EnsembleModel)

    file: Remembered = Setting({}, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.model: EnsembleModel | None = None
        box = gui.vBox(self.controlArea, "File")
        self.path = recall(self, self.file)
        self.path_box = add(box, PathBox("Browse…", self._browse))
        button(self.path_box, "Reload", "Read the file again.", self.load)
        box = gui.vBox(self.controlArea, "Model")
        self.notes = add(box, TextLabel())
        self.facts = add(box, FrameView(), 1)
        self.facts.setMinimumWidth(400)
        self.view = add(self.mainArea, SummaryView("Choose a file."))
        self.load()

    def open_file(self, path: Path) -> None:
        self.path, self.file = path, remember(self, path)
        self.load()

    def _browse(self) -> None:
        start = str(self.path or self.workflowEnv().get("basedir") or Path.home())
        if name := QFileDialog.getOpenFileName(self, self.name, start, "Forest model (*.forest *.json)")[0]:
            self.open_file(Path(name))

    def load(self) -> None:
        self.path_box.show_path(self.path)
        if (path := self.path) is not None:
            self.run(lambda _job: load_model(path), self._show)

    def _show(self, model: EnsembleModel) -> None:
        self.model = model
        self.notes.setText(model.notes[:2000])
        self.facts.show_facts(characteristics(model))
        self.view.show_summary(summarise(model))
        self.Outputs.model.send(model)

    def workflowEnvChanged(self, *_change: Any) -> None:
        self.file = remember(self, self.path) if self.path else {}

    def clear_results(self) -> None:
        self.model = None
        self.notes.clear()
        self.facts.show_frame(None)
        self.view.show_summary(None)

    def findings(self) -> Findings:
        if self.model is None:
            return {}
        facts = {"File": str(self.path), "Notes": self.model.notes, **characteristics(self.model)}
        return {"Model": facts, **self.view.findings()}
