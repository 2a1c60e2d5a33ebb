"""What goes into a fit, and what comes out."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .coding import Array, Matrix
from .errors import InputError
from .sampling import Bags
from .trees import Trees

MAX_CLASSES = 2_000
MAX_ROWS = 250_000_000  # a count of rows must fit in 28 bits


@dataclass(frozen=True)
class Training:
    x: Matrix
    #: float64 values, or class numbers from 0. With several responses, a column for each output:
    #: a numeric response has one, and a categorical one has a 0/1 column for each class.
    y: Array
    n_classes: int  # 0 for regression and for several responses. A class may have no rows.
    categorical: Array  # for each variable
    weights: Array | None = None
    groups: Array | None = None  # numbers from 0. Rows of a group are held out together.
    responses: tuple[int, ...] = ()  # if there are several, the number of classes of each, or 0
    balanced: bool = False  # whether each class counts the same in `losses`

    def __post_init__(self) -> None:
        if (n_classes := self.n_classes + sum(self.responses)) > MAX_CLASSES:
            raise InputError(
                f"The target has {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. "
                "It may be an identifier, or numbers that were read as categories."
            )
        if len(self.y) >= MAX_ROWS:
            raise InputError(
                f"There are {len(self.y):,} rows, and the limit is {MAX_ROWS:,}. Take a sample, or use Spark."
            )
        if self.weights is None:
            return
        if not np.isfinite(self.weights).all() or (self.weights < 0).any():
            raise InputError("Row weights must be numbers that are not negative, missing or infinite.")
        if not self.weights.any():
            raise InputError("All row weights are zero.")

    @cached_property
    def labels(self) -> Array:
        return self.y.astype(np.intp)

    @property
    def n_outputs(self) -> int:
        return self.y.shape[1] if self.responses else max(self.n_classes, 1)

    @property
    def is_categorical(self) -> bool:
        return all(self.responses) if self.responses else self.n_classes > 0

    @cached_property
    def scales(self) -> Array:
        """For each column of `y`, a factor that gives several responses equal shares of a total variance of 1."""
        if not self.responses:
            return np.ones(1)
        widths, sizes = np.maximum(self.responses, 1), np.maximum(np.abs(self.y).max(axis=0), 1e-300)
        variances = np.add.reduceat((self.y / sizes).var(axis=0), np.cumsum(widths) - widths)
        spreads = np.repeat(np.sqrt(np.where(variances > 0, variances, 1) * len(widths)), widths)
        return 1 / (spreads * np.where(self.y.any(axis=0), sizes, 1))

    @property
    def y_columns(self) -> Array:
        """`y` as a new matrix, as kernels take it."""
        return np.array(self.y.reshape(len(self.y), -1), order="C")

    def class_costs(self, rows: Array | slice = slice(None)) -> Array:
        """What a mistake on a row of each class adds to the loss on these rows."""
        counts = np.bincount(self.labels[rows], minlength=self.n_classes)
        return (
            counts.sum() / max(np.count_nonzero(counts), 1) / np.maximum(counts, 1)
            if self.balanced
            else np.ones(len(counts))
        )

    @cached_property
    def _row_costs(self) -> Array:
        return self.class_costs()[self.labels]

    def losses(self, predictions: Array, rows: slice = slice(None)) -> Array:
        """Whether each prediction is wrong, or its squared error. Their last axis is the outputs."""
        if self.n_classes:
            return (predictions.argmax(axis=-1) != self.y[rows]) * self._row_costs[rows]
        return (((predictions - self.y.reshape(len(self.y), -1)[rows]) * self.scales) ** 2).sum(axis=-1)

    @property
    def loss_unit(self) -> float:
        """The rise in mean loss at which accuracy or R² falls by 1."""
        return 1.0 if self.n_classes or self.responses else float(self.y.var())

    def take(self, rows: Array) -> "Training":
        """Some of the rows, by index or mask."""
        return replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else number_groups(self.groups[rows]),
        )

    def weighted_by_class(self, factors: Any) -> "Training":
        return replace(
            self, weights=np.asarray(factors, np.float64)[self.labels] * (1.0 if self.weights is None else self.weights)
        )

    def weights_with(self, class_weight: Any) -> Array | None:
        """Row weights, times those that balance the classes if `class_weight` is "balanced"."""
        if class_weight != "balanced" or not self.n_classes:
            return self.weights
        totals = np.bincount(self.labels, self.weights, self.n_classes)
        share = totals.sum() / np.count_nonzero(totals)
        factors = np.divide(share, totals, out=np.zeros(self.n_classes), where=totals > 0)
        return self.weighted_by_class(factors).weights


@dataclass(frozen=True)
class Fit:
    trees: Trees
    #: Measures that the fit yields for free, each with a figure for every variable.
    importances: dict[str, Array]
    #: Forests: statistics of every tree. Early stopping: the held-out loss after every round.
    history: dict[str, Array] = field(default_factory=dict)
    #: Forests: redraws the rows of each tree.
    sampler: Bags | None = None
    #: Early stopping: for each row, whether it was set aside.
    held_out: Array | None = None

    @property
    def bags(self) -> Bags:
        assert self.sampler is not None, "only forests have out-of-bag rows"
        return self.sampler

    def trained_part(self, training: Training) -> Training:
        return training if self.held_out is None else training.take(~self.held_out)


def number_groups(groups: Any) -> Array:
    """Group numbers from 0 for any labels. A row with no label is a group of its own."""

    numbers, labels = pd.factorize(np.asarray(groups))
    unlabelled = numbers < 0
    numbers[unlabelled] = len(labels) + np.arange(unlabelled.sum())
    return numbers
