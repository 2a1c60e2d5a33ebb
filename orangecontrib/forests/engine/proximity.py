"""Breiman's proximity of two rows: the share of trees in which they reach the same leaf."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .coding import Array, Matrix, dense
from .errors import require_memory
from .jit import kernel, signed, unsigned
from .prediction import apply
from .trees import Trees
from .work import Progress, blocks, per_thread, run_all, silent

_MEETINGS_PER_TASK = 2**25


@dataclass(frozen=True)
class Neighbours:
    leaves: Array  # rows by trees, numbered through the whole forest
    n_leaves: int
    n_jobs: int | None = -1

    @classmethod
    def of(cls, trees: Trees, x: Matrix, n_jobs: int | None = -1, progress: Progress = silent) -> "Neighbours":
        require_memory(40 * x.shape[0] * len(trees), f"the neighbours of {x.shape[0]:,} rows in {len(trees):,} trees")
        leaves = apply(trees, x, n_jobs, progress)
        leaves += trees.leaf_starts[:-1, None].astype(np.uint32)
        return cls(np.ascontiguousarray(leaves.T), len(trees.leaves), n_jobs)

    def take(self, rows: Array) -> "Neighbours":
        return Neighbours(self.leaves[rows], self.n_leaves, self.n_jobs)

    @cached_property
    def _membership(self) -> sp.csr_matrix:
        starts = np.arange(0, self.leaves.size + 1, self.leaves.shape[1])
        ones = np.ones(self.leaves.size, np.int8)
        return sp.csr_matrix((ones, self.leaves.ravel(), starts), shape=(len(self.leaves), self.n_leaves))

    @cached_property
    def _members(self) -> tuple[Array, Array]:
        """Where each leaf's rows begin, and the rows leaf after leaf."""
        by_leaf = self._membership.tocsc()
        return by_leaf.indptr.astype(np.int64), by_leaf.indices.astype(np.uint32)

    def meetings(self, others: "Neighbours") -> Array:
        """How often each row shares a leaf with one of `others`: the work of finding its proximities."""
        return np.diff(others._members[0])[self.leaves].sum(axis=1)

    def distances(self, progress: Progress = silent) -> Array:
        """The full matrix of one minus the proximity."""
        n_rows, n_trees = self.leaves.shape
        matrix, (starts, members) = np.empty((n_rows, n_rows)), self._members

        def fill(rows: slice) -> None:
            _fill_distances(self.leaves[rows], starts, members, matrix[rows])

        cost = self.meetings(self).max() + n_rows + 16 * n_trees
        run_all(fill, blocks(n_rows, int(_MEETINGS_PER_TASK / cost), self.n_jobs), self.n_jobs, progress)
        return matrix

    def squared_sums(self, others: "Neighbours", progress: Progress = silent) -> Array:
        """For each row, the sum of its squared proximities to `others`. One row's are held at a time."""
        (n_rows, n_trees), (starts, members) = self.leaves.shape, others._members
        sums, counts = np.empty(n_rows), per_thread(lambda: np.zeros(len(others.leaves), np.uint32))

        def fill(rows: slice) -> None:
            _sum_squares(self.leaves[rows], starts, members, counts(), sums[rows])

        cost = self.meetings(others).max(initial=0) + 16 * n_trees
        run_all(fill, blocks(n_rows, int(_MEETINGS_PER_TASK / cost), self.n_jobs), self.n_jobs, progress)
        return sums / n_trees**2

    def means(self, values: Matrix, known: Array, progress: Progress = silent) -> Array:
        """For each row, the mean of `values` (rows by anything) over the other known rows in its leaf,
        averaged over the trees in which there are some. NaN if there are none in any."""
        n_rows, n_trees = self.leaves.shape
        donors = self._membership[known].T
        totals, sizes = donors @ values[known], np.bincount(self.leaves[known].ravel(), minlength=self.n_leaves)
        result = np.empty((n_rows, values.shape[1]))
        for rows in blocks(n_rows, 2**20 // n_trees):
            progress(rows.start / n_rows)
            n_others = sizes[self.leaves[rows]] - known[rows, None]
            shares = (n_others > 0) / np.maximum(n_others, 1)
            reached = self._membership[rows]
            weights = sp.csr_matrix((shares.ravel(), reached.indices, reached.indptr), shape=reached.shape)
            own = np.where(known[rows, None], dense(values[rows]), 0) * shares.sum(axis=1, keepdims=True)
            with np.errstate(invalid="ignore"):
                result[rows] = (dense(weights @ totals) - own) / (n_others > 0).sum(axis=1, keepdims=True)
        return result


@kernel
def _fill_distances(leaves: Array, starts: Array, members: Array, matrix: Array) -> None:
    n_trees = leaves.shape[1]
    for row in range(len(leaves)):
        apart = matrix[row]
        for other in range(len(apart)):
            apart[other] = n_trees
        for tree in range(n_trees):
            leaf = leaves[row, tree]
            for i in range(starts[leaf], starts[leaf + 1]):
                apart[members[unsigned(i)]] -= 1
        for other in range(len(apart)):
            apart[other] /= n_trees


@kernel
def _sum_squares(leaves: Array, starts: Array, members: Array, counts: Array, sums: Array) -> None:
    for row in range(len(leaves)):
        total = n_met = 0
        for tree in range(leaves.shape[1]):
            leaf = leaves[row, tree]
            n_met += starts[leaf + 1] - starts[leaf]
            for i in range(starts[leaf], starts[leaf + 1]):
                other = members[unsigned(i)]
                total += 2 * signed(counts[other]) + 1  # from one square to the next
                counts[other] += 1
        sums[row] = total
        if 8 * n_met > len(counts):
            for other in range(len(counts)):
                counts[other] = 0
            continue
        for tree in range(leaves.shape[1]):
            leaf = leaves[row, tree]
            for i in range(starts[leaf], starts[leaf + 1]):
                counts[members[unsigned(i)]] = 0
