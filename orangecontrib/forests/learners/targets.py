"""How one or several targets lie in a model's outputs: a column for a number, one for each class."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from Orange.data import Variable

from ..engine.coding import Array


def class_counts(targets: Sequence[Variable]) -> tuple[int, ...]:
    return tuple(len(target.values) if target.is_discrete else 0 for target in targets)


def output_slices(n_classes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate((count or 1 for count in n_classes), initial=0))]


def by_target(outputs: Array, targets: Sequence[Variable]) -> list[Array]:
    return [outputs[:, columns] for columns in output_slices(class_counts(targets))]


def decided(outputs: Array, target: Variable) -> Array:
    """From one target's outputs: the winning classes, or the predicted numbers."""
    return outputs.argmax(axis=1).astype(np.float64) if target.is_discrete else outputs[:, 0]


def decisions(outputs: Array, targets: Sequence[Variable]) -> Array:
    """Rows by targets."""
    return np.column_stack(
        [decided(own, target) for own, target in zip(by_target(outputs, targets), targets, strict=True)]
    )


def as_engine_target(y: Array, targets: Sequence[Variable]) -> tuple[Array, int, tuple[int, ...]]:
    """From rows by targets: the `y`, `n_classes` and `responses` of a `Training`."""
    counts = class_counts(targets)
    if len(targets) == 1:
        return y[:, 0], counts[0], ()
    return (
        np.hstack(
            [y[:, [i]] == np.arange(count) if count else y[:, [i]] for i, count in enumerate(counts)], dtype=np.float64
        ),
        0,
        counts,
    )
