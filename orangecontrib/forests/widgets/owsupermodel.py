"""The Super Model widget."""

from typing import Any

import numpy as np
import pandas as pd
import pyqtgraph as pg
from Orange.base import Learner, Model
from Orange.data import Table
from Orange.evaluation import Results
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, MultiInput, Output

from ..analysis.frames import as_table
from ..analysis.super_model import DEFAULT_NAME, METHODS, REGIONS, WEIGHTS, DisagreementModel, SuperLearner, Trial
from ..analysis.super_review import Review
from ..engine.work import part
from .common.base import Findings, ForestWidget, Job
from .common.controls import number
from .common.keyed_combo import keyed_choice
from .common.plots import ACCENT, MAIN, Plot
from .common.views import FrameView, TextLabel, add, tooltip


class OWSuperModel(ForestWidget):
    name = "Super Model"
    description = "Combine any learners into one model, by how well each predicts rows that it did not see."
    icon = "icons/super_model.svg"
    priority = 25
    keywords = "super model, ensemble, stacking, blend, average, weights, super learner, consensus"
    graph_name = "plot"

    class Inputs:
        data = Input("Data", Table)
        learners = MultiInput("Learners", Learner, filter_none=True)

    class Outputs:
        learner = Output("Learner", Learner, dynamic=False)
        model = Output("Model", Model, default=True, dynamic=False)
        weights = Output("Weights", Table, default=True)
        predictions = Output("Held-out Predictions", Table)
        results = Output("Evaluation Results", Results)
        disagreement = Output("Disagreement Model", Model, dynamic=False, explicit=True)

    learner_name = Setting("", schema_only=True)
    #: A key of METHODS.
    method = Setting(WEIGHTS)
    n_folds = Setting(5)
    n_regions = Setting(4)

    def __init__(self) -> None:
        super().__init__()
        self.data = None
        self.learners: list[Learner] = []
        self.learner: SuperLearner | None = None
        self.review: Review | None = None
        self._trial: Trial | None = None

        name = gui.lineEdit(self.controlArea, self, "learner_name", box="Name", callback=self._combine)
        name.setPlaceholderText(DEFAULT_NAME)
        name.setToolTip(tooltip("Identifies the model in other widgets."))
        box = gui.vBox(self.controlArea, "Combine by")
        tip = "Weights and regions come from predictions for held-out rows only."
        self.methods = keyed_choice(box, self, "method", METHODS, tip, self._combine)
        tip = "The data is parted only where the members' errors clearly differ."
        number(box, self, "n_regions", "Regions, at most:", (2, 20), tip, self._combine)
        tip = "Each member is trained once for every fold, and once on all rows. Related rows stay in one fold."
        number(gui.vBox(self.controlArea, "Cross-validation"), self, "n_folds", "Folds:", (2, 20), tip, self._train)
        gui.rubber(self.controlArea)

        self.label = add(self.mainArea, TextLabel())
        self.scores = add(self.mainArea, FrameView(most_rows=7))
        self.regions = add(self.mainArea, FrameView(most_rows=5))
        self.plot = add(self.mainArea, Plot(), 1)
        self.plot.plotItem.invertY(True)
        self._train()

    def handleNewSignals(self) -> None:
        self._train()

    def _train(self) -> None:
        self._trial = None
        self._combine()

    def _combine(self) -> None:
        self.controls.n_regions.setEnabled(self.method == REGIONS)
        self.clear_results()
        learner = SuperLearner(self.learners, self.method, self.n_folds, self.n_regions)
        data, known = self.data, self._trial
        learner.name = self.learner_name or DEFAULT_NAME
        self.learner = learner if self.learners else None
        if data is None or not self.learners:
            self.stop()
            return
        self.Outputs.learner.send(learner)

        def work(job: Job) -> tuple[Any, ...]:
            review = Review.of(known or learner.trial(data, part(job, 0, 0.9)), learner, part(job, 0.9, 1))
            return review, review.scores(), review.regions(), review.predictions(), review.results()

        self.run(work, lambda result: self._show(*result))

    def _show(self, review: Review, scores: pd.DataFrame, regions: pd.DataFrame, rows: Table, results: Results) -> None:
        self.review, self._trial = review, review.trial
        self.label.setText(f"Scores on held-out rows: {review.trial.description}")
        self.scores.show_frame(scores)
        self.regions.show_frame(regions if self.method == REGIONS else None)
        self.regions.setVisible(self.method == REGIONS)
        self._draw(scores.iloc[:, 1])
        self.tell(review.trial.warnings, ["Connect more learners to combine."] * (len(review.trial.members) == 1))
        self.Outputs.model.send(review.model)
        self.Outputs.weights.send(as_table(scores, "Weights"))
        self.Outputs.predictions.send(rows)
        self.Outputs.results.send(results)
        self.Outputs.disagreement.send(DisagreementModel(review.model))

    def _draw(self, scores: pd.Series) -> None:
        """Dots, since the scores differ too little to be told apart as bars from zero."""
        values, lines = scores.to_numpy(), np.arange(len(scores))
        if np.isfinite(values).all():
            self.plot.addItem(pg.InfiniteLine(values[-1], pen=ACCENT))
            self.plot.addItem(pg.ScatterPlotItem(values, lines, size=13, pen=None, brush=[MAIN] * lines[-1] + [ACCENT]))
        self.plot.label_axes(f"Held-out {scores.name}")
        self.plot.name_ticks("left", list(scores.index))
        self.plot.frame_data([values.min() - 0.01, values.max() + 0.01], [-0.5, len(values) - 0.5])

    def clear_results(self) -> None:
        self.review = None
        self.label.setText("Connect data and two or more learners." if self.data is None or not self.learners else "")
        self.scores.show_frame(None)
        self.regions.hide()
        self.plot.reset()

    def withdraw(self) -> None:
        super().withdraw()
        self.Outputs.learner.send(self.learner)  # it needs no data

    def findings(self) -> Findings:
        if self.learner is None:
            return {}
        settings = {"Name": self.learner.name, "Members": ", ".join(each.name for each in self.learners)}
        found: dict[str, Any] = {"Settings": settings | {"Combined by": METHODS[self.method]}}
        if self.review is not None:
            found |= {"Validation": self.review.trial.description, "Held-out scores": self.scores.frame}
            found |= {"Regions": self.regions.frame} if self.method == REGIONS else {}
        return found
