"""The Explain Rows widget."""

from typing import Any

import numpy as np
from AnyQt.QtWidgets import QTabWidget
from Orange.base import Model
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, Output

from ..analysis.contributions import Contributions, contributions
from ..analysis.frames import as_text
from .common.base import Findings, ForestWidget, Job
from .common.class_choice import ClassChoice
from .common.contribution_plots import SwarmPlot, WaterfallPlot
from .common.controls import number
from .common.views import TextLabel, add


class OWExplainRows(ForestWidget):
    name = "Explain Rows"
    description = "See how much each variable adds to each row's prediction (SHAP values)."
    icon = "icons/explain_rows.svg"
    priority = 44
    keywords = "explain rows, shap, shapley, contributions, waterfall, beeswarm, prediction"
    graph_name = "figure"
    preferred_size = (960, 600)

    class Inputs:
        model = Input("Model", Model, default=True)
        data = Input("Data", Table)

    class Outputs:
        contributions = Output("Contributions", Table)

    target_class = Setting("", schema_only=True)
    n_rows = Setting(2000)
    n_variables = Setting(10)
    #: Among the explained rows, from 1.
    row = Setting(1, schema_only=True)
    tab = Setting(0, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.model = self.data = None
        self.found: Contributions | None = None

        self.classes = add(gui.vBox(self.controlArea, "Class"), ClassChoice(self._on_class))
        box = gui.vBox(self.controlArea, "Explain")
        tip = "Of more rows than this, a random sample is explained."
        number(box, self, "n_rows", "Rows, at most:", (1, 10_000_000), tip, self._compute, step=1000)
        box = gui.vBox(self.controlArea, "Show")
        number(box, self, "n_variables", "Variables:", (1, 30), "Contributions always has them all.", self._draw)
        tip = "Which of the explained rows the waterfall shows. Or click a dot of the summary."
        number(box, self, "row", "Row:", (1, 10_000_000), tip, lambda: self.show_row(self.row - 1))
        gui.rubber(self.controlArea)

        self.label = add(self.mainArea, TextLabel())
        self.tabs = add(self.mainArea, QTabWidget(), 1)
        self.swarm, self.waterfall = SwarmPlot(), WaterfallPlot()
        self.swarm.setToolTip("Each dot is a row. Click one to see that row alone.")
        self.swarm.clicked.connect(self._on_click)
        self.tabs.addTab(self.swarm, "Summary")
        self.tabs.addTab(self.waterfall, "One row")
        self.tabs.setCurrentIndex(self.tab)
        self.tabs.currentChanged.connect(self._on_tab)
        self.handleNewSignals()

    @property
    def figure(self) -> Any:
        return self.tabs.currentWidget()

    def handleNewSignals(self) -> None:
        self.classes.offer(self.model, self.target_class)
        self._compute()

    def show_row(self, row: int) -> None:
        self.row = row + 1
        self.tabs.setCurrentIndex(1)
        self._draw()

    def _on_class(self, label: str) -> None:
        self.target_class = label
        self._compute()

    def _on_click(self, x: float, y: float, _adding: bool) -> None:
        if self.found is not None and (row := self.swarm.row_at(x, y)) is not None:
            self.show_row(row)

    def _on_tab(self, index: int) -> None:
        self.tab = index
        self._draw()

    def _compute(self) -> None:
        self.clear_results()
        model, data, label, n_rows = self.model, self.data, self.classes.chosen, self.n_rows
        if model is None:
            self.stop()
            return

        def work(job: Job) -> tuple[Contributions, Table]:
            found = contributions(model, data, label, n_rows, job)
            return found, found.table()

        self.run(work, lambda result: self._show(*result))

    def _show(self, found: Contributions, table: Table) -> None:
        self.found, subject = found, found.subject
        sampled = f"Only {subject.description} are explained and sent. Raise the number of rows for more."
        mixed = "The preprocessor mixes the variables, so its own columns are explained."
        self.tell(
            [subject.warning, sampled * (len(table) < len(subject.table))],
            [mixed] * (found.variables != subject.variables),
        )
        if len(table) == 1:
            self.tabs.setCurrentIndex(1)
        self._draw()
        self.Outputs.contributions.send(table)

    def _shown_row(self, found: Contributions) -> int:
        return int(np.clip(self.row, 1, len(found.values))) - 1

    def _draw(self) -> None:
        if (found := self.found) is None:
            return
        if self.tab:
            self.label.setText(found.describe_row(self._shown_row(found)))
            self.waterfall.show_row(found, self._shown_row(found), self.n_variables)
        else:
            self.label.setText(
                f"How far each variable moves the predictions for {found.subject.description}, "
                f"from a base value of {as_text(found.base)}."
            )
            self.swarm.show_rows(found, self.n_variables)

    def clear_results(self) -> None:
        self.found = None
        self.label.setText("Connect a model." if self.model is None else "")
        self.swarm.reset()
        self.waterfall.reset()

    def findings(self) -> Findings:
        if (found := self.found) is None:
            return {}
        frame = (
            found.steps(self._shown_row(found), self.n_variables)
            if self.tab
            else found.summary().head(self.n_variables)
        )
        return {"Explanation": self.label.text(), found.unit: frame}
