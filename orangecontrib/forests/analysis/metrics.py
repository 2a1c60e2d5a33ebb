"""How good predictions are. A figure that the rows leave undefined is NaN."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from ..engine.coding import Array
from ..learners import presence


def confusion_counts(actual: Array, predicted: Array, n_classes: int) -> Array:
    """Actual classes in rows."""
    cells = actual.astype(np.intp) * n_classes + predicted.astype(np.intp)
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)


def ratio(above: Array | float, below: Array | float) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.asarray(below) != 0, np.divide(above, below), np.nan)


def class_metrics(counts: Array, classes: Sequence[str]) -> pd.DataFrame:
    """Each class against all the others."""
    hits, total = np.diag(counts).astype(np.float64), float(counts.sum())
    actual, predicted = counts.sum(axis=1).astype(np.float64), counts.sum(axis=0).astype(np.float64)
    spread = np.sqrt(actual * predicted * (total - actual) * (total - predicted))
    columns = {
        "Rows": actual,
        "Sensitivity": ratio(hits, actual),
        "Specificity": ratio(total - actual - predicted + hits, total - actual),
        "Precision": ratio(hits, predicted),
        "F1": ratio(2 * hits, actual + predicted),
        "MCC": ratio(hits * total - actual * predicted, spread),
    }
    return pd.DataFrame(columns, index=pd.Index(classes, name="Class"))


def overall_metrics(counts: Array) -> dict[str, float]:
    hits, total = np.diag(counts), float(counts.sum())
    actual, predicted = counts.sum(axis=1).astype(np.float64), counts.sum(axis=0).astype(np.float64)
    beyond_chance = hits.sum() * total - actual @ predicted
    spread = np.sqrt((total**2 - actual @ actual) * (total**2 - predicted @ predicted))
    figures = {
        "Accuracy": ratio(hits.sum(), total),
        "Balanced accuracy": ratio(np.nansum(ratio(hits, actual)), float(np.count_nonzero(actual))),
        "Kappa": ratio(beyond_chance, total**2 - actual @ predicted),
        "MCC": ratio(beyond_chance, spread),
    }
    return {name: float(value) for name, value in figures.items()}


def true_skill(counts: Array) -> float:
    """TSS of two classes: sensitivity + specificity - 1."""
    return float(ratio(np.diag(counts), counts.sum(axis=1)).sum() - 1)


def auc(is_positive: Array, scores: Array) -> float:
    """The chance that a positive row outscores a negative one; ties count half."""
    n_positive, n_negative = float(is_positive.sum()), float((~is_positive).sum())
    return float(
        ratio(stats.rankdata(scores)[is_positive].sum() - n_positive * (n_positive + 1) / 2, n_positive * n_negative)
    )


def mean_auc(actual: Array, probabilities: Array) -> float:
    """Over the classes that have rows, each against all the others."""
    return float(np.mean([auc(actual == label, probabilities[:, int(label)]) for label in np.unique(actual)]))


def midway_threshold(is_positive: Array, scores: Array) -> float:
    """The threshold with the highest TSS, midway between two scores, so that it can be rounded."""
    if is_positive.all() or not is_positive.any():
        return 0.5
    lowest_positive = presence.best_threshold(is_positive, scores).value
    lower = scores[scores < lowest_positive]
    return (lowest_positive + float(lower.max())) / 2 if len(lower) else 0.5


def regression_metrics(observed: Array, predicted: Array) -> dict[str, float]:
    residuals = observed - predicted
    p_value = error = np.nan
    if len(observed) > 2 and np.ptp(observed) > 0:
        line = stats.linregress(observed, predicted)
        p_value, error = line.pvalue, line.stderr
    return {
        "R²": float(1 - ratio(np.mean(residuals**2), observed.var())),
        "RMSE": float(np.sqrt(np.mean(residuals**2))),
        "MAE": float(np.mean(np.abs(residuals))),
        "p-value": float(p_value),
        "Standard error": float(error),
    }
