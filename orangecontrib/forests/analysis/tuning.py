"""Searching for the best settings, and scoring the winner on rows that had no say in it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from Orange.data import Table

from ..engine.boosting import trees_per_round
from ..engine.coding import Array, Matrix
from ..engine.errors import InputError, listed
from ..engine.forest import variables_per_split
from ..engine.prediction import staged_predictions
from ..engine.work import Progress, in_stoppable_threads, nth_part, silent, stages, thread_count
from ..learners import EnsembleLearner, EnsembleModel, ForestLearner
from ..learners.learner import Prepared
from ..learners.matching import preprocess, read_variables
from ..learners.presence import presence_class
from ..learners.tables import rows_with_target
from .cross_fitting import without
from .metrics import class_metrics, confusion_counts, mean_auc, overall_metrics, ratio
from .search_space import QUICK, ROBUST, Point, Space, points
from .splits import FOLDS, Scheme, split

N_SEEDS = 10  # of a robust search


def _counts(y: Array, outputs: Array) -> Array:
    return confusion_counts(y, outputs.argmax(axis=1), outputs.shape[1])


def _f1(y: Array, outputs: Array) -> float:
    return class_metrics(_counts(y, outputs), [""] * outputs.shape[1])["F1"].mean()


Objective = Callable[[Array, Array], float]
FOR_NUMBERS: dict[str, Objective] = {
    "R²": lambda y, outputs: float(1 - ratio(np.mean((outputs[:, 0] - y) ** 2), y.var())),
    "RMSE": lambda y, outputs: float(np.sqrt(np.mean((outputs[:, 0] - y) ** 2))),
}
FOR_CLASSES: dict[str, Objective] = {
    "Accuracy": lambda y, outputs: float(np.mean(outputs.argmax(axis=1) == y)),
    "MCC": lambda y, outputs: float(np.nan_to_num(overall_metrics(_counts(y, outputs))["MCC"])),
    "F1": _f1,
    "AUC": mean_auc,
}


@dataclass(frozen=True)
class Tuning:
    learner: EnsembleLearner  # with the best settings
    model: EnsembleModel  # trained on all rows
    trials: pd.DataFrame
    best: Point
    objective: str
    score: float  # of the best settings, on the test rows
    untuned_score: float
    description: str
    warnings: list[str]


@dataclass(frozen=True)
class _Fold:
    prepared: Prepared
    x: Matrix  # the other rows, as the trees test them
    y: Array


def objectives_for(table: Table) -> dict[str, Objective]:
    """The default first."""
    if presence_class(table) is not None:  # presence is seldom the likelier class, which the others go by
        return {"AUC": FOR_CLASSES["AUC"]} | FOR_CLASSES
    return FOR_CLASSES if table.domain.has_discrete_class else FOR_NUMBERS


def tune(
    table: Table,
    learner: EnsembleLearner,
    space: Space,
    method: str = QUICK,
    n_trials: int = 20,
    objective: str | None = None,
    scheme: Scheme | None = None,
    progress: Progress = silent,
    on_trials: Callable[[pd.DataFrame], object] = lambda _trials: None,
    stop: threading.Event | None = None,
) -> Tuning:
    """A fifth of the rows is kept for the test, and the rest choose by cross-validation.

    Once `stop` is set, the search ends with the best trial so far.
    """
    table, scheme = rows_with_target(table), scheme or Scheme(FOLDS, n_folds=3)
    if table.domain.class_var is None:
        raise InputError("Tuning takes one target, but the data has several.")
    objective = objective or next(iter(objectives_for(table)))
    if objective not in objectives_for(table):
        raise InputError(f"{objective} does not suit this target. Use {listed(objectives_for(table))}.")
    learner.check_settings()
    learner, measure = learner.but(random_state=learner.draw_seed()), objectives_for(table)[objective]
    candidates = points(learner, space, method, n_trials, scheme.seed)
    if "max_features" in space:  # refuse too many now, not at the last trial
        variables_per_split(
            max(point["max_features"] for point in candidates), learner.count_columns(table.domain), True
        )

    outer = split(table, replace(scheme, n_folds=min(5, len(table))))
    test = outer.tests[0]
    choosing = without(table, test)
    inner, seeds = split(choosing, scheme), range(N_SEEDS if method == ROBUST else 1)
    on_search, on_test, on_refit = stages(progress, [len(candidates) * len(seeds) * len(inner.tests) / 2, 2, 1])

    tried: list[Point] = []
    for done in search(choosing, learner, candidates, inner.tests, measure, seeds, on_search, stop):
        tried += [point | {objective: score} for point, score in done]
        on_trials(_frame(tried, learner))
    scores = np.array([trial[objective] for trial in tried], np.float64)
    if np.isnan(scores).all():
        raise InputError(
            f"{objective} is undefined on so few rows."
            if tried
            else "The search was stopped before any trial had finished."
        )
    winner = int(np.nanargmin(scores) if objective == "RMSE" else np.nanargmax(scores))
    best = {name: tried[winner][name] for name in space}

    fold = _fold(table, test, learner)
    score, untuned = (
        measure(fold.y, _outputs(learner.but(**point), fold, nth_part(on_test, n, 2))[-1])
        for n, point in enumerate([best, {}])
    )
    description = (
        f"Best of {len(tried):,} trials on {len(choosing):,} rows in {inner.description} "
        f"Tested on {len(test):,} other rows, which took no part in the choice."
    )
    trials = _frame(tried, learner).assign(Best=np.arange(len(tried)) == winner)
    if "max_features" in best:
        best["max_features"] = min(best["max_features"], fold.prepared.n_columns)
    tuned = learner.but(**best)
    return Tuning(tuned, tuned(table, on_refit), trials, best, objective, score, untuned, description, outer.warnings)


def search(
    table: Table,
    learner: EnsembleLearner,
    candidates: Sequence[Point],
    tests: Sequence[Array],
    measure: Objective,
    seeds: Sequence[int] = (0,),
    progress: Progress = silent,
    stop: threading.Event | None = None,
) -> Iterator[list[tuple[Point, float]]]:
    """Yield candidates with their scores: the median over seeds of the mean over folds.

    Each fold is preprocessed and binned once, and candidates that differ only in their number of
    trees share one fit.
    """
    folds = [_fold(table, rows, learner) for rows in tests]
    families: dict[tuple[object, ...], list[Point]] = {}
    for point in candidates:
        families.setdefault(tuple(value for name, value in point.items() if name != "n_estimators"), []).append(point)
    tasks = [(family, seed, fold) for family in families.values() for seed in seeds for fold in folds]
    # A forest keeps every core busy by itself. XGBoost does not, so its fits run side by side.
    side_by_side = 1 if isinstance(learner, ForestLearner) else thread_count(learner.n_jobs)
    n_jobs = max(1, thread_count(learner.n_jobs) // min(side_by_side, len(tasks)))

    def scores_of(task: tuple[list[Point], int, _Fold], check: Progress) -> list[float]:
        family, seed, fold = task
        sizes = [point.get("n_estimators", learner.n_estimators) for point in family]
        own = {"n_estimators": max(sizes), "n_jobs": n_jobs, "random_state": (learner.draw_seed() + seed) % 2**31}
        return [measure(fold.y, outputs) for outputs in _outputs(learner.but(**family[0] | own), fold, check, sizes)]

    def unless_stopped(share: float) -> None:
        progress(share)
        if stop is not None and stop.is_set():
            raise _Stopped

    with suppress(_Stopped), closing(in_stoppable_threads(scores_of, tasks, unless_stopped, side_by_side)) as results:
        for family in families.values():
            by_fold = np.ma.masked_invalid([[next(results) for _ in folds] for _ in seeds])
            scores = np.ma.filled(np.ma.median(by_fold.mean(axis=1), axis=0), np.nan)
            yield list(zip(family, scores.tolist(), strict=True))


class _Stopped(Exception):
    """The user is content with the trials so far."""


def _fold(table: Table, rows: Array, learner: EnsembleLearner) -> _Fold:
    prepared, test = learner.prepare(without(table, rows)), table[rows]
    x = preprocess(read_variables(prepared.variables, test).x, prepared.variables, prepared.domain)
    return _Fold(prepared, x, test.Y)


def _outputs(learner: EnsembleLearner, fold: _Fold, progress: Progress, sizes: Sequence[int] = ()) -> list[Array]:
    """What models of each number of trees predict, from one fit of the largest."""
    if isinstance(wanted := getattr(learner, "max_features", None), int):  # a fold may lack a rare category's column
        learner = learner.but(max_features=min(wanted, fold.prepared.n_columns))
    model, sizes = learner.fit_prepared(fold.prepared, progress), sizes or [learner.n_estimators]
    if model.has("held_out_loss"):
        sizes = [int(model.figure("held_out_loss")[:size].argmin()) + 1 for size in sizes]
    step = 1 if model.packed.averaged else trees_per_round(model.packed)
    return staged_predictions(model.packed, fold.x, [size * step for size in sizes], learner.n_jobs)


def _frame(tried: list[Point], learner: EnsembleLearner) -> pd.DataFrame:
    labels = {name: parameter.label for name, parameter in learner.declared().items()}
    return pd.DataFrame(tried, pd.Index([str(number + 1) for number in range(len(tried))], name="Trial")).rename(
        columns=labels
    )
