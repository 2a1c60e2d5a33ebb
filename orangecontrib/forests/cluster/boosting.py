"""Boosting through `xgboost.spark`, or on one computer in one task.

XGBoost is handed the codes, which float32 holds exactly.
"""

import logging
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..analysis.intervals import FEWEST_RESIDUALS
from ..analysis.metrics import confusion_counts
from ..engine.boosting import Target, packed, staged_losses, xgboost_parameters
from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.parameters import MAX_TREES, BoostedClassSettings
from ..engine.prediction import predict
from ..engine.single_precision import Narrowed
from ..engine.training import Fit, Training
from ..engine.trees import Trees
from ..engine.work import Progress, part
from ..learners.figures import Figures
from .coded import Block, Coding
from .csv_files import Batch
from .draws import FOR_BUDGET, FOR_CHECKING, FOR_STOPPING, Draws, class_weights
from .jobs import Frame, Rdd
from .plan import CHECKED_ROWS, Outcome, Plan, Unseen

_ROWS_PER_WORKER = 20_000  # with fewer, workers spend their time waiting for each other
_FEWEST_ROWS = 100


@dataclass(frozen=True)
class _Roles:
    """Which rows fit the budget, and which of those early stopping watches."""

    kept: Draws
    held: Draws | None
    weights: Array  # by class

    def weights_of(self, block: Block) -> Array:
        return np.repeat(self.weights, block.sizes)

    def of(self, block: Block) -> tuple[Array, Array]:
        held = np.zeros(len(block.y), np.bool_) if self.held is None else self.held.counts(block) > 0
        return self.kept.counts(block) > 0, held


def train_boosted(plan: Plan, settings: BoostedClassSettings, progress: Progress) -> Outcome:
    if settings.max_bin == 0:
        raise InputError("XGBoost has no exact search (0 bins) on Spark. Choose a number of bins.")
    coding, sizes, target = plan.coding, plan.class_sizes, _target(plan)
    if settings.n_estimators * len(target.outputs) > 10 * MAX_TREES:
        raise InputError(f"A tree for each class in each round would be over {10 * MAX_TREES:,} trees. Use fewer.")
    per_worker = plan.budget // (300 + 16 * len(coding.sources) + 24 * len(target.outputs))
    if per_worker < min(_FEWEST_ROWS, plan.n_rows):
        raise InputError(f"The memory for each task leaves room for {per_worker} rows. Raise it.")
    n_workers = min(plan.cluster.slots, -(-plan.n_rows // min(_ROWS_PER_WORKER, per_worker)))
    share = min(1.0, n_workers * per_worker / plan.n_rows)
    kept, held = Draws((plan.seed, FOR_BUDGET), sizes, np.maximum(sizes * share, sizes > 0)), None
    if settings.early_stopping_rounds is not None:  # no class is set aside entirely
        held = Draws(
            (plan.seed, FOR_STOPPING), sizes, np.minimum(sizes * settings.validation_fraction, np.maximum(sizes - 1, 0))
        )
    roles = _Roles(kept, held, class_weights(sizes, settings.class_weight))

    plan.cluster.run(plan.blocks.count, part(progress, 0, 0.2))
    fit = _fit_in_one_task if plan.cluster.connection.is_local else _fit_across_workers
    booster = plan.cluster.run(lambda: fit(plan, roles, settings, target, n_workers), part(progress, 0.2, 0.9))
    whole = best = _converted(booster, plan, target)
    if held is not None:
        best = _converted(booster[: booster.best_iteration + 1], plan, target)
    figures, unseen = _review(plan, whole.trees, best.trees, roles, part(progress, 0.9, 1))
    figures["rows_dropped"] = np.full(len(best.trees), plan.n_rows - kept.total(0))
    return Outcome(best.trees, best.importances | figures, unseen)


def _target(plan: Plan) -> Target:
    """From a few values that have the classes, or the mean and spread, of all."""
    spread = np.sqrt(plan.target_variance) if np.isfinite(plan.target_variance) else plan.target_values[-1] / 2
    y = plan.target_values if plan.coding.n_classes else plan.target_mean + spread * np.array([-1, 1])
    return Target.of(Training(None, y, plan.coding.n_classes, plan.coding.book.categorical))


def _dealt(plan: Plan, roles: _Roles, n_workers: int) -> Rdd:
    """Pieces of codes, targets and held rows. A worker gets every so many rows of each block, and so all classes."""

    def send(block: Block) -> Iterator[tuple[int, tuple[Any, ...]]]:
        kept, held = roles.of(block)
        for worker in range(n_workers):
            if len(rows := np.flatnonzero(kept)[(worker + sum(block.key)) % n_workers :: n_workers]):
                yield worker, (block.key, block.codes.take(rows, axis=1), block.y[rows], held[rows])

    def in_order(pairs: Iterator[tuple[int, tuple[Any, ...]]]) -> Iterator[tuple[Any, ...]]:
        return (piece[1:] for piece in sorted((piece for _, piece in pairs), key=lambda piece: piece[0]))

    return plan.cluster.deal(plan.blocks.flatMap(send), n_workers).mapPartitions(in_order)


def _for_xgboost(coding: Coding, roles: _Roles, target: Target, piece: tuple[Array, ...]) -> dict[str, Array]:
    codes, y, held = piece
    classes = y.astype(np.intp) if len(target.present) else np.zeros(len(y), np.intp)
    labels = np.searchsorted(target.present, classes) if len(target.present) else (y - target.offset) / target.unit
    x = _as_ranks(coding.columns(codes))
    return {"features": x, "label": labels.astype(np.float64), "weight": roles.weights[classes], "held": held}


def _frame(plan: Plan, roles: _Roles, target: Target, n_workers: int) -> Frame:
    shared = plan.shared

    def as_rows(batches: Iterator[Batch]) -> Iterator[Batch]:
        import pyarrow as pa

        for piece in (pickle.loads(piece.as_py()) for batch in batches for piece in batch[0]):
            rows = _for_xgboost(shared.value, roles, target, piece)
            x = rows["features"]
            features = pa.ListArray.from_arrays(np.arange(0, x.size + 1, x.shape[1], dtype=np.int32), x.ravel())
            yield pa.record_batch(rows | {"features": features})

    pieces = _dealt(plan, roles, n_workers).map(lambda piece: (pickle.dumps(piece),))
    frame = plan.cluster.session.createDataFrame(pieces, "piece binary", verifySchema=False)
    return frame.mapInArrow(as_rows, "features array<float>, label double, weight double, held boolean")


def _as_ranks(columns: Array) -> Array:
    return np.ascontiguousarray(np.where(columns == 0, np.float32(np.nan), columns.astype(np.float32) - 1).T)


def _feature_types(plan: Plan) -> list[str] | None:
    categorical = plan.coding.column_book.categorical
    return np.where(categorical, "c", "q").tolist() if categorical.any() else None


def _fit_in_one_task(plan: Plan, roles: _Roles, settings: BoostedClassSettings, target: Target, _n_workers: int) -> Any:
    """With a thread for each core. The workers of `xgboost.spark` would listen on all of this computer's networks."""
    shared, options = plan.shared, xgboost_parameters(settings, target, plan.seed) | {"nthread": plan.cluster.slots}
    reading = {"feature_types": _feature_types(plan), "enable_categorical": True, "nthread": options["nthread"]}

    def fit(pieces: Iterator[tuple[Array, ...]]) -> Iterator[Any]:
        import xgboost

        parts = [_for_xgboost(shared.value, roles, target, piece) for piece in pieces]

        def rows(held: bool) -> dict[str, Any]:
            names = {"data": "features", "label": "label", "weight": "weight"}
            return reading | {
                argument: np.concatenate([each[name][each["held"] == held] for each in parts])
                for argument, name in names.items()
            }

        training = xgboost.QuantileDMatrix(max_bin=settings.max_bin, **rows(False))
        watched = [] if roles.held is None else [(xgboost.DMatrix(**rows(True)), "held")]
        parts.clear()
        stopping = {"evals": watched, "early_stopping_rounds": settings.early_stopping_rounds}
        yield xgboost.train(options, training, settings.n_estimators, verbose_eval=False, **stopping)

    return _dealt(plan, roles, 1).mapPartitions(fit).collect()[0]


def _fit_across_workers(
    plan: Plan, roles: _Roles, settings: BoostedClassSettings, target: Target, n_workers: int
) -> Any:
    from xgboost.spark import SparkXGBClassifier, SparkXGBRegressor

    logging.getLogger("XGBoost-PySpark").setLevel(logging.WARNING)
    options = xgboost_parameters(settings, target, plan.seed)
    for decided_by_spark in ("objective", "num_class", "nthread"):
        options.pop(decided_by_spark, None)
    options |= {"random_state": options.pop("seed"), "n_estimators": settings.n_estimators, "verbose": False}
    if settings.class_weight == "balanced":
        options["weight_col"] = "weight"
    if settings.early_stopping_rounds is not None:
        options |= {"early_stopping_rounds": settings.early_stopping_rounds, "validation_indicator_col": "held"}
    if feature_types := _feature_types(plan):
        options["feature_types"] = feature_types
    estimator = SparkXGBClassifier if len(target.present) else SparkXGBRegressor
    return estimator(num_workers=n_workers, **options).fit(_frame(plan, roles, target, n_workers)).get_booster()


def _converted(booster: Any, plan: Plan, target: Target) -> Fit:
    book = plan.coding.column_book
    data = Narrowed(np.zeros((1, book.n_features), np.float32), {c: book.edges_of(c) for c in range(book.n_features)})
    lowest_row = Training(book.edges[None, book.starts[:-1]], np.zeros(1), plan.coding.n_classes, book.categorical)
    return plan.coding.fold(Fit(*packed(booster, data, lowest_row, target)))


def _review(plan: Plan, whole: Trees, best: Trees, roles: _Roles, progress: Progress) -> tuple[Figures, Unseen | None]:
    """`whole` has the rounds that early stopping tried as well."""
    coding, shared, k = plan.shared, plan.cluster.share((whole, best)), plan.coding.n_classes
    n_held = 0 if roles.held is None else roles.held.total(0)
    checking = Draws.of_share((plan.seed, FOR_CHECKING), plan.class_sizes, CHECKED_ROWS / max(n_held, 1))
    power = 1 if k else 2  # the engine gives the root of a mean squared error

    def score(block: Block) -> dict[str, Any]:
        rows, (kept, held), found = coding.value.training(block), roles.of(block), {}
        for name, which, trees in zip(
            ("held_out_loss", "training_loss"), (held, kept & ~held), shared.value, strict=True
        ):
            if which.any():
                # Early stopping watches a weighted loss.
                weights = roles.weights_of(block)[which] if which is held else np.ones(which.sum())
                losses = staged_losses(trees, replace(rows.take(which), weights=weights), 1)
                found[name] = np.append(losses**power, 1) * weights.sum()
        if held.any():
            y, outputs, chosen = (
                rows.y[held],
                predict(shared.value[1], rows.x[held], 1),
                checking.counts(block)[held] > 0,
            )
            found["matrix"] = confusion_counts(y, outputs.argmax(axis=1), k) if k else np.zeros((0, 0))
            found["checked"] = [(block.key, y[chosen], outputs[chosen])]
        return found

    def add(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
        return ours | {name: ours[name] + value if name in ours else value for name, value in theirs.items()}

    found = plan.cluster.run(lambda: plan.blocks.map(score).treeReduce(add), progress)
    figures = {name: (sums[:-1] / sums[-1]) ** (1 / power) for name, sums in found.items() if name.endswith("_loss")}
    if "checked" not in found:
        return figures, None
    _, actual, outputs = zip(*sorted(found["checked"], key=lambda piece: piece[0]), strict=True)
    unseen = Unseen(n_held, found["matrix"], np.concatenate(actual), np.concatenate(outputs))
    if not k and len(unseen.actual) >= FEWEST_RESIDUALS:
        figures["residuals"] = np.sort(unseen.actual - unseen.outputs[:, 0])
    return figures, unseen
