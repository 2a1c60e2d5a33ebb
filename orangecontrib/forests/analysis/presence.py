"""Models of presence against background: from which probability a species is mapped as present.

Such a probability depends on how much background was drawn, so 0.5 means nothing. The threshold is the one
with the highest sum of sensitivity and specificity on rows that the trees did not train on.
"""

from typing import NamedTuple

import numpy as np
from Orange.base import Model
from Orange.data import DiscreteVariable, Domain, Table

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, nth_part, silent
from ..learners.learner import BoostedLearner, ForestLearner
from ..learners.matching import read_variables
from ..learners.model import EnsembleModel, ForestModel
from ..learners.tables import groups_of, rows_with_target
from .applicability import training_table

BACKGROUND, PRESENCE = "background", "presence"
_FOLDS = 5


class Threshold(NamedTuple):
    value: float
    sensitivity: float
    specificity: float

    def describe(self) -> str:
        return (
            f"Presence is mapped from a probability of {self.value:.3f}. On held-out rows that finds "
            f"{self.sensitivity:.0%} of the presences and leaves out {self.specificity:.0%} of the background."
        )


def presence_class(model: Model) -> int | None:
    """Which class is presence, if the target is presence against background."""
    target = model.domain.class_var
    is_presence = target is not None and target.is_discrete and set(target.values) == {BACKGROUND, PRESENCE}
    return target.values.index(PRESENCE) if is_presence else None


def best_threshold(present: Array, scores: Array) -> Threshold:
    from sklearn.metrics import roc_curve

    if present.all() or not present.any():
        raise InputError("A threshold needs held-out predictions for both presences and background.")
    false_alarms, hits, cuts = roc_curve(present, scores, drop_intermediate=False)
    best = 1 + np.argmax((hits - false_alarms)[1:])  # the first cut is infinite
    return Threshold(float(cuts[best]), float(hits[best]), float(1 - false_alarms[best]))


def held_out_threshold(model: Model, data: Table | None = None, progress: Progress = silent) -> Threshold:
    """Out of bag for a forest; by cross-validation on the training rows for boosted trees."""
    presence = presence_class(model)
    if isinstance(model, ForestModel) and model.source is not None:
        found = model.out_of_bag(progress)
        return best_threshold(
            model.source.training.y[found.covered] == presence, found.predictions[found.covered, presence]
        )
    table = training_table(model) if data is None else data
    if not isinstance(model, EnsembleModel) or table is None:
        raise InputError(
            "This model has no held-out predictions to take a threshold for presence from. Set the threshold."
        )
    table = rows_with_target(table)
    present = read_variables([model.target], table).x[:, 0] == presence
    return best_threshold(present, _cross_validated(model, table, present, progress))


def _cross_validated(model: EnsembleModel, table: Table, present: Array, progress: Progress) -> Array:
    from sklearn.model_selection import StratifiedGroupKFold

    learner = (ForestLearner if isinstance(model, ForestModel) else BoostedLearner)(**model.params)
    x, groups, scores = model.read(table).x, groups_of(table), np.empty(len(table))
    groups = np.arange(len(table)) if groups is None else groups
    if min(len(np.unique(groups[present])), len(np.unique(groups[~present]))) < _FOLDS:
        raise InputError(
            f"A threshold needs at least {_FOLDS} presences and as many background points. Set it instead."
        )
    rows = Table.from_numpy(
        Domain(model.variables, DiscreteVariable(model.target.name, [BACKGROUND, PRESENCE])), x, present
    )
    for done, (train, test) in enumerate(
        StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=0).split(x, present, groups)
    ):
        fold_model = learner(rows[train], nth_part(progress, done, _FOLDS))
        scores[test] = fold_model.outputs(fold_model.read(rows[test]).x)[:, 1]
    return scores
