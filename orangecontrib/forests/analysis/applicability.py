"""Where to trust a model: the dissimilarity index and area of applicability of Meyer and Pebesma (2021).

Variables are standardised and weighted by their importance. A row's index is its distance to the
nearest training row, divided by the mean distance between training rows. The model applies where
the index is no larger than is usual among training rows that are held out from each other.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from Orange.base import Model
from Orange.data import ContinuousVariable, DiscreteVariable, Table, Variable
from scipy.spatial import KDTree

from ..engine.coding import Array, Matrix, dense
from ..engine.errors import InputError, require_memory
from ..engine.work import Progress, blocks, in_parallel, part, silent
from ..learners.matching import read_variables
from ..learners.model import EnsembleModel
from ..learners.tables import groups_of, rows_with_target
from .frames import NO_YES
from .models import training_table, variables_of
from .ranges import Ranges, out_of_range_column, training_ranges, with_new_categories

#: Pairs of training rows that are compared. Beyond that, the mean and the threshold come from a sample of rows.
_PAIRS = 2 * 10**8
#: With more columns than this, a tree of the training rows is slower than comparing with them all.
_TREE_COLUMNS = 15


class Dissimilarity:
    """The index for rows like `x`. Rows of one group are held out together when the threshold is set."""

    def __init__(
        self,
        x: Array,
        categorical: Array | None = None,
        weights: Array | None = None,
        groups: Array | None = None,
        progress: Progress = silent,
    ) -> None:
        categorical = np.zeros(x.shape[1], np.bool_) if categorical is None else categorical
        weights = np.ones(x.shape[1]) if weights is None or not (weights > 0).any() else weights
        seen = Ranges.of(x, categorical).seen
        columns = [(i, level) for i in np.flatnonzero(weights > 0).tolist() for level in seen.get(i, [np.nan])]
        self._sources, self._levels = np.array([i for i, _ in columns]), np.array([level for _, level in columns])
        require_memory(32 * len(x) * len(columns), "the dissimilarity index")
        expanded = np.ma.masked_invalid(self._expand(x))
        spreads = expanded.std(axis=0, ddof=1).filled(0)
        self._means = expanded.mean(axis=0).filled(0)
        self._scales = np.divide(weights[self._sources], spreads, out=np.zeros(len(spreads)), where=spreads > 0)
        self._rows = self._place(x)
        self._tree = KDTree(self._rows, leafsize=32) if len(columns) <= _TREE_COLUMNS else None
        self.mean_distance, nearest = self._compare(np.arange(len(x)) if groups is None else groups, progress)
        if not self.mean_distance > 0 or not len(nearest):
            raise InputError("The dissimilarity index needs training rows that differ, from at least two groups.")
        #: Of training rows, each against the rows of other groups.
        self.training_index = nearest / self.mean_distance
        lower, upper = np.quantile(self.training_index, [0.25, 0.75])
        #: The largest of those that is no outlier: a box plot's upper whisker.
        self.threshold = float(self.training_index[self.training_index <= upper + 1.5 * (upper - lower)].max())

    def _expand(self, x: Array) -> Array:
        values = x[:, self._sources]
        return np.where(np.isnan(self._levels) | np.isnan(values), values, values == self._levels)

    def _place(self, x: Array) -> Array:
        """A missing value counts as the mean."""
        return np.nan_to_num((self._expand(x) - self._means) * self._scales)

    def _squares(self, rows: Array) -> Array:
        """Squared distances to every training row, less each row's own square."""
        squares = rows @ (-2 * self._rows.T)
        squares += np.einsum("ij,ij->i", self._rows, self._rows)
        return squares

    def _compare(self, groups: Array, progress: Progress) -> tuple[float, Array]:
        n_rows = len(self._rows)
        asked = np.random.default_rng(0).permutation(n_rows)[: max(_PAIRS // n_rows, 500)]
        total, nearest = 0.0, []
        for some in blocks(len(asked), 2**21 // n_rows):
            progress(some.start / len(asked))
            rows = self._rows[asked[some]]
            distances = np.sqrt(np.maximum(self._squares(rows) + (rows**2).sum(axis=1, keepdims=True), 0))
            total += distances.sum()
            distances[groups[asked[some], None] == groups] = np.inf
            exact = np.linalg.norm(rows - self._rows[distances.argmin(axis=1)], axis=1)
            nearest.append(exact[np.isfinite(distances.min(axis=1))])
        return total / max(len(asked) * (n_rows - 1), 1), np.concatenate(nearest)

    def index(self, x: Matrix, n_jobs: int | None = 1, progress: Progress = silent) -> Array:
        def measure(some: slice) -> Array:
            rows = self._place(dense(x[some]))
            if self._tree is not None:
                return self._tree.query(rows)[0]
            return np.linalg.norm(rows - self._rows[self._squares(rows).argmin(axis=1)], axis=1)

        pieces = blocks(x.shape[0], 4096 if self._tree is not None else 2**21 // len(self._rows), n_jobs)
        return np.concatenate([[], *in_parallel(measure, pieces, n_jobs, progress)]) / self.mean_distance


@dataclass(frozen=True)
class Applicability:
    variables: Sequence[Variable]
    ranges: Ranges
    #: None for a saved model that was not given its training data again.
    dissimilarity: Dissimilarity | None

    @property
    def outputs(self) -> list[Variable]:
        """What `assess` gives."""
        out_of_range = out_of_range_column(self.variables)
        if self.dissimilarity is None:
            return [out_of_range]
        return [ContinuousVariable("dissimilarity", 3), DiscreteVariable("applicable", NO_YES), out_of_range]

    def assess(
        self, x: Matrix, unseen: dict[int, Array] | None = None, n_jobs: int | None = 1, progress: Progress = silent
    ) -> list[Array]:
        """A column for each of `outputs`. `unseen` marks, by variable, new categories that `x` has as missing."""
        out_of_range = self.ranges.furthest_out(x, unseen)
        if self.dissimilarity is None:
            return [out_of_range]
        index = self.dissimilarity.index(with_new_categories(x, unseen or {}), n_jobs, progress)
        return [index, index <= self.dissimilarity.threshold, out_of_range]


def fit_applicability(model: Model, data: Table | None = None, progress: Progress = silent) -> Applicability:
    """For any model. Without its training `data`, a saved one has no index, and tells only what is out of range."""
    variables, table = variables_of(model), training_table(model) if data is None else data
    categorical = np.array([variable.is_discrete for variable in variables])
    if table is None:
        if (ranges := training_ranges(model)) is None:
            raise InputError("This model does not carry its training rows. Connect the training data.")
        return Applicability(variables, ranges, None)
    table = rows_with_target(table) if table.domain.class_vars else table
    require_memory(8 * len(table) * len(variables), "the dissimilarity index")
    x, weights = dense(read_variables(variables, table).x), _importances(model, part(progress, 0, 0.5))
    return Applicability(
        variables,
        Ranges.of(x, categorical),
        Dissimilarity(x, categorical, weights, groups_of(table), part(progress, 0.5, 1)),
    )


def _importances(model: Model, progress: Progress) -> Array | None:
    """Out-of-bag permutation importance for numbers, else the trees' gain; None for other models.

    With a rare class, shuffling a variable that matters can raise accuracy.
    """
    if not isinstance(model, EnsembleModel):
        return None
    if model.domain.has_continuous_class:
        with suppress(InputError):
            return model.figure("permutation", progress)[0]
    gains, sources = model.figures.get("gain", model.figures.get("impurity")), model.sources_of_columns()
    return None if gains is None or sources is None else np.bincount(sources, gains, len(model.variables))
