"""The default preprocessing: one-hot encode, drop empty columns and, for forests, impute means.

Trees are grown on the preprocessed columns, and then rewritten in terms of the user's variables:
a test on a one-hot column becomes a test on the category, and an imputed mean becomes the side
that missing values take. They predict the same, with no preprocessing left to do or to undo.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ..engine.categories import MANY_LEVELS
from ..engine.coding import Array, Codebook, Matrix, dense
from ..engine.errors import require_memory
from ..engine.training import Fit, Training
from ..engine.trees import IN_SET, MISSING_RIGHT, Trees, rewrite_nodes


def describe(imputes: bool) -> list[str]:
    steps = ["drop rows with no target", "one-hot encode", "drop empty columns"]
    return [*steps, "impute means"] if imputes else steps


@dataclass(frozen=True)
class Expansion:
    training: Training  # on the columns
    sources: Array  # each column's variable
    levels: Array  # the category that a one-hot column marks, else NaN
    fills: Array  # what a missing value counts as, or NaN if it stays missing
    categorical: Array  # of the variables

    def fold(self, fit: Fit) -> Fit:
        """The fit in terms of the user's variables. It takes over the nodes of `fit`."""
        importances = {
            name: np.bincount(self.sources, values, len(self.categorical)) for name, values in fit.importances.items()
        }
        return replace(fit, trees=self._fold_trees(fit.trees), importances=importances)

    def _fold_trees(self, trees: Trees) -> Trees:
        book, one_hot = trees.codebook, ~np.isnan(self.levels)
        # The new test for every edge of every column, with missing values going left or right.
        column_of = np.repeat(np.arange(book.n_features), book.sizes)
        fills = self.fills[column_of, None]
        missing_right = np.where(np.isnan(fills), [False, True], fills >= book.edges[:, None])
        tests = (np.arange(len(book.edges)) - book.starts[column_of])[:, None] << 2 | missing_right * MISSING_RIGHT

        edges = [np.zeros(0)] * len(self.categorical)
        sets, n_bytes = [trees.sets], len(trees.sets)
        for column in np.flatnonzero(book.sizes):
            source = self.sources[column]
            edges[source] = self.levels[self.sources == source] if one_hot[column] else book.edges_of(column)
            if one_hot[column]:
                own = slice(book.starts[column], book.starts[column + 1])
                bits = np.empty((book.sizes[column], 2, len(edges[source]) + 1), np.bool_)
                bits[:, :, 0] = missing_right[own]
                bits[:, :, 1:] = (edges[source] == self.levels[column]) >= book.edges[own, None, None]
                packed = np.packbits(bits, axis=2, bitorder="little")
                tests[own] = np.arange(n_bytes, n_bytes + packed.size, packed.shape[2]).reshape(-1, 2) << 2 | IN_SET
                sets.append(packed.ravel())
                n_bytes += packed.size

        rewrite_nodes(trees.nodes, book.starts, tests.astype(np.uint32), self.sources)
        return replace(trees, sets=np.concatenate(sets), codebook=Codebook.of(edges, self.categorical))


def expand(training: Training, imputes: bool) -> Expansion:
    """Empty columns must have been dropped. A variable of many levels is left for the engine to split."""
    x, categorical = training.x, training.categorical
    n_rows, n_variables = x.shape
    if sp.issparse(x) and (categorical.any() or np.isnan(x.data).any()):
        require_memory(8 * n_rows * n_variables, "preprocessing sparse data with categories or missing values")
        x = dense(x)

    marked = [np.full(1, np.nan)] * n_variables
    means, incomplete = _means(x, ~categorical)
    codes, shares = {}, {}
    for variable in np.flatnonzero(categorical):
        codes[variable] = np.nan_to_num(x[:, variable] + 1).astype(np.intp)  # 0 is missing
        counts = np.bincount(codes[variable])
        if np.count_nonzero(counts[1:]) <= MANY_LEVELS:
            marked[variable], incomplete[variable] = np.flatnonzero(counts[1:]), counts[0] > 0
            shares[variable] = counts[1:][marked[variable]] / counts[1:].sum()
    sources = np.repeat(np.arange(n_variables), [len(each) for each in marked])
    levels, means, incomplete = np.concatenate(marked), means[sources], incomplete[sources]
    one_hot = ~np.isnan(levels)
    native = categorical[sources] & ~one_hot
    means[one_hot] = np.concatenate([np.zeros(0), *shares.values()])

    if one_hot.any() or (imputes and incomplete.any()):
        require_memory(8 * n_rows * len(sources), f"preprocessing into {len(sources):,} columns")
        expanded = np.empty((n_rows, len(sources)), order="F")
        for column, source in enumerate(sources):
            fill = means[column] if imputes and not native[column] else np.nan
            if one_hot[column]:
                lookup = np.append(fill, np.arange(marked[source][-1] + 1) == levels[column])
                lookup.take(codes[source], out=expanded[:, column], mode="clip")
            else:
                expanded[:, column] = np.nan_to_num(x[:, source], nan=fill) if incomplete[column] else x[:, source]
        x = expanded
    # XGBoost sends a missing value to an arbitrary side of a column that had none, which for
    # one-hot columns would put a row in every category at once.
    filled = ~native if imputes else one_hot & ~incomplete
    columns = replace(training, x=x, categorical=native)
    return Expansion(columns, sources, levels, np.where(filled, means, np.nan), categorical)


def _means(x: Matrix, wanted: Array) -> tuple[Array, Array]:
    """The wanted columns' means, and whether they have missing values."""
    with np.errstate(over="ignore"):
        means = np.asarray(x.mean(axis=0), np.float64).ravel()
        incomplete = np.isnan(means) & wanted
        if incomplete.any():
            means[incomplete] = np.nanmean(x[:, incomplete], axis=0)
    return np.nan_to_num(means), incomplete
