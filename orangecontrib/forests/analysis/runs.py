"""Training on some rows and predicting the others, once for each split, with any Orange learner."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from Orange.base import Learner, Model
from Orange.data import Table

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, nth_part, stages
from ..learners import EnsembleLearner, EnsembleModel, ForestModel
from ..learners.matching import read_variables
from .cross_fitting import train, without
from .diagnostics import diagnose, score_name
from .importance import score_falls
from .intervals import tails
from .models import Cutoff, decisions_of, outputs_of, target_values, variables_of
from .splits import Splits
from .thresholds import cutoff_for_rows

_KEPT_MODELS = 5  # of more runs, one of ours is trained again when it is wanted


@dataclass(frozen=True)
class Run:
    rows: Array  # those that validate
    outputs: Array
    predicted: Array  # rows by targets
    cutoff: Cutoff | None  # for presence: the model's own, from its training rows
    bounds: Array | None  # a forest's intervals, if asked for
    importances: dict[str, float]  # by permutation, if asked for
    model: Model | None


@dataclass(frozen=True)
class Runs:
    table: Table
    learner: Learner
    splits: Splits
    each: list[Run]

    @cached_property
    def y(self) -> Array:
        return target_values(self.table)

    @cached_property
    def scores(self) -> pd.DataFrame:
        targets = self.table.domain.class_vars
        figures = [diagnose(self.y[run.rows], run.outputs, run.predicted, targets, False) for run in self.each]
        numbers = [str(number + 1) for number in range(len(self.each))]
        return pd.DataFrame(figures, pd.Index(numbers, name="Fold" if self.splits.is_partition else "Run"))

    @cached_property
    def median(self) -> int:
        """The run with the median score; of the middle two, the lower."""
        scores = self.scores.reindex(columns=[score_name(self.table.domain.class_vars)]).to_numpy()[:, 0]
        return int(np.argsort(scores, kind="stable")[max(np.isfinite(scores).sum() - 1, 0) // 2])

    @property
    def reported(self) -> list[Run]:
        """The runs that the figures come from: every fold, or the median of repeated hold-outs."""
        return self.each if self.splits.is_partition else [self.each[self.median]]

    @cached_property
    def rows(self) -> Array:
        return np.concatenate([run.rows for run in self.reported])

    @cached_property
    def outputs(self) -> Array:
        return np.concatenate([run.outputs for run in self.reported])

    @cached_property
    def predicted(self) -> Array:
        return np.concatenate([run.predicted for run in self.reported])

    def median_model(self, progress: Progress) -> Model:
        run = self.each[self.median]
        return run.model or _train_run(self.table, self.learner, self.splits, self.median, progress)


def run_splits(
    table: Table,
    learner: Learner,
    splits: Splits,
    progress: Progress,
    level: float | None = None,
    shuffle: bool = False,
) -> Runs:
    if isinstance(learner, EnsembleLearner):
        learner = learner.but(random_state=learner.draw_seed())
    runs = []
    for number, rows in enumerate(splits.tests):
        training, predicting = stages(nth_part(progress, number, len(splits.tests)), [9, 1])
        model, bounds, importances = _train_run(table, learner, splits, number, training), None, {}
        test = table[rows]
        x = read_variables(variables_of(model), test).x
        outputs, cutoff = outputs_of(model, x, predicting), cutoff_for_rows(model, None, predicting)[0]
        predicted = decisions_of(model, x, outputs, cutoff)
        if level is not None and isinstance(model, ForestModel):
            with suppress(InputError):
                bounds = model.quantiles(x, tails(level), predicting)
        if shuffle and isinstance(model, EnsembleModel):
            with suppress(InputError):  # the target may be the same in all of a few rows
                y, alone = target_values(test), np.arange(len(model.variables))
                falls = score_falls(model, x, y, alone, 2, predicting).mean(axis=0)
                importances = {variable.name: fall for variable, fall in zip(model.variables, falls, strict=True)}
        is_kept = len(splits.tests) <= _KEPT_MODELS or not isinstance(model, EnsembleModel)
        runs.append(Run(rows, outputs, predicted, cutoff, bounds, importances, model if is_kept else None))
    return Runs(table, learner, splits, runs)


def _train_run(table: Table, learner: Learner, splits: Splits, number: int, progress: Progress) -> Model:
    if isinstance(learner, EnsembleLearner):  # runs differ in the model's own randomness too
        learner = learner.but(random_state=(learner.random_state + number) % 2**31)
    return train(learner, without(table, splits.tests[number]), progress)
