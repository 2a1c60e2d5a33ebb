"""Confusion matrices and their metrics."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from Orange.base import Model
from Orange.data import ContinuousVariable, DiscreteVariable, Table

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, part, silent
from ..learners import ForestModel
from ..learners.presence import PRESENCE, describe_threshold
from ..learners.tables import with_metas
from .metrics import auc, class_metrics, confusion_counts, midway_threshold, overall_metrics, ratio, true_skill
from .models import Cutoff, training_table
from .scoring import Scored, as_mapped, describe_out_of_bag, score_data, score_out_of_bag
from .thresholds import held_out_threshold

VIEWS = ("Counts", "Share of actual class", "Share of predicted class")


@dataclass(frozen=True)
class Confusion:
    name: str
    classes: tuple[str, ...]
    counts: Array  # actual classes in rows
    description: str
    scored: Scored | None = None  # absent if the matrix was stored with a model

    @classmethod
    def of(cls, scored: Scored) -> "Confusion":
        if not scored.classes:
            raise InputError("A confusion matrix needs classes, but the target is numeric. Use Validate.")
        counts = confusion_counts(scored.actual, scored.predicted, len(scored.classes))
        return cls(scored.name, scored.classes, counts, scored.description, scored)

    @property
    def has_threshold(self) -> bool:
        return len(self.classes) == 2 and self.scored is not None and self.scored.probabilities is not None

    def _chances(self, positive: int) -> tuple[Array, Array]:
        assert self.scored is not None and self.scored.probabilities is not None
        return self.scored.actual == positive, self.scored.probabilities[:, positive]

    def best_threshold(self, positive: int) -> float:
        return midway_threshold(*self._chances(positive))

    def at_threshold(self, positive: int, threshold: float) -> "Confusion":
        """Predict the class `positive` wherever its probability reaches the threshold."""
        assert self.scored is not None
        return Confusion.of(self.scored.at(Cutoff(positive, threshold)))

    def matrix(self, view: str = VIEWS[0]) -> pd.DataFrame:
        values = self.counts
        if view != VIEWS[0]:
            values = ratio(values, values.sum(axis=1 if view == VIEWS[1] else 0, keepdims=True))
        return pd.DataFrame(values, pd.Index(self.classes, name="Actual"), self.classes)

    @cached_property
    def by_class(self) -> pd.DataFrame:
        return class_metrics(self.counts, self.classes)

    @cached_property
    def overall(self) -> pd.DataFrame:
        figures = overall_metrics(self.counts)
        if self.has_threshold:
            figures["AUC"] = auc(*self._chances(1))
        if len(self.classes) == 2:
            figures["TSS"] = true_skill(self.counts)
        return pd.DataFrame([figures])

    def metrics(self) -> pd.DataFrame:
        """A row for each class, then one for all."""
        overall = self.overall.assign(Rows=self.counts.sum()).set_axis(pd.Index(["Overall"], name="Class"))
        return pd.concat([self.by_class, overall])

    def rows_in(self, cells: Collection[tuple[int, int]]) -> tuple[Table, Array] | None:
        """The scored rows with their predictions, and which of them are in the cells (actual, predicted)."""
        scored = self.scored
        if scored is None or scored.table is None:
            return None
        chosen = np.zeros(self.counts.shape, np.bool_)
        chosen[tuple(np.array(list(cells), np.intp).reshape(-1, 2).T)] = True
        columns = [(DiscreteVariable("prediction", self.classes), scored.predicted)]
        if scored.probabilities is not None:
            columns += [
                (ContinuousVariable(f"probability_{label}"), scored.probabilities[:, k])
                for k, label in enumerate(self.classes)
            ]
        table = with_metas(scored.table[scored.rows], columns)
        return table, chosen[scored.actual.astype(np.intp), scored.predicted.astype(np.intp)]


def confusion_of(model: Model, data: Table | None = None, progress: Progress = silent) -> Confusion:
    """On the data; without any, out of bag for a forest and on the training rows for other models."""
    if not model.domain.has_discrete_class:
        raise InputError("A confusion matrix needs one target with classes. For a numeric target, use Validate.")
    if data is None and isinstance(model, ForestModel) and model.has("oob_rows") and model.figure("oob_rows", progress):
        if model.source is not None:
            return Confusion.of(score_out_of_bag(model))
        return _stored_with(model)
    data = training_table(model) if data is None else data
    if data is None:
        raise InputError("This model does not carry its training rows. Connect data to score it on.")
    return Confusion.of(as_mapped(score_data(model, data, part(progress, 0, 0.5)), model, part(progress, 0.5, 1)))


def _stored_with(model: ForestModel) -> Confusion:
    description = describe_out_of_bag(int(model.figure("oob_rows")), int(model.figure("n_rows")))
    counts = model.figure("oob_matrix").astype(np.int64)
    if model.has("presence_threshold"):
        found, totals = held_out_threshold(model), counts.sum(axis=1)
        rates = [found.sensitivity if label == PRESENCE else found.specificity for label in model.target.values]
        hits = np.rint(totals * rates).astype(np.int64)
        counts = np.where(np.eye(2, dtype=np.bool_), hits[:, None], (totals - hits)[:, None])
        description += f" {describe_threshold(found.value)}"
    return Confusion(model.name, model.target.values, counts, f"{description} Stored with the model.")
