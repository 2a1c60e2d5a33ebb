"""The Load Forest widget."""

from pathlib import Path

from AnyQt.QtWidgets import QFileDialog
from Orange.widgets import gui
from Orange.widgets.widget import Output

from ..analysis.summary import characteristics, summarise
from ..learners import EnsembleModel, load_model
from .common.base import Findings
from .common.controls import button
from .common.file_widgets import FileWidget
from .common.summary_view import SummaryView
from .common.views import FrameView, TextLabel, add


class OWLoadForest(FileWidget):
    name = "Load Forest"
    description = "Load a model from a .forest or JSON file, and see how it was trained."
    icon = "icons/load_forest.svg"
    priority = 90
    keywords = "load, open, import, model file, classifier definition, json"
    graph_name = "view.plot"
    needs_kernels = ()

    class Outputs:
        model = Output("Model", EnsembleModel)

    def __init__(self) -> None:
        super().__init__()
        self.model: EnsembleModel | None = None
        box = gui.vBox(self.controlArea, "File")
        self.add_path_box(box, "Open…", self._browse, "No file chosen")
        button(self.path_box, "Reload", "Read the file again.", self.load)
        box = gui.vBox(self.controlArea, "Model")
        self.notes = add(box, TextLabel())
        self.facts = add(box, FrameView(), 1)
        self.facts.setMinimumWidth(400)
        self.view = add(self.mainArea, SummaryView("Choose a file."))
        self.load()

    def open(self, path: Path) -> None:
        self.use_path(path)
        self.load()

    def _browse(self) -> None:
        start = str(self.path or self.start_folder)
        if name := QFileDialog.getOpenFileName(self, self.name, start, "Forest model (*.forest *.json)")[0]:
            self.open(Path(name))

    def load(self) -> None:
        if (path := self.path) is not None:
            self.run(lambda _job: load_model(path), self._show)

    def _show(self, model: EnsembleModel) -> None:
        self.model = model
        self.notes.setText(model.notes[:2000])
        self.facts.show_facts(characteristics(model))
        self.view.show_summary(summarise(model))
        self.Outputs.model.send(model)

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
