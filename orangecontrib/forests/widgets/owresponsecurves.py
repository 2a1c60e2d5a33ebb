"""The Response Curves widget."""

from typing import Any, NamedTuple

import pandas as pd
from AnyQt.QtWidgets import QTabWidget
from Orange.base import Model
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import AttributeList, Input, Output

from ..analysis.curves import Curve, Surface, by_importance, curves_frame, response_curves, response_surface
from ..analysis.frames import as_table
from ..analysis.interactions import Interactions, interactions
from ..analysis.subject import Subject, choices_of, output_of, prediction_label, subject_of
from ..engine.dependence import MAX_POINTS
from ..engine.errors import InputError, listed
from ..engine.work import part
from ..learners.matching import match_names
from .common.base import Findings, ForestWidget, Job
from .common.class_choice import ClassChoice
from .common.controls import number, switch
from .common.curve_plots import CurveGrid, HeatMap
from .common.plots import MAIN, colours
from .common.views import FrameView, TextLabel, add

MOST_CURVES, MOST_PAIRED, N_INDIVIDUAL, HEAT_MAP_POINTS = 25, 12, 50, 30


class Found(NamedTuple):
    subject: Subject
    curves: list[Curve]
    table: Table
    interactions: Interactions | None
    notes: list[str]


class OWResponseCurves(ForestWidget):
    name = "Response Curves"
    description = "See how predictions change with each variable, and which variables interact."
    icon = "icons/response_curves.svg"
    priority = 42
    keywords = "response curves, partial dependence, pdp, ice, interaction, friedman, heat map, marginal effect"
    graph_name = "figure"
    preferred_size = (1100, 640)

    class Inputs:
        model = Input("Model", Model, default=True)
        data = Input("Data", Table)
        features = Input("Features", AttributeList)

    class Outputs:
        curves = Output("Curves", Table, default=True)
        interactions = Output("Interactions", Table)

    target_class = Setting("", schema_only=True)
    all_classes = Setting(False)
    n_variables = Setting(9)
    n_rows = Setting(1000)
    n_points = Setting(50)
    individual = Setting(False)
    rank_pairs = Setting(True)
    tab = Setting(0, schema_only=True)
    #: The names of the heat map's variables; if they are not a ranked pair, the strongest is shown.
    pair: list[str] = Setting([], schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.model = self.data = self.features = None
        self.found: Found | None = None
        self.surface: Surface | None = None

        box = gui.vBox(self.controlArea, "Class")
        self.classes = add(box, ClassChoice(self._on_class))
        switch(box, self, "all_classes", "Draw every class", "A curve for each class, in its colour.", self._show_class)
        box = gui.vBox(self.controlArea, "Show")
        tip = "The most important first. Connect Importance's Selected Features to choose them yourself."
        number(box, self, "n_variables", "Variables:", (1, MOST_CURVES), tip, self._compute)
        tip = f"The curves of {N_INDIVIDUAL} single rows. If they are not parallel, the variable interacts with others."
        switch(box, self, "individual", "Individual curves", tip, self._compute)
        tip = "Measure how strongly each two of the variables interact."
        switch(box, self, "rank_pairs", "Rank pairs", tip, self._compute)
        box = gui.vBox(self.controlArea, "Detail")
        tip = "A curve is the mean over this many rows, drawn at random."
        number(box, self, "n_rows", "Rows:", (10, 1_000_000), tip, self._compute, step=500)
        number(box, self, "n_points", "Points:", (2, MAX_POINTS), "Along each numeric variable.", self._compute)
        gui.rubber(self.controlArea)

        self.label = add(self.mainArea, TextLabel())
        self.tabs = add(self.mainArea, QTabWidget(), 1)
        self.grid, page = CurveGrid(), gui.hBox(None)
        self.tabs.addTab(self.grid, "Curves")
        self.tabs.addTab(page, "Interactions")
        self.tabs.setCurrentIndex(self.tab)
        self.tabs.currentChanged.connect(lambda index: setattr(self, "tab", index))
        self.pairs = add(page, FrameView())
        self.pairs.setSelectionMode(FrameView.SingleSelection)
        self.pairs.selectionModel().selectionChanged.connect(self._on_pair)
        side = add(page, gui.vBox(None), 1)
        self.pair_label, self.heat_map = add(side, TextLabel()), add(side, HeatMap(), 1)
        self.handleNewSignals()

    @property
    def figure(self) -> Any:
        return self.heat_map if self.tab else self.grid

    def handleNewSignals(self) -> None:
        self.classes.offer(self.model, self.target_class)
        self.controls.all_classes.setEnabled(bool(choices_of(self.model)))
        self.controls.n_variables.setEnabled(not self.features)
        self._compute()

    def _compute(self) -> None:
        self.clear_results()
        if self.model is None:
            self.stop()
            return
        model, data, chosen = self.model, self.data, [variable.name for variable in self.features or ()]
        most, n_rows, n_points = MOST_CURVES if chosen else self.n_variables, self.n_rows, self.n_points
        n_individual, rank_pairs = N_INDIVIDUAL * self.individual, self.rank_pairs
        label, wanted = self.classes.chosen, set(self.pair)

        def work(job: Job) -> tuple[Found, Surface | None]:
            subject = subject_of(model, data, n_rows)
            names, notes = _drawable(subject, chosen or by_importance(subject, part(job, 0, 0.2)))
            curves = response_curves(subject, names[:most], n_points, n_individual, part(job, 0.2, 0.5))
            notes += _remarks(curves, len(chosen), rank_pairs)
            table = as_table(curves_frame(model, curves), "Curves")
            if not rank_pairs or len(curves) < 2:
                return Found(subject, curves, table, None, notes), None
            ranking = interactions(subject, names[: min(most, MOST_PAIRED)], part(job, 0.5, 0.9))
            pairs = ranking.frame(output_of(model, label)).iloc[:, :2].to_numpy()
            first, second = next((pair for pair in pairs if set(pair) == wanted), pairs[0])
            surface = response_surface(subject, first, second, min(n_points, HEAT_MAP_POINTS), part(job, 0.9, 1))
            return Found(subject, curves, table, ranking, notes), surface

        self.run(work, lambda result: self._show(*result))

    def _show(self, found: Found, surface: Surface | None) -> None:
        self.found, self.surface = found, surface
        self.label.setText(
            f"The mean prediction for {found.subject.description}, with one variable at a time set to each value."
        )
        self.tell([found.subject.warning], found.notes)
        self.Outputs.curves.send(found.table)
        self._show_class()

    def _on_class(self, label: str) -> None:
        self.target_class = label
        self._show_class()

    def _show_class(self) -> None:
        if self.found is None:
            return
        model, ranking = self.found.subject.model, self.found.interactions
        choices, output = choices_of(model), output_of(model, self.classes.chosen)
        if choices and self.all_classes:
            lines = dict(enumerate(zip(choices, colours(len(choices)), strict=True)))
            unit = "Probability" if all(target.is_discrete for target in model.domain.class_vars) else "Prediction"
            self.grid.show_curves(self.found.curves, lines, unit)
        else:
            self.grid.show_curves(self.found.curves, {output: ("", MAIN)}, prediction_label(model, output))
        if ranking is None or self.surface is None:
            self.pair_label.setText("Switch on Rank pairs, with two variables or more.")
            self.Outputs.interactions.send(None)
            return
        frame = ranking.frame(output)
        self.pairs.show_frame(frame)
        self.pairs.setFixedWidth(min(self.pairs.horizontalHeader().length() + 22, 480))
        self.pairs.selectRow(frame.iloc[:, :2].to_numpy().tolist().index(self.surface.names))
        self.Outputs.interactions.send(as_table(frame, "Interactions"))
        self._show_surface(self.surface)

    def _on_pair(self) -> None:
        rows = self.pairs.selectionModel().selectedRows()
        if self.found is None or self.surface is None or not rows:
            return
        subject, (first, second) = self.found.subject, self.pairs.frame.iloc[rows[0].row(), :2]
        if [first, second] == self.surface.names:
            self.cancel()  # any other pair that is still on its way
            return
        self.pair, n_points = [first, second], min(self.n_points, HEAT_MAP_POINTS)
        self.run(lambda job: response_surface(subject, first, second, n_points, job), self._show_surface)

    def _show_surface(self, surface: Surface) -> None:
        self.surface, output = surface, output_of(self.model, self.classes.chosen)
        self.pair_label.setText(f"{prediction_label(self.model, output)}. White dots are rows of the data.")
        self.heat_map.show_surface(surface, output)

    def clear_results(self) -> None:
        self.found = self.surface = None
        self.label.setText("Connect a model." if self.model is None else "")
        self.pair_label.clear()
        self.pairs.show_frame(None)
        self.grid.reset()
        self.heat_map.reset()

    def findings(self) -> Findings:
        if self.found is None:
            return {}
        found: dict[str, str | pd.DataFrame] = {"Curves": self.label.text()}
        return found | ({"Strongest interactions": self.pairs.frame.head(10)} if len(self.pairs.frame) else {})


def _drawable(subject: Subject, names: list[str]) -> tuple[list[str], list[str]]:
    """Those of the names that the model uses and the data has values of, and a note on the others."""
    places = match_names(names, [variable.name for variable in subject.variables])
    kept: list[str] = []
    skipped: list[str] = []
    for name, place in zip(names, places, strict=True):
        (skipped if place is None or not len(subject.column(place)) else kept).append(name)
        if len(kept) == MOST_CURVES:
            break
    if not kept:
        raise InputError(f"Nothing to draw: {listed(names)} are empty, or not in the model.")
    return kept, [f"Empty, or not in the model: {listed(skipped)}."] * bool(skipped)


def _remarks(curves: list[Curve], n_chosen: int, rank_pairs: bool) -> list[str]:
    many = [each.variable.name for each in curves if each.variable.is_discrete and len(each.points) == MAX_POINTS]
    return [
        f"Only the first {MOST_CURVES} of the selected variables are drawn." * (n_chosen > MOST_CURVES),
        f"The {MAX_POINTS} commonest categories of {listed(many)} are drawn." * bool(many),
        f"Pairs are ranked among the first {MOST_PAIRED} variables." * (rank_pairs and len(curves) > MOST_PAIRED),
    ]
