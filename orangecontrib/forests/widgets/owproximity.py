"""The Proximity widget."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from Orange.base import Model
from Orange.data import Table
from Orange.misc import DistMatrix
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, Output

from ..analysis.proximity import SCORE, SUGGESTION, Proximity, annotated, distances, proximity
from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import part
from .common.base import Findings, ForestWidget, Job
from .common.controls import number, switch
from .common.plots import MAIN, NEUTRAL, Plot, colours
from .common.views import FrameView, TextLabel, add

_N_LISTED, _MOST_DOTS = 100, 3000


class Found(NamedTuple):
    proximity: Proximity
    table: Table
    scores: Array
    outliers: pd.DataFrame
    matrix: DistMatrix | None
    refusal: str


class OWProximity(ForestWidget):
    name = "Proximity"
    description = "Find similar rows, outliers and missing values from the leaves that rows share in a forest."
    icon = "icons/proximity.svg"
    priority = 46
    keywords = "proximity, distances, unsupervised forest, clustering, outlier, mislabelled, impute, neighbours"
    graph_name = "plot"

    class Inputs:
        data = Input("Data", Table, default=True)
        model = Input("Model", Model)

    class Outputs:
        distances = Output("Distances", DistMatrix, dynamic=False)
        data = Output("Data", Table)

    n_trees = Setting(500)
    use_target = Setting(True)
    send_distances = Setting(True)
    impute_variables = Setting(False, schema_only=True)
    impute_targets = Setting(False, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.model = self.data = None
        self.found: Found | None = None

        self.forest_box = box = gui.vBox(self.controlArea, "Forest")
        number(box, self, "n_trees", "Trees:", (10, 10_000), "More trees give finer distances.", self._grow, step=100)
        tip = "Rows are then near if they are alike in what predicts the target. Otherwise the forest is unsupervised."
        switch(box, self, "use_target", "Use the target", tip, self._grow)
        box = gui.vBox(self.controlArea, "Impute from neighbours")
        tip = "Fill the gaps in the variables. The target is not used for this."
        switch(box, self, "impute_variables", "Missing values", tip, self._compute)
        tip = "Fill in the target of rows that were not sampled. Do not validate a model on those rows."
        switch(box, self, "impute_targets", "Missing targets", tip, self._compute)
        tip = "The matrix grows with the square of the rows. Scores and imputing do not need it."
        switch(gui.vBox(self.controlArea, "Output"), self, "send_distances", "Send distances", tip, self._compute)
        gui.rubber(self.controlArea)

        self.label = add(self.mainArea, TextLabel())
        self.plot = add(self.mainArea, Plot("Row", SCORE), 1)
        self.outliers = add(self.mainArea, FrameView(most_rows=7))
        self.clear_results()

    def handleNewSignals(self) -> None:
        self.forest_box.setEnabled(self.model is None)
        self._grow()

    def _grow(self) -> None:
        self.clear_results()
        self._compute()

    def _compute(self) -> None:
        model, data, n_trees, use_target = self.model, self.data, self.n_trees, self.use_target
        if data is None:
            data = getattr(model, "original_data", None)
        if data is None:
            self.stop()
            return
        known, wants_matrix = None if self.found is None else self.found.proximity, self.send_distances
        imputing = self.impute_variables, self.impute_targets

        def work(job: Job) -> Found:
            found = known or proximity(data, model, n_trees, use_target, part(job, 0, 0.4))
            table, scores, suggested = annotated(found, *imputing, part(job, 0.4, 0.8))
            matrix, refusal = None, ""
            try:
                matrix = distances(found, table, part(job, 0.8, 1)) if wants_matrix else None
            except InputError as error:
                refusal = str(error)
            return Found(found, table, scores, _outliers(data, scores, suggested), matrix, refusal)

        self.run(work, self._show)

    def _show(self, found: Found) -> None:
        self.found = found
        self.label.setText(f"{found.proximity.description} Rows that score far above the rest deserve a second look.")
        self.outliers.show_frame(found.outliers)
        self._draw(found)
        self.tell([*found.proximity.warnings, found.refusal])
        self.Outputs.data.send(found.table)
        self.Outputs.distances.send(found.matrix)

    def _draw(self, found: Found) -> None:
        scores, labels, domain = found.scores, found.proximity.labels, found.table.domain
        classes = domain.class_var.values if domain.has_discrete_class else ()
        inks = [*colours(len(classes)), NEUTRAL] if classes else [MAIN]
        shown = np.union1d(np.arange(0, len(scores), len(scores) // _MOST_DOTS + 1), np.argsort(-scores)[:_N_LISTED])
        self.plot.reset()
        for label in np.unique(labels[shown]):
            rows = shown[labels[shown] == label]
            self.plot.add_points(rows + 1, scores[rows], inks[label], most=len(rows) + 1)
        self.plot.show_legend(dict(zip(classes, inks, strict=False)))
        self.plot.frame_data([1, len(scores)], scores)

    def clear_results(self) -> None:
        self.found = None
        self.label.setText("Connect data." if self.data is None else "")
        self.plot.reset()
        self.outliers.show_frame(None)

    def findings(self) -> Findings:
        if self.found is None:
            return {}
        return {"Forest": self.found.proximity.description, "Highest outlier scores": self.found.outliers.head(10)}


def _outliers(table: Table, scores: Array, suggested: Array | None) -> pd.DataFrame:
    rows = np.argsort(-scores, kind="stable")[:_N_LISTED]
    frame, top = pd.DataFrame({"Row": rows + 1, SCORE: scores[rows]}), table[rows]
    texts = [meta for meta in table.domain.metas if meta.is_string and meta.name != "geometry"]
    for variable in [*texts[:1], *table.domain.class_vars[:1]]:
        cells = [variable.str_val(value) for value in top.get_column(variable)]
        frame.insert(frame.shape[1], variable.name, cells, allow_duplicates=True)
    if suggested is not None:
        cells = [table.domain.class_var.str_val(value) for value in suggested[rows]]
        frame.insert(frame.shape[1], SUGGESTION, cells, allow_duplicates=True)
    return frame
