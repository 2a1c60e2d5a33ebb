"""The Importance widget."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from Orange.base import Model
from Orange.data import Domain, Table, Variable
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import AttributeList, Input, Output

from ..analysis.frames import as_table
from ..analysis.importance import METHODS, PERMUTATION, SCALES, Importance, group_label, importance, methods_for
from ..analysis.models import training_table
from ..engine.coding import Array
from ..learners.matching import match_inputs
from .common.base import Findings, ForestWidget, Job
from .common.controls import choice, number, switch
from .common.keyed_combo import keyed_choice
from .common.plots import ACCENT, MAIN, Plot
from .common.views import TextLabel, add


class OWImportance(ForestWidget):
    name = "Importance"
    description = "Rank variables by how much a model relies on them."
    icon = "icons/importance.svg"
    priority = 40
    keywords = "importance, permutation, impurity, gain, feature, variable, ranking"
    graph_name = "plot"

    class Inputs:
        model = Input("Model", Model, default=True)
        data = Input("Data", Table)

    class Outputs:
        scores = Output("Scores", Table, default=True)
        features = Output("Selected Features", AttributeList, dynamic=False)
        reduced_data = Output("Reduced Data", Table)

    #: A key of METHODS. If it does not apply to the model, the model's default is used.
    method = Setting("", schema_only=True)
    scale = Setting(SCALES[0])
    n_repeats = Setting(5)
    grouped = Setting(False)
    correlation = Setting(0.8)
    n_shown = Setting(20)
    n_selected = Setting(5)
    #: Names of the variables that were clicked; None selects the top `n_selected`.
    clicked: list[str] | None = Setting(None, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.model = self.data = None
        self.found: Importance | None = None

        box = gui.vBox(self.controlArea, "Measure")
        tip = (
            "Permutation shuffles a variable and sees how much worse the model gets. The others come from "
            "the splits, and favour variables with many different values."
        )
        self.methods = keyed_choice(box, self, "method", {}, tip, self._measure)
        self.permutation_box = box = gui.vBox(box)
        tip = "Repeats on connected data. Out of bag, each tree is one."
        number(box, self, "n_repeats", "Shuffles:", (1, 100), tip, self._measure)
        tip = "Variables that stand in for each other look unimportant one by one. Shuffle them together."
        switch(box, self, "grouped", "Group correlated variables", tip, self._measure)
        tip = "The least Spearman correlation in a group."
        number(box, self, "correlation", "Correlation from:", (0.05, 1.0), tip, self._measure)

        box = gui.vBox(self.controlArea, "Show")
        choice(box, self, "scale", SCALES, "The scale of the plot and of Scores.", self._refresh)
        number(box, self, "n_shown", "Plot the top:", (1, 200), "Scores always has every variable.", self._refresh)
        box = gui.vBox(self.controlArea, "Select")
        tip = "For Selected Features and Reduced Data. Or click bars; Ctrl adds."
        number(box, self, "n_selected", "Send the top:", (0, 100_000), tip, lambda: self.select(None))
        gui.rubber(self.controlArea)

        self.label = add(self.mainArea, TextLabel())
        self.plot = add(self.mainArea, Plot(), 1)
        self.plot.plotItem.invertY(True)
        self.plot.setToolTip("Click a bar to select its variable. Hold Ctrl to add.")
        self.plot.clicked.connect(self._on_click)
        self.handleNewSignals()

    def handleNewSignals(self) -> None:
        methods = [PERMUTATION] if self.model is None else methods_for(self.model, self.data)
        self.methods.offer({method: METHODS[method] for method in methods})
        self._measure()

    def select(self, names: list[str] | None) -> None:
        self.clicked = names
        self._refresh()

    def _on_click(self, _x: float, y: float, adding: bool) -> None:
        if self.found is not None:
            shown = self.found.ranked()[: self.n_shown]
            hit = self.found.members()[shown[round(y)]] if 0 <= round(y) < len(shown) else []
            kept = _selection(self.found, self.clicked, self.n_selected) if adding else []
            self.select(sorted(variable.name for variable in set(kept) ^ set(hit)))

    def _measure(self) -> None:
        self.clear_results()
        self._refresh()

    def _refresh(self) -> None:
        model, data, method = self.model, self.data, self.methods.key
        self.permutation_box.setEnabled(method == PERMUTATION)
        self.controls.correlation.setEnabled(self.grouped)
        if model is None:
            self.stop()
            return
        known, correlation, n_repeats = self.found, self.correlation if self.grouped else None, self.n_repeats
        scale, clicked, n_selected = self.scale, self.clicked, self.n_selected

        def work(job: Job) -> tuple[Any, ...]:
            found = known or importance(model, data, method, correlation, n_repeats, job)
            selected = _selection(found, clicked, n_selected)
            reduced = _reduced(training_table(model) if data is None else data, selected)
            return found, selected, as_table(found.frame(scale), "Importance"), reduced

        self.run(work, lambda result: self._show(*result))

    def _show(self, found: Importance, selected: list[Variable], scores: Table, reduced: Table | None) -> None:
        self.found = found
        self.label.setText(found.description)
        self.controls.n_repeats.setEnabled(not found.is_out_of_bag)
        self._draw(found, set(selected))
        self.tell(
            ["Measured on training rows, where overfitted variables look important. Connect new data."] * found.saw_rows
        )
        self.Outputs.scores.send(scores)
        self.Outputs.features.send(AttributeList(selected) or None)
        self.Outputs.reduced_data.send(reduced)

    def _draw(self, found: Importance, selected: set[Variable]) -> None:
        groups, factor, members = found.ranked()[: self.n_shown], found.factor(self.scale), found.members()
        scores, errors = found.scores[groups] * factor, np.nan_to_num(found.errors[groups]) * factor
        places = np.arange(len(groups))
        brushes = [ACCENT if members[group][0] in selected else MAIN for group in groups]
        self.plot.reset()
        if found.runs is None:
            low, high = scores - errors, scores + errors
            self.plot.addItem(
                pg.BarGraphItem(x0=0, width=scores, y=places, height=0.7, brushes=brushes, pen=pg.mkPen(None))
            )
            self._add_whiskers(places[errors > 0], low[errors > 0], high[errors > 0])
        else:
            low, first, median, third, high = np.quantile(
                found.runs[:, groups] * factor, [0, 0.25, 0.5, 0.75, 1], axis=0
            )
            self._add_whiskers(places, low, high)
            for start, end in ((first, median), (median, third)):
                self.plot.addItem(
                    pg.BarGraphItem(x0=start, x1=end, y=places, height=0.6, brushes=brushes, pen=self.plot.ink)
                )
        self.plot.label_axes(found.unit if self.scale == SCALES[0] else f"{found.unit} ({self.scale.lower()})")
        self.plot.name_ticks("left", [group_label(members[group]) for group in groups], 40)
        self.plot.show_legend({"Selected": ACCENT} if selected else {})
        self.plot.frame_data(np.concatenate([[0], low, high]), [-0.5, len(groups) - 0.5])

    def _add_whiskers(self, places: Array, low: Array, high: Array) -> None:
        if len(places):
            self.plot.addItem(
                pg.ErrorBarItem(x=low, y=places, right=high - low, left=0 * low, beam=0.25, pen=self.plot.ink)
            )

    def clear_results(self) -> None:
        self.found = None
        self.label.setText("Connect a model." if self.model is None else "")
        self.plot.reset()

    def findings(self) -> Findings:
        if self.found is None:
            return {}
        measure = f"{self.found.unit}, {self.scale.lower()}. {self.found.description}"
        return {"Measure": measure, "Most important variables": self.found.frame(self.scale).head(self.n_shown)}


def _selection(found: Importance, clicked: list[str] | None, n_top: int) -> list[Variable]:
    """Most important first. Clicks that name none of these variables were meant for another model."""
    members, names = found.members(), set(clicked or ())
    groups = [members[group] for group in found.ranked()]
    chosen = [group for group in groups if any(variable.name in names for variable in group)]
    return [variable for group in (chosen if chosen or clicked == [] else groups[:n_top]) for variable in group]


def _reduced(table: Table | None, selected: list[Variable]) -> Table | None:
    if table is None or not selected:
        return None
    kept = [column for column in match_inputs(selected, table.domain).values() if column in table.domain.attributes]
    return table.transform(Domain(kept, table.domain.class_vars, table.domain.metas))
