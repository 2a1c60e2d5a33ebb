"""From a table on a cluster to an ordinary model."""

from dataclasses import dataclass

import numpy as np
from Orange.data import Domain, Table, Variable

from ..analysis.confusion import Confusion
from ..analysis.scoring import Scored, describe_out_of_bag
from ..engine.errors import InputError
from ..engine.training import Training
from ..engine.work import Progress, part, silent
from ..learners import BoostedLearner, EnsembleLearner, EnsembleModel, ForestLearner
from ..learners.document import Contents
from ..learners.figures import Figures
from ..learners.model import from_contents
from .boosting import train_boosted
from .coded import Coding, class_sizes, coded_blocks, usable_variables
from .forest import train_forest
from .plan import Plan, Unseen
from .sessions import automatic_budget, connected
from .table import SparkTable


@dataclass(frozen=True)
class Trained:
    model: EnsembleModel
    #: Predictions for a sample of the out-of-bag rows, or of those that early stopping set aside.
    scored: Scored | None
    #: Of all such rows.
    confusion: Confusion | None
    memory_mb: float  # the budget of each task
    warnings: list[str]
    notes: list[str]

    def facts(self) -> dict[str, str]:
        model = self.model
        return {
            "Learner": model.name,
            "Target": model.target.name,
            "Training rows": f"{int(model.figure('n_rows')):,}",
            "Variables": f"{len(model.variables):,}",
            "Trees": f"{len(model.packed):,}",
            "Rows used by a tree": f"{_rows_used(model):,.0f}",
            "Rows dropped for a tree": f"{model.figure('rows_dropped').mean():,.0f}",
            "Memory for each task": f"{self.memory_mb:,.0f} MB",
        }


def train(
    table: SparkTable, learner: EnsembleLearner, memory_mb: float | None = None, progress: Progress = silent
) -> Trained:
    """`memory_mb` is the budget of each task, and limits the rows of a tree. None is half a core's share of memory."""
    _check(learner, memory_mb)
    variables, target = usable_variables(table), table.domain.class_var
    coding = Coding.of(table, variables, learner.use_default_preprocessors, learner.imputes)
    Training(None, np.zeros(0), coding.n_classes, coding.book.categorical)  # refuses too many classes
    figures = _describe_rows(table, variables, coding)
    with connected(table.source.connection, part(progress, 0, 0)) as cluster:
        shared = cluster.share(coding)
        plan = Plan(
            cluster=cluster,
            blocks=coded_blocks(cluster, table, variables, shared),
            coding=coding,
            shared=shared,
            class_sizes=class_sizes(table),
            target_values=table.values(target),
            target_variance=float(figures["target_variance"]),
            target_mean=0.0 if target.is_discrete else table.survey.numbers[target.name].totals[1],
            budget=automatic_budget() if memory_mb is None else int(memory_mb * 2**20),
            seed=learner.draw_seed(),
        )
        if isinstance(learner, ForestLearner):
            outcome = train_forest(plan, learner, progress)
        else:
            assert isinstance(learner, BoostedLearner)
            outcome = train_boosted(plan, learner, progress)
    contents = Contents(
        kind=learner.__returns__.kind,
        name=learner.name,
        notes="",
        domain=Domain(variables, target),
        variables=variables,
        params=learner.settings,
        preprocessing=learner.describe_preprocessing(),
        trees=outcome.trees,
        figures=figures | outcome.figures,
    )
    model, remarks = from_contents(contents), table.remarks()
    scored, confusion = (None, None) if outcome.unseen is None else _evaluation(model, outcome.unseen)
    progress(1)
    budget = plan.budget / 2**20
    return Trained(model, scored, confusion, budget, _dropped(model) + remarks.warnings, remarks.notes)


def _check(learner: EnsembleLearner, memory_mb: float | None) -> None:
    if not isinstance(learner, ForestLearner | BoostedLearner):
        raise InputError("Only the learners of this add-on's Random Forest and Boosted Trees can train on Spark.")
    learner.check_settings()
    if any(getattr(each, "preprocessors", True) for each in learner.preprocessors):
        raise InputError("Orange's preprocessors cannot run on Spark. Disconnect the Preprocessor from the learner.")
    if isinstance(learner.class_weight, dict):
        raise InputError("On Spark, class_weight is None or 'balanced'.")
    if memory_mb is not None and not 0 < memory_mb < 2**40:
        raise InputError(f"The memory for each task must be a positive number of megabytes, not {memory_mb}.")


def _describe_rows(table: SparkTable, variables: tuple[Variable, ...], coding: Coding) -> Figures:
    target, book = table.domain.class_var, coding.book
    if target.is_discrete:
        variance = float(np.cov(np.arange(len(target.values)), aweights=table.level_counts(target), ddof=0))
    else:
        variance = table.survey.numbers[target.name].totals[2] / table.n_labelled
    seen = [table.level_counts(variable) > 0 for variable in variables if variable.is_discrete]
    return {
        "n_rows": np.array(table.n_labelled),
        "target_variance": np.array(variance),
        "ranges": book.edges[np.stack([book.starts[:-1], book.starts[1:] - 1])],
        "commonest_shares": np.array([table.commonest_share(variable) for variable in variables]),
        "seen_levels": np.concatenate([np.zeros(0, np.bool_), *seen]),
    }


def _evaluation(model: EnsembleModel, unseen: Unseen) -> tuple[Scored, Confusion | None]:
    target, n_sampled = model.target, len(unseen.actual)
    if model.kind == "forest":
        description = describe_out_of_bag(unseen.n_rows, int(model.figure("n_rows")))
    else:
        description = f"{unseen.n_rows:,} rows that were set aside for early stopping."
    table = Table.from_numpy(Domain([], target), np.empty((n_sampled, 0)), unseen.actual)
    of_sample = description if n_sampled == unseen.n_rows else f"A random {n_sampled:,} of {description}"
    scored = Scored.of(model.name, table, np.arange(n_sampled), unseen.outputs, of_sample)
    return scored, Confusion(model.name, target.values, unseen.matrix, description) if target.is_discrete else None


def _rows_used(model: EnsembleModel) -> float:
    if model.kind == "forest":
        return model.figure("rows_used").mean()
    return model.figure("n_rows") - model.figure("rows_dropped").mean()


def _dropped(model: EnsembleModel) -> list[str]:
    if not (dropped := model.figure("rows_dropped").mean()):
        return []
    return [
        f"The memory for each task limits a tree to {_rows_used(model):,.0f} rows, drawn from the whole table. "
        f"Another {dropped:,.0f} that it would have drawn are dropped."
    ]
