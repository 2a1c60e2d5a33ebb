"""From which probability the one of two classes is predicted."""

import numpy as np
from Orange.base import Learner, Model
from Orange.data import Domain, Table

from ..engine.errors import InputError
from ..engine.work import Progress, silent
from ..learners.learner import BoostedLearner, ForestLearner
from ..learners.matching import read_variables
from ..learners.model import EnsembleModel, ForestModel
from ..learners.presence import Threshold, best_threshold, presence_class
from ..learners.tables import groups_of, rows_with_target
from .cross_fitting import out_of_fold
from .models import Cutoff, training_table
from .splits import k_folds

_FOLDS = 5


def has_two_classes(model: Model) -> bool:
    return model.domain.has_discrete_class and len(model.domain.class_var.values) == 2


def cutoff_for(
    model: Model, given: float | None, training: Table | None, progress: Progress
) -> tuple[Cutoff | None, list[str]]:
    """The cutoff, if there is one, and notes. Presence gets one even if none is given."""
    presence = presence_class(model)
    if given is not None:
        if not has_two_classes(model) or not 0 <= given <= 1:
            raise InputError("A threshold is a probability from 0 to 1, for a target with two classes.")
        return Cutoff(1 if presence is None else presence, given), []
    if presence is None:
        return None, []
    found = held_out_threshold(model, training, progress)
    return Cutoff(presence, found.value), [found.describe()]


def cutoff_for_rows(
    model: Model, given: float | None, progress: Progress
) -> tuple[Cutoff | None, list[str], list[str]]:
    """As `cutoff_for`, with warnings too: rows are still worth predicting if presence can be given no threshold."""
    try:
        return *cutoff_for(model, given, None, progress), []
    except InputError as refusal:
        if given is not None:
            raise
        return None, [], [f"Presence is predicted only where it is the likelier class. {refusal}"]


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
    y, groups = read_variables([model.target], table).x[:, 0], groups_of(table)
    units = np.arange(len(y)) if groups is None else groups
    if min(len(np.unique(units[y == presence])), len(np.unique(units[y != presence]))) < _FOLDS:
        raise InputError(
            f"A threshold needs at least {_FOLDS} presences and as many background points. Set it instead."
        )
    rows = Table.from_numpy(Domain(model.variables, model.target), model.read(table).x, y, W=table.W)
    folds = k_folds(y, True, groups, _FOLDS, seed=0)
    tests = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    return best_threshold(y == presence, out_of_fold(_learner_of(model), rows, tests, progress)[:, presence])


def _learner_of(model: EnsembleModel) -> Learner:
    if model.source is not None:
        return model.source.learner
    return (ForestLearner if isinstance(model, ForestModel) else BoostedLearner)(**model.params)
