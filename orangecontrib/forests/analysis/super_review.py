"""A super model beside its members, on rows that none of them trained on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from Orange.data import ContinuousVariable, DiscreteVariable, Table
from Orange.data.util import get_unique_names
from Orange.evaluation import Results

from ..engine.coding import Array
from ..engine.work import Progress, part, silent
from ..learners.tables import with_metas
from ..learners.targets import decided
from .metrics import mean_auc, regression_metrics
from .regions import describe_regions, region_numbers
from .results import as_results
from .scoring import Scored
from .super_model import SuperLearner, SuperModel, Trial, disagreement


@dataclass(frozen=True)
class Review:
    trial: Trial
    model: SuperModel
    names: list[str]  # of the members, and last the ensemble
    outputs: Array  # the same by rows by outputs

    @classmethod
    def of(cls, trial: Trial, learner: SuperLearner, progress: Progress = silent) -> "Review":
        model = trial.model(learner.method, learner.n_regions, learner.name, part(progress, 0, 0.2))
        held_out = trial.held_out(learner.method, learner.n_regions, part(progress, 0.2, 1))
        names = [*trial.names, get_unique_names(trial.names, learner.name)]
        return cls(trial, model, names, np.concatenate([trial.outputs, held_out[None]]))

    def _region_sizes(self) -> Array:
        return np.bincount(region_numbers(self.model.blend.cuts, self.trial.table.X))

    def scores(self) -> pd.DataFrame:
        """With regions, a member's weight is the share of rows in which it is used."""
        weights = np.average(self.model.blend.weights, axis=0, weights=self._region_sizes())
        frame = pd.DataFrame([self._figures(each) for each in self.outputs], pd.Index(self.names, name="Model"))
        frame.insert(0, "Weight", [*weights, np.nan])
        return frame

    def _figures(self, outputs: Array) -> dict[str, float]:
        y = self.trial.y
        if not self.model.domain.has_discrete_class:
            figures = regression_metrics(y, outputs[:, 0])
            return {name: figures[name] for name in ("R²", "RMSE", "MAE")}
        return {
            "AUC": mean_auc(y, outputs),
            "Accuracy": float(np.mean(outputs.argmax(axis=1) == y)),
            "Brier score": float(np.square(outputs - (y[:, None] == np.arange(outputs.shape[1]))).sum(axis=1).mean()),
        }

    def regions(self) -> pd.DataFrame:
        blend = self.model.blend
        columns = {"Member": [self.names[best] for best in blend.weights.argmax(axis=1)], "Rows": self._region_sizes()}
        return pd.DataFrame(columns | {"Region": describe_regions(blend.cuts, self.model.domain.attributes)})

    def predictions(self) -> Table:
        """The training rows with everyone's held-out prediction, and the members' disagreement."""
        target = self.model.domain.class_var
        columns = [
            (
                DiscreteVariable(name, target.values) if target.is_discrete else ContinuousVariable(name),
                decided(each, target),
            )
            for name, each in zip(self.names, self.outputs, strict=True)
        ]
        name = get_unique_names(self.names, "Disagreement")
        return with_metas(self.trial.table, [*columns, (ContinuousVariable(name), disagreement(self.trial.outputs))])

    def results(self) -> Results:
        trial, rows = self.trial, np.concatenate(self.trial.folds)
        scored = [
            Scored.of(name, trial.table, rows, each, f"Held-out rows of {trial.description}")
            for name, each in zip(self.names, self.outputs[:, rows], strict=True)
        ]
        return as_results(scored, [len(fold) for fold in trial.folds])
