"""What a model knows about its training besides the trees: small arrays, saved along with it."""

import hashlib
from collections.abc import Sequence

import numpy as np
from Orange.data import Variable

from ..engine.coding import Array, dense
from ..engine.out_of_bag import OutOfBag
from ..engine.training import Training
from .tables import commonest_shares, value_ranges

Figures = dict[str, Array]

#: Each figure's shape. "inputs" are the user's variables, "columns" what the trees test (the same
#: unless a preprocessor was connected), "levels" the categories of all inputs; None is any length.
SHAPES: dict[str, tuple[str | int | None, ...]] = {
    "n_rows": (),
    "fingerprint": (16,),
    "target_variance": (),
    "ranges": (2, "inputs"),
    "commonest_shares": ("inputs",),
    "seen_levels": ("levels",),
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
    "permutation": (2, "inputs"),
    "quantile_targets": (None,),
    "quantile_samples": ("entries",),
    "quantile_places": (None,),
    # Boosting
    "gain": ("columns",),
    "weight": ("columns",),
    "cover": ("columns",),
    "training_loss": (None,),
    "held_out_loss": (None,),
    "residuals": (None,),
}


def describe_rows(x: Array, y: Array, variables: Sequence[Variable]) -> Figures:
    seen = [
        np.isin(np.arange(len(variable.values)), dense(x[:, [place]]))
        for place, variable in enumerate(variables)
        if variable.is_discrete
    ]
    with np.errstate(over="ignore"):
        variance = np.array(y.var())
    return {
        "n_rows": np.array(len(y)),
        "fingerprint": fingerprint(x, y),
        "target_variance": variance,
        "ranges": value_ranges(x),
        "commonest_shares": commonest_shares(x),
        "seen_levels": np.concatenate([np.zeros(0, np.bool_), *seen]),
    }


def fingerprint(x: Array, y: Array) -> Array:
    """Recognises the training table again, in any order, without revealing its rows."""
    marks = np.sort(y), np.sort(np.nan_to_num(dense(x[:, :8])) + 0.0, axis=0)
    return np.frombuffer(hashlib.sha256(b"".join(each.tobytes() for each in marks)).digest()[:16], np.uint8)


def describe_out_of_bag(found: OutOfBag, training: Training) -> Figures:
    k, covered = training.n_classes, found.covered
    cells = training.labels[covered] * k + found.predictions[covered].argmax(axis=1) if k else np.zeros(0, np.intp)
    return {
        "oob_errors": found.errors,
        "oob_class_errors": found.class_errors,
        "oob_matrix": np.bincount(cells, minlength=k * k).reshape(k, k),
        "oob_rows": np.array(covered.sum()),
    }


def mean_and_error(samples: Array) -> Array:
    """The mean of each column and its standard error."""
    if len(samples) < 2:
        return np.stack([samples.sum(axis=0), np.full(samples.shape[1], np.nan)])
    return np.stack([samples.mean(axis=0), samples.std(axis=0, ddof=1) / np.sqrt(len(samples))])
