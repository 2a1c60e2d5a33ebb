"""The Predict widget."""

from typing import Any

import pandas as pd
from AnyQt.QtWidgets import QTabWidget
from Orange.base import Model
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, Output

from ..analysis.intervals import cross_fit
from ..analysis.models import variables_of
from ..analysis.predictions import Predictions, predict_table
from ..analysis.thresholds import has_two_classes
from ..engine.errors import InputError
from ..engine.work import stages
from ..learners import BoostedModel, EnsembleModel
from ..learners.matching import columns_of, match_inputs
from ..learners.writing import as_frame
from .common.base import Findings, ForestWidget, Job
from .common.controls import button, interval, switch, threshold
from .common.sheet import Cell, Sheet, match_cell
from .common.views import FrameView, TextLabel, add

_PREVIEWED = 1000


class OWPredict(ForestWidget):
    name = "Predict"
    description = "Apply a model to new rows, with probabilities or intervals, and flag where it extrapolates."
    icon = "icons/predict.svg"
    priority = 70
    keywords = "predict, interval, quantile, uncertainty, probability, extrapolation, applicability"
    preferred_size = (980, 600)

    class Inputs:
        model = Input("Model", Model)
        data = Input("Data", Table)

    class Outputs:
        predictions = Output("Predictions", Table)

    #: The columns that the user chose, by the names of the model's variables.
    chosen: dict[str, str] = Setting({}, schema_only=True)
    all_probabilities = Setting(False)
    with_intervals = Setting(True)
    level_percent = Setting(90.0)
    threshold = Setting(0.0, schema_only=True)
    cross_fits = Setting(False)
    applicability = Setting(False)

    def __init__(self) -> None:
        super().__init__()
        self.model = self.data = None
        self.found: Predictions | None = None
        self._calibrated: Model | None = None

        box = gui.vBox(self.controlArea, "Variables")
        self.matches = add(box, Sheet("Variable", "Comes from"), 1)
        self.matches.setMinimumWidth(290)
        self.matches.edited.connect(lambda row, _, column: self.choose(self.matches.rows[row][0].value, column))
        button(box, "Match by Name", "Forget the columns chosen here.", self._forget_choices)
        threshold(gui.vBox(self.controlArea, "Two classes"), self, self._predict)
        box = gui.vBox(self.controlArea, "Add")
        tip = "Otherwise only the predicted class's."
        switch(box, self, "all_probabilities", "Probabilities of all classes", tip, self._predict)
        self.interval_box = interval(box, self, "with_intervals", "level_percent", self._predict)
        tip = "Boosting needs errors on unseen rows for its intervals. This trains five more models to get them."
        switch(box, self, "cross_fits", "Calibrate boosting by a cross-fit", tip, self._predict)
        tip = "How unlike the training rows each row is, and whether the model's known error applies to it."
        switch(box, self, "applicability", "Area of applicability", tip, self._predict)

        self.label = add(self.mainArea, TextLabel())
        tabs = add(self.mainArea, QTabWidget(), 1)
        self.preview, self.ranges = FrameView(), FrameView()
        tabs.addTab(self.preview, "Predictions")
        tabs.addTab(self.ranges, "Ranges")
        self.clear_results()

    @Inputs.model
    def set_model(self, model: Model | None) -> None:
        self.model, self._calibrated = model, None

    def handleNewSignals(self) -> None:
        self.matches.show_rows([] if self.model is None or self.data is None else self._match(self.model, self.data))
        self._predict()

    def _match(self, model: Model, data: Table) -> list[list[Cell]]:
        """Variables that no column is named after come first."""
        chosen, options, rows = self._choices(), [column.name for column in columns_of(data.domain)], []
        matches = match_inputs(variables_of(model), data.domain)
        for variable, column in sorted(matches.items(), key=lambda match: match[1] is not None):
            source = chosen.get(variable.name, None if column is None else column.name)
            rows.append([Cell(variable.name), match_cell(source, options)])
        return rows

    def choose(self, variable: str, column: str) -> None:
        self.chosen = self.chosen | {variable: column}
        self.handleNewSignals()

    def _forget_choices(self) -> None:
        self.chosen = {}
        self.handleNewSignals()

    def _choices(self) -> dict[str, str]:
        return {
            name: column for name, column in self.chosen.items() if self.data is not None and column in self.data.domain
        }

    def _predict(self) -> None:
        model, data = self._calibrated or self.model, self.data
        has_bounds = isinstance(model, EnsembleModel) and model.domain.has_continuous_class
        self.controls.all_probabilities.setEnabled(model is None or any(t.is_discrete for t in model.domain.class_vars))
        self.controls.threshold.setEnabled(model is None or has_two_classes(model))
        self.interval_box.setEnabled(model is None or has_bounds)
        self.controls.cross_fits.setEnabled(has_bounds and isinstance(model, BoostedModel) and self.with_intervals)
        if model is None or data is None:
            self.stop()
            return
        self.clear_results()
        level = self.level_percent / 100 if has_bounds and self.with_intervals else None
        crosses = (
            level is not None and self.cross_fits and isinstance(model, BoostedModel) and not model.has("residuals")
        )
        cut = self.threshold if self.threshold and has_two_classes(model) else None
        chosen, all_probabilities, applicability = self._choices(), self.all_probabilities, self.applicability

        def work(job: Job) -> tuple[Any, ...]:
            on_calibration, on_prediction = stages(job, [5 if crosses else 0.5, 1])
            used, wanted, notes = model, level, []
            try:
                used = cross_fit(model, on_calibration) if crosses else model
                if level is not None:
                    used.quantiles(used.figure("ranges"), [0.5], on_calibration)
            except InputError as refusal:  # the predictions are still worth having
                wanted, notes = None, [f"There are no intervals. {refusal}"]
            found = predict_table(used, data, chosen, all_probabilities, wanted, applicability, on_prediction, cut)
            return used, found, as_frame(found.table[:_PREVIEWED], found.added), notes

        self.run(work, lambda result: self._show(*result))

    def _show(self, model: Model, found: Predictions, preview: pd.DataFrame, warnings: list[str]) -> None:
        self._calibrated, self.found = model, found
        self.label.setText("\n".join(found.notes))
        self.preview.show_frame(preview.set_axis(pd.RangeIndex(1, len(preview) + 1, name="Row")))
        self.ranges.show_frame(found.ranges)
        self.tell(
            found.warnings + warnings,
            [f"The first {_PREVIEWED:,} rows are shown; all are sent."] * (len(found.table) > _PREVIEWED),
        )
        self.Outputs.predictions.send(found.table)

    def clear_results(self) -> None:
        self.found = None
        self.label.setText("Connect a model and data." if self.model is None or self.data is None else "")
        self.preview.show_frame(None)
        self.ranges.show_frame(None)

    def findings(self) -> Findings:
        if (found := self.found) is None:
            return {}
        return {
            "Predictions": " ".join([f"{len(found.table):,} rows.", *found.notes, *found.warnings]),
            **({"Columns chosen": self._choices()} if self._choices() else {}),
            "First rows": self.preview.frame.head(10),
            **({} if found.ranges is None else {"Ranges": found.ranges}),
        }
