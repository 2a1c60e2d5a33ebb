"""Prediction intervals as columns, their calibration for boosting, and how often they hold."""

import copy

import numpy as np
from Orange.data import ContinuousVariable, Variable

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.quantiles import conformal_quantiles
from ..engine.work import Progress, silent
from ..learners import BoostedModel, EnsembleModel
from ..learners.figures import COVERAGE_LEVELS
from .cross_fitting import out_of_fold
from .splits import FOLDS, Scheme, split

FEWEST_RESIDUALS = 20
_MOST_RESIDUALS = 20_000


def tails(level: float) -> list[float]:
    """The quantiles that bound an interval."""
    if not 0 < level < 1:
        raise InputError(f"The interval's level must lie between 0 and 1, such as 0.9, not {level:g}.")
    return [round((1 - level) / 2, 10), round((1 + level) / 2, 10)]


def quantile_name(quantile: float) -> str:
    return f"P{'0' * (quantile < 0.1)}{100 * quantile:g}"


def bound_columns(bounds: Array, level: float) -> list[tuple[Variable, Array]]:
    names = [f"prediction_{quantile_name(quantile)}" for quantile in tails(level)]
    return [(ContinuousVariable(name), values) for name, values in zip(names, bounds.T, strict=True)]


def coverage(bounds: Array, observed: Array) -> float:
    known = ~np.isnan(bounds[:, 0] + observed)
    (low, high), observed = bounds[known].T, observed[known]
    return float(np.mean((low <= observed) & (observed <= high))) if known.any() else np.nan


def calibration_coverage(model: EnsembleModel, level: float, progress: Progress = silent) -> str:
    """How often the interval held on the unseen rows that it was calibrated on."""
    if model.has("oob_coverage"):
        share, rows = np.interp(level, COVERAGE_LEVELS, model.figure("oob_coverage", progress)), "out-of-bag"
    elif model.has("residuals"):
        residuals = model.figure("residuals")
        bounds = np.tile(conformal_quantiles(residuals, np.array(tails(level))), (len(residuals), 1))
        share, rows = coverage(bounds, residuals), "held-out"
    else:
        return ""
    return f"The {100 * level:g}% interval covers {share:.1%} of the {rows} rows that calibrated it."


def with_residuals(model: BoostedModel, residuals: Array) -> BoostedModel:
    """A copy that gives intervals, from errors on rows that were not trained on."""
    if len(residuals) < FEWEST_RESIDUALS:
        raise InputError(
            f"Intervals for boosting need {FEWEST_RESIDUALS} held-out rows, but there are {len(residuals)}."
        )
    calibrated, kept = copy.copy(model), min(len(residuals), _MOST_RESIDUALS)
    calibrated.figures["residuals"] = np.sort(residuals)[
        np.linspace(0, len(residuals) - 1, kept).round().astype(np.intp)
    ]
    return calibrated


def cross_fit(model: BoostedModel, progress: Progress = silent) -> BoostedModel:
    """A copy that gives intervals, calibrated by five-fold cross-validation on its training rows."""
    if not model.target.is_continuous:
        raise InputError(f"Intervals need a numeric target, but '{model.target.name}' has classes.")
    if model.source is None:
        raise InputError("A saved boosted model has no rows to cross-fit on. Train it through Validate before saving.")
    table = model.source.table
    outputs = out_of_fold(model.source.learner, table, split(table, Scheme(FOLDS)).tests, progress)
    return with_residuals(model, model.source.training.y - outputs[:, 0])
