"""Which of the user's variables a model relies on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from Orange.base import Model
from Orange.data import Table, Variable

from ..engine.coding import Array, Matrix, dense
from ..engine.errors import InputError
from ..engine.permutation import losses_on_data, shuffles
from ..engine.training import Training
from ..engine.work import Progress, nth_part, silent
from ..learners import BoostedModel, EnsembleModel, ForestModel
from ..learners.figures import mean_and_error
from ..learners.targets import as_engine_target
from .correlation import correlated_groups
from .models import outputs_of, training_table, variables_of
from .scoring import Labelled, read_labelled

PERMUTATION, OVER_RUNS = "permutation", "runs"
METHODS = {
    PERMUTATION: "Permutation",
    OVER_RUNS: "Permutation by run",
    "impurity": "Impurity",
    "splits": "Number of splits",
    "gain": "Gain",
    "weight": "Weight",
    "cover": "Cover",
}
SCALES = ("Raw", "Percent of total", "Largest = 100")

_OF_BOOSTING = ("gain", "weight", "cover")
_MEANINGS = {
    "impurity": ("Decrease in impurity", "How much purer the splits on each variable made the training rows."),
    "splits": ("Number of splits", "How often each variable is split on."),
    "gain": ("Total gain", "How much the splits on each variable reduced the training loss."),
    "weight": ("Number of splits", "How often each variable is split on."),
    "cover": ("Total cover", "How many training rows (as a sum of hessians) pass the splits on each variable."),
}


@dataclass(frozen=True)
class Importance:
    variables: tuple[Variable, ...]
    group_of: Array  # each variable's group; usually its own
    scores: Array  # for each group
    errors: Array  # standard errors, or NaN
    unit: str
    description: str
    saw_rows: bool = False
    is_out_of_bag: bool = False
    runs: Array | None = None  # runs by groups
    beside: Mapping[str, Array] = field(default_factory=dict)  # further measures, unscaled

    def factor(self, scale: str) -> float:
        whole = np.maximum(self.scores, 0).sum() if scale == SCALES[1] else self.scores.max()
        return 100 / whole if scale != SCALES[0] and whole > 0 else 1.0

    def ranked(self) -> Array:
        """The groups, most important first."""
        return np.argsort(-self.scores, kind="stable")

    def members(self) -> list[list[Variable]]:
        groups: list[list[Variable]] = [[] for _ in self.scores]
        for variable, group in zip(self.variables, self.group_of, strict=True):
            groups[group].append(variable)
        return groups

    def frame(self, scale: str = SCALES[0]) -> pd.DataFrame:
        """A row for every variable, most important first. Those of a group share its figures."""
        ranks, factor = np.argsort(self.ranked())[self.group_of] + 1, self.factor(scale)
        columns = {
            "Importance": self.scores[self.group_of] * factor,
            "Standard error": self.errors[self.group_of] * factor,
            "Rank": ranks,
            **self.beside,
        }
        frame = pd.DataFrame(columns, pd.Index([variable.name for variable in self.variables], name="Variable"))
        if len(self.scores) < len(self.variables):
            frame["Group"] = np.array([group_label(group) for group in self.members()], object)[self.group_of]
        return frame.sort_values("Rank", kind="stable")


def group_label(members: list[Variable]) -> str:
    names = [variable.name for variable in members]
    return " + ".join(names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} more"])


def methods_for(model: Model, data: Table | None = None) -> list[str]:
    """The measures that apply, the default first."""
    if not isinstance(model, EnsembleModel):
        return [PERMUTATION]
    own = list(_OF_BOOSTING) if isinstance(model, BoostedModel) else ["impurity", "splits"]
    can_shuffle = data is not None or model.source is not None or model.has("permutation")
    return [OVER_RUNS] * model.has("run_importances") + ([PERMUTATION, *own] if can_shuffle else [*own, PERMUTATION])


def importance(
    model: Model,
    data: Table | None = None,
    method: str = PERMUTATION,
    correlation: float | None = None,
    n_repeats: int = 5,
    progress: Progress = silent,
) -> Importance:
    """Permutation uses `data`. A forest without data, or with its training data, goes out of bag.

    Variables whose rank correlations all reach `correlation` are shuffled together.
    """
    if method not in methods_for(model):
        raise InputError(f"{METHODS.get(method, method)} importance does not apply to this model.")
    if method == OVER_RUNS:
        runs = model.figure("run_importances")
        description = f"Shuffling each variable in the validation rows of {len(runs)} runs."
        scores, errors = mean_and_error(runs)
        return Importance(model.variables, np.arange(len(scores)), scores, errors, _unit(model), description, runs=runs)
    if method != PERMUTATION:
        return _from_splits(model, method)

    table = training_table(model) if data is None else data
    rows = None if table is None else read_labelled(model, table)
    group_of = np.arange(len(variables_of(model)))
    if correlation is not None:
        if rows is None:
            raise InputError("This model does not carry its training rows. Connect data to find correlated variables.")
        group_of = correlated_groups(rows.x, variables_of(model), correlation)
    if _goes_out_of_bag(model, rows, correlation is not None, progress):
        scores, errors = (
            model.figure("permutation", progress)
            if correlation is None
            else model.shuffle_out_of_bag(group_of, progress)
        )
        description = "Shuffling each variable in every tree's out-of-bag rows. Error bars: standard error over trees."
        return Importance(
            model.variables, group_of, scores, errors, f"{_unit(model)} of a tree", description, is_out_of_bag=True
        )
    if rows is None:
        raise InputError("This model does not carry its training rows. Connect data, or choose another measure.")
    scores, errors = mean_and_error(score_falls(model, rows.x, rows.y, group_of, n_repeats, progress))
    description = (
        f"Shuffling each variable {n_repeats} times in {rows.description} Error bars: standard error over shuffles."
    )
    return Importance(variables_of(model), group_of, scores, errors, _unit(model), description, rows.n_trained > 0)


def _goes_out_of_bag(model: Model, rows: Labelled | None, grouped: bool, progress: Progress) -> bool:
    if not isinstance(model, ForestModel) or (rows is not None and rows.n_trained < len(rows.y)):
        return False
    if model.source is None:
        return model.has("permutation") and not grouped
    return model.sources_of_columns() is not None and model.figure("rows_left_out", progress).max() > 1


def _is_balanced(model: Model) -> bool:
    return isinstance(model, EnsembleModel) and model.balances_classes


def _unit(model: Model) -> str:
    if len(model.domain.class_vars) > 1:
        return "Fall in mean R²"
    if model.domain.has_discrete_class and _is_balanced(model):
        return "Fall in balanced accuracy"
    return "Fall in accuracy" if model.domain.has_discrete_class else "Fall in R²"


def _from_splits(model: EnsembleModel, method: str) -> Importance:
    sources = model.sources_of_columns()
    variables = model.domain.attributes if sources is None else model.variables

    def measure(name: str) -> Array:
        is_count, n_columns = name == "splits", len(model.domain.attributes)
        scores = np.bincount(model.packed.nodes["feature"], None, n_columns) if is_count else model.figure(name)
        return scores if sources is None else np.bincount(sources, scores, len(variables))

    beside = {METHODS[name]: measure(name) for name in _OF_BOOSTING if method in _OF_BOOSTING}
    groups, errors = np.arange(len(variables)), np.full(len(variables), np.nan)
    return Importance(variables, groups, measure(method), errors, *_MEANINGS[method], beside=beside)


def score_falls(
    model: Model, x: Matrix, y: Array, group_of: Array, n_repeats: int, progress: Progress = silent
) -> Array:
    """Repeats by groups: how far accuracy or R² falls when a group is shuffled. `y` is rows by targets."""
    target, n_classes, responses = as_engine_target(y, model.domain.class_vars)
    data = Training(
        x, target, n_classes, np.zeros(x.shape[1], np.bool_), responses=responses, balanced=_is_balanced(model)
    )
    if data.loss_unit == 0:
        raise InputError("The target is the same in every row, so R² cannot fall.")
    donors = shuffles(len(y), n_repeats, seed=0)
    sources = model.sources_of_columns() if isinstance(model, EnsembleModel) else None
    if sources is not None:
        rises = losses_on_data(
            model.packed, replace(data, x=model.preprocess(x)), group_of[sources], donors, model.n_jobs, progress
        )
    else:
        rises = _rises_by_predicting(model, data, group_of, donors, progress)
    return rises / data.loss_unit


def _rises_by_predicting(model: Model, data: Training, group_of: Array, donors: Array, progress: Progress) -> Array:
    def loss(values: Array, report: Progress) -> float:
        return data.losses(outputs_of(model, values, report)).mean()

    x = dense(data.x)
    rises, unshuffled = np.zeros((len(donors), group_of.max() + 1)), loss(x, lambda _: progress(0))
    for number, (repeat, group) in enumerate(np.ndindex(rises.shape)):
        shuffled = x.copy()
        shuffled[:, group_of == group] = x[:, group_of == group][donors[repeat]]
        rises[repeat, group] = loss(shuffled, nth_part(progress, number, rises.size)) - unshuffled
    return rises
