"""What a model knows about its training besides the trees: small arrays, saved along with it."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np
from Orange.data import Variable

from ..engine.coding import Array, dense
from ..engine.out_of_bag import OutOfBag
from ..engine.training import Training
from .tables import commonest_shares, value_ranges
from .targets import output_slices

Figures = dict[str, Array]

COVERAGE_LEVELS = np.array([*range(1, 100), 99.5, 99.9]) / 100

#: Each figure's shape. "inputs" are the user's variables, "columns" what the trees test (the same
#: unless a preprocessor was connected), "levels" the categories of all inputs; None is any length.
SHAPES: dict[str, tuple[str | int | None, ...]] = {
    "n_rows": (),
    "fingerprint": (16,),
    "target_variance": (),  # of the first target
    "ranges": (2, "inputs"),
    "commonest_shares": ("inputs",),
    "seen_levels": ("levels",),
    "validation_ranges": (2, "inputs"),
    "run_importances": (None, "inputs"),
    # Forests
    "impurity": ("columns",),
    "rows_used": ("trees",),
    "rows_left_out": ("trees",),
    "rows_dropped": ("trees",),
    "depth": ("trees",),
    "inner_nodes": ("trees",),
    "leaves": ("trees",),
    "oob_errors": ("trees",),
    "oob_class_errors": ("trees", "classes"),
    "oob_matrix": ("classes", "classes"),
    "oob_rows": (),
    "presence_threshold": (3,),
    "oob_scores": ("targets",),
    "permutation": (2, "inputs"),
    "quantile_targets": (None,),
    "quantile_samples": ("entries",),
    "quantile_places": (None,),
    "oob_coverage": (len(COVERAGE_LEVELS),),
    # Boosting
    "gain": ("columns",),
    "weight": ("columns",),
    "cover": ("columns",),
    "training_loss": (None,),
    "held_out_loss": (None,),
    "residuals": (None,),
}
#: Figures that are computed together.
OF_OUT_OF_BAG = ("oob_errors", "oob_class_errors", "oob_matrix", "oob_rows", "oob_scores")
OF_QUANTILES = ("quantile_targets", "quantile_samples", "quantile_places")


def _variance(y: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.array(y.reshape(len(y), -1)[:, 0].var())


def _seen_levels(x: Array, variables: Sequence[Variable]) -> Array:
    seen = [
        np.isin(np.arange(len(variable.values)), dense(x[:, [place]]))
        for place, variable in enumerate(variables)
        if variable.is_discrete
    ]
    return np.concatenate([np.zeros(0, np.bool_), *seen])


#: The figures that need no trees, each from the variables' values, the target and the variables.
OF_ROWS: dict[str, Callable[[Array, Array, Sequence[Variable]], Array]] = {
    "n_rows": lambda x, y, variables: np.array(len(y)),
    "fingerprint": lambda x, y, variables: fingerprint(x, y),
    "target_variance": lambda x, y, variables: _variance(y),
    "ranges": lambda x, y, variables: value_ranges(x),
    "commonest_shares": lambda x, y, variables: commonest_shares(x),
    "seen_levels": lambda x, y, variables: _seen_levels(x, variables),
}


def fingerprint(x: Array, y: Array) -> Array:
    """Recognises the training table again, in any order, without revealing its rows."""
    marks = np.sort(y, axis=0), np.sort(np.nan_to_num(dense(x[:, :8])) + 0.0, axis=0)
    return np.frombuffer(hashlib.sha256(b"".join(each.tobytes() for each in marks)).digest()[:16], np.uint8)


def describe_out_of_bag(found: OutOfBag, training: Training) -> Figures:
    k, covered = training.n_classes, found.covered
    cells = training.labels[covered] * k + found.predictions[covered].argmax(axis=1) if k else np.zeros(0, np.intp)
    return {
        "oob_errors": found.errors,
        "oob_class_errors": found.class_errors,
        "oob_matrix": np.bincount(cells, minlength=k * k).reshape(k, k),
        "oob_rows": np.array(covered.sum()),
        "oob_scores": _scores(found.predictions[covered], training.y[covered], training.responses or (k,)),
    }


def _scores(outputs: Array, y: Array, n_classes: tuple[int, ...]) -> Array:
    """Accuracy or R² for each response."""
    scores = np.full(len(n_classes), np.nan)
    for number, columns in enumerate(output_slices(n_classes) if len(y) else ()):
        own = y[:, None] if y.ndim == 1 else y[:, columns]
        if n_classes[number]:
            scores[number] = np.mean(outputs[:, columns].argmax(axis=1) == (y if y.ndim == 1 else own.argmax(axis=1)))
        elif np.ptp(own) > 0:
            scores[number] = 1 - np.mean(((outputs[:, columns] - own) / np.ptp(own)) ** 2) / (own / np.ptp(own)).var()
    return scores


def mean_and_error(samples: Array) -> Array:
    """The mean of each column and its standard error."""
    if len(samples) < 2:
        return np.stack([samples.sum(axis=0), np.full(samples.shape[1], np.nan)])
    return np.stack([samples.mean(axis=0), samples.std(axis=0, ddof=1) / np.sqrt(len(samples))])
