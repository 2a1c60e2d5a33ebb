"""From which probability the one of two classes is predicted."""

import numpy as np
from Orange.base import Model
from Orange.data import DiscreteVariable, Domain, Table
from sklearn.model_selection import StratifiedGroupKFold

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, nth_part, silent
from ..learners.learner import BoostedLearner, ForestLearner
from ..learners.matching import read_variables
from ..learners.model import EnsembleModel, ForestModel
from ..learners.presence import BACKGROUND, PRESENCE, Threshold, best_threshold, presence_class
from ..learners.tables import groups_of, rows_with_target
from .models import training_table

_FOLDS = 5


def has_two_classes(model: Model) -> bool:
    return model.domain.has_discrete_class and len(model.domain.class_var.values) == 2


def threshold_for(
    model: Model, given: float | None, training: Table | None, progress: Progress
) -> tuple[tuple[int, float] | None, list[str]]:
    """The class and its threshold, if there is one, and notes. Presence gets one even if none is given."""
    presence = presence_class(model)
    if given is not None:
        if not has_two_classes(model) or not 0 <= given <= 1:
            raise InputError("A threshold is a probability from 0 to 1, for a target with two classes.")
        return (1 if presence is None else presence, given), []
    if presence is None:
        return None, []
    found = held_out_threshold(model, training, progress)
    return (presence, found.value), [found.describe()]


def held_out_threshold(model: Model, data: Table | None = None, progress: Progress = silent) -> Threshold:
    """Out of bag for a forest; by cross-validation on the training rows for boosted trees."""
    if isinstance(model, EnsembleModel) and model.has("presence_threshold"):
        return Threshold(*model.figure("presence_threshold", progress).tolist())
    presence = presence_class(model)
    table = training_table(model) if data is None else data
    if not isinstance(model, EnsembleModel) or table is None:
        raise InputError(
            "This model has no held-out predictions to take a threshold for presence from. Set the threshold."
        )
    table = rows_with_target(table)
    present = read_variables([model.target], table).x[:, 0] == presence
    return best_threshold(present, _cross_validated(model, table, present, progress))


def _cross_validated(model: EnsembleModel, table: Table, present: Array, progress: Progress) -> Array:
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
    folds = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=0).split(x, present, groups)
    for done, (train, test) in enumerate(folds):
        fold_model = learner(rows[train], nth_part(progress, done, _FOLDS))
        scores[test] = fold_model.outputs(fold_model.read(rows[test]).x)[:, 1]
    return scores
