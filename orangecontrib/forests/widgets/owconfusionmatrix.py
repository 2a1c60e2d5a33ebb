"""The Confusion Matrix widget."""

from dataclasses import dataclass

import numpy as np
from AnyQt.QtCore import QSignalBlocker, Qt
from AnyQt.QtWidgets import QComboBox, QSlider
from Orange.base import Model
from Orange.data import Table
from Orange.evaluation import Results
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.utils.annotated_data import ANNOTATED_DATA_SIGNAL_NAME, create_annotated_table
from Orange.widgets.widget import Input, Output

from ..analysis.confusion import VIEWS, Confusion, confusion_of
from ..analysis.frames import as_table
from ..analysis.results import from_results
from .common.base import Findings, ForestWidget, Job
from .common.controls import button, choice, fill_combo
from .common.matrix_plot import CHARTS, Cell, MatrixPlot
from .common.views import FrameView, TextLabel, add, tooltip

_STEPS = 100


@dataclass(frozen=True)
class _Shown:
    available: list[Confusion]  # one for each learner
    confusion: Confusion  # the chosen one, at the chosen threshold
    cells: set[Cell]
    tables: dict[str, Table | None]


class OWConfusionMatrix(ForestWidget):
    name = "Confusion Matrix"
    description = "See which classes a model confuses, with metrics by class and overall."
    icon = "icons/confusion_matrix.svg"
    priority = 30
    keywords = "confusion matrix, error matrix, accuracy, kappa, mcc, tss, threshold, sensitivity"
    graph_name = "plot"
    preferred_size = (940, 620)

    class Inputs:
        results = Input("Evaluation Results", Results, default=True)
        model = Input("Model", Model)
        data = Input("Data", Table)

    class Outputs:
        matrix = Output("Matrix", Table)
        metrics = Output("Metrics", Table)
        selected_data = Output("Selected Data", Table, default=True)
        annotated_data = Output(ANNOTATED_DATA_SIGNAL_NAME, Table)

    chart = Setting(CHARTS[0])
    view = Setting(VIEWS[0])
    learner_index = Setting(0, schema_only=True)
    positive_class = Setting("", schema_only=True)
    #: None keeps the model's own predictions.
    threshold: float | None = Setting(None, schema_only=True)
    #: Pairs of class names: actual, predicted.
    selection: list[tuple[str, str]] = Setting([], schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.results = self.model = self.data = None
        self.shown: _Shown | None = None

        box = gui.vBox(self.controlArea, "Show")
        self.learners = add(box, QComboBox(toolTip="The learner whose predictions are shown."))
        self.learners.activated.connect(self._on_learner)
        choice(box, self, "chart", CHARTS, "How the matrix is drawn.", self._refresh)
        tip = "Numbers of rows, or shares of each row or column of the matrix."
        choice(box, self, "view", VIEWS, tip, self._refresh)

        self.threshold_box = box = gui.vBox(self.controlArea, "Threshold")
        row = gui.hBox(box)
        gui.widgetLabel(row, "Class:")
        self.positives = add(row, QComboBox(toolTip="The class that the threshold applies to."), 1)
        self.positives.textActivated.connect(self._on_positive)
        self.threshold_label = add(box, TextLabel())
        self.slider = add(box, QSlider(Qt.Horizontal, maximum=_STEPS))
        self.slider.setToolTip(tooltip("This class is predicted where its probability reaches the threshold."))
        self.slider.valueChanged.connect(lambda step: self.set_threshold(step / _STEPS))
        row = gui.hBox(box)
        button(row, "Best TSS", "Jump to the highest sensitivity + specificity - 1.", self.choose_best_threshold)
        button(row, "Reset", "Return to the model's own predictions.", lambda: self.set_threshold(None))

        box = gui.vBox(self.controlArea, "Select")
        button(box, "Correct", "Send the rows on the diagonal.", lambda: self._select_where(True))
        button(box, "Misclassified", "Send the rows off the diagonal.", lambda: self._select_where(False))
        button(box, "None", "Clear the selection.", lambda: self.select(set()))
        gui.rubber(self.controlArea)

        self.rows_label = add(self.mainArea, TextLabel())
        self.plot = add(self.mainArea, MatrixPlot(), 1)
        self.plot.setToolTip("Click a cell to send its rows. Hold Ctrl to add cells.")
        self.plot.clicked.connect(self._on_click)
        self.overall = add(self.mainArea, FrameView(most_rows=1))
        self.by_class = add(self.mainArea, FrameView(most_rows=4))
        self.clear_results()

    def handleNewSignals(self) -> None:
        self.clear_results()
        self._refresh()

    def set_threshold(self, threshold: float | None) -> None:
        self.threshold, self.positive_class = threshold, self.positives.currentText()
        self._refresh()

    def choose_best_threshold(self) -> None:
        if self.shown is not None:
            self.set_threshold(self.shown.confusion.best_threshold(self.positives.currentIndex()))

    def select(self, cells: set[Cell]) -> None:
        if self.shown is not None:
            classes = self.shown.confusion.classes
            self.selection = [(classes[actual], classes[predicted]) for actual, predicted in sorted(cells)]
            self._refresh()

    def _select_where(self, correct: bool) -> None:
        if self.shown is not None:
            cells = np.argwhere(self.shown.confusion.counts).tolist()
            self.select({(actual, predicted) for actual, predicted in cells if (actual == predicted) == correct})

    def _on_click(self, x: float, y: float, adding: bool) -> None:
        if self.shown is not None:
            self.select(self.plot.cells_at(x, y) ^ (self.shown.cells if adding else set()))

    def _on_learner(self, index: int) -> None:
        self.learner_index = index
        self._refresh()

    def _on_positive(self) -> None:
        self.set_threshold(None if self.threshold is None else 1 - self.threshold)

    def _refresh(self) -> None:
        results, model, data = self.results, self.model, self.data
        if results is None and model is None:
            self.stop()
            return
        known = self.shown and self.shown.available
        index, positive, threshold = self.learner_index, self.positive_class, self.threshold
        view, selection = self.view, self.selection

        def work(job: Job) -> _Shown:
            available = known or (
                [confusion_of(model, data, job)] if results is None else [*map(Confusion.of, from_results(results))]
            )
            confusion = available[min(index, len(available) - 1)]
            places = {label: place for place, label in enumerate(confusion.classes)}
            if threshold is not None and confusion.has_threshold and positive in places:
                confusion = confusion.at_threshold(places[positive], threshold)
            cells = {(places[a], places[b]) for a, b in selection if a in places and b in places}
            return _Shown(available, confusion, cells, _tables(confusion, view, cells))

        self.run(work, self._show)

    def _show(self, shown: _Shown) -> None:
        self.shown, confusion = shown, shown.confusion
        fill_combo(
            self.learners, [each.name for each in shown.available], min(self.learner_index, len(shown.available) - 1)
        )
        self.learners.setVisible(len(shown.available) > 1)
        self.threshold_box.setVisible(confusion.has_threshold)
        if confusion.has_threshold:
            self._show_threshold(confusion)
        self.rows_label.setText(f"{confusion.name}: {confusion.description}")
        self.plot.show_confusion(confusion, self.chart, self.view, shown.cells)
        self.overall.show_frame(confusion.overall)
        self.by_class.show_frame(confusion.by_class)
        unused = self.results is not None and (self.model is not None or self.data is not None)
        self.tell(
            warnings=["These figures include training rows, so they are too good."]
            * bool(confusion.scored and confusion.scored.saw_rows),
            notes=["Evaluation Results are shown; Model and Data are not used."] * unused
            + ["Connect data to select rows or move the threshold."] * (confusion.scored is None),
        )
        for name, table in shown.tables.items():
            getattr(self.Outputs, name).send(table)

    def _show_threshold(self, confusion: Confusion) -> None:
        applies = self.positive_class in confusion.classes
        fill_combo(self.positives, confusion.classes, confusion.classes.index(self.positive_class) if applies else 1)
        threshold = self.threshold if applies else None
        self.threshold_label.setText(
            "As the model predicts" if threshold is None else f"Probability from {threshold:.3f}"
        )
        if not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setValue(round(_STEPS * (0.5 if threshold is None else threshold)))

    def clear_results(self) -> None:
        self.shown = None
        self.rows_label.setText("Connect evaluation results, or a model.")
        self.plot.reset()
        for view in (self.overall, self.by_class):
            view.show_frame(None)
        self.learners.hide()
        self.threshold_box.hide()

    def findings(self) -> Findings:
        if self.shown is None:
            return {}
        confusion = self.shown.confusion
        threshold = {"Threshold": f"{self.positives.currentText()}: {self.threshold_label.text()}"}
        return {
            "Rows scored": self.rows_label.text(),
            **(threshold if confusion.has_threshold else {}),
            f"{self.view}, with predicted classes in columns": confusion.matrix(self.view),
            "Overall": confusion.overall,
            "By class": confusion.by_class,
        }


def _tables(confusion: Confusion, view: str, cells: set[Cell]) -> dict[str, Table | None]:
    rows, chosen = confusion.rows_in(cells) or (None, np.zeros(0))
    return {
        "matrix": as_table(confusion.matrix(view), "Confusion matrix"),
        "metrics": as_table(confusion.metrics(), "Metrics"),
        "selected_data": rows[chosen] if rows is not None and chosen.any() else None,
        "annotated_data": create_annotated_table(rows, np.flatnonzero(chosen)),
    }
