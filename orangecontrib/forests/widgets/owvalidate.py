"""The Validate widget."""

from dataclasses import replace
from typing import Any

from AnyQt.QtWidgets import QTabWidget
from Orange.base import Model
from Orange.data import Table
from Orange.evaluation import Results
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Output

from ..analysis.frames import as_table
from ..analysis.places import has_places
from ..analysis.splits import BLOCKS, FOLDS, GROUPS, HOLD_OUT, MAX_RUNS
from ..analysis.summary import characteristics
from ..analysis.validation import Validation, validate
from ..learners import EnsembleModel
from ..learners.remarks import remarks
from .common.base import Findings, Job
from .common.controls import interval, number, switch
from .common.splitting_widget import SplittingWidget
from .common.validation_charts import ValidationCharts
from .common.views import FrameView, TextLabel, add


class OWValidate(SplittingWidget):
    name = "Validate"
    description = "Train on some rows and score on the others, with diagnostics to defend the model."
    icon = "icons/validate.svg"
    priority = 50
    keywords = "validate, hold-out, cross-validation, spatial blocks, diagnostics, residuals"
    graph_name = "charts.plot"

    class Outputs:
        model = Output("Model", Model)
        results = Output("Evaluation Results", Results)
        trained_data = Output("Trained Data", Table, default=True)
        runs = Output("Runs", Table)
        diagnostics = Output("Diagnostics", Table)

    method = Setting(HOLD_OUT)
    percent_held = Setting(10)
    n_runs = Setting(1)
    n_folds = Setting(5)
    seed = Setting(0)
    compare_spatial = Setting(True)
    refit = Setting(False)
    all_probabilities = Setting(False)
    with_intervals = Setting(True)
    level_percent = Setting(90.0)
    auto_apply = Setting(True)
    tab = Setting(0, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.found: Validation | None = None
        changed = self.settings_changed
        box = gui.vBox(self.controlArea, "Validation rows")
        self.add_split_controls(box, (HOLD_OUT, FOLDS, GROUPS, BLOCKS))
        self._hold_out_box = inner = gui.vBox(box)
        tip = "The share of rows that the model does not train on."
        number(inner, self, "percent_held", "Held out (%):", (0, 50), tip, changed)
        tip = "Repeat with other rows, to see how much the score varies."
        number(inner, self, "n_runs", "Runs:", (1, MAX_RUNS), tip, changed)
        number(box, self, "seed", "Seed:", (0, 999_999), "Another seed picks other rows.", changed)
        tip = "If the data has coordinates, score both with random splits and in spatial blocks."
        switch(box, self, "compare_spatial", "Compare random and spatial", tip, changed)

        box = gui.vBox(self.controlArea, "Outputs")
        tip = "Otherwise the model is that of the run with the median score. The figures stay those of validation."
        switch(box, self, "refit", "Refit the model on all rows", tip, changed)
        tip = "Otherwise only the predicted class's."
        switch(box, self, "all_probabilities", "Probabilities of all classes", tip, changed)
        self.interval_box = interval(box, self, "with_intervals", "level_percent", changed)
        gui.rubber(self.controlArea)
        gui.auto_apply(self.buttonsArea, self, commit=self.commit)

        self.label = add(self.mainArea, TextLabel())
        self.tabs = add(self.mainArea, QTabWidget(), 1)
        self.views = {title: FrameView() for title in ("Diagnostics", "Runs", "Variables", "Model")}
        self.charts = ValidationCharts()
        for title, view in self.views.items():
            self.tabs.addTab(view, title)
        self.tabs.insertTab(1, self.charts, "Charts")
        self.tabs.setCurrentIndex(self.tab)
        self.tabs.currentChanged.connect(lambda index: setattr(self, "tab", index))
        self.update_controls()
        self.clear_results()

    def update_controls(self) -> None:
        super().update_controls()
        self._hold_out_box.setVisible(self.method == HOLD_OUT)

    def handleNewSignals(self) -> None:
        data = self.data
        self.controls.compare_spatial.setEnabled(data is None or has_places(data))
        self.controls.all_probabilities.setEnabled(data is None or any(t.is_discrete for t in data.domain.class_vars))
        self.interval_box.setEnabled(data is None or data.domain.has_continuous_class)
        self.commit.now()

    def settings_changed(self) -> None:
        self.update_controls()
        if self.task is not None and not self.auto_apply:
            self.stop()
        self.commit.deferred()

    @gui.deferred
    def commit(self) -> None:
        data, learner = self.data, self.learner
        if data is None or learner is None:
            self.stop()
            return
        self.clear_results()
        scheme = replace(self.scheme(), share=self.percent_held / 100, n_runs=self.n_runs, seed=self.seed)
        level = self.level_percent / 100 if self.with_intervals else None
        options = self.refit, level, self.all_probabilities, self.compare_spatial

        def work(job: Job) -> tuple[Any, ...]:
            found = validate(data, learner, scheme, *options, job)
            facts = (
                characteristics(found.model) if isinstance(found.model, EnsembleModel) else {"Model": found.model.name}
            )
            return found, facts, remarks(data)

        self.run(work, lambda result: self._show(*result))

    def _show(self, found: Validation, facts: dict[str, str], about_data: Any) -> None:
        self.found, self._facts = found, facts
        self.label.setText(found.description)
        for title, frame in (("Diagnostics", found.diagnostics), ("Runs", found.runs), ("Variables", found.ranges)):
            self.views[title].show_frame(frame)
        self.views["Model"].show_facts(facts)
        self.charts.show_validation(found)
        self.tell(found.warnings + about_data.warnings, about_data.notes)
        self.Outputs.model.send(found.model)
        self.Outputs.results.send(found.results)
        self.Outputs.trained_data.send(found.trained_data)
        self.Outputs.runs.send(as_table(found.runs, "Runs"))
        self.Outputs.diagnostics.send(as_table(found.diagnostics, "Diagnostics"))

    def clear_results(self) -> None:
        self.found = None
        self.label.setText("Connect data and a learner." if self.data is None or self.learner is None else "")
        for view in self.views.values():
            view.show_frame(None)
        self.charts.show_validation(None)

    def findings(self) -> Findings:
        if (found := self.found) is None:
            return {}
        return {
            "Validation": found.description,
            "Model": self._facts,
            "Diagnostics": found.diagnostics,
            **({"Runs": found.runs} if len(found.runs) > 1 else {}),
            **({} if found.ranges is None else {"Variables": found.ranges}),
        }
