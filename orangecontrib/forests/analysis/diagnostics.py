"""A model's figures on some rows, as one column of a table."""

from collections.abc import Sequence

import numpy as np
from Orange.data import Variable

from ..engine.coding import Array
from ..learners.targets import by_target
from .metrics import class_metrics, confusion_counts, mean_auc, overall_metrics, regression_metrics, true_skill


def diagnose(
    y: Array, outputs: Array, predicted: Array, targets: Sequence[Variable], by_class: bool = True
) -> dict[str, float]:
    """`y` and `predicted` are rows by targets. Rows without outputs are left out.

    The main score comes second, after the number of rows.
    """
    known = ~np.isnan(outputs[:, 0])
    if not known.any():
        return {}
    each = [
        _figures(y[known, place], own[known], predicted[known, place], target, by_class and len(targets) == 1)
        for place, (target, own) in enumerate(zip(targets, by_target(outputs, targets), strict=True))
    ]
    if len(targets) == 1:
        return {"Rows": float(known.sum())} | each[0]
    mains = [main for figures in each if not np.isnan(main := next(iter(figures.values())))]
    named = {
        f"{name}: {target.name}": value
        for target, figures in zip(targets, each, strict=True)
        for name, value in figures.items()
    }
    return {"Rows": float(known.sum()), score_name(targets): float(np.mean(mains)) if mains else np.nan} | named


def score_name(targets: Sequence[Variable]) -> str:
    """The figure by which runs are ranked."""
    if len(targets) == 1:
        return "Accuracy" if targets[0].is_discrete else "R²"
    return "Mean " + " and ".join(dict.fromkeys("accuracy" if target.is_discrete else "R²" for target in targets))


def _figures(y: Array, outputs: Array, predicted: Array, target: Variable, by_class: bool) -> dict[str, float]:
    if not target.is_discrete:
        return regression_metrics(y, predicted)
    counts = confusion_counts(y, predicted, len(target.values))
    figures = overall_metrics(counts) | {"AUC": mean_auc(y, outputs)}
    if len(counts) == 2:
        figures["TSS"] = true_skill(counts)
    if by_class:
        frame = class_metrics(counts, target.values).drop(columns="Rows")
        figures |= {f"{name}: {label}": value for name, column in frame.items() for label, value in column.items()}
    return figures
