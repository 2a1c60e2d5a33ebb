"""Gradient boosting, trained by XGBoost and returned as packed trees."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .coding import Array
from .errors import InputError
from .holdout import hold_out
from .parameters import MAX_TREES, BoostedSettings
from .prediction import apply, block_size, encode_block, finish, row_blocks
from .single_precision import Narrowed, narrow, target_scale
from .training import Fit, Training
from .trees import Trees
from .walking import Walker
from .work import Progress, in_parallel, silent, thread_count
from .xgboost_trees import convert

_IMPOSSIBLE = -1e30  # the margin of a class with no training rows
_PASSED_ON = ("learning_rate", "max_depth", "min_child_weight", "reg_lambda", "subsample", "colsample_bytree")


@dataclass(frozen=True)
class Target:
    """The target as XGBoost needs it: class numbers without gaps, or numbers of moderate size."""

    labels: Array
    present: Array  # the classes that have rows
    offset: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, training: Training) -> "Target":
        if not training.n_classes:
            offset, unit = target_scale(training.y)
            return cls((training.y - offset) / unit, np.zeros(0, np.intp), offset, unit)
        has_rows = np.bincount(training.labels) > 0
        if has_rows.sum() < 2:
            raise InputError("Boosting needs at least two classes, but the data has only one class.")
        return cls((np.cumsum(has_rows) - 1)[training.labels], np.flatnonzero(has_rows))

    @property
    def outputs(self) -> Array:
        """What each tree of a round adds to. Two classes share a tree, for the second."""
        return (
            self.present if len(self.present) > 2 else self.present[1:] if len(self.present) else np.zeros(1, np.intp)
        )

    @property
    def objective(self) -> dict[str, Any]:
        if len(self.present) > 2:
            return {"objective": "multi:softprob", "num_class": len(self.present)}
        return {"objective": "binary:logistic" if len(self.present) else "reg:squarederror"}


def boost(
    training: Training, settings: BoostedSettings, progress: Progress = silent, binned: dict[Any, Any] | None = None
) -> Fit:
    """`binned` keeps what further fits on the same rows can use again."""
    import xgboost

    if settings.max_bin == 0 and training.categorical.any():
        raise InputError(
            "Exact search (0 bins) cannot split categories natively. Choose a number of bins, "
            "or one-hot encode the categorical variables."
        )
    target, seed = Target.of(training), settings.draw_seed()
    if settings.n_estimators * len(target.outputs) > 10 * MAX_TREES:
        raise InputError(
            f"Boosting grows a tree for each of the {len(target.outputs)} classes in each of "
            f"{settings.n_estimators:,} rounds. The limit is {10 * MAX_TREES:,} trees in all."
        )
    held = None
    if settings.early_stopping_rounds is not None:
        held = set_aside(training, settings.validation_fraction, seed)
    binned = {} if binned is None else binned
    key = (
        settings.max_bin,
        getattr(settings, "class_weight", None) == "balanced",
        None if held is None else held.tobytes(),
    )
    if key not in binned:
        data = narrow(training.x, training.categorical, settings.n_jobs)
        progress(0)
        binned.clear()
        binned[key] = data, _matrices(training, data, target, settings, held)
    data, matrices = binned[key]
    booster = xgboost.Booster(xgboost_parameters(settings, target, seed), matrices)
    losses = _train(booster, matrices, settings, progress) * target.unit
    if held is None:
        return Fit(*packed(booster, data, training, target))
    best = booster[: int(losses.argmin()) + 1]
    return Fit(*packed(best, data, training, target), history={"held_out_loss": losses}, held_out=held)


def set_aside(training: Training, share: float, seed: int) -> Array:
    held = hold_out(training.y, bool(training.n_classes), training.groups, share, seed)
    if not held.any():
        raise InputError("There are too few rows or groups to set some aside.")
    return held


def trees_per_round(trees: Trees) -> int:
    n_present = int((trees.base > _IMPOSSIBLE).sum())
    return n_present if n_present > 2 else 1


def staged_losses(trees: Trees, training: Training, n_jobs: int | None = -1, progress: Progress = silent) -> Array:
    """The loss on these rows after each round: log loss, or the root of the mean squared error."""
    step, y = trees_per_round(trees), training.y
    weights = np.ones(len(y)) if training.weights is None else training.weights
    x, tasks = row_blocks(training.x, block_size(trees), n_jobs)

    def total_losses(rows: slice) -> Array:
        codes = encode_block(trees, x[rows])
        walker, sums = Walker(codes.shape[1]), np.zeros((codes.shape[1], trees.n_outputs))
        totals = np.empty(len(trees) // step)
        for round_ in range(len(totals)):
            walker.add_leaves(trees, slice(round_ * step, (round_ + 1) * step), codes, sums)
            predicted = finish(trees, np.asfortranarray(sums))
            if training.n_classes:
                losses = -np.log(np.maximum(predicted[np.arange(len(sums)), training.labels[rows]], 1e-16))
            else:
                losses = (predicted[:, 0] - y[rows]) ** 2
            totals[round_] = (losses * weights[rows]).sum()
        return totals

    means = np.sum(list(in_parallel(total_losses, tasks, n_jobs, progress)), axis=0) / weights.sum()
    return means if training.n_classes else np.sqrt(means)


def xgboost_parameters(settings: BoostedSettings, target: Target, seed: int) -> dict[str, Any]:
    search = {"tree_method": "hist", "max_bin": settings.max_bin} if settings.max_bin else {"tree_method": "exact"}
    return {
        **{name: getattr(settings, name) for name in _PASSED_ON},
        **search,
        **target.objective,
        "gamma": min(settings.gamma / target.unit / target.unit, 1e37),
        "seed": seed,
        "nthread": thread_count(settings.n_jobs),
    }


def _matrices(
    training: Training, data: Narrowed, target: Target, settings: BoostedSettings, held: Array | None
) -> list[Any]:
    """The rows to train on and, if any, those set aside."""
    import xgboost

    weights = training.weights_with(getattr(settings, "class_weight", None))
    if weights is not None and not 0.1 <= weights.mean() <= 1e6:
        weights = weights / weights.mean()  # leaf weight and lambda presume that a row weighs about 1
    parts: list[Any] = [slice(None)] if held is None else [~held, held]
    matrices: list[Any] = []
    for rows in parts:
        options: dict[str, Any] = {
            "label": target.labels[rows],
            "weight": None if weights is None else weights[rows],
            "nthread": thread_count(settings.n_jobs),
        }
        if training.categorical.any():
            options |= {"feature_types": np.where(training.categorical, "c", "q").tolist(), "enable_categorical": True}
        if settings.max_bin and not matrices:
            matrices.append(xgboost.QuantileDMatrix(data.x[rows], max_bin=settings.max_bin, **options))
        else:
            matrices.append(xgboost.DMatrix(data.x[rows], **options))
    return matrices


def _train(booster: Any, matrices: list[Any], settings: BoostedSettings, progress: Progress) -> Array:
    """Returns the loss on the rows set aside after each round."""
    losses: list[float] = []
    best = 0
    for round_ in range(settings.n_estimators):
        booster.update(matrices[0], round_)
        progress((round_ + 1) / settings.n_estimators)
        if settings.early_stopping_rounds is not None:
            losses.append(float(booster.eval(matrices[1]).rpartition(":")[2]))
            best = round_ if losses[round_] < losses[best] else best
            if round_ - best == settings.early_stopping_rounds:
                break
    return np.array(losses)


def packed(booster: Any, data: Narrowed, training: Training, target: Target) -> tuple[Trees, dict[str, Array]]:
    base = np.full(max(training.n_classes, 1), _IMPOSSIBLE if training.n_classes else 0.0)
    base[target.present] = 0
    trees, importances = convert(booster, data, training.categorical, target.outputs, base, target.unit)
    # XGBoost's releases store the intercept in different ways, so read it off a prediction.
    margins = booster.inplace_predict(data.x[:1], iteration_range=(0, 1), predict_type="margin").ravel()
    first_round = trees.between(0, len(target.outputs))
    reached = first_round.leaves["value"][first_round.leaf_starts[:-1] + apply(first_round, training.x[:1])[:, 0]]
    base[target.outputs] = margins.astype(np.float64) * target.unit - reached + target.offset
    return replace(trees, base=base), importances
